//! Findings as the page's cards, and which of them are on the first screen.

use serde::Serialize;
use wmk_plugin_api::{Finding, Severity};

use super::banner::{self, LABELS_NAMED};
use crate::codes::{self, is_any};
use crate::judge::{PLACEMENT_CODES, TRUST_CODES, placement_gain_ns};
use crate::prose::word;
use crate::report::{Advice, Diff, Profile, Report};

const ADVICE_SHOWN: usize = 3;

/// A finding, with the gain and the operators of the advice behind it.
#[derive(Serialize)]
pub struct Card<'a> {
    #[serde(flatten)]
    finding: Finding,
    /// The profile or comparison that it is about. Null for all of them.
    profile: Option<usize>,
    /// Others that have the like, and no card for it.
    also: Vec<usize>,
    recoverable_ns: Option<f64>,
    operators: Option<&'a [u32]>,
    /// The view of placement says it, so the list of findings doesn't.
    is_said_by_causes: bool,
}

impl<'a> Card<'a> {
    fn new(finding: &Finding, profile: Option<usize>) -> Self {
        let finding = finding.clone();
        Self { finding, profile, also: Vec::new(), recoverable_ns: None, operators: None, is_said_by_causes: false }
    }

    fn of_profile(finding: &Finding, index: usize, profile: &'a Profile) -> Self {
        let advice = profile.advice_behind(finding);
        let has_view = !profile.causes().is_empty() || profile.compiled.as_ref().is_some_and(|it| it.refusal.is_some());
        Self {
            recoverable_ns: advice.and_then(|advice| advice.recoverable_ns),
            operators: advice.map(|advice| &advice.operators[..]),
            is_said_by_causes: has_view && is_any(&PLACEMENT_CODES, &finding.code),
            ..Self::new(finding, Some(index))
        }
    }

    /// A finding of placement lists the nodes on the CPU, most of which only follow from the root cause.
    fn at_its_root(self, profile: &Profile) -> Self {
        let Some(cause) = profile.causes().first().filter(|_| self.is_said_by_causes) else { return self };
        let finding = Finding::warning(&word(&cause.code), &cause.message, cause.remedy.to_string());
        Self { finding, recoverable_ns: placement_gain_ns(profile), operators: None, ..self }
    }
}

/// A profile's own, then those of the whole report that it doesn't repeat.
pub fn of_profile(report: &Report, index: usize) -> Vec<Card<'_>> {
    let profile = &report.profiles[index];
    let own = profile.findings.iter().map(|finding| Card::of_profile(finding, index, profile));
    let is_new = |finding: &&Finding| profile.findings.iter().all(|own| own.code != finding.code);
    own.chain(report.overall.findings.iter().filter(is_new).map(|finding| Card::new(finding, None))).collect()
}

/// Each profile's advice is ranked already, so after what concerns them all they take turns.
pub fn first_of_report(report: &Report) -> Vec<Card<'_>> {
    let is_alone = report.profiles.len() == 1;
    let of_all = report.overall.findings.iter().filter(|it| report.profiles.len() > 1 && calls_for_action(it));
    let mut ranked: Vec<(usize, Card)> = of_all.map(|finding| Card::new(finding, None)).enumerate().collect();
    for (index, profile) in report.profiles.iter().enumerate() {
        let restated = |advice: &Advice| profile.findings.iter().find(|finding| finding.code == advice.code);
        let findings =
            profile.advice.iter().filter_map(restated).chain(profile.findings.iter().filter(calls_for_action));
        let cards = findings.map(|finding| Card::of_profile(finding, index, profile));
        // Where the table of causes comes next on the page, or the overview leads to it, no card repeats it.
        let causes_are_near = is_alone || profile.compiled.is_some();
        let cards = cards.filter(|card| !(card.is_said_by_causes && causes_are_near));
        ranked.extend(cards.map(|card| card.at_its_root(profile)).enumerate());
    }
    ranked.sort_by_key(|(rank, card)| (card.profile.is_some(), *rank, card.finding.severity == Severity::Info));
    first_screen(ranked.into_iter().map(|(_, card)| card))
}

/// A diff's warnings, those on accuracy first.
pub fn first_of_diff(diff: &Diff) -> Vec<Card<'_>> {
    let mut cards: Vec<Card> = diff.findings.iter().map(|finding| Card::new(finding, None)).collect();
    for (index, comparison) in diff.comparisons.iter().enumerate() {
        cards.extend(comparison.findings.iter().map(|finding| Card::new(finding, Some(index))));
    }
    cards.retain(|card| card.finding.severity != Severity::Info);
    cards.sort_by_key(|card| !is_any(&[codes::ACCURACY_LOSS, codes::OUTPUTS_DIFFER], &card.finding.code));
    first_screen(cards.into_iter())
}

/// Every warning about how far to trust the figures, then the first few kinds of thing to change.
fn first_screen<'a>(ranked: impl Iterator<Item = Card<'a>>) -> Vec<Card<'a>> {
    let mut shown: Vec<Card> = Vec::new();
    for card in ranked.filter(|card| !banner::shows(&card.finding.code)) {
        let is_doubt = is_of_trust(&card.finding);
        let room = if is_doubt { LABELS_NAMED } else { 1 };
        let mut alike: Vec<_> = shown.iter_mut().filter(|it| it.finding.code == card.finding.code).collect();
        // Each side of a comparison may have a doubt of its own.
        let is_said = |it: &&mut Card| {
            let is_repeat = it.profile == card.profile && (!is_doubt || it.finding == card.finding);
            is_repeat || card.profile.is_some_and(|own| it.also.contains(&own))
        };
        if alike.iter().any(is_said) {
            continue;
        }
        match alike.get_mut(room - 1) {
            Some(last) => last.also.extend(card.profile.filter(|_| last.profile.is_some())),
            None => shown.push(card),
        }
    }
    let (doubts, others): (Vec<_>, Vec<_>) = shown.into_iter().partition(|card| is_of_trust(&card.finding));
    doubts.into_iter().chain(others.into_iter().take(ADVICE_SHOWN)).collect()
}

fn is_of_trust(finding: &Finding) -> bool {
    is_any(&TRUST_CODES, &finding.code)
}

fn calls_for_action(finding: &&Finding) -> bool {
    let names_bottleneck = is_any(&codes::OF_VERDICTS, &finding.code) || codes::MEMORY_BOUND.is(finding);
    is_of_trust(finding) || !finding.advice.is_empty() && (finding.severity != Severity::Info || names_bottleneck)
}
