//! The rows of the main table, whether they are operators or groups.

use std::collections::{BTreeMap, BTreeSet};

use wmk_plugin_api::Class;

use crate::rank::{Filter, Ranked};
use crate::report::{Cost, Group, Grouping, Measure, Operator, Profile, Settings};

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Operator(&'a Operator),
    Group(&'a Group),
}

/// Gives a field that operators and groups both have.
macro_rules! field {
    ($row:expr, $name:ident) => {
        match $row {
            Entry::Operator(operator) => &operator.$name,
            Entry::Group(group) => &group.$name,
        }
    };
}

impl<'a> Entry<'a> {
    pub fn name(self) -> &'a str {
        field!(self, name)
    }

    /// What people are shown.
    pub fn label(self) -> &'a str {
        self.operator().map_or(self.name(), Operator::shown_name)
    }

    pub fn op_type(self) -> &'a str {
        field!(self, op_type)
    }

    pub fn class(self) -> Class {
        *field!(self, class)
    }

    pub fn calls(self) -> u64 {
        *field!(self, calls)
    }

    pub fn share(self) -> f64 {
        *field!(self, share)
    }

    pub fn measure(self) -> Option<Measure> {
        *field!(self, measure)
    }

    pub fn metrics(self) -> &'a BTreeMap<String, f64> {
        field!(self, metrics)
    }

    /// Its value in one of [`Profile::columns`].
    pub fn column(self, name: &str) -> Option<f64> {
        match self {
            Self::Operator(operator) => operator.column(name),
            Self::Group(group) => group.column(name),
        }
    }

    pub fn cost_in(self, measure: Measure) -> Option<&'a Cost> {
        match measure {
            Measure::TimeNs => field!(self, time_ns),
            Measure::Cycles => field!(self, cycles),
            Measure::Other => &None,
        }
        .as_ref()
    }

    pub fn gflops(self) -> Option<f64> {
        match self {
            Self::Operator(operator) => operator.efficiency.as_ref()?.gflops,
            Self::Group(group) => group.gflops,
        }
    }

    pub fn operator(self) -> Option<&'a Operator> {
        if let Self::Operator(operator) = self { Some(operator) } else { None }
    }

    /// How many operators it stands for.
    pub fn size(self) -> u64 {
        if let Self::Group(group) = self { group.operators } else { 1 }
    }
}

/// The rows that `--by` chooses and `--filter` passes, in rank order.
pub fn matching<'a>(profile: &'a Profile, settings: &Settings) -> Vec<Entry<'a>> {
    if matches!(settings.by, Grouping::Type | Grouping::Module | Grouping::Shape) {
        return profile.groups.iter().map(Entry::Group).collect();
    }
    let filter = Filter::new(settings.filter.as_deref());
    profile.operators.iter().filter(|row| filter.passes_operator(row)).map(Entry::Operator).collect()
}

/// `rows` with the operators of each group in `repeats` as one, if the first `top` of them are mostly repeats.
pub fn with_repeats_added_up<'a>(rows: &[Entry<'a>], repeats: &'a [Group], top: usize) -> Option<Vec<Entry<'a>>> {
    let members =
        repeats.iter().enumerate().flat_map(|(index, group)| group.members.iter().map(move |&id| (id, index)));
    let group_of: BTreeMap<u32, usize> = members.collect();
    let mut seen = BTreeSet::new();
    let mut add_up = |row: &Entry<'a>| match group_of.get(&row.operator()?.id) {
        Some(&index) => seen.insert(index).then(|| Entry::Group(&repeats[index])),
        None => Some(*row),
    };
    let (first, rest) = rows.split_at_checked(top).filter(|(_, rest)| !rest.is_empty())?;
    let mut added = Vec::from_iter(first.iter().filter_map(&mut add_up));
    if 2 * added.len() > top {
        return None;
    }
    added.extend(rest.iter().filter_map(add_up));
    added.sort_by(|a, b| b.share().total_cmp(&a.share()));
    Some(added)
}

/// The measures that have shares of their own, in rank order. Under a metric, all rows share one whole: `None`.
pub fn wholes(profile: &Profile) -> Vec<Option<Measure>> {
    if !profile.is_ranked_by_cost() {
        return vec![None];
    }
    let mut measures: Vec<_> = profile.operators.iter().map(|row| row.measure).filter(Option::is_some).collect();
    measures.dedup();
    if measures.is_empty() { vec![None] } else { measures }
}

/// The operators of one whole that `shown` leaves out, and their share.
pub fn remainder(profile: &Profile, whole: Option<Measure>, shown: &[Entry]) -> (u64, f64) {
    let is_in = |measure: Option<Measure>| whole.is_none() || measure == whole;
    let (mut count, mut share) = (0, 0.0);
    for row in profile.operators.iter().filter(|row| is_in(row.measure)) {
        count += 1;
        share += row.share;
    }
    for row in shown.iter().filter(|row| is_in(row.measure())) {
        count = u64::saturating_sub(count, row.size());
        share -= row.share();
    }
    (count, if share > 1e-9 { share } else { 0.0 })
}

/// The share, by the present ranking, of the operators that a cut-off list leaves out.
pub fn unlisted(profile: &Profile) -> Option<f64> {
    let listed = || remainder(profile, wholes(profile)[0], &[]).1;
    profile.unlisted_share.map(|_| 1.0 - listed()).filter(|&share| share > 1e-9)
}

/// Each node on the CPU, with the code of its cause.
pub fn fallbacks(profile: &Profile) -> Vec<(&wmk_plugin_api::Fallback, String)> {
    let members = profile.causes().iter().flat_map(|cause| cause.members.iter().map(|name| (name, &cause.code)));
    let cause_of: BTreeMap<_, _> = members.collect();
    let code = |name| cause_of.get(name).map(crate::prose::word).unwrap_or_default();
    profile.unplanned_fallbacks().into_iter().map(|node| (node, code(&node.name))).collect()
}
