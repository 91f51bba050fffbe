//! What wmk makes of its measurements, as pure functions: nothing here parses flags, starts a process, opens a file or
//! prints.
//!
//! **This crate is internal to wmk, and outside its compatibility promise.** Any item may change in any release. Build
//! on the command line, the report's JSON or `wmk-plugin-api` instead.
//!
//! Data moves one way: [`reduce`] turns a plugin's capture into a profile, [`graph`] ties it to the model, [`rebuild`]
//! derives everything that follows from those, [`rank`] applies the user's view, and [`render`] writes it out.

pub mod accuracy;
pub mod compare;
pub mod graph;
pub mod inputs;
pub mod judge;
pub mod mend;
pub mod privacy;
pub mod render;
pub mod sustain;
#[cfg(test)]
mod tests;

pub use wmk_reduce::{blocks, codes, error, onnx_ops, prose, rank, reduce, report, stats, units};

use crate::report::Report;

/// Derives anew everything that follows from a report's measurements and thresholds: each profile's natural ranking,
/// totals by type, precision, verdict and advice, and what holds across profiles. Doing it twice changes nothing.
///
/// It reads no view option. [`rank::apply_view`] comes after it, and only for showing.
pub fn rebuild(report: &mut Report) {
    let Report { profiles, settings, overall, model, side_by_side, llm, fix, .. } = report;
    for profile in profiles.iter_mut() {
        let model = profile.model.clone().or(model.clone());
        rank::natural(profile);
        judge::profile(profile, model.as_ref(), fix.as_ref(), &settings.thresholds);
    }
    llm.iter_mut().for_each(|llm| judge::llm::summarize(llm, profiles));
    judge::overall(overall, profiles, &settings.thresholds);
    *side_by_side = side_by_side.take().and_then(|earlier| compare::side_by_side::rebuild(profiles, earlier));
}
