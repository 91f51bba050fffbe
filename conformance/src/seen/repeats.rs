//! Finds calls that were sent twice, which the host would add up twice.

use std::collections::BTreeMap;

use wmk_plugin_api::{Capture, NONE, Subject};

use super::operator_spans;

pub fn find(capture: &Capture) -> Option<String> {
    repeated_spans(capture).or_else(|| repeated_samples(capture)).or_else(|| two_forms(capture))
}

fn name(capture: &Capture, subject: Subject) -> &str {
    capture.profile.name_of(subject).unwrap_or_default()
}

/// A coarse clock can give two real calls the same timestamps, but not half of all calls.
fn repeated_spans(capture: &Capture) -> Option<String> {
    let spans = operator_spans(capture).filter(|span| span.duration > 0);
    let mut calls: Vec<_> =
        spans.map(|span| (span.start, span.duration, span.run, name(capture, span.subject))).collect();
    calls.sort_unstable();
    let repeated = || calls.chunk_by(PartialEq::eq).filter(|equal| equal.len() > 1);
    let (count, (start, .., name)) = (repeated().map(<[_]>::len).sum::<usize>(), repeated().next()?[0]);
    (2 * count > calls.len()).then(|| {
        format!(
            "{count} of {} spans have a twin, such as `{name}` at {start}; mark a copy on a second track as an echo",
            calls.len()
        )
    })
}

/// Samples have no timestamps, so an operator that ran twice at one cost looks the same. All of them doing so doesn't.
fn repeated_samples(capture: &Capture) -> Option<String> {
    let samples = capture.events.samples.iter().filter(|sample| sample.subject.as_operator().is_some());
    let samples = samples.filter(|sample| sample.time_ns > 0 || sample.cycles > 0);
    let mut calls: Vec<_> = samples.map(|it| (it.run, name(capture, it.subject), it.time_ns, it.cycles)).collect();
    // Where runs aren't marked, two equal runs would pair up too, so only neighbours count.
    if calls.iter().all(|call| call.0 != NONE) {
        calls.sort_unstable();
    }
    let groups = || calls.chunk_by(PartialEq::eq);
    (groups().count() > 1 && groups().all(|equal| equal.len().is_multiple_of(2)))
        .then(|| format!("all {} samples come in equal pairs, such as those of `{}`", calls.len(), calls[0].1))
}

/// Finds an operator whose spans, samples or totals repeat the calls and the cost of another of those forms.
fn two_forms(capture: &Capture) -> Option<String> {
    const FORMS: [&str; 3] = ["spans", "samples", "totals"];
    let mut by_name: BTreeMap<&str, [(u64, u64); 3]> = BTreeMap::new();
    let mut add = |name, form: usize, calls: u64, cost: u64| {
        let sum = &mut by_name.entry(name).or_default()[form];
        *sum = (sum.0.saturating_add(calls), sum.1.saturating_add(cost));
    };
    for span in operator_spans(capture) {
        add(name(capture, span.subject), 0, 1, span.duration.cast_unsigned());
    }
    for sample in capture.events.samples.iter().filter(|sample| sample.subject.as_operator().is_some()) {
        let cost = if sample.time_ns >= 0 { sample.time_ns } else { sample.cycles };
        add(name(capture, sample.subject), 1, 1, cost.max(0).cast_unsigned());
    }
    for operator in &capture.profile.operators {
        if let Some(totals) = &operator.totals {
            add(&operator.name, 2, totals.calls, totals.time_ns.or(totals.cycles).unwrap_or(0));
        }
    }
    by_name.into_iter().find_map(|(name, sums)| {
        let (a, b) = [(0, 1), (0, 2), (1, 2)].into_iter().find(|&(a, b)| sums[a] == sums[b] && sums[a].1 > 0)?;
        Some(format!("the {} calls of `{name}` are sent both as {} and as {}", sums[a].0, FORMS[a], FORMS[b]))
    })
}
