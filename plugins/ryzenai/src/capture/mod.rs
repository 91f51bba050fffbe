//! Reads a Ryzen AI capture by the finest route that it offers: layer events in ONNX Runtime's profile, else XRT's
//! timer, else whole partitions.

mod clock;
mod files;
mod id_table;
mod layers;
mod partitions;
mod profiles;
mod report;
mod timer;

use std::path::{Path, PathBuf};

use wmk_input::SkippedFiles;
use wmk_ort_trace::Trace;
use wmk_plugin_api::{Error, Import, Imported, Result, Sink, Subject};

use self::files::Kind;
pub(crate) use self::files::probe;
use self::id_table::IdTable;
use self::profiles::{Capture, has_layers};
pub(crate) use self::report::Report;
use self::timer::Timer;
use crate::PROVIDER;

const ANALYZER_FORMAT: &str = "ai-analyzer";
const TRACE_FORMAT: &str = "vitisai-profile";

const HOW_TO_PROFILE: &str = "Set the provider options `ai_analyzer_profiling` and `vitisai_profiling`, and \
                              `ml_timeline=true` in xrt.ini. Some compiler targets record no layers even so.";

pub(crate) fn import(request: &Import, sink: &mut Sink) -> Result<Imported> {
    let kinds: Vec<_> = request.files.iter().filter_map(|path| Some((Kind::of(path)?, path.as_path()))).collect();
    let of = |wanted: Kind| kinds.iter().filter(move |(kind, _)| *kind == wanted).map(|(_, path)| *path);
    let mut skipped = SkippedFiles::default();
    let capture = Capture {
        request,
        table: of(Kind::IdTable).find_map(|path| Some((path, skipped.ok_or_skip(IdTable::read(path))?))),
        report: of(Kind::Report).find_map(|path| Some((path, skipped.ok_or_skip(Report::read(path))?))),
        summary: of(Kind::Summary).next(),
    };
    let timers: Vec<_> = of(Kind::Timer).filter_map(|path| skipped.ok_or_skip(Timer::read(path))).collect();
    let traces = of(Kind::VitisTrace).chain(of(Kind::OtherTrace));
    let traces = traces.filter_map(|path| skipped.ok_or_skip(Trace::read(path)));
    let (mut traces, others): (Vec<_>, Vec<_>) = traces.partition(ran_on_vitis);

    let mut models = capture.models(&timers);
    let profiles = traces.len() + others.len() + models.len();
    if profiles == 0 {
        return Err(skipped.into_error().unwrap_or_else(|| nothing_timed(&request.files, &timers, &kinds)));
    }
    // With more of either, nothing says which timer belongs to which session.
    if let ([trace], [_, ..]) = (&traces[..], &models[..]) {
        let is_named = |model: &Vec<&Timer>| capture.table_for(model[0]).is_some();
        let candidates: Vec<_> = (0..models.len()).filter(|&i| models.len() == 1 || is_named(&models[i])).collect();
        if let [only] = candidates[..] {
            let (model, has_layers) = (models.remove(only), has_layers(trace));
            if !has_layers && !model[0].calls.is_empty() {
                capture.send_merged(traces.remove(0), &model, sink);
            }
        }
    }
    let is_one_of_many = models.len() > 1;
    models.iter().for_each(|model| capture.send_timers(model, is_one_of_many, sink));
    traces.into_iter().for_each(|trace| capture.send_trace(trace, sink));
    for mut trace in others {
        trace.profile.format = TRACE_FORMAT.to_owned();
        trace.send(sink);
    }

    skipped.finish(profiles)
}

fn ran_on_vitis(trace: &Trace) -> bool {
    let mut operators = (0..trace.profile.operators.len() as u32).map(Subject::operator);
    operators.any(|operator| trace.provider(operator) == Some(PROVIDER))
}

fn nothing_timed(files: &[PathBuf], timers: &[Timer], kinds: &[(Kind, &Path)]) -> Error {
    let Some(timer) = timers.first() else {
        let Some((_, path)) = kinds.first() else {
            let files: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
            return Error::not_mine(format!("{}: not a file of Ryzen AI's profiler", files.join(", ")));
        };
        return Error::empty(format!(
            "{} holds no times\nGive the folder that also has record_timer_ts.json or ONNX Runtime's profile.",
            path.display()
        ));
    };
    let path = timer.path.display();
    match timer.losses.cause() {
        Some(cause) => Error::broken(format!("{path}: no layer could be read: {cause}")),
        None => Error::empty(format!(
            "{path} records no layer that can be read; those of BF16 models are not\n{HOW_TO_PROFILE} ONNX Runtime's \
             own profile still gives each partition's time."
        )),
    }
}
