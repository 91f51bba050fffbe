//! What `wmk fix` tried, and what it saved.

use wmk_plugin_api::Severity;

use super::cell;
use crate::accuracy::{self, goal::Agreement};
use crate::prose::word;
use crate::render::document::{Column, Document, Table};
use crate::report::{Fix, FixStep, IDENTICAL_DB, Quantized};
use crate::units;

pub fn steps(document: &mut Document, fix: &Fix) {
    document.heading("Remedies");
    if fix.steps.is_empty() {
        document.note(if fix.reached { "None was needed." } else { "wmk has none for what is left." });
    }
    for step in &fix.steps {
        let nodes = (!step.nodes.is_empty()).then(|| units::plural(step.nodes.len() as u64, "node"));
        let outputs = step.sqnr_db.map(|db| match db >= IDENTICAL_DB {
            true => "identical outputs".to_owned(),
            false => format!("outputs at {db:.1} dB"),
        });
        let phrases = [Some(title(step)), nodes, outputs, Some(step.message.clone()).filter(|it| !it.is_empty())];
        document.fact(if step.kept { "Kept" } else { "Dropped" }, phrases.into_iter().flatten());
    }
    for (step, change) in
        fix.steps.iter().filter(|step| step.kept).filter_map(|it| Some((it, it.changes_results.as_ref()?)))
    {
        let message = format!("The remedy `{}` changes results on purpose. {change}", title(step));
        document.finding(Severity::Warning, message, "Check your task's own metric before you ship it.");
    }
    fix.quantized.iter().for_each(|quantized| trade(document, quantized));
}

/// The trade between bits and accuracy, and what the saved file does on samples that nothing else has seen.
fn trade(document: &mut Document, quantized: &Quantized) {
    let part = cell(quantized.component.as_ref(), |part| format!(" in {part}"));
    let samples = |count: u32| units::plural(count.into(), "sample");
    document.heading(format!("Accuracy against work at more bits{part}, on {}", samples(quantized.search_samples)));
    let numbers = ["Work at more bits", "SQNR", "Same answer"].map(Column::number);
    let mut table = Table::new([Column::name("Trial")].into_iter().chain(numbers).chain([Column::text("")]));
    for trial in &quantized.trials {
        table.row([
            trial.title.clone(),
            units::percent(trial.raised_macs_share),
            cell(trial.sqnr_db, |db| format!("{db:.1} dB")),
            cell(trial.agreement, units::percent),
            if trial.kept { "saved" } else { "" }.to_owned(),
        ]);
    }
    document.table(table);
    document.fact("Calibrated", [format!("on {}", samples(quantized.calibration_samples))]);
    if let Some(held_out) = &quantized.held_out {
        let answers = Agreement::of(held_out).map(|it| format!("{} of answers kept", units::percent(it.share)));
        let figures = [accuracy::worst(&held_out.outputs).map(accuracy::describe), answers];
        document.fact(
            "Held out",
            [format!("{}, on the CPU", samples(held_out.samples))].into_iter().chain(figures.into_iter().flatten()),
        );
    }
}

pub fn saved(document: &mut Document, fix: &Fix) {
    document.heading("Saved");
    fix.saved.iter().for_each(|path| document.command(path.display().to_string()));
    for (place, options) in &fix.options {
        let options: Vec<String> = options.iter().map(|(key, value)| format!("{key}={value}")).collect();
        document.note(format!("On {place}, your application must set these options: {}.", options.join(", ")));
    }
}

fn title(step: &FixStep) -> String {
    word(&step.code).replace('_', " ") + &cell(step.component.as_ref(), |part| format!(" in {part}"))
}
