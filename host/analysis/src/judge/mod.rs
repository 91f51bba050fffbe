//! What a profile's figures mean: whether they can be trusted, the verdict, and what to change.
//!
//! Everything here is derived, so each step first removes what it wrote before.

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

pub use advice::{PLACEMENT_CODES, TRUST_CODES};
pub use standing::fit;
use wmk_plugin_api::Finding;

use crate::report::{Model, Overall, Profile, Thresholds};

pub(crate) fn profile(profile: &mut Profile, model: Option<&Model>, thresholds: &Thresholds) {
    precision::settle(profile, model);
    standing::state(profile);
    verdict::judge_profile(profile, thresholds);
    advice::advise(profile, model);
    put_gravest_first(&mut profile.findings);
}

pub(crate) fn overall(overall: &mut Overall, profiles: &[Profile], thresholds: &Thresholds) {
    verdict::judge_overall(overall, profiles, thresholds);
    slow_ranks::find(overall, profiles);
    put_gravest_first(&mut overall.findings);
}

/// A busy machine comes before all else, since it puts the rest in doubt.
pub(crate) fn put_gravest_first(findings: &mut [Finding]) {
    findings.sort_by_key(|finding| (!crate::codes::BUSY_MACHINE.is(finding), finding.severity));
}
