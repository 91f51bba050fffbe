//! Adds a timer's layers to a profile, by themselves or in place of ONNX Runtime's partitions.

use std::collections::{BTreeMap, BTreeSet};

use wmk_plugin_api::{DeviceKind, Finding, Operator, Profile, Sample, Sink, Subject, TimeBasis};

use super::id_table::IdTable;
use super::timer::{LayerId, Timer};

/// How a timer's inferences become the profile's runs.
#[derive(Clone, Copy)]
pub(super) enum Numbering {
    /// They are the same.
    Runs,
    /// They are only some of the runs, so each layer says how many it covers. The first few may be warm-up.
    Partial { skip: u32 },
}

/// Sends the calls of `timer`, and returns the mean cycles of one inference.
pub(super) fn add(
    profile: &mut Profile,
    sink: &mut Sink,
    timer: &Timer,
    table: Option<&IdTable>,
    parent: Option<Subject>,
    numbering: Numbering,
) -> f64 {
    let is_kept = |inference: u32| match numbering {
        Numbering::Runs => true,
        Numbering::Partial { skip } => inference >= skip,
    };
    let calls = || timer.calls.iter().filter(|call| is_kept(call.inference));
    let mut totals: BTreeMap<LayerId, (f64, f64)> = BTreeMap::new();
    for call in calls() {
        let (count, cycles) = totals.entry(call.layer).or_default();
        *count += 1.0;
        *cycles += call.cycles as f64;
    }

    let mut subjects = BTreeMap::new();
    let named = table.into_iter().flat_map(|table| table.layers.iter().filter(|(id, _)| !id.is_placeholder()).cloned());
    let unnamed = totals.keys().map(|&id| (id, unnamed(id)));
    for (id, mut operator) in named.chain(unnamed) {
        let Some(&(count, _)) = totals.get(&id) else { continue };
        subjects.entry(id).or_insert_with(|| {
            operator.parent = parent;
            operator.runs = matches!(numbering, Numbering::Partial { .. }).then_some(count);
            profile.add_operator(operator)
        });
    }
    // A full buffer starts in mid-inference, and the host takes the first calls for the order of execution. It ends
    // with the model's last layer, so the calls up to that layer's first go to the back.
    let last_layer = timer.calls.last().filter(|_| timer.is_wrapped && !timer.losses.is_cut()).map(|call| call.layer);
    let partial = calls().position(|call| Some(call.layer) == last_layer).map_or(0, |position| position + 1);
    for call in calls().skip(partial).chain(calls().take(partial)) {
        let sample = Sample::cycles(subjects[&call.layer], call.cycles);
        sink.sample(if matches!(numbering, Numbering::Runs) { sample.in_run(call.inference) } else { sample });
    }
    totals.values().map(|(count, cycles)| cycles / count).sum()
}

fn unnamed(id: LayerId) -> Operator {
    let mut operator = Operator::new(id.fallback_name(), "");
    operator.device = Some(DeviceKind::Npu);
    operator
}

/// Lists the table's layers that no timer recorded. They are untimed, which is not the same as free.
pub(super) fn add_untimed(profile: &mut Profile, timers: &[&Timer], table: &IdTable) {
    let timed: BTreeSet<_> = timers.iter().flat_map(|timer| timer.layers()).collect();
    let untimed = table.layers.iter().filter(|(id, _)| id.is_placeholder() || !timed.contains(id));
    profile.operators.extend(untimed.map(|(_, operator)| operator.clone()));
}

/// Makes one row of the launches of a timer that recorded nothing finer.
pub(super) fn add_launches(profile: &mut Profile, sink: &mut Sink, timer: &Timer) {
    let mut operator = Operator::new("NPU launch", "");
    operator.device = Some(DeviceKind::Npu);
    operator.graph_level = true;
    let subject = profile.add_operator(operator);
    timer.launches.iter().for_each(|&cycles| sink.sample(Sample::cycles(subject, cycles)));
}

/// Says that the NPU's times, if it gets any, come from cycles.
pub(super) fn mark_estimated(profile: &mut Profile, first: usize) {
    if profile.cycle_clock_mhz.is_some() {
        profile.operators[first..].iter_mut().for_each(|operator| operator.time_basis = TimeBasis::Estimated);
    }
}

/// Adds what a timer lost to the profile's health.
pub(super) fn report_losses(profile: &mut Profile, timer: &Timer) {
    let Profile { health, findings, sources, .. } = profile;
    sources.push(timer.path.clone());
    timer.losses.report(health, findings);
    health.invalid += timer.invalid;
    health.unknown += timer.unknown;
    health.dropped += timer.unpaired;
    if timer.is_wrapped {
        let message = format!(
            "The timer's buffer was full, so only the last {} inferences are in {} (records without a pair: {}).",
            timer.inferences(),
            timer.path.file_name().unwrap_or_default().display(),
            timer.unpaired
        );
        let advice = "Each layer is averaged over the calls that it has. To keep more, raise `buffer_size` in the \
                      `ML_timeline_settings` of xrt.ini.";
        findings.push(Finding::routine(wmk_ort_trace::codes::DROPPED_RECORDS, message, advice));
    }
}
