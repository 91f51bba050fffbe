//! What the text and Markdown forms of a report say, and in which order.

mod accuracy;
mod answer;
mod comparison;
mod detail;
mod event;
mod explain;
mod findings;
mod fix;
mod llm;
mod overview;
mod placement;
mod ranking;
mod summary;
mod sustained;
mod tree;

pub use comparison::diff;
pub use event::events;
pub use tree::scope_table;

pub(super) use self::placement::{cut_advice, gates};
pub(super) use self::sustained::STAND_IN;
use super::View;
use super::document::Document;
use crate::report::{Grouping, Profile, Report, Verdict};

/// With more captures than this, only the most telling one is shown in full.
const MOST_IN_FULL: usize = 4;

pub fn report(report: &Report, view: &View) -> Document {
    let mut document = Document::default();
    for profile in &report.profiles {
        let whose = cell((report.profiles.len() > 1).then_some(&profile.label), |label| format!(", on {label}"));
        let busy = profile.findings.iter().filter(|finding| crate::codes::BUSY_MACHINE.is(finding));
        busy.for_each(|it| document.banner(format!("{}{whose}. {} {}", it.code, it.message, it.advice)));
    }
    answer::lead(&mut document, report);
    placement::targets(&mut document, report);
    report.fix.iter().for_each(|it| fix::steps(&mut document, it));
    llm::headline(&mut document, report);
    document.fact("Speed", crate::compare::side_by_side::fastest(report));
    overview::model(&mut document, report);
    let is_live = report.profiles.iter().any(|profile| profile.live.is_some() || profile.compiled.is_some());
    let shown: Vec<&Profile> = match report.profiles.len() > MOST_IN_FULL && !view.explain && !is_live {
        true => most_telling(report).into_iter().collect(),
        false => report.profiles.iter().collect(),
    };
    for profile in &shown {
        self::profile(&mut document, profile, report, view);
    }
    overview::all_profiles(&mut document, report, view, &shown);
    comparison::providers(&mut document, report);
    overview::unread(&mut document, report, view);
    report.fix.iter().for_each(|it| fix::saved(&mut document, it));
    placement::gates(&mut document, &report.gates);
    document
}

fn profile(document: &mut Document, profile: &Profile, report: &Report, view: &View) {
    summary::head(document, profile, view);
    overview::own_model(document, profile, report);
    overview::own_machine(document, profile, report);
    match report.settings.by {
        Grouping::Track => tree::tracks(document, profile, &report.settings),
        Grouping::Scope => tree::scopes(document, profile, &report.settings, view),
        _ => ranking::tables(document, profile, &report.settings, view),
    }
    summary::totals(document, profile, &report.settings, view);
    placement::causes(document, profile, view);
    detail::verdict(document, profile, &report.settings, view);
    if view.explain {
        explain::sections(document, profile);
    }
    sustained::section(document, profile);
    profile.accuracy.iter().for_each(|it| accuracy::section(document, it, view));
    findings::of_profile(document, profile, view);
}

/// The rank that others wait for, else the profile with the most of what the verdict blames.
fn most_telling(report: &Report) -> Option<&Profile> {
    let overall = &report.overall;
    let worst = overall.highest.as_ref().map(|highest| match overall.verdict {
        Some(Verdict::HostBound) => &highest.free,
        Some(Verdict::CommunicationBound) => &highest.communication,
        _ => &highest.computing,
    });
    let label = overall.slow_ranks.first().map(|slow| &slow.label).or(worst);
    report.profiles.iter().find(|profile| Some(&profile.label) == label).or(report.profiles.first())
}

/// What a device's times are, if they are not measurements.
fn caveat(device: &wmk_plugin_api::Device) -> &'static str {
    match device {
        device if device.emulated => "emulated",
        device if device.simulated => "simulated",
        _ => "",
    }
}

/// An empty cell for what isn't known.
fn cell<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map(show).unwrap_or_default()
}

fn dims(dims: &[impl ToString]) -> String {
    dims.iter().map(ToString::to_string).collect::<Vec<_>>().join("x")
}
