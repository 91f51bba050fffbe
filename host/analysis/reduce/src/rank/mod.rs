//! The order of rows: each profile's natural one, and the view that the user asks for.

mod groups;
mod modules;
mod ranking;
mod repeats;

pub use groups::{busiest_pipe, by_shape, mean_metrics, shape_name, type_name};
pub use modules::{common_module, folded, group_of, module_in_name};
pub use ranking::{Ranked, order};
pub use repeats::{Blocks, repeated_blocks, repeated_layers};
use wildmatch::WildMatch;

use self::ranking::Ranking;
use crate::error::Result;
use crate::report::{Group, Grouping, MemoryPeak, Operator, Profile, Remainder, Report, Settings, Top};

/// Ranks a profile by its own measure, whatever view it was saved with, and sums it by type.
pub fn natural(profile: &mut Profile) {
    profile.operators.iter_mut().for_each(modules::fill);
    profile.memory_peak = MemoryPeak::of(&profile.operators);
    let ranking = rank_by(profile, None);
    arrange(profile, &ranking, &Settings::default());
}

/// Ranks, filters and groups every profile as the report's settings say. Each must be in its [`natural`] order.
pub fn apply_view(report: &mut Report) -> Result<()> {
    ranking::check_key(&report.profiles, report.settings.rank_by.as_deref())?;
    for profile in &mut report.profiles {
        let ranking = match report.settings.rank_by.as_deref() {
            None => Ranking::new(profile, None),
            key => rank_by(profile, key),
        };
        arrange(profile, &ranking, &report.settings);
    }
    Ok(())
}

/// The rows of `--by module` at the default depth, ranked as the profile is.
pub fn modules(profile: &Profile) -> Vec<Group> {
    let mut groups = modules::by_module(profile, &Settings::default());
    Ranking::new(profile, profile.ranked_by.as_deref()).apply(&mut groups);
    groups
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

    /// An operator also passes by its label, and by its module as PyTorch spells it, with dots.
    pub fn passes_operator(&self, row: &Operator) -> bool {
        let by_module = |module: &String| self.passes(module, &module.replace('/', "."));
        self.passes(&row.name, &row.op_type) || self.passes(row.shown_name(), "") || row.module.iter().any(by_module)
    }
}

fn rank_by(profile: &mut Profile, key: Option<&str>) -> Ranking {
    let ranking = order(profile, key);
    ranking.apply(&mut profile.shapes);
    profile.op_types = groups::by_type(profile);
    ranking.apply(&mut profile.op_types);
    ranking
}

fn arrange(profile: &mut Profile, ranking: &Ranking, settings: &Settings) {
    let filter = Filter::new(settings.filter.as_deref());
    let shown: Vec<_> = profile.operators.iter().filter(|row| filter.passes_operator(row)).take(settings.top).collect();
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
    groups
        .retain(|group| filter.passes(&group.name, &group.op_type) || filter.passes(&group.name.replace('/', "."), ""));
    profile.groups = groups;
}
