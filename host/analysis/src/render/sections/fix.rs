//! What `wmk fix` tried, and what it saved.

use wmk_plugin_api::Severity;

use super::cell;
use crate::prose::word;
use crate::render::document::Document;
use crate::report::{Fix, FixStep, IDENTICAL_DB};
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
        let phrases = [Some(title(step)), nodes, outputs, Some(step.message.clone())];
        document.fact(if step.kept { "Kept" } else { "Dropped" }, phrases.into_iter().flatten());
    }
    for (step, change) in
        fix.steps.iter().filter(|step| step.kept).filter_map(|it| Some((it, it.changes_results.as_ref()?)))
    {
        let message = format!("The remedy `{}` changes results on purpose. {change}", title(step));
        document.finding(Severity::Warning, message, "Check your task's own metric before you ship it.");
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
