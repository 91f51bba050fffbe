//! Advice and findings.

use std::collections::BTreeMap;

use wmk_plugin_api::{Finding, Severity};

use crate::codes::{self, Code};
use crate::judge::{PLACEMENT_CODES, TRUST_CODES};
use crate::render::View;
use crate::render::document::Document;
use crate::report::{Profile, Report};

const MOST_ADVICE: usize = 3;
const MOST_OF_A_CODE: usize = 3;
/// The host's notes that ask nothing of the reader, or only repeat a line above them. A plugin marks its own.
const ROUTINE: [Code; 5] = [
    codes::EMULATED,
    codes::SIMULATED,
    codes::WARMUP_LEFT_OUT,
    codes::UNKNOWN_RECORDS,
    codes::EXPOSURE_CHANGED_OUTPUTS,
];

pub fn of_profile(document: &mut Document, profile: &Profile, view: &View) {
    let has_causes = !profile.causes().is_empty();
    let is_elsewhere = |code: &str| {
        let is_routine = codes::is_any(&ROUTINE, code) && !view.explain;
        is_routine
            || codes::is_any(&[codes::BUSY_MACHINE, codes::OUTSIDE_OPERATORS], code)
            || has_causes && codes::is_any(&PLACEMENT_CODES, code)
    };
    // Doubts about the figures come first, and are never cut.
    let advice = profile.advice.iter().filter(|advice| !is_elsewhere(&advice.code));
    let (doubts, others): (Vec<_>, Vec<_>) = advice.partition(|advice| codes::is_any(&TRUST_CODES, &advice.code));
    let (shown, hidden) = others.split_at(others.len().min(if view.explain { usize::MAX } else { MOST_ADVICE }));
    let shown = [&doubts, shown].concat();
    if !shown.is_empty() {
        document.heading("Advice");
    }
    for advice in &shown {
        document.finding(advice.severity, &advice.message, &advice.advice);
    }
    if !hidden.is_empty() {
        document.note(format!("--explain shows {} more.", hidden.len()));
    }

    let is_said = |finding: &Finding| match profile.advice_behind(finding) {
        _ if is_elsewhere(&finding.code) => true,
        Some(advice) => advice.severity == Severity::Info || !hidden.contains(&advice),
        None => false,
    };
    let rest: Vec<Finding> = profile.findings.iter().filter(|it| !is_said(it)).cloned().collect();
    list(document, "Findings", &rest, view);
    if view.explain && profile.findings.is_empty() {
        document.heading("Findings");
        document.note("None: nothing in this profile stands out.");
    }
}

pub fn list(document: &mut Document, heading: &str, findings: &[Finding], view: &View) {
    let waits = |finding: &Finding| finding.routine && finding.severity == Severity::Info && !view.explain;
    let findings = Vec::from_iter(findings.iter().filter(|finding| !waits(finding)));
    if !findings.is_empty() {
        document.heading(heading);
    }
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for finding in findings {
        let count = counts.entry(&finding.code).or_default();
        *count += 1;
        if view.explain || *count <= MOST_OF_A_CODE {
            document.finding(finding.severity, &finding.message, &finding.advice);
        }
    }
    for (code, count) in counts.into_iter().filter(|&(_, count)| !view.explain && count > MOST_OF_A_CODE) {
        document.note(format!("--explain shows {} more of {code}.", count - MOST_OF_A_CODE));
    }
}

/// Warnings of the profiles that aren't shown in full, where nothing else says the like.
pub fn of_hidden(report: &Report, shown: &Profile) -> Vec<Finding> {
    let is_said = |code: &str| shown.findings.iter().chain(&report.overall.findings).any(|it| it.code == code);
    let labelled = report
        .profiles
        .iter()
        .flat_map(|profile| profile.findings.iter().map(move |finding| (&profile.label, finding)));
    let unsaid = labelled.filter(|(_, finding)| finding.severity != Severity::Info && !is_said(&finding.code));
    unsaid
        .map(|(label, it)| Finding::new(it.severity, &it.code, format!("{label}: {}", it.message), &it.advice))
        .collect()
}
