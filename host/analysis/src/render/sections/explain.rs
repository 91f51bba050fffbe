//! The sections that `--explain` adds. One with no data says why.

use super::cell;
use crate::render::document::{Column, Document, Table};
use crate::report::{Explain, Profile};
use crate::units;

pub fn sections(document: &mut Document, profile: &Profile) {
    let explain = &profile.explain;
    if profile.source.is_none() {
        return document.note(match profile.compiled {
            Some(_) => "There is nothing more to explain: nothing ran, and this compiler gives no estimates.",
            None => "There is nothing more to explain: only latency was measured. `wmk perf --profile` shows more.",
        });
    }
    document.heading("Capture health");
    health(document, explain);
    let no_timestamps = "The capture has no true device timestamps.";
    let tables = [
        ("Devices", devices(explain), no_timestamps),
        (
            "Queues",
            queues(profile),
            if explain.devices.is_empty() { no_timestamps } else { "The device's ticks have no clock." },
        ),
        ("Top functions", functions(explain), "The capture lists no operators."),
        ("Slowest dispatches", dispatches(explain), "The capture has totals, and no single calls."),
        ("Queue operations", queue_operations(explain), "The capture doesn't record submissions."),
        ("Memory high-water marks", memory(explain), "The capture doesn't record allocations."),
    ];
    for (heading, table, why_empty) in tables {
        document.heading(heading);
        if table.rows.is_empty() {
            document.note(why_empty);
        }
        document.table(table);
        if let ("Queue operations", Some(operations)) = (heading, &explain.queue_operations) {
            document.fact(
                "Strategies",
                operations.strategies.iter().map(|(name, count)| format!("{name} {}", units::exact(*count))),
            );
        }
    }
}

fn health(document: &mut Document, Explain { health, coverage, .. }: &Explain) {
    let counted = |(count, name): (u64, &str)| format!("{} {name}", units::exact(count));
    let counts = [
        (health.records, "read"),
        (health.unknown, "unknown"),
        (health.skipped, "skipped"),
        (health.dropped, "dropped"),
    ];
    let end = if health.truncated { "truncated" } else { "not truncated" };
    document.fact("Records", counts.map(counted).into_iter().chain([end.to_owned()]));
    document.fact("Session", health.failure.iter().map(|failure| format!("failed: {failure}")));
    document.fact("Coverage", [(coverage.valid, "valid dispatches"), (coverage.invalid, "invalid")].map(counted));
}

fn named(name: &str, numbers: &[&str]) -> Table {
    Table::new([Column::name(name)].into_iter().chain(numbers.iter().copied().map(Column::number)))
}

fn devices(explain: &Explain) -> Table {
    let mut table = named("Device", &["Visible span", "Active", "Active share"]);
    table.columns.push(Column::name("Clock fit"));
    for it in &explain.devices {
        let fit = match &it.clock_fit {
            None => "not needed".to_owned(),
            Some(fit) => match fit.frequency_hz {
                Some(hertz) => {
                    format!("{} MHz, {}", units::significant(hertz / 1e6), units::plural(fit.samples, "sample"))
                }
                None => format!("none: {}", fit.problem.as_deref().unwrap_or("no samples")),
            },
        };
        let [visible, active] = [it.visible, it.active].map(|cost| units::cost(cost as f64, it.measure));
        table.row([it.name.clone(), visible, active, cell(it.active_share, units::percent), fit]);
    }
    table
}

fn queues(profile: &Profile) -> Table {
    let mut table = named("Queue", &["Submissions", "Dispatches", "Busy", "Gaps", "Idle", "Longest", "In submissions"]);
    for it in &profile.queues {
        let counts = [it.name.clone(), cell(it.submissions, units::exact), units::exact(it.dispatches)];
        let in_submissions = cell(it.gap_in_submissions_ns, |time| time.to_string());
        let gaps = [units::exact(it.gaps), it.gap_ns.to_string(), it.max_gap_ns.to_string(), in_submissions];
        table.row(counts.into_iter().chain([it.busy_ns.to_string()]).chain(gaps));
    }
    table
}

fn functions(explain: &Explain) -> Table {
    let mut table = named("Function", &["Calls", "Total", "Mean", "Longest"]);
    for it in &explain.top_functions {
        let cost = |value: f64| units::cost(value, it.measure);
        table.row([
            it.name.clone(),
            units::exact(it.calls),
            cost(it.total as f64),
            cost(it.mean),
            cell(it.max, |max| cost(max as f64)),
        ]);
    }
    table
}

fn dispatches(explain: &Explain) -> Table {
    let mut table = named("Dispatch", &["Duration", "Run", "Event"]);
    table.columns.push(Column::name("Track"));
    for it in &explain.slowest_dispatches {
        let (run, event) = (cell(it.run, |run| run.to_string()), cell(it.event, |id| id.to_string()));
        table.row([
            it.name.clone(),
            units::cost(it.duration as f64, it.measure),
            run,
            event,
            it.track.clone().unwrap_or_default(),
        ]);
    }
    table
}

fn queue_operations(explain: &Explain) -> Table {
    let mut table = named("Operation", &["Count", "Bytes"]);
    for it in explain.queue_operations.iter().flat_map(|operations| &operations.operations) {
        table.row([it.name.clone(), units::exact(it.count), cell(it.bytes, units::exact)]);
    }
    table
}

fn memory(explain: &Explain) -> Table {
    let mut table =
        Table::new([Column::name("Device"), Column::name("Pool"), Column::number("Bytes"), Column::number("Waits")]);
    for it in &explain.memory {
        for (pool, bytes) in &it.high_water_bytes {
            table.row([it.device.clone(), pool.clone(), units::exact(*bytes)]);
        }
        if let Some(waits) = it.pool_waits {
            table.row([it.device.clone(), "all pools".to_owned(), String::new(), units::exact(waits)]);
        }
    }
    table
}
