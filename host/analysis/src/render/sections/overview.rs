//! What holds for the report as a whole.

use super::{cell, detail, dims, findings};
use crate::prose::word;
use crate::render::View;
use crate::render::document::{Column, Document, Table};
use crate::report::{Profile, Report};
use crate::units;

const MOST_PROFILES: usize = 32;
const MOST_FILES: usize = 8;

pub fn model(document: &mut Document, report: &Report) {
    if let Some(model) = &report.model {
        let macs = model
            .macs
            .filter(|&macs| macs > 0)
            .map(|macs| format!("{} multiply-accumulates", units::count(macs as f64)));
        document.fact("Model", [model.name.clone(), units::plural(model.nodes, "node")].into_iter().chain(macs));
        let inputs =
            model.inputs.iter().map(|it| format!("{} {}[{}]", it.name, word(&it.element_type), dims(&it.shape)));
        document.fact("Inputs", inputs);
        document.fact("Dimensions", model.dims.iter().map(|(name, value)| format!("{name}={value}")));
    }
    if let Some(machine) = &report.machine {
        let cores = machine.logical_cores.map(|cores| units::plural(cores, "logical core"));
        let power = machine.power_source.as_ref().map(|source| format!("on {source}"));
        let system = Some(format!("{} {}", machine.os, machine.arch));
        document.fact(
            "Machine",
            [machine.cpu.clone(), cores, system, power, machine.power_profile.clone()].into_iter().flatten(),
        );
    }
}

pub fn all_profiles(document: &mut Document, report: &Report, view: &View, shown: &[&Profile]) {
    let overall = &report.overall;
    // With one profile, its verdict's findings would only be said twice.
    let is_new = |code: &str| {
        report.profiles.len() > 1 || !report.profiles.iter().flat_map(|it| &it.findings).any(|it| it.code == code)
    };
    let mut findings: Vec<_> = overall.findings.iter().filter(|finding| is_new(&finding.code)).cloned().collect();
    // `check` has opened with a line for each target.
    if report.profiles.len() > 1 && report.profiles.iter().any(|profile| profile.compiled.is_none()) {
        document.title("Overall", units::plural(report.profiles.len() as u64, "profile"));
        document.table(profile_table(report, view));
        if let (Some(shares), Some(verdict)) = (overall.shares, overall.verdict) {
            document.fact("Verdict", detail::verdict_phrases(verdict, shares, overall.verdict_note.as_ref()));
        }
        if let Some(it) = &overall.highest {
            let highest = [("computing", &it.computing), ("communication", &it.communication), ("free", &it.free)];
            document.fact("Highest", highest.map(|(share, label)| format!("{share}: {label}")));
        }
        let is_rank = |it: &&Profile| it.communication.is_some() || (it.rank.is_some() && !it.steps.is_empty());
        if overall.slow_ranks.is_empty() && report.profiles.iter().filter(is_rank).count() > 1 {
            document.fact("Slow rank", ["no single rank keeps the others waiting".to_owned()]);
        }
        document.fact("Slow rank", overall.slow_ranks.iter().map(|slow| slow.label.clone()));
    }
    if let (true, [one]) = (report.profiles.len() > 1, shown) {
        document.note(format!("Only {} is shown in full; --explain shows every profile.", one.label));
        findings.extend(findings::of_hidden(report, one));
    }
    findings::list(document, "Findings", &findings, view);
}

fn profile_table(report: &Report, view: &View) -> Table {
    let numbers = ["Median", "p90", "Operators", "Computing", "Communication", "Free"].map(Column::number);
    let mut table =
        Table::new([Column::name("Profile")].into_iter().chain(numbers).chain(["Verdict", ""].map(Column::text)));
    let most = if view.explain { usize::MAX } else { MOST_PROFILES };
    for profile in report.profiles.iter().take(most) {
        let latency = profile.latency_ns.as_ref();
        let shares = profile.shares.map(|it| [it.computing, it.communication, it.free].map(|it| format!("{it:.2}%")));
        let figures = [
            profile.label.clone(),
            cell(latency.and_then(|it| it.p50), units::time),
            cell(latency.and_then(|it| it.p90), units::time),
            cell(Some(profile.operators.len() as u64).filter(|&count| count > 0), units::exact),
        ];
        let remarks = [cell(profile.verdict.as_ref(), word), super::caveat(&profile.device).to_owned()];
        table.row(figures.into_iter().chain(shares.unwrap_or_default()).chain(remarks));
    }
    if let Some(more @ 1..) = report.profiles.len().checked_sub(most) {
        table.row([format!("{more} more")]).is_minor = true;
    }
    table
}

pub fn unread(document: &mut Document, report: &Report, view: &View) {
    let files = &report.unread_files;
    let Some(first) = files.first() else { return };
    let shared = first.ancestors().skip(1).find(|folder| files.iter().all(|file| file.starts_with(folder)));
    let name = |file: &std::path::PathBuf| {
        shared.and_then(|it| file.strip_prefix(it).ok()).unwrap_or(file).display().to_string()
    };
    let most = if view.explain { usize::MAX } else { MOST_FILES };
    let more = files
        .len()
        .checked_sub(most)
        .filter(|&more| more > 0)
        .map(|more| format!("{more} more, which --explain lists"));
    document.fact("Not read", files.iter().take(most).map(name).chain(more));
}
