//! Saved reports: reading, analysing again, comparing, and every format.

use std::io::sink;

use fastrand::Rng;
use wmk_analysis::compare::{self, FailOn, Gates};
use wmk_analysis::render::{self, Format, View, html, markdown, sections, text};
use wmk_analysis::report::{Grouping, Report, write_json};

/// Treats `input` as `wmk analyze` would, and as `wmk diff` would with `other` on the other side.
pub fn check(input: &[u8], other: &[u8]) {
    let parse = |json| Report::parse(&String::from_utf8_lossy(json)).ok();
    let Some(report) = parse(input) else { return };
    let choices = &mut super::choices(input);
    if choices.bool() {
        analyse_and_print(report, choices);
        return;
    }
    let other = choices.bool().then(|| parse(other)).flatten().unwrap_or_else(|| report.clone());
    let [before, after] = [other, report].map(|report| compare::Named::new("side".to_owned(), report));
    if let Ok((comparisons, findings)) = compare::compare_stored(&before, &after, &Default::default()) {
        let fail_on = vec![FailOn::Fallback, FailOn::Partitions, FailOn::Missing, FailOn::Inconclusive];
        let gates = Gates {
            fail_over: Some(5.0),
            fail_on,
            require_accelerator: true,
            goals: vec![wmk_analysis::accuracy::Goal::Sqnr(20.0)],
        };
        let diff = compare::conclude(comparisons, findings, &after.report().profiles, &gates);
        let document = sections::diff(&diff, 10);
        let printed = text::write(&document, &mut sink()).and(markdown::write(&document, &mut sink()));
        printed.and(write_json(&diff, &mut sink())).expect("a diff should print");
    }
}

/// Returns the report as `--output` saves it.
pub(super) fn analyse_and_print(mut report: Report, choices: &mut Rng) -> Option<Vec<u8>> {
    let metrics = report.profiles.first()?.metrics.iter().take(2).map(|metric| metric.name.clone());
    let metrics: Vec<String> = metrics.collect();
    let settings = &mut report.settings;
    (settings.top, settings.fold) = ([1, 10][choices.usize(..2)], choices.bool());
    settings.depth = choices.bool().then_some(2);
    settings.by = choices.choice([
        Grouping::Type,
        Grouping::Module,
        Grouping::Shape,
        Grouping::Track,
        Grouping::Scope,
        Grouping::Operator,
    ])?;
    settings.rank_by = choices.choice(&metrics).filter(|_| choices.bool()).cloned();
    wmk_analysis::rebuild(&mut report);
    wmk_analysis::rank::apply_view(&mut report).ok()?;

    let view = View { explain: choices.bool(), metrics: &metrics, all_rows: choices.bool() };
    let format = choices.choice([Format::Json, Format::Jsonl, Format::Csv, Format::Markdown])?;
    for format in [Format::Text, format] {
        render::write(&report, format, &view, &mut sink()).expect("a report should print");
    }
    // The page is slow to write, and all that differs in it is the report's JSON.
    if choices.u8(..50) == 0 {
        html::write_report(&report, &mut sink()).expect("a page should be written");
    }
    let mut saved = Vec::new();
    write_json(&report, &mut saved).expect("a report should be saved");
    Some(saved)
}
