//! Reads a claim's files, and works out from their content which belong together.

use std::path::{Path, PathBuf};

use wmk_input::SkippedFiles;
use wmk_plugin_api::{Error, Import, Imported, Profile, Result, Sink};

use crate::ai_hub;
use crate::graph_dump::GraphDump;
use crate::log::{self, Log, ORT_EVENTS_FORMAT, Schedule, Session};
use crate::op_trace::OpTrace;
use crate::probe::Kind;
use crate::profile::Recording;
use crate::qhas::Summary;
use crate::timeline::Timeline;

/// How to turn an optrace log into a summary.
pub const MAKE_SUMMARY: &str = "run `qnn-profile-viewer --reader libQnnHtpOptraceProfilingReader.so --input_log LOG \
    --schematic SCHEMATIC --output trace.json` from Qualcomm's SDK, and analyze the \
    `trace_qnn_htp_analysis_summary.json` that it writes";

#[derive(Default)]
struct Files {
    logs: Vec<Log>,
    summaries: Vec<Summary>,
    traces: Vec<OpTrace>,
    timelines: Vec<Timeline>,
    dumps: Vec<GraphDump>,
    hub_jobs: Vec<Profile>,
    /// Recognised, but not read.
    unconverted: Vec<(PathBuf, Error)>,
}

pub fn import(request: &Import, sink: &mut Sink) -> Result<Imported> {
    let (mut files, mut skipped) = (Files::default(), SkippedFiles::default());
    request.files.iter().for_each(|path| _ = skipped.ok_or_skip(files.read(path)));
    let Files { mut logs, summaries, mut traces, mut timelines, dumps, hub_jobs, mut unconverted } = files;
    let stray_dumps: Vec<_> =
        dumps.iter().filter(|it| !traces.iter_mut().any(|trace| trace.add_precisions(it))).collect();
    // Of two forms of one log, the one with every run comes first and is kept.
    let is_averaged = |log: &Log| log.sessions.iter().any(|session| session.averaged);
    logs.sort_by_key(|log| (is_averaged(log), log.format == "viewer-text", log.format == ORT_EVENTS_FORMAT));
    let mut recordings = recordings(&logs, &traces, &mut skipped);
    let lone_summaries = attach_summaries(&summaries, &mut recordings);
    let lone_timeline = (logs.is_empty() && timelines.len() == 1 && skipped.is_empty()).then(|| timelines.remove(0));

    // A binary log beside what was made from it is the same data again.
    let read = logs.iter().map(|log| &log.path).chain(summaries.iter().map(|summary| &summary.path));
    let profiles = recordings.len() + lone_summaries.len() + lone_timeline.iter().len() + hub_jobs.len();
    unconverted.retain(|(path, _)| !read.clone().any(|read| share_a_stem(path, read)));
    skipped.extend(unconverted.into_iter().map(|(_, error)| error));
    if profiles == 0 {
        return Err(skipped.into_error().unwrap_or_else(|| no_timings(&request.files)));
    }

    skipped.extend(timelines.into_iter().filter_map(|timeline| attach(timeline, &mut recordings).err()));
    let is_used = |trace: &OpTrace| recordings.iter().any(|one| one.trace.is_some_and(|it| it.path == trace.path));
    let unused = traces.iter().filter(|trace| !is_used(trace) && lone_summaries.is_empty() && lone_timeline.is_none());
    let unused = unused.map(|trace| &trace.path).chain(stray_dumps.iter().map(|dump| &dump.path));
    skipped.extend(unused.map(|path| unmatched(path, "nodes", "Keep each session in its own folder.")));

    recordings.into_iter().for_each(|recording| recording.send(sink));
    lone_timeline.into_iter().for_each(|timeline| send_without_log(timeline, traces.first(), sink));
    lone_summaries.iter().for_each(|summary| sink.profile(summary.profile(&traces)));
    hub_jobs.into_iter().for_each(|profile| sink.profile(profile));
    skipped.finish(profiles)
}

/// Gives each summary to the session that it was made from, and returns the others, each once.
fn attach_summaries<'a>(summaries: &'a [Summary], recordings: &mut [Recording<'a>]) -> Vec<&'a Summary> {
    let mut lone: Vec<&Summary> = Vec::new();
    for summary in summaries {
        match recordings.iter_mut().find(|recording| summary.describes(recording.session)) {
            Some(recording) => recording.summaries.push(summary),
            None if lone.iter().any(|other| summary.repeats(other)) => {}
            None => lone.push(summary),
        }
    }
    lone
}

impl Files {
    fn read(&mut self, path: &Path) -> Result<()> {
        let shown = path.display();
        let mut defer = |message: String| self.unconverted.push((path.to_owned(), Error::needs_conversion(message)));
        match Kind::of(path) {
            Some(Kind::BinaryLog) => defer(format!(
                "{shown} is QNN's binary profiling log, which only Qualcomm's SDK reads\nRun `qnn-profile-viewer \
                 --input_log {shown} --output profile.csv`, and analyze that. ONNX Runtime writes a CSV beside its log."
            )),
            Some(Kind::ChromeTrace) => defer(format!(
                "{shown} is QNN's optrace Chrome trace, which lists low-level kernels\nAnalyze the QHAS summary, \
                 `*_qnn_htp_analysis_summary.json`, that qnn-profile-viewer wrote beside it."
            )),
            Some(Kind::Schematic) => {}
            Some(Kind::Csv) => self.logs.push(log::read_csv(path)?),
            Some(Kind::Text) => self.logs.push(log::read_text(path)?),
            Some(Kind::Summary) => self.summaries.push(Summary::read(path)?),
            Some(Kind::OpTrace) => self.traces.push(OpTrace::read(path)?),
            Some(Kind::GraphDump) => self.dumps.push(GraphDump::read(path)?),
            Some(Kind::AiHub) => self.hub_jobs.push(ai_hub::read(path)?),
            Some(Kind::OrtEvents) => {
                self.timelines.push(Timeline::read(path)?);
                // With no execution among them, the profile is one of whole partitions.
                self.logs.extend(Some(log::read_ort_events(path)?).filter(|log| !log.sessions.is_empty()));
            }
            Some(Kind::OrtProfile) => self.timelines.push(Timeline::read(path)?),
            None => {
                wmk_input::Head::read(path)?;
                return Err(Error::not_mine(format!(
                    "{shown} is not a QNN profiling CSV, qnn-profile-viewer's output or a QHAS summary"
                )));
            }
        }
        Ok(())
    }
}

/// Every session that has something to rank, once.
fn recordings<'a>(logs: &'a [Log], traces: &'a [OpTrace], skipped: &mut SkippedFiles) -> Vec<Recording<'a>> {
    let mut recordings: Vec<Recording> = Vec::new();
    for log in logs {
        if log.sessions.is_empty() {
            skipped.add(emptiness(log, None));
        }
        let earlier = recordings.len();
        for (index, session) in log.sessions.iter().enumerate() {
            let mut schedule = Schedule::infer(session);
            schedule.drop_cut_run();
            let executions = &session.executions[..schedule.runs.len()];
            // ONNX Runtime's profile is worth reading for its other nodes, even if QNN's events time only partitions.
            if executions.iter().all(|execution| execution.cost() == 0) && !log.times_only_partitions(session) {
                skipped.add(emptiness(log, Some(session)));
            } else if !recordings[..earlier].iter().any(|other| session.repeats(other.session)) {
                let names =
                    session.nodes.iter().filter(|node| !node.is_boundary && !node.is_unnamed()).map(|node| &*node.name);
                let trace = OpTrace::best(traces, &names.collect::<Vec<_>>());
                let number = (log.sessions.len() > 1).then(|| format!("session {}", index + 1));
                let name = session.graph.clone().or(number);
                recordings.push(Recording { log, session, name, trace, summaries: Vec::new(), timeline: None });
            }
        }
    }
    recordings
}

/// Gives ONNX Runtime's profile to the session whose executions fit its partitions most closely.
fn attach(timeline: Timeline, recordings: &mut [Recording]) -> Result<()> {
    let path = timeline.profile.sources.first().cloned().unwrap_or_default();
    let distance = |recording: &Recording| {
        if recording.log.format == ORT_EVENTS_FORMAT && recording.log.path != path {
            return None;
        }
        let is_cut = recording.log.losses.is_cut() || Schedule::infer(recording.session).is_cut;
        timeline.distance(recording.session, is_cut)
    };
    let candidates = recordings.iter_mut().filter_map(|recording| Some((distance(recording)?, recording)));
    match candidates.min_by_key(|(distance, _)| *distance) {
        Some((_, recording)) if recording.timeline.is_none() => {
            recording.timeline = Some(timeline);
            Ok(())
        }
        _ => Err(unmatched(&path, "runs", "Analyze it by itself to see its nodes.")),
    }
}

fn unmatched(path: &Path, what: &str, step: &str) -> Error {
    let path = path.display();
    Error::not_mine(format!("{path}: not used, since its {what} are not those of any QNN log beside it\n{step}"))
}

/// With no CSV, either the provider took no node, or its profiling was off and each partition is one row.
fn send_without_log(mut timeline: Timeline, trace: Option<&OpTrace>, sink: &mut Sink) {
    let mut placement = timeline.place(trace);
    placement.accelerator_nodes = trace.and_then(|trace| trace.supported_nodes);
    let Timeline { mut profile, spans, .. } = timeline;
    "op-trace".clone_into(&mut profile.format);
    profile.sources.extend(trace.into_iter().flat_map(OpTrace::files).cloned());
    profile.placement = Some(placement);
    spans.into_iter().for_each(|span| _ = sink.span(span));
    sink.profile(profile);
}

fn emptiness(log: &Log, session: Option<&Session>) -> Error {
    let path = log.path.display();
    match (session, log.losses.cause()) {
        (Some(session), _) if session.executions.iter().any(|run| run.costs.iter().any(Option::is_some)) => {
            Error::empty(format!(
                "{path}: every node's counter is zero, so there is nothing to rank\nThe device's driver may not \
                 support per-node counters, so update it and capture again."
            ))
        }
        (_, Some(cause)) => Error::broken(format!("{path}: no node can be read, since {cause}")),
        (Some(_), None) => Error::empty(format!(
            "{path}: the executions have no rows for their nodes, as at profiling level `basic`\nCapture again with \
             `profiling_level=detailed` (for qnn-net-run, `--profiling_level detailed`)."
        )),
        (None, None) => Error::empty(format!(
            "{path}: the log has no execution\nRun the model at least once with `profiling_level=detailed`."
        )),
    }
}

fn no_timings(files: &[PathBuf]) -> Error {
    let first = files.first().map(|path| path.display().to_string()).unwrap_or_default();
    Error::empty(format!(
        "{first} holds no timings\nAnalyze it together with the provider's CSV, which `profiling_level=detailed` and \
         `profiling_file_path` write if QNN takes any node."
    ))
}

/// Whether one file's name starts with the other's, as `run.csv` and `run_qnn.log` do.
fn share_a_stem(a: &Path, b: &Path) -> bool {
    let stem = |path: &Path| path.file_prefix().unwrap_or_default().to_string_lossy().into_owned();
    let (a, b) = (stem(a), stem(b));
    a.starts_with(&b) || b.starts_with(&a)
}
