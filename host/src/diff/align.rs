//! Lines up the operators of several profiles through the nodes that they stand for.
//!
//! An operator is tied to whichever operator of another profile holds its *main* node, or a product that it owns.
//! So where one side fused what the other left apart, all of them fall into one row. Lesser nodes tie nothing: a bias
//! that one vendor fuses into the product before it, and another into the normalisation after, would otherwise chain
//! the whole model into a single row.

use rustc_hash::FxHashMap;
use wmk_plugin_api::TimeBasis;

use crate::report::{Measure, Operator, Part, Profile};

/// The operators that do one piece of the model's work.
pub struct Row {
    pub name: String,
    /// One for each profile.
    pub parts: Vec<Option<Part>>,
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
pub fn align(profiles: &[&Profile]) -> Vec<Row> {
    let mut first = 0;
    let sides: Vec<Index> = profiles.iter().map(|profile| Index::new(profile, &mut first)).collect();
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

fn row(sides: &[Index], mut members: Vec<(usize, &Operator)>) -> Option<Row> {
    let share = |&(side, operator): &(usize, &Operator)| sides[side].share(operator).unwrap_or(0.0);
    members.sort_by(|a, b| share(b).total_cmp(&share(a)));
    // A convolution names its row even in a run where the activation that was fused into it took longer.
    let &(_, chief) = members.iter().find(|(_, operator)| !operator.owned_products.is_empty()).or(members.first())?;
    let node = chief.owned_products.first().or(chief.source_nodes.first());
    let name = node.map_or(&*chief.name, |node| before_quantising(node)).to_owned();
    let of_side = |number| members.iter().filter(move |(side, _)| *side == number).map(|&(_, operator)| operator);
    let parts = sides.iter().enumerate().map(|(number, side)| side.part(&of_side(number).collect::<Vec<_>>()));
    Some(Row { name, parts: parts.collect() })
}

/// ONNX's usual quantiser turns `X` into `X_quant`, with helpers such as `X_quant_scales_mul`.
fn before_quantising(node: &str) -> &str {
    let is_suffix = |rest: &str| rest.is_empty() || rest.starts_with('_');
    node.split_once("_quant").filter(|(stem, rest)| !stem.is_empty() && is_suffix(rest)).map_or(node, |(stem, _)| stem)
}

/// The nodes that an operator stands for, the main one first. Without the model, the plugin's clues stand in.
fn nodes(operator: &Operator) -> impl Iterator<Item = &str> {
    let origin = &operator.origin;
    let clues = [&operator.name].into_iter().chain(&origin.names).chain(&origin.nodes);
    let clues = clues.filter(|_| operator.source_nodes.is_empty() && !operator.inserted);
    operator.source_nodes.iter().chain(clues).map(|node| before_quantising(node))
}

/// One profile's operators, by what can tie them to another's.
struct Index<'a> {
    operators: &'a [Operator],
    /// The number of its first operator among those of all profiles.
    first: usize,
    by_node: FxHashMap<&'a str, usize>,
    /// By name, type and main node.
    twins: FxHashMap<(&'a str, &'a str, Option<&'a String>), usize>,
    measure: Option<Measure>,
    /// All the cost in that measure.
    whole: f64,
}

impl<'a> Index<'a> {
    fn new(profile: &'a Profile, next: &mut usize) -> Self {
        let operators = &*profile.operators;
        let (measure, (by_node, twins)) = (main_measure(profile), Default::default());
        let whole = operators.iter().filter(|operator| operator.measure == measure).map(cost).sum();
        let mut index = Self { operators, first: *next, by_node, twins, measure, whole };
        *next += operators.len();
        for (position, operator) in operators.iter().enumerate() {
            index.twins.entry((&operator.name, &operator.op_type, operator.source_nodes.first())).or_insert(position);
        }
        // A node that is listed several times goes to its owner, else to an operator whose main node it is.
        let numbered = || operators.iter().enumerate();
        let owned =
            numbered().flat_map(|(at, it)| it.owned_products.iter().map(move |node| (before_quantising(node), at)));
        let listed = |most| numbered().flat_map(move |(at, it)| nodes(it).take(most).map(move |node| (node, at)));
        for (node, position) in owned.chain(listed(1)).chain(listed(usize::MAX)) {
            index.by_node.entry(node).or_insert(position);
        }
        index
    }

    /// This profile's operators that do the work of another profile's `operator`.
    fn counterparts(&self, operator: &'a Operator) -> impl Iterator<Item = usize> {
        let holder = |node: &str| self.by_node.get(node).copied();
        let twin = self.twins.get(&(&*operator.name, &*operator.op_type, operator.source_nodes.first())).copied();
        let products = operator.owned_products.iter().filter_map(move |node| holder(before_quantising(node)));
        twin.or_else(|| nodes(operator).find_map(holder)).into_iter().chain(products)
    }

    fn share(&self, operator: &Operator) -> Option<f64> {
        crate::stats::ratio(cost(operator), self.whole).filter(|_| operator.measure == self.measure)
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
