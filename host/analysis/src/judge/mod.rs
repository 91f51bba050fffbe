//! What a profile's figures mean: whether they can be trusted, the verdict, and what to change.
//!
//! Each step is a function of what was measured, so none has earlier work to undo.

mod advice;
pub mod as_shipped;
pub mod gates;
pub mod live;
pub mod llm;
mod precision;
mod slow_ranks;
mod standing;
#[cfg(test)]
mod tests;
mod verdict;

pub use advice::{PLACEMENT_CODES, TRUST_CODES, placement_gain_ns};
pub use standing::fit;
use wmk_plugin_api::Finding;

use crate::report::{Fix, Model, Overall, Profile, Thresholds};

pub(crate) fn profile(profile: &mut Profile, model: Option<&Model>, fix: Option<&Fix>, thresholds: &Thresholds) {
    standing::fill_causes(profile);
    profile.sustained.iter_mut().for_each(|it| crate::sustain::judge(it, &profile.device));
    profile.precision = precision::of(profile, model);
    profile.advice = advice::of(profile, model, fix);
    let judgement = verdict::of_profile(profile, thresholds);
    profile.verdict = judgement.verdict;
    profile.verdict_note = judgement.note;
    let standing = standing::findings(profile);
    let restated = profile.advice.iter().map(|it| Finding::new(it.severity, &it.code, &it.message, &it.advice));
    profile.findings.set_derived(standing.into_iter().chain(judgement.findings).chain(restated));
}

pub(crate) fn overall(overall: &mut Overall, profiles: &[Profile], thresholds: &Thresholds) {
    let of_verdict = verdict::judge_overall(overall, profiles, thresholds);
    let of_ranks = slow_ranks::find(overall, profiles);
    overall.findings.set_derived(of_verdict.into_iter().chain(of_ranks));
}
