//! The pass that merges calls with the same ancestry into a tree.

use rustc_hash::FxHashMap;
use wmk_plugin_api::{NONE, ScopeKind, Subject, Totals};

use super::nesting::Children;
use super::trains::Car;
use super::view::{CYCLES, TIME, View, add_to, costs_of};
use crate::report::Nanos;

/// All calls of one subject under one parent. Arrays have a figure for each measure.
#[derive(Clone)]
pub struct Node {
    pub subject: Subject,
    /// Always an earlier node.
    pub parent: Option<usize>,
    pub is_load: bool,
    pub calls: u64,
    /// Children included. A scope with no cost of its own has its children's.
    pub totals: [Option<u64>; 2],
    /// Whether the capture itself gives the total.
    pub is_given: [bool; 2],
    /// The part that children cover.
    pub covered: [u64; 2],
    /// The part of that which it gives up to them.
    pub given_up: [u64; 2],
    /// The self time of its calls outside every run.
    pub outside_runs_ns: Nanos,
    /// The part of the totals that has no timestamps, so that the parent can only subtract it.
    stated: [u64; 2],
}

pub struct Tree {
    pub nodes: Vec<Node>,
}

struct Builder<'a> {
    view: &'a View<'a>,
    nodes: Vec<Node>,
    by_parent_and_key: FxHashMap<(Option<usize>, usize), usize>,
    /// The node that each key had last. A subject seldom changes its parent, which spares a look-up for each span.
    recent: Vec<Option<(Option<usize>, usize)>>,
    /// The node of each span that has children, by its slot.
    of_parents: Vec<Option<usize>>,
}

/// Where a span's cost goes, and whether it counts.
#[derive(Clone, Copy, Default, PartialEq)]
struct Setting {
    parent: Option<usize>,
    measure: usize,
    is_measured: bool,
    is_outside_runs: bool,
}

/// The cars of the latest trains that have one setting.
#[derive(Default)]
struct CarSums {
    setting: Setting,
    /// Calls and their cost.
    by_operator: Vec<(u64, u64)>,
    /// Those that have any.
    operators: Vec<u32>,
}

impl CarSums {
    #[inline]
    fn add(&mut self, cars: &[Car]) {
        for car in cars {
            let (calls, cost) = &mut self.by_operator[car.operator as usize];
            if *calls == 0 {
                self.operators.push(car.operator);
            }
            *calls += 1;
            *cost += u64::from(car.duration);
        }
    }
}

impl Node {
    /// Its self time.
    pub fn own_ns(&self) -> Nanos {
        Nanos(self.totals[TIME].unwrap_or(0)) - Nanos(self.given_up[TIME])
    }

    #[inline(always)]
    fn add_cost(&mut self, measure: usize, duration: u64, children: Option<&Children>, is_outside_runs: bool) {
        add_to(&mut self.totals[measure], duration);
        let mut own = duration;
        if let Some(children) = children {
            self.covered[measure] = self.covered[measure].saturating_add(children.all.length);
            self.given_up[measure] = self.given_up[measure].saturating_add(children.costly.length);
            own = own.saturating_sub(children.costly.length);
        }
        if is_outside_runs {
            self.outside_runs_ns += Nanos(own);
        }
    }

    fn state(&mut self, calls: u64, costs: [Option<u64>; 2], scale: f64) {
        let scaled = |value: u64| if scale == 1.0 { value } else { (value as f64 * scale).round() as u64 };
        self.calls = self.calls.saturating_add(scaled(calls).max(calls.min(1)));
        for (measure, cost) in costs.into_iter().enumerate() {
            let Some(cost) = cost.map(scaled) else { continue };
            add_to(&mut self.totals[measure], cost);
            self.stated[measure] = self.stated[measure].saturating_add(cost);
        }
    }
}

impl Tree {
    pub fn new(view: &View) -> Self {
        let mut builder = Builder {
            view,
            nodes: Vec::new(),
            by_parent_and_key: FxHashMap::default(),
            recent: vec![None; view.numbering.keys()],
            of_parents: vec![None; view.nesting.parents()],
        };
        builder.add_spans();
        builder.add_samples_and_totals();
        builder.roll_up();
        Self { nodes: builder.nodes }
    }
}

impl Builder<'_> {
    #[inline(always)]
    fn node(&mut self, parent: Option<usize>, subject: Subject) -> usize {
        let key = self.view.numbering.key(subject);
        match self.recent[key] {
            Some((recent_parent, node)) if recent_parent == parent => node,
            _ => self.find_or_add(parent, subject, key),
        }
    }

    #[cold]
    fn find_or_add(&mut self, parent: Option<usize>, subject: Subject, key: usize) -> usize {
        let node = *self.by_parent_and_key.entry((parent, key)).or_insert(self.nodes.len());
        if node == self.nodes.len() {
            let is_load = match parent {
                Some(parent) => self.nodes[parent].is_load,
                None => self.view.scope_kind(subject) == Some(ScopeKind::Load),
            };
            self.nodes.push(Node {
                subject,
                parent,
                is_load,
                calls: 0,
                totals: [None; 2],
                is_given: [false; 2],
                covered: [0; 2],
                given_up: [0; 2],
                outside_runs_ns: Nanos::ZERO,
                stated: [0; 2],
            });
        }
        self.recent[key] = Some((parent, node));
        node
    }

    /// The node of the span at `position`, which has children. It climbs to the nearest ancestor that has a node.
    fn node_of_parent(&mut self, position: usize) -> Option<usize> {
        let view = self.view;
        let mut path = Vec::new();
        let (mut next, mut node) = (Some(position), None);
        while let Some(position) = next {
            let slot = view.nesting.slot(position);
            node = slot.and_then(|slot| self.of_parents[slot]);
            if node.is_some() {
                break;
            }
            path.push((position, slot));
            next = view.events.position(view.events.spans[position].parent);
        }
        for (position, slot) in path.into_iter().rev() {
            let span = &view.events.spans[position];
            if !span.is_echo() {
                node = Some(self.node(node, span.subject));
            }
            if let Some(slot) = slot {
                self.of_parents[slot] = node;
            }
        }
        node
    }

    fn add_spans(&mut self) {
        let view = self.view;
        let mut recent_parent = None;
        let mut cars = CarSums { by_operator: vec![(0, 0); view.profile.operators.len()], ..CarSums::default() };
        for placed in view.leaders() {
            let span = &placed.span;
            if span.is_echo() {
                continue;
            }
            let parent = match recent_parent {
                Some((id, node)) if id == span.parent => node,
                _ => view.events.position(span.parent).and_then(|position| self.node_of_parent(position)),
            };
            recent_parent = Some((span.parent, parent));
            let is_measured = view.runs.is_measured(span.run);
            let measure = view.measure(span.track) as usize;
            let is_outside_runs = span.run == NONE && measure == TIME && view.runs.are_marked();
            let setting = Setting { parent, measure, is_measured, is_outside_runs };
            self.add_calls(setting, span.subject, 1, span.duration.unsigned_abs(), placed.children);
            if placed.train.is_some() && cars.setting != setting {
                self.add_sums(&mut cars);
                cars.setting = setting;
            }
            cars.add(placed.cars);
        }
        self.add_sums(&mut cars);
    }

    #[inline(always)]
    fn add_calls(&mut self, setting: Setting, subject: Subject, calls: u64, cost: u64, children: Option<&Children>) {
        let node = self.node(setting.parent, subject);
        let node = &mut self.nodes[node];
        if node.is_load || setting.is_measured {
            node.calls += calls;
            node.add_cost(setting.measure, cost, children, setting.is_outside_runs);
        }
    }

    /// It leaves `cars` empty.
    fn add_sums(&mut self, cars: &mut CarSums) {
        for operator in cars.operators.drain(..) {
            let (calls, cost) = std::mem::take(&mut cars.by_operator[operator as usize]);
            self.add_calls(cars.setting, Subject::operator(operator), calls, cost, None);
        }
    }

    /// The node of each scope for costs without timestamps: under its declared parent, or else where its spans are.
    fn nodes_of_scopes(&mut self) -> Vec<usize> {
        let view = self.view;
        let mut of_spans = vec![None; view.numbering.keys()];
        for (index, node) in self.nodes.iter().enumerate().rev().filter(|(_, node)| node.calls > 0) {
            of_spans[view.numbering.key(node.subject)] = Some(index);
        }
        let mut nodes: Vec<usize> = Vec::with_capacity(view.profile.scopes.len());
        for (index, scope) in (0..).zip(&view.profile.scopes) {
            let subject = Subject::scope(index);
            let parent = scope.parent.and_then(Subject::as_scope).map(|parent| nodes[parent]);
            let with_spans = of_spans[view.numbering.key(subject)].filter(|_| parent.is_none());
            nodes.push(with_spans.unwrap_or_else(|| self.node(parent, subject)));
        }
        nodes
    }

    fn add_samples_and_totals(&mut self) {
        let (view, runs) = (self.view, &self.view.runs);
        let scopes = self.nodes_of_scopes();
        let operators: Vec<_> = (0..)
            .zip(&view.profile.operators)
            .map(|(index, operator)| {
                let parent = operator.parent.and_then(Subject::as_scope).filter(|_| !operator.restates_scopes);
                self.node(parent.map(|parent| scopes[parent]), Subject::operator(index))
            })
            .collect();

        for sample in &view.events.samples {
            let node = match sample.subject.as_operator() {
                Some(operator) => operators[operator],
                None => scopes[sample.subject.as_scope().unwrap_or_default()],
            };
            let node = &mut self.nodes[node];
            if node.is_load || runs.is_measured(sample.run) {
                node.state(1, costs_of(sample), 1.0);
            }
        }
        let of_scopes = view.profile.scopes.iter().map(|scope| (&scope.totals, None)).zip(scopes);
        let of_operators = view.profile.operators.iter().map(|operator| (&operator.totals, operator.runs));
        for ((totals, own_runs), node) in of_scopes.chain(of_operators.zip(operators)) {
            let Some(Totals { calls, time_ns, cycles, .. }) = *totals else { continue };
            // Totals may cover other runs than their parent's events do.
            let is_scaled = runs.are_marked() && !self.nodes[node].is_load;
            let scale = if is_scaled { runs.measured() / runs.behind_totals(own_runs) } else { 1.0 };
            self.nodes[node].state(calls, [time_ns, cycles], scale);
        }
    }

    /// Hands each node's cost to its parent, from the leaves up.
    fn roll_up(&mut self) {
        for node in &mut self.nodes {
            node.is_given = node.totals.map(|total| total.is_some());
            if let ([None, Some(cycles)], Some(_)) = (node.totals, node.subject.as_operator()) {
                node.state(0, [self.view.estimate_ns(cycles), None], 1.0);
            }
        }
        for index in (0..self.nodes.len()).rev() {
            let Node { subject, parent: Some(parent), totals, stated, .. } = self.nodes[index] else { continue };
            let is_task = self.view.scope_kind(subject) == Some(ScopeKind::Task);
            let parent = &mut self.nodes[parent];
            for measure in [TIME, CYCLES] {
                let Some(total) = totals[measure] else { continue };
                let cost = if parent.is_given[measure] { stated[measure] } else { total };
                if !parent.is_given[measure] {
                    add_to(&mut parent.totals[measure], cost);
                    parent.stated[measure] = parent.stated[measure].saturating_add(cost);
                }
                parent.covered[measure] = parent.covered[measure].saturating_add(cost);
                parent.given_up[measure] = parent.given_up[measure].saturating_add(if is_task { 0 } else { cost });
            }
        }
    }
}
