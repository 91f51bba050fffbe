//! What a report's page shows where. Its script draws these choices, and makes none.

use std::collections::BTreeSet;

use serde::Serialize;
use wmk_plugin_api::{Finding, Severity};

use super::banner::{self, Notice};
use crate::codes::{self, is_any};
use crate::judge::{PLACEMENT_CODES, TRUST_CODES};
use crate::rank;
use crate::report::{Advice, Group, Profile, Report};

const ADVICE_SHOWN: usize = 3;

#[derive(Default, Serialize)]
pub struct Choices<'a> {
    pub banner: Vec<Notice>,
    /// The cards on the first screen.
    pub advice: Vec<Card<'a>>,
    pub profiles: Vec<OfProfile<'a>>,
}

#[derive(Serialize)]
pub struct OfProfile<'a> {
    /// Its own, then those of the whole report that it doesn't repeat.
    findings: Vec<Card<'a>>,
    /// The most that a run could gain from moving nodes to the accelerator.
    placement_gain_ns: Option<f64>,
    modules: Vec<Group>,
}

/// A finding, with the gain and the operators of the advice behind it.
#[derive(Serialize)]
pub struct Card<'a> {
    #[serde(flatten)]
    finding: &'a Finding,
    /// Null for one about all profiles.
    profile: Option<usize>,
    recoverable_ns: Option<f64>,
    operators: Option<&'a [u32]>,
    /// The view of placement says it, so the list of findings doesn't.
    is_said_by_causes: bool,
}

impl<'a> Card<'a> {
    fn of_all(finding: &'a Finding) -> Self {
        Self { finding, profile: None, recoverable_ns: None, operators: None, is_said_by_causes: false }
    }

    fn of_profile(finding: &'a Finding, index: usize, profile: &'a Profile) -> Self {
        let advice = profile.advice_behind(finding);
        let has_view = !profile.causes().is_empty() || profile.compiled.as_ref().is_some_and(|it| it.refusal.is_some());
        Self {
            finding,
            profile: Some(index),
            recoverable_ns: advice.and_then(|advice| advice.recoverable_ns),
            operators: advice.map(|advice| &advice.operators[..]),
            is_said_by_causes: has_view && is_any(&PLACEMENT_CODES, &finding.code),
        }
    }
}

pub fn of_report(report: &Report) -> Choices<'_> {
    let profiles = report.profiles.iter().enumerate().map(|(index, profile)| of_profile(report, index, profile));
    Choices { banner: banner::of_report(report), advice: top_advice(report), profiles: profiles.collect() }
}

fn of_profile<'a>(report: &'a Report, index: usize, profile: &'a Profile) -> OfProfile<'a> {
    let own = profile.findings.iter().map(|finding| Card::of_profile(finding, index, profile));
    let is_new = |finding: &&Finding| profile.findings.iter().all(|own| own.code != finding.code);
    let of_placement = profile.advice.iter().filter(|advice| is_any(&PLACEMENT_CODES, &advice.code));
    OfProfile {
        findings: own.chain(report.overall.findings.iter().filter(is_new).map(Card::of_all)).collect(),
        placement_gain_ns: of_placement.filter_map(|advice| advice.recoverable_ns).reduce(f64::max),
        modules: rank::modules(profile),
    }
}

fn is_of_trust(finding: &Finding) -> bool {
    is_any(&TRUST_CODES, &finding.code)
}

fn calls_for_action(finding: &&Finding) -> bool {
    let names_bottleneck = is_any(&codes::OF_VERDICTS, &finding.code) || codes::MEMORY_BOUND.is(finding);
    is_of_trust(finding) || !finding.advice.is_empty() && (finding.severity != Severity::Info || names_bottleneck)
}

/// Every warning about how far to trust the figures, then the first few things to change. Each profile's advice is
/// ranked already, so after what concerns them all they take turns.
fn top_advice(report: &Report) -> Vec<Card<'_>> {
    let is_alone = report.profiles.len() == 1;
    let of_all = report.overall.findings.iter().filter(|it| report.profiles.len() > 1 && calls_for_action(it));
    let mut ranked: Vec<(usize, Card)> = of_all.map(Card::of_all).enumerate().collect();
    for (index, profile) in report.profiles.iter().enumerate() {
        let restated = |advice: &Advice| profile.findings.iter().find(|finding| finding.code == advice.code);
        let findings =
            profile.advice.iter().filter_map(restated).chain(profile.findings.iter().filter(calls_for_action));
        let cards = findings.map(|finding| Card::of_profile(finding, index, profile));
        // Where the table of causes comes next on the page, or the overview leads to it, no card repeats it.
        let causes_are_near = is_alone || profile.compiled.is_some();
        ranked.extend(cards.filter(|card| !(card.is_said_by_causes && causes_are_near)).enumerate());
    }
    ranked.sort_by_key(|(rank, card)| (card.profile.is_some(), *rank, card.finding.severity == Severity::Info));

    let mut kinds = BTreeSet::new();
    let cards = ranked.into_iter().map(|(_, card)| card).filter(|card| !banner::shows(&card.finding.code));
    let firsts = cards.filter(|card| {
        let code = &*card.finding.code;
        kinds.insert(if is_any(&PLACEMENT_CODES, code) { "placement" } else { code })
    });
    let (doubts, others): (Vec<_>, Vec<_>) = firsts.partition(|card| is_of_trust(card.finding));
    doubts.into_iter().chain(others.into_iter().take(ADVICE_SHOWN)).collect()
}
