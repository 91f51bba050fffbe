//! Completes a report from its profiles and its settings alone, so a saved report can be completed again.

mod advice;
mod groups;
mod modules;
mod prose;
mod ranking;
mod slow_ranks;
#[cfg(test)]
mod tests;
mod verdict;

pub use groups::{busiest_pipe, mean_metrics, type_name};
pub use prose::{clipped, describe_fallbacks, list};
pub use ranking::rank;
use wildmatch::WildMatch;
use wmk_plugin_api::{Fallback, FallbackCause, Finding};

use crate::error::Result;
use crate::report::{Group, Grouping, Operator, Profile, Remainder, Report, Settings, Top};

/// Ranks, groups and judges every profile, and fills `overall`. Doing it twice changes nothing.
pub fn complete(report: &mut Report) -> Result<()> {
    let Report { profiles, settings, overall, .. } = report;
    ranking::check_key(profiles, settings.rank_by.as_deref())?;
    let filter = Filter::new(settings.filter.as_deref());
    for profile in profiles.iter_mut() {
        arrange(profile, settings, &filter);
        verdict::judge_profile(profile, &settings.thresholds);
        advice::advise(profile);
        put_gravest_first(&mut profile.findings);
    }
    verdict::judge_overall(overall, profiles, &settings.thresholds);
    slow_ranks::find(overall, profiles);
    put_gravest_first(&mut overall.findings);
    Ok(())
}

/// The `--filter` pattern. It ignores letter case, and one without wildcards may match any part of a name.
pub struct Filter(Option<WildMatch>);

impl Filter {
    pub fn new(pattern: Option<&str>) -> Self {
        let glob = |text: &str| if text.contains(['*', '?']) { text.to_owned() } else { format!("*{text}*") };
        Self(pattern.map(|pattern| WildMatch::new_case_insensitive(&glob(pattern))))
    }

    /// Whether a row with this name and type is shown.
    pub fn passes(&self, name: &str, op_type: &str) -> bool {
        self.0.as_ref().is_none_or(|glob| glob.matches(name) || glob.matches(op_type))
    }
}

/// The operators that `top` names, in order. Names alone can repeat.
pub fn top_operators<'a>(profile: &'a Profile, settings: &Settings) -> Vec<&'a Operator> {
    let filter = Filter::new(settings.filter.as_deref());
    profile.operators.iter().filter(|row| filter.passes(&row.name, &row.op_type)).take(settings.top).collect()
}

/// The nodes that ran on the CPU, less those that only convert the model's inputs and outputs.
pub fn unplanned_fallbacks(profile: &Profile) -> Vec<&Fallback> {
    let fallbacks = profile.placement.iter().flat_map(|placement| &placement.fallbacks);
    fallbacks.filter(|fallback| fallback.cause != FallbackCause::Boundary).collect()
}

fn arrange(profile: &mut Profile, settings: &Settings, filter: &Filter) {
    let ranking = rank(profile, settings.rank_by.as_deref());
    ranking.apply(&mut profile.shapes);
    profile.op_types = groups::by_type(profile);
    ranking.apply(&mut profile.op_types);

    let shown = top_operators(profile, settings);
    let shown_share: f64 = shown.iter().filter(|row| ranking.leads(**row)).map(|row| row.share).sum();
    let count = (profile.operators.len() - shown.len()) as u64;
    let is_whole = count == 0 && profile.unlisted_share.is_none();
    let has_cost = profile.operators.iter().any(|row| row.share > 0.0);
    let share = if is_whole || !has_cost { 0.0 } else { (1.0 - shown_share).max(0.0) };
    profile.top =
        Top { names: shown.iter().map(|row| row.name.clone()).collect(), remainder: Remainder { count, share } };

    let mut groups: Vec<Group> = match settings.by {
        Grouping::Type => profile.op_types.clone(),
        Grouping::Shape => profile.shapes.clone(),
        Grouping::Module => modules::by_module(profile, settings),
        Grouping::Operator | Grouping::Track | Grouping::Scope => Vec::new(),
    };
    ranking.apply(&mut groups);
    groups.retain(|group| filter.passes(&group.name, &group.op_type));
    profile.groups = groups;
}

fn put_gravest_first(findings: &mut [Finding]) {
    findings.sort_by_key(|finding| finding.severity);
}
