//! The banner at the top of a page, for figures that need a caveat.

use serde::Serialize;
use wmk_plugin_api::{Finding, TimeBasis};

use crate::accuracy::judge::breakage;
use crate::codes::{self, Code};
use crate::report::{Accuracy, Diff, Profile, Report, Sweep};
use crate::units::plural;

/// The title for each finding that it shows, the gravest first.
const TITLES: [(Code, &str); 9] = [
    (codes::BUSY_MACHINE, "Busy machine"),
    (codes::EMULATED, "Emulated"),
    (codes::SIMULATED, "Simulated"),
    (codes::ESTIMATED, "Estimated"),
    (codes::SHARES_ONLY, "Shares only"),
    (codes::TRUNCATED, "Incomplete"),
    (codes::DROPPED_RECORDS, "Incomplete"),
    (codes::SKIPPED_ROWS, "Incomplete"),
    (codes::GRAPH_LEVEL_ONLY, "Incomplete"),
];
/// Their advice says how far to trust the page, so it is shown too.
const WITH_ADVICE: [Code; 2] = [codes::BUSY_MACHINE, codes::SIMULATED];
pub const LABELS_NAMED: usize = 3;

#[derive(Serialize)]
pub struct Notice {
    title: &'static str,
    /// The profiles or provider that it is about, unless it holds for all.
    about: Option<String>,
    text: String,
}

/// Whether the banner says what the findings with this code do.
pub fn shows(code: &str) -> bool {
    code == codes::PROVIDER_FAILED.name || TITLES.iter().any(|(shown, _)| shown.name == code)
}

pub fn of_report(report: &Report) -> Vec<Notice> {
    let findings = |it: &Profile| estimate(it).into_iter().chain(it.findings.iter().cloned()).collect();
    let is_alone = report.profiles.len() == 1;
    let mut notices = Vec::new();
    for profile in &report.profiles {
        let about = (!is_alone).then(|| profile.label.clone());
        notices.extend(wrong_outputs(profile.accuracy.as_ref(), about.clone()));
        // The overview has a target's caveats beside its fit.
        for caveat in profile.caveats.iter().filter(|_| profile.compiled.is_none()) {
            notices.push(Notice {
                title: "Caveat",
                about: about.clone(),
                text: format!("The model {}.", caveat.summary),
            });
        }
    }
    notices.extend(caveats(report.profiles.iter().map(|it| (&*it.label, findings(it))).collect()));
    for failure in &report.failures {
        notices.push(Notice { title: "Failed", about: Some(failure.subject.clone()), text: failure.message.clone() });
    }
    notices
}

pub fn of_diff(diff: &Diff) -> Vec<Notice> {
    let about = |label: &String| (diff.comparisons.len() > 1).then(|| label.clone());
    let wrong = diff.comparisons.iter().filter_map(|it| wrong_outputs(it.accuracy.as_ref(), about(&it.after.label)));
    wrong.chain(caveats(diff.comparisons.iter().map(|it| (&*it.after.label, it.findings.clone())).collect())).collect()
}

pub fn of_sweep(sweep: &Sweep) -> Vec<Notice> {
    let mut notices = caveats(vec![("", sweep.findings.clone())]);
    let text = "The sweep was stopped early. It holds what had been measured.".to_owned();
    notices.extend(sweep.interrupted.then_some(Notice { title: "Interrupted", about: None, text }));
    notices
}

fn wrong_outputs(accuracy: Option<&Accuracy>, about: Option<String>) -> Option<Notice> {
    let accuracy = accuracy?;
    let text = format!("Against {}, {}.", accuracy.reference, breakage(accuracy)?);
    Some(Notice { title: "Wrong outputs", about, text })
}

fn estimate(profile: &Profile) -> Option<Finding> {
    let is_derived = profile.operators.iter().any(|row| row.time_basis == Some(TimeBasis::Estimated));
    let message =
        format!("Operators' times are derived from cycles: {}", profile.estimate_basis.as_deref().unwrap_or(""));
    (is_derived && !profile.device.simulated).then(|| codes::ESTIMATED.raise(message, ""))
}

/// One notice for each code, from the label and findings of each part of the page.
fn caveats(parts: Vec<(&str, Vec<Finding>)>) -> Vec<Notice> {
    let notice = |&(code, title): &(Code, &'static str)| {
        let mut found = parts.iter().flat_map(|(_, findings)| findings).filter(|it| code.is(it));
        let first = found.next()?;
        let labels = Vec::from_iter(parts.iter().filter(|(_, findings)| code.is_in(findings)).map(|part| part.0));
        let mut text = first.message.clone();
        if codes::is_any(&WITH_ADVICE, code.name) {
            text += &format!(" {}", first.advice);
        }
        if found.clone().any(|other| other.message != first.message) {
            text += &format!(" (and {} more like it)", found.count());
        }
        let about =
            if labels.len() > LABELS_NAMED { plural(labels.len() as u64, "profile") } else { labels.join(", ") };
        Some(Notice { title, about: (labels.len() < parts.len()).then_some(about), text })
    };
    TITLES.iter().filter_map(notice).collect()
}
