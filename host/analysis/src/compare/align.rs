//! Lines up the operators of several profiles through the nodes that they stand for.
//!
//! An operator is tied to whichever operator of another profile holds its *main* node, or a product that it owns.
//! So where one side fused what the other left apart, all of them fall into one row. Lesser nodes tie nothing: a bias
//! that one vendor fuses into the product before it, and another into the normalisation after, would otherwise chain
//! the whole model into a single row.

use rustc_hash::FxHashMap;
use wildmatch::WildMatch;
use wmk_plugin_api::TimeBasis;

use crate::report::{Measure, Operator, Part, Profile};

/// The operators that do one piece of the model's work.
pub struct AlignedGroup<'a> {
    pub name: String,
    /// One for each profile.
    pub parts: Vec<Option<Part>>,
    /// The costliest operator of each part.
    pub leaders: Vec<Option<&'a Operator>>,
}

/// Patterns for what quantisers append to a node's name, from the plugins' manifests.
#[derive(Default)]
pub struct QuantizedSuffixes(Vec<WildMatch>);

impl QuantizedSuffixes {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a String>) -> Self {
        let distinct: std::collections::BTreeSet<_> = patterns.into_iter().collect();
        Self(distinct.into_iter().map(|pattern| WildMatch::new(pattern)).collect())
    }

    /// The name that a node had before it was quantised.
    fn strip<'a>(&self, node: &'a str) -> &'a str {
        let mut breaks = node.match_indices(['_', '.', '/', ':']).map(|(at, _)| at).filter(|&at| at > 0);
        breaks.find(|&at| self.0.iter().any(|suffix| suffix.matches(&node[at..]))).map_or(node, |at| &node[..at])
    }
}

/// What nodes are called for the sake of aligning them.
#[derive(Clone, Copy)]
struct Naming<'a> {
    suffixes: &'a QuantizedSuffixes,
    /// Every profile has node paths, which an edit of the model doesn't renumber as it does names.
    by_path: bool,
}

impl<'a> Naming<'a> {
    /// The nodes that an operator stands for, the main one first. Without the model, the plugin's clues stand in.
    fn nodes(self, operator: &'a Operator) -> impl Iterator<Item = &'a str> {
        let origin = &operator.origin;
        let clues = [&operator.name].into_iter().chain(&origin.names).chain(&origin.nodes);
        let clues = clues.filter(|_| operator.source_nodes.is_empty() && !operator.inserted);
        let known = if self.by_path { &operator.node_paths } else { &operator.source_nodes };
        known.iter().chain(clues).map(move |node| self.suffixes.strip(node))
    }

    fn products(self, operator: &'a Operator) -> impl Iterator<Item = &'a str> {
        let named = operator.source_nodes.iter().zip(self.nodes(operator));
        named.filter(|(node, _)| operator.owned_products.contains(node)).map(|(_, name)| name)
    }

    /// Equal for the same operator in two profiles.
    fn identity(self, operator: &'a Operator) -> (&'a str, &'a str, Option<&'a String>) {
        // An operator that stands for no node is labelled by the path of the next one that does.
        match operator.node_paths.first().or(operator.label.as_ref()).filter(|_| self.by_path) {
            Some(path) => ("", &operator.op_type, Some(path)),
            None => (&operator.name, &operator.op_type, operator.source_nodes.first()),
        }
    }
}

pub fn have_node_paths(profiles: &[&Profile]) -> bool {
    profiles.iter().all(|profile| profile.operators.iter().any(|operator| !operator.node_paths.is_empty()))
}

/// An operator's self cost in a run, in its own measure.
pub fn cost(operator: &Operator) -> f64 {
    operator.measure.and_then(|measure| operator.cost_in(measure)).map_or(0.0, |cost| cost.per_run)
}

/// Where an accelerator has only cycles, they are the profile's cost, and its CPU fallbacks' times stand apart.
pub fn main_measure(profile: &Profile) -> Option<Measure> {
    let has = |measure| profile.operators.iter().any(|operator| operator.measure == Some(measure));
    [Measure::Cycles, Measure::TimeNs].into_iter().find(|&measure| has(measure))
}

/// Every operator is in exactly one row.
pub fn align<'a>(profiles: &[&'a Profile], suffixes: &'a QuantizedSuffixes) -> Vec<AlignedGroup<'a>> {
    let naming = Naming { suffixes, by_path: have_node_paths(profiles) };
    let mut first = 0;
    let sides: Vec<OperatorLookup> =
        profiles.iter().map(|profile| OperatorLookup::new(profile, naming, &mut first)).collect();
    let mut sets = Sets((0..first).collect());
    for (side, other) in sides.iter().flat_map(|side| sides.iter().map(move |other| (side, other))) {
        for (position, operator) in side.operators.iter().enumerate().filter(|_| !std::ptr::eq(side, other)) {
            for counterpart in other.counterparts(operator) {
                sets.join(side.first + position, other.first + counterpart);
            }
        }
    }

    let mut members = vec![Vec::new(); first];
    for (number, side) in sides.iter().enumerate() {
        for (position, operator) in side.operators.iter().enumerate() {
            members[sets.root(side.first + position)].push((number, operator));
        }
    }
    members.into_iter().filter_map(|members| row(&sides, members)).collect()
}

fn row<'a>(sides: &[OperatorLookup<'a>], mut members: Vec<(usize, &'a Operator)>) -> Option<AlignedGroup<'a>> {
    let share = |&(side, operator): &(usize, &Operator)| sides[side].share(operator).unwrap_or(0.0);
    members.sort_by(|a, b| share(b).total_cmp(&share(a)));
    // A convolution names its row even in a run where the activation that was fused into it took longer.
    let &(_, chief) = members.iter().find(|(_, operator)| !operator.owned_products.is_empty()).or(members.first())?;
    let naming = sides[0].naming;
    let node = naming.products(chief).next().or(naming.nodes(chief).next().filter(|_| !chief.source_nodes.is_empty()));
    let name = node.unwrap_or(chief.shown_name()).to_owned();
    let of_side = |number| members.iter().filter(move |(side, _)| *side == number).map(|&(_, operator)| operator);
    let parts = sides.iter().enumerate().map(|(number, side)| side.part(&of_side(number).collect::<Vec<_>>()));
    Some(AlignedGroup {
        name,
        parts: parts.collect(),
        leaders: (0..sides.len()).map(|number| of_side(number).next()).collect(),
    })
}

/// One profile's operators, by what can tie them to another's.
struct OperatorLookup<'a> {
    operators: &'a [Operator],
    naming: Naming<'a>,
    runs: f64,
    /// The number of its first operator among those of all profiles.
    first: usize,
    by_node: FxHashMap<&'a str, usize>,
    /// By name, type and main node.
    twins: FxHashMap<(&'a str, &'a str, Option<&'a String>), usize>,
    measure: Option<Measure>,
    /// All the cost in that measure.
    whole: f64,
}

impl<'a> OperatorLookup<'a> {
    fn new(profile: &'a Profile, naming: Naming<'a>, next: &mut usize) -> Self {
        let operators = &*profile.operators;
        let (measure, (by_node, twins)) = (main_measure(profile), Default::default());
        let whole = operators.iter().filter(|operator| operator.measure == measure).map(cost).sum();
        let runs = f64::from(profile.runs.measured.unwrap_or(1).max(1));
        let mut lookup = Self { operators, naming, runs, first: *next, by_node, twins, measure, whole };
        *next += operators.len();
        for (position, operator) in operators.iter().enumerate() {
            lookup.twins.entry(naming.identity(operator)).or_insert(position);
        }
        // A node that is listed several times goes to its owner, else to an operator whose main node it is.
        let numbered = || operators.iter().enumerate();
        let owned = numbered().flat_map(|(at, it)| naming.products(it).map(move |node| (node, at)));
        let listed =
            |most| numbered().flat_map(move |(at, it)| naming.nodes(it).take(most).map(move |node| (node, at)));
        for (node, position) in owned.chain(listed(1)).chain(listed(usize::MAX)) {
            lookup.by_node.entry(node).or_insert(position);
        }
        lookup
    }

    /// This profile's operators that do the work of another profile's `operator`.
    fn counterparts(&self, operator: &'a Operator) -> impl Iterator<Item = usize> {
        let holder = |node: &str| self.by_node.get(node).copied();
        let twin = self.twins.get(&self.naming.identity(operator)).copied();
        let products = self.naming.products(operator).filter_map(holder);
        twin.or_else(|| self.naming.nodes(operator).find_map(holder)).into_iter().chain(products)
    }

    fn share(&self, operator: &Operator) -> Option<f64> {
        crate::stats::ratio(cost(operator), self.whole).filter(|_| operator.measure == self.measure)
    }

    /// How far its cost in a run strays: from its median to its mean or its 90th percentile, whichever is more.
    fn spread(&self, operator: &Operator) -> Option<f64> {
        let cost = operator.cost_in(operator.measure?)?;
        let above_median = cost.p90?.max(cost.mean) - cost.p50?;
        Some(above_median.max(0.0) * (operator.calls as f64 / self.runs).sqrt().min(1.0))
    }

    fn part(&self, members: &[&Operator]) -> Option<Part> {
        let costliest = members.first()?;
        let alike = || members.iter().filter(|it| it.measure == costliest.measure);
        let is_mixed = members.iter().any(|it| it.measure.is_some() && it.measure != costliest.measure);
        let measure = costliest.measure.filter(|_| !is_mixed);
        let mut devices: Vec<_> = members.iter().filter_map(|operator| operator.device).collect();
        devices.sort();
        devices.dedup();
        Some(Part {
            operators: members.iter().map(|operator| operator.name.clone()).collect(),
            op_type: costliest.op_type.clone(),
            devices,
            measure,
            cost: measure.map(|_| alike().map(|operator| cost(operator)).sum()),
            spread: alike().filter_map(|operator| self.spread(operator)).reduce(|a, b| a + b),
            estimated: measure == Some(Measure::TimeNs)
                && alike().any(|it| it.time_basis == Some(TimeBasis::Estimated)),
            share: members.iter().filter_map(|operator| self.share(operator)).reduce(|a, b| a + b),
        })
    }
}

/// Disjoint sets, as each member's parent.
struct Sets(Vec<usize>);

impl Sets {
    fn root(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}
