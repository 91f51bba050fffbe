//! What holds for the report as a whole.

use std::collections::BTreeMap;

use super::{cell, detail, dims, findings};
use crate::inputs::is_cache;
use crate::judge::llm::same_provider;
use crate::prose::{clipped, word};
use crate::render::View;
use crate::render::document::{Column, Document, Table};
use crate::report::{Input, Machine, Model, Profile, Report};
use crate::units;

const MOST_PROFILES: usize = 32;
const MOST_FILES: usize = 8;

pub fn model(document: &mut Document, report: &Report) {
    let models = || report.profiles.iter().filter_map(|profile| profile.model.as_ref());
    match &report.model {
        Some(model) if models().next().is_none() => describe(document, model, name_phrases(model)),
        Some(model) if models().all(|it| it.sha256 == model.sha256) => document.fact("Model", name_phrases(model)),
        _ => {}
    }
    pipelines(document, report);
    document.fact("Machine", report.machine.iter().flat_map(machine_phrases));
}

/// A profile's machine, where the report's profiles ran on several.
pub fn own_machine(document: &mut Document, profile: &Profile, report: &Report) {
    if report.machine.is_none() {
        document.fact("Machine", profile.machine.iter().flat_map(machine_phrases));
    }
}

fn machine_phrases(machine: &Machine) -> impl Iterator<Item = String> {
    let cores = machine.logical_cores.map(|cores| units::plural(cores, "logical core"));
    let power = machine.power_source.as_ref().map(|source| format!("on {source}"));
    let system = Some(format!("{} {}", machine.os, machine.arch));
    [machine.host.clone(), machine.cpu.clone(), cores, system, power, machine.power_profile.clone()]
        .into_iter()
        .flatten()
}

/// A profile's model and shapes, where the report's profiles differ in those.
pub fn own_model(document: &mut Document, profile: &Profile, report: &Report) {
    let Some(model) = &profile.model else { return };
    let is_named_above = report.profiles.iter().filter_map(|it| it.model.as_ref()).all(|it| it.sha256 == model.sha256);
    describe(document, model, if is_named_above { Vec::new() } else { name_phrases(model) });
}

fn name_phrases(model: &Model) -> Vec<String> {
    let nested = model.nested_nodes.map(|nodes| format!(" and {} in branches or loops", units::exact(nodes)));
    vec![model.name.clone(), units::plural(model.nodes, "node") + &nested.unwrap_or_default()]
}

fn describe(document: &mut Document, model: &Model, name: Vec<String>) {
    let macs =
        model.macs.filter(|&macs| macs > 0).map(|macs| format!("{} multiply-accumulates", units::count(macs as f64)));
    document.fact(if name.is_empty() { "Work" } else { "Model" }, name.into_iter().chain(macs));
    document.fact("Inputs", input_phrases(&model.inputs));
    document.fact("Dimensions", model.dims.iter().map(|(name, value)| format!("{name}={value}")));
}

/// A KV cache has two inputs for each layer, so those of one shape are counted and not listed.
fn input_phrases(inputs: &[Input]) -> Vec<String> {
    let kind = |input: &Input| format!("{}[{}]", word(&input.element_type), dims(&input.shape));
    let is_folded = |input: &&Input| input.value.is_none() && is_cache(&input.name, input.shape.len());
    let (cache, others): (Vec<_>, Vec<_>) = inputs.iter().partition(is_folded);
    let mut counts = BTreeMap::<String, u64>::new();
    cache.iter().for_each(|input| *counts.entry(kind(input)).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(kind, count)| format!("{count} x {kind}")).collect();
    let listed = others.into_iter().map(|input| {
        let value = cell(input.value.as_deref(), |value| format!(" = {}", clipped(value)));
        format!("{} {}{value}", input.name, kind(input))
    });
    listed.chain((!cache.is_empty()).then(|| format!("KV cache: {}", counts.join(", ")))).collect()
}

/// For each provider, the time of one run of every component. How often each really runs is the application's affair.
fn pipelines(document: &mut Document, report: &Report) {
    let mut rest: Vec<&Profile> =
        report.profiles.iter().filter(|it| it.component.is_some() && it.stage.is_none()).collect();
    while let Some(&first) = rest.first() {
        let parts: Vec<&Profile> = rest.extract_if(.., |it| same_provider(first, it)).collect();
        let times: Option<Vec<f64>> = parts.iter().map(|it| it.typical_latency_ns()).collect();
        let Some(times) = times.filter(|times| times.len() > 1 && !first.device.emulated) else { continue };
        let total: f64 = times.iter().sum();
        let place = first.target.as_ref().or(first.live.as_ref().map(|live| &live.provider)).unwrap_or(&first.plugin);
        let basis = if first.device.simulated { ", simulated" } else { "" };
        let shares = parts.iter().zip(&times).map(|(part, &ns)| {
            let name = part.component.clone().into_iter().chain(part.phase.as_ref().map(word)).collect::<Vec<_>>();
            format!("{} {} ({})", name.join(" "), units::time(ns), units::percent(ns / total.max(1.0)))
        });
        let sum = format!("{} on {place} for one run of each{basis}", units::time(total));
        document.fact("Pipeline", [sum].into_iter().chain(shares));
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
            document.fact(
                "Verdict",
                detail::verdict_phrases(verdict, shares, overall.copying_share, overall.verdict_note.as_ref()),
            );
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
    let copies = |it: &Profile| it.shares.is_some_and(|shares| shares.split_copies(it.copying_share).is_some());
    let busy = if report.profiles.iter().any(copies) { "Computing or copying" } else { "Computing" };
    let numbers = ["Median", "p90", "Operators", busy, "Communication", "Free"].map(Column::number);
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
