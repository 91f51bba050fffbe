//! Builds a profile from a trace, from timers, or from both.

use std::collections::BTreeSet;
use std::path::Path;

use wmk_input::Head;
use wmk_ort_trace::Trace;
use wmk_plugin_api::{DeviceKind, Finding, Import, Profile, Sink, TimeBasis};

use super::files::XRT_VERSION;
use super::id_table::IdTable;
use super::layers::{self, Numbering};
use super::partitions::{self, Partitions};
use super::timer::Timer;
use super::{ANALYZER_FORMAT, HOW_TO_PROFILE, Report, TRACE_FORMAT, clock};
use crate::codes;

/// What the timers and traces of one capture share.
pub(super) struct Capture<'a> {
    pub request: &'a Import,
    pub table: Option<(&'a Path, IdTable)>,
    pub report: Option<(&'a Path, Report)>,
    pub summary: Option<&'a Path>,
}

/// A partition is timed by the host, and a layer by the NPU.
pub(super) fn has_layers(trace: &Trace) -> bool {
    let mut operators = trace.profile.operators.iter();
    operators.any(|operator| operator.device == Some(DeviceKind::Npu) && operator.time_basis == TimeBasis::Measured)
}

impl Capture<'_> {
    pub fn table_for(&self, timer: &Timer) -> Option<&IdTable> {
        self.table.as_ref().map(|(_, table)| table).filter(|table| table.describes(&timer.layers()))
    }

    /// XRT writes a file for each hardware context. Those that share out the table's layers are one model's.
    pub fn models<'t>(&self, timers: &'t [Timer]) -> Vec<Vec<&'t Timer>> {
        let (mut shared, mut taken, mut models) = (Vec::new(), BTreeSet::new(), Vec::new());
        for timer in timers.iter().filter(|timer| !timer.calls.is_empty() || !timer.launches.is_empty()) {
            if self.table_for(timer).is_some() && timer.layers().is_disjoint(&taken) {
                taken.extend(timer.layers());
                shared.push(timer);
            } else {
                models.push(vec![timer]);
            }
        }
        std::iter::once(shared).filter(|shared| !shared.is_empty()).chain(models).collect()
    }

    pub fn send_trace(&self, mut trace: Trace, sink: &mut Sink) {
        if !has_layers(&trace) {
            trace.profile.findings.push(no_layers());
        }
        trace.profile.format = TRACE_FORMAT.to_owned();
        self.describe(&mut trace.profile);
        self.add_report(&mut trace.profile);
        trace.send(sink);
    }

    pub fn send_timers(&self, timers: &[&Timer], is_one_of_many: bool, sink: &mut Sink) {
        let mut profile = Profile::new(ANALYZER_FORMAT, Vec::new());
        let first = timers[0];
        if is_one_of_many {
            profile.name = first.path.file_name().map(|name| name.to_string_lossy().into_owned());
        }
        let count = timers.iter().map(|timer| timer.inferences()).max().unwrap_or(0);
        profile.runs.count = Some(count).filter(|&count| count > 0);
        profile.runs.first_is_warm = timers.iter().any(|timer| timer.is_wrapped);
        let numbering = |timer: &Timer| match timer.is_wrapped || timer.losses.is_cut() || timer.inferences() != count {
            true => Numbering::Partial { skip: 0 },
            false => Numbering::Runs,
        };
        self.add_layers(&mut profile, timers, None, numbering, sink);
        self.describe(&mut profile);
        let is_same_model = self.table.is_none() || self.table_for(first).is_some();
        if is_same_model {
            self.add_report(&mut profile);
        }
        sink.profile(profile);
    }

    /// The layers take the place of the partitions, which remain as the time of the calls that held them.
    pub fn send_merged(&self, mut trace: Trace, timers: &[&Timer], sink: &mut Sink) {
        let partitions = partitions::demote(&mut trace);
        let runs = trace.profile.runs.count.unwrap_or(0);
        let warmup = self.request.warmup.unwrap_or(0);
        let numbering = |timer: &Timer| match runs.checked_sub(timer.inferences()) {
            Some(0) if !timer.is_wrapped && !timer.losses.is_cut() => Numbering::Runs,
            lost => {
                let skip = warmup.saturating_sub(lost.filter(|_| timer.is_wrapped).unwrap_or(0));
                Numbering::Partial { skip: skip.min(timer.inferences().saturating_sub(1)) }
            }
        };
        trace.profile.format = ANALYZER_FORMAT.to_owned();
        self.add_layers(&mut trace.profile, timers, Some(partitions), numbering, sink);
        self.describe(&mut trace.profile);
        self.add_report(&mut trace.profile);
        trace.send(sink);
    }

    fn add_layers(
        &self,
        profile: &mut Profile,
        timers: &[&Timer],
        partitions: Option<Partitions>,
        numbering: impl Fn(&Timer) -> Numbering,
        sink: &mut Sink,
    ) {
        let (first_layer, table) = (profile.operators.len(), self.table_for(timers[0]));
        let parent = partitions.as_ref().map(|partitions| partitions.scope);
        let mut cycles_a_run = 0.0;
        for timer in timers {
            layers::report_losses(profile, timer);
            if timer.calls.is_empty() {
                layers::add_launches(profile, sink, timer);
                profile.findings.push(no_layers());
            } else {
                cycles_a_run += layers::add(profile, sink, timer, table, parent, numbering(timer));
                profile.findings.extend(table.is_none().then(|| self.no_names(timer)));
            }
        }
        let at_least = partitions.map(|partitions| cycles_a_run * 1000.0 / partitions.mean_ns);
        let at_least = at_least.filter(|clock| clock.is_finite() && *clock > 0.0);
        clock::ClockSources { given: self.request.clock_mhz, header: timers[0].header_clock_mhz, at_least }
            .apply(profile);
        layers::mark_estimated(profile, first_layer);
        if let Some(((path, _), table)) = self.table.as_ref().zip(table) {
            layers::add_untimed(profile, timers, table);
            table.losses.report(&mut profile.health, &mut profile.findings);
            profile.sources.push(path.to_path_buf());
        }
    }

    fn no_names(&self, timer: &Timer) -> Finding {
        let why = match &self.table {
            Some((table, _)) => format!("its ids are not those of {}", table.display()),
            None => "there is no id table with it".to_owned(),
        };
        let message = format!("The layers of {} go by number, because {why}.", timer.path.display());
        let advice =
            "Keep the dpu_timestamp_info.json of the same run beside it; each compilation overwrites that file.";
        Finding::warning(codes::UNNAMED_LAYERS, message, advice)
    }

    /// Adds what the side files say. The report is used only if it `is_same_model`.
    fn describe(&self, profile: &mut Profile) {
        profile.device.kind = Some(DeviceKind::Npu);
        if let Some(path) = self.summary {
            profile.versions.extend(xrt_version(path).map(|version| ("xrt".to_owned(), version)));
            profile.sources.push(path.to_owned());
        }
    }

    fn add_report(&self, profile: &mut Profile) {
        let Some((path, report)) = &self.report else { return };
        report.losses.report(&mut profile.health, &mut profile.findings);
        profile.sources.push(path.to_path_buf());
        match &mut profile.placement {
            // ONNX Runtime knows the names of the nodes that it ran, and the report doesn't.
            Some(placement) => {
                placement.accelerator_nodes = report.placement.accelerator_nodes;
                placement.fallbacks.extend(report.hidden_fallbacks().cloned());
            }
            None => profile.placement = Some(report.placement.clone()),
        }
    }
}

fn xrt_version(summary: &Path) -> Option<String> {
    let head = Head::read(summary).ok()?;
    let rest = head.text().split_once(XRT_VERSION)?.1.trim_start();
    Some(rest.chars().take_while(|&character| character.is_ascii_digit() || character == '.').collect())
}

fn no_layers() -> Finding {
    let message = "The capture times only whole partitions on the NPU, so layer detail is unavailable.";
    Finding::warning(codes::GRAPH_LEVEL_ONLY, message, HOW_TO_PROFILE)
}
