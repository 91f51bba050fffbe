//! Findings about the capture itself.

use wmk_plugin_api::{Class, Finding, Health};

use super::activity::Activity;
use super::view::View;
use crate::codes;
use crate::prose::list;
use crate::report::{Measure, Profile};
use crate::units::{percent, plural, time};

/// Vendors round their totals, so a list that misses less than this is whole.
const ROUNDING: f64 = 0.02;
/// A vendor's step totals and its own events agree far better than this.
const STEPS_TOLERANCE: f64 = 0.1;

/// The plugin's findings, and the host's own of any other code.
pub fn findings(view: &View, activity: &Activity, profile: &Profile) -> Vec<Finding> {
    let health = &view.profile.health;
    let general = [
        failed_session(health),
        graph_level_only(profile),
        dropped_records(health),
        truncated(health, profile.unlisted_share),
        skipped_rows(health),
        unknown_records(health),
        pool_waits(profile),
        uneven_devices(profile),
        steps_mismatch(profile, activity.computing_ns()).filter(|_| view.runs.steps_match_events()),
        view.runs.note.clone(),
    ];
    let specific = &view.profile.findings;
    let general = general.into_iter().flatten().filter(|ours| specific.iter().all(|theirs| theirs.code != ours.code));
    general.chain(specific.iter().cloned()).collect()
}

fn failed_session(health: &Health) -> Option<Finding> {
    let message = format!("The profiled session failed: {}.", health.failure.as_ref()?.trim_end_matches('.'));
    let advice = "The figures cover only what ran before that. Mend the failure and capture again.";
    Some(codes::FAILED_SESSION.raise(message, advice))
}

fn graph_level_only(profile: &Profile) -> Option<Finding> {
    let graphs: Vec<_> = profile.operators.iter().filter(|row| row.graph_level).map(|row| &*row.name).collect();
    let has_layers = profile.operators.iter().any(|row| !row.graph_level && row.class == Class::Compute);
    let rows = if has_layers { "Some rows" } else { "The rows" };
    let message = format!("{rows} are whole graphs or fused partitions, not layers: {}.", list(&graphs));
    let advice = "To see the layers inside, capture with the provider's own per-layer profiling.";
    (!graphs.is_empty()).then(|| codes::GRAPH_LEVEL_ONLY.raise(message, advice))
}

fn dropped_records(health: &Health) -> Option<Finding> {
    let message = format!(
        "The profiler lost {} before writing the capture, so totals are too low and gaps too long.",
        plural(health.dropped, "record")
    );
    let advice = "Capture a shorter run, or give the profiler a larger buffer or more frequent flushes.";
    (health.dropped > 0).then(|| codes::DROPPED_RECORDS.raise(message, advice))
}

fn truncated(health: &Health, unlisted_share: Option<f64>) -> Option<Finding> {
    let message = match unlisted_share {
        Some(unlisted) if unlisted > ROUNDING => format!(
            "The capture lists operators for only {} of its cost. Shares are shares of the whole.",
            percent(1.0 - unlisted)
        ),
        _ if health.truncated => "The capture is cut off, so the figures cover only what it holds.".to_owned(),
        _ => return None,
    };
    Some(codes::TRUNCATED.raise(message, "Capture again, and let the profiler finish writing its files."))
}

fn skipped_rows(health: &Health) -> Option<Finding> {
    let losses = [
        (health.skipped, "row", "that could not be read"),
        (health.invalid, "event", "with a negative, reversed or impossible time"),
    ];
    let losses = losses.iter().filter(|loss| loss.0 > 0);
    let losses: Vec<_> = losses.map(|&(count, noun, why)| format!("{} {why}", plural(count, noun))).collect();
    let message = format!("Left out: {}.", losses.join(", and "));
    let advice = "Totals may be too low. Use the file as the profiler wrote it, or capture again.";
    (!losses.is_empty()).then(|| codes::SKIPPED_ROWS.raise(message, advice))
}

fn unknown_records(health: &Health) -> Option<Finding> {
    let message = format!("Passed over {} of a kind that the plugin doesn't know.", plural(health.unknown, "record"));
    let advice = "A newer version of the plugin may read them.";
    (health.unknown > 0).then(|| codes::UNKNOWN_RECORDS.raise(message, advice))
}

fn pool_waits(profile: &Profile) -> Option<Finding> {
    let waits = crate::stats::sum(profile.explain.memory.iter().filter_map(|memory| memory.pool_waits));
    let message = format!("{} had to wait for a memory pool.", plural(waits, "allocation"));
    let advice = "Give the pool more memory, or release buffers sooner.";
    (waits > 0).then(|| codes::POOL_WAITS.raise(message, advice))
}

fn steps_mismatch(profile: &Profile, of_events: u64) -> Option<Finding> {
    let of_steps = crate::stats::sum(profile.steps.iter().map(|step| step.computing_ns));
    let differ = of_steps.abs_diff(of_events) as f64 > STEPS_TOLERANCE * of_steps as f64;
    let message = format!(
        "The step totals hold {} of computing and the events {}, so the verdict and the operators cover different work.",
        time(of_steps as f64),
        time(of_events as f64)
    );
    let advice = "Check that the files are whole, and of one capture.";
    (of_steps > 0 && of_events > 0 && differ).then(|| codes::STEPS_MISMATCH.raise(message, advice))
}

fn uneven_devices(profile: &Profile) -> Option<Finding> {
    let devices = || profile.explain.devices.iter().filter(|it| it.active > 0 && it.measure == Measure::TimeNs);
    let (least, most) = (devices().min_by_key(|it| it.active)?, devices().max_by_key(|it| it.active)?);
    let message = format!(
        "{} was busy for {}, and {} for {}. The verdict counts time as free only when every device is idle.",
        least.name,
        time(least.active as f64),
        most.name,
        time(most.active as f64)
    );
    let advice = "Spread the work more evenly. `wmk analyze --explain` shows each device and queue.";
    (least.active < most.active / 2).then(|| codes::UNEVEN_DEVICES.raise(message, advice))
}
