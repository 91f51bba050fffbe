//! What `wmk fix` tried, and what it saved.

use wmk_plugin_api::Severity;

use super::cell;
use crate::prose::word;
use crate::render::document::{Column, Document, Table};
use crate::report::{Fix, FixStep, IDENTICAL_DB};
use crate::units;

pub fn steps(document: &mut Document, fix: &Fix) {
    document.heading("Remedies");
    if fix.steps.is_empty() {
        document.note(if fix.reached { "None was needed." } else { "wmk has none for what is left." });
    }
    let columns = [Column::text("Remedy"), Column::text("Part"), Column::number("Nodes"), Column::text("Kept")];
    let mut table = Table::new(columns.into_iter().chain([Column::number("Outputs")]));
    for step in &fix.steps {
        table.row([
            title(step),
            step.component.clone().unwrap_or_default(),
            cell(Some(step.nodes.len() as u64).filter(|&count| count > 0), units::exact),
            if step.kept { "yes" } else { "no" }.to_owned(),
            cell(step.sqnr_db, |db| if db >= IDENTICAL_DB { "identical".to_owned() } else { format!("{db:.1} dB") }),
        ]);
    }
    document.table(table);
    for step in &fix.steps {
        let part = cell(step.component.as_ref(), |part| format!(" in {part}"));
        document.note(format!("{}{part}: {}.", title(step), step.message.trim_end_matches('.')));
    }
    for (step, change) in fix.steps.iter().filter(|step| step.kept).filter_map(|it| Some((it, it.changes_results.as_ref()?))) {
        let message = format!("{} changes results on purpose. {change}", title(step));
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
    word(&step.code).replace('_', " ")
}
