//! The table that `--by` chooses, for a spreadsheet: every profile's rows under one header, with exact numbers.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::Value;

use super::rows::{self, Entry};
use super::{Event, View};
use crate::prose::{harmless, word};
use crate::rank::Filter;
use crate::report::{ALLOCATED_BYTES, Grouping, MEMORY_BYTES, Measure, Profile, Report};

/// A row's cells by column. The first row's columns make the header.
pub type Record = Vec<(String, Value)>;

/// Columns that are newer than those which end every row, and so follow them.
const LATER_COLUMNS: [&str; 2] = [MEMORY_BYTES, ALLOCATED_BYTES];

macro_rules! record {
    ($($name:literal: $value:expr),* $(,)?) => {
        vec![$(($name.to_owned(), serde_json::json!($value))),*]
    };
}

pub fn write(report: &Report, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let metrics: BTreeSet<&str> = report.profiles.iter().flat_map(|it| &it.metrics).map(|it| &*it.name).collect();
    let filter = Filter::new(report.settings.filter.as_deref());
    let is_latency_only =
        report.profiles.iter().all(|profile| profile.source.is_none() && profile.operators.is_empty());
    let is_check = report.profiles.iter().all(|profile| profile.compiled.is_some());
    let has_fallbacks =
        report.profiles.iter().any(|profile| crate::judge::fit(profile) != Some(crate::report::Fit::Whole));
    let has_operators = report.profiles.iter().any(|profile| !profile.operators.is_empty());
    let records = report.profiles.iter().flat_map(|profile| {
        let records = match report.settings.by {
            Grouping::Operator if is_check && (is_latency_only || has_fallbacks) => fallbacks(profile),
            _ if is_latency_only => vec![latency(profile)],
            Grouping::Track => tracks(profile, &filter),
            Grouping::Scope => scopes(profile),
            _ if !has_operators => vec![shares(profile)],
            _ => ranked(profile, report, view, &metrics),
        };
        let head: Record = record!["profile": profile.label, "emulated": profile.device.emulated];
        // These come last, so that the columns before them keep their places.
        let tail: Record = record!["simulated": profile.device.simulated, "busy_machine": profile.is_disturbed()];
        records.into_iter().map(move |record| {
            let (later, earlier) = record.into_iter().partition(|(name, _)| LATER_COLUMNS.contains(&&**name));
            [head.clone(), earlier, tail.clone(), later].concat()
        })
    });
    write_records(records, out)
}

pub fn write_events(events: &[Event], out: &mut dyn Write) -> io::Result<()> {
    let record = |Event { profile, emulated, detail: it }: &Event| {
        record![
            "profile": profile, "emulated": emulated, "id": it.id, "name": it.name, "kind": it.kind, "track": it.track,
            "timebase": it.timebase, "start": it.start, "duration": it.duration, "self_duration": it.self_duration,
            "run": it.run, "arguments": it.arguments, "linked": it.linked,
        ]
    };
    write_records(events.iter().map(record), out)
}

pub fn write_records(records: impl Iterator<Item = Record>, out: &mut dyn Write) -> io::Result<()> {
    // The crate's own conversion would hide the kind of error, and with it a closed pipe.
    let plain = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(out);
    let mut header: Vec<String> = Vec::new();
    for record in records {
        if header.is_empty() {
            header = record.iter().map(|(name, _)| name.clone()).collect();
            writer.write_record(header.iter().map(|name| as_text(name))).map_err(plain)?;
        }
        let cell = |name: &String| match record.iter().find(|(column, _)| column == name) {
            None | Some((_, Value::Null)) => String::new(),
            Some((_, Value::String(text))) => as_text(text),
            Some((_, other)) => harmless(&other.to_string()).into_owned(),
        };
        writer.write_record(header.iter().map(cell)).map_err(plain)?;
    }
    writer.flush()
}

/// Keeps a spreadsheet from taking a name for a formula.
fn as_text(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", harmless(text))
}

fn ranked(profile: &Profile, report: &Report, view: &View, metrics: &BTreeSet<&str>) -> Vec<Record> {
    let mut shown = rows::matching(profile, &report.settings);
    shown.truncate(if view.all_rows { usize::MAX } else { report.settings.top });
    let mut records: Vec<Record> = shown.iter().zip(1..).map(|(row, rank)| ranked_row(*row, rank, metrics)).collect();
    for whole in rows::wholes(profile) {
        if let (count @ 1.., share) = rows::remainder(profile, whole, &shown) {
            records.push(record!["name": "[remainder]", "operators": count, "share": share, "measure": whole]);
        }
    }
    records.extend(rows::unlisted(profile).map(|share| record!["name": "[not in the capture]", "share": share]));
    records
}

fn ranked_row(row: Entry, rank: usize, metrics: &BTreeSet<&str>) -> Record {
    let (time, cycles) = (row.cost_in(Measure::TimeNs), row.cost_in(Measure::Cycles));
    let mut record = record![
        "rank": rank, "name": row.name(), "op_type": row.op_type(), "class": row.class(), "operators": row.size(),
        "calls": row.calls(), "share": row.share(), "measure": row.measure(),
        "time_ns_total": time.map(|it| it.total), "time_ns_per_run": time.map(|it| it.per_run),
        "time_ns_mean": time.map(|it| it.mean), "time_ns_p50": time.and_then(|it| it.p50),
        "time_ns_p90": time.and_then(|it| it.p90), "time_ns_p99": time.and_then(|it| it.p99),
        "cycles_total": cycles.map(|it| it.total), "cycles_per_run": cycles.map(|it| it.per_run),
        "cycles_mean": cycles.map(|it| it.mean), "gflops": row.gflops(),
    ];
    record.extend(match row {
        Entry::Operator(it) => record![
            "device": it.device, "time_basis": it.time_basis, "macs": it.macs, "source_nodes": it.source_nodes.join(";"),
        ],
        Entry::Group(it) => {
            let matmul = it.matmul.as_ref();
            record!["m": matmul.map(|it| it.m), "n": matmul.map(|it| it.n), "k": matmul.map(|it| it.k), "busiest_pipe": it.busiest_pipe]
        }
    });
    record.extend(metrics.iter().map(|&name| (name.to_owned(), row.metrics().get(name).copied().into())));
    record.extend(row.operator().into_iter().flat_map(|it| record!["module": it.module, "precision": it.precision]));
    record.extend(LATER_COLUMNS.map(|name| (name.to_owned(), row.column(name).map(|bytes| bytes as u64).into())));
    record
}

fn tracks(profile: &Profile, filter: &Filter) -> Vec<Record> {
    let tracks = profile.tracks.iter().filter(|track| filter.passes(&track.name, &word(&track.kind)));
    tracks.map(|it| record!["name": it.name, "kind": it.kind, "timebase": it.timebase, "events": it.events, "busy": it.busy]).collect()
}

fn scopes(profile: &Profile) -> Vec<Record> {
    let record = |it: &crate::report::ScopeNode| {
        record![
            "tree": if it.is_load { "load" } else { "inference" }, "depth": it.depth, "name": it.name, "calls": it.calls,
            "measure": it.measure, "total": it.total, "share_of_parent": it.share_of_parent,
            "unaccounted": it.unaccounted, "overlap": it.overlap,
        ]
    };
    profile.scopes.iter().map(record).collect()
}

/// A row for each node that stays on the CPU, or one for a target that takes all or none.
fn fallbacks(profile: &Profile) -> Vec<Record> {
    let (fit, placement) = (crate::judge::fit(profile), profile.placement.as_ref());
    let row = |name: Option<&String>, op_type: Option<&String>, cause: Option<String>, reason: Option<&String>| {
        record![
            "fit": fit, "partitions": placement.and_then(|it| it.partitions), "estimate_ns": profile.typical_latency_ns(),
            "node": name, "op_type": op_type, "cause": cause, "reason": reason,
        ]
    };
    let nodes = rows::fallbacks(profile).into_iter();
    let rows: Vec<_> =
        nodes.map(|(it, cause)| row(Some(&it.name), Some(&it.op_type), Some(cause), it.reason.as_ref())).collect();
    let cause = profile.causes().first();
    let refusal = profile.compiled.as_ref().and_then(|compiled| compiled.refusal.as_ref());
    if rows.is_empty() {
        vec![row(cause.and_then(|it| it.roots.first()), None, cause.map(|it| crate::prose::word(&it.code)), refusal)]
    } else {
        rows
    }
}

fn latency(profile: &Profile) -> Record {
    let it = profile.latency_ns.clone().unwrap_or_default();
    record![
        "runs": it.samples.len(), "mean_ns": it.mean, "min_ns": it.min, "p50_ns": it.p50, "p90_ns": it.p90,
        "p99_ns": it.p99, "max_ns": it.max, "std_ns": it.std,
    ]
}

fn shares(profile: &Profile) -> Record {
    let it = profile.shares;
    record![
        "computing": it.map(|it| it.computing), "communication": it.map(|it| it.communication),
        "free": it.map(|it| it.free), "verdict": profile.verdict,
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_looks_like_a_formula_stays_text_and_a_negative_number_stays_a_number() {
        let mut out = Vec::new();
        let records = ["=1+1", " @SUM(A1)", "\t-2", "a,b"].map(|name| record!["name": name, "change": -1]);
        write_records(records.into_iter(), &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "name,change\n'=1+1,-1\n' @SUM(A1),-1\n'\\t-2,-1\n\"a,b\",-1\n");
    }
}
