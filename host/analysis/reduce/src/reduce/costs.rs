//! The pass that sums each operator's self cost.

use wmk_plugin_api::{NONE, Sample, ScopeKind, Span, Subject, TimeBasis};

use super::side_by_side;
use super::view::{CYCLES, MEASURES, Placed, TIME, View, add_to, costs_of};
use crate::report::{Cost, Measure};
use crate::stats::{self, Spread};

const SLOWEST_CALLS: usize = 8;

/// The measured events of one of the plugin's operators.
#[derive(Clone, Copy, Default)]
struct Tally {
    calls: u64,
    totals: [Option<u64>; 2],
    /// By measure: a span that costs less is neither its row's slowest nor among the slowest of all. It only rises.
    record_from: [u64; 2],
}

/// One of the costliest single calls.
pub struct Call {
    pub cost: u64,
    pub subject: Subject,
    pub run: u32,
    /// Its id, if it is a span.
    pub event: Option<usize>,
}

pub struct Costs {
    tallies: Vec<Tally>,
    /// By row and measure, until they are summarised.
    samples: Vec<[Vec<u64>; 2]>,
    /// By row and measure.
    pub spreads: Vec<[Option<Spread>; 2]>,
    /// By scope: the id of its first span.
    first_spans: Vec<Option<usize>>,
    /// By row, of its first call, warm-up included: the id of its span or the one around it, and the calls before it.
    pub first_calls: Vec<(usize, usize)>,
    /// By measure, the costliest first.
    pub slowest: [Vec<Call>; 2],
    /// By row: the cost and the id of its costliest measured span.
    pub slowest_spans: Vec<Option<(u64, usize)>>,
    /// Of each measured run, in nanoseconds.
    pub run_times: Vec<u64>,
    /// The single calls of operators, warm-up included.
    pub calls: usize,
    /// By measure, the measured cost of the calls that have timestamps.
    pub in_spans: [u64; 2],
}

impl Costs {
    pub fn new(view: &View) -> Self {
        let rows = view.numbering.rows.len();
        let mut costs = Self {
            tallies: vec![Tally::default(); view.profile.operators.len()],
            samples: room_for_samples(view),
            spreads: Vec::new(),
            first_spans: vec![None; view.profile.scopes.len()],
            first_calls: vec![(usize::MAX, usize::MAX); rows],
            slowest: Default::default(),
            slowest_spans: vec![None; rows],
            run_times: Vec::new(),
            calls: 0,
            in_spans: [0; 2],
        };
        costs.add_spans(view);
        costs.finish(view)
    }

    fn add_spans(&mut self, view: &View) {
        for placed in view.leaders() {
            if placed.span.is_echo() {
                continue;
            }
            let Span { subject, run, track, duration, .. } = placed.span;
            let measure = view.measure(track);
            if let Some(scope) = subject.as_scope() {
                self.first_spans[scope].get_or_insert(placed.id);
            }
            if let Some(operator) = subject.as_operator() {
                self.add_span(view, operator, run, measure, placed.own(), placed.id);
                self.add_cars(view, &placed, measure);
            } else if measure == Measure::TimeNs {
                self.add_run(view, subject, run, duration.unsigned_abs());
            }
        }
    }

    #[inline(always)]
    fn add_span(&mut self, view: &View, operator: usize, run: u32, measure: Measure, cost: u64, id: usize) {
        let Some(row) = self.count_call(view, operator, run, id) else { return };
        self.slowest_spans[row] = self.slowest_spans[row].max(Some((cost, id)));
        self.add(
            operator,
            row,
            measure,
            Call { cost, subject: Subject::operator(operator as u32), run, event: Some(id) },
        );
        let of_all = self.slowest[measure as usize].get(SLOWEST_CALLS - 1).map_or(0, |last| last.cost);
        let of_row = self.slowest_spans[row].map_or(0, |(cost, _)| cost);
        self.tallies[operator].record_from[measure as usize] = of_all.min(of_row);
    }

    /// Most cars set no record, so they are only summed.
    #[inline(never)]
    fn add_cars(&mut self, view: &View, leader: &Placed, measure: Measure) {
        let run = leader.span.run;
        let is_measured = view.runs.is_measured(run);
        for (car, id) in leader.cars.iter().zip(leader.id + 1..) {
            let operator = car.operator as usize;
            let cost = u64::from(car.duration);
            let tally = &mut self.tallies[operator];
            if cost < tally.record_from[measure as usize] && is_measured {
                tally.calls += 1;
                add_to(&mut tally.totals[measure as usize], cost);
                self.samples[view.numbering.row_of[operator] as usize][measure as usize].push(cost);
                self.calls += 1;
            } else {
                self.add_span(view, operator, run, measure, cost, id);
            }
        }
    }

    /// Adds the calls that have no timestamps, and summarises each row.
    fn finish(mut self, view: &View) -> Self {
        self.in_spans = [TIME, CYCLES].map(|measure| self.in_events(measure));
        // A sample ran when the nearest scope around it that has timestamps did, such as its partition.
        for (index, scope) in view.profile.scopes.iter().enumerate() {
            self.first_spans[index] = self.first_spans[index].or(self.first_span_of(scope.parent));
        }
        for sample in &view.events.samples {
            let (Sample { subject, run, .. }, known) = (*sample, costs_of(sample));
            if let Some(operator) = subject.as_operator() {
                let around = self.first_span_of(view.profile.operators[operator].parent).unwrap_or(usize::MAX);
                let Some(row) = self.count_call(view, operator, run, around) else { continue };
                for (measure, cost) in MEASURES.into_iter().zip(known) {
                    let Some(cost) = cost else { continue };
                    self.add(operator, row, measure, Call { cost, subject, run, event: None });
                }
            } else if let Some(time) = known[TIME] {
                self.add_run(view, subject, run, time);
            }
        }
        self.spreads = spreads(std::mem::take(&mut self.samples), self.calls);
        self
    }

    fn in_events(&self, measure: usize) -> u64 {
        stats::sum(self.tallies.iter().filter_map(|tally| tally.totals[measure]))
    }

    /// The operators' cost that came as samples or totals.
    pub fn without_timestamps(&self, view: &View, measure: usize) -> u64 {
        let totals = view.profile.operators.iter().filter_map(|operator| operator.totals.as_ref());
        let stated = stats::sum(totals.filter_map(|totals| [totals.time_ns, totals.cycles][measure]));
        stated.saturating_add(self.in_events(measure) - self.in_spans[measure])
    }

    fn first_span_of(&self, scope: Option<Subject>) -> Option<usize> {
        self.first_spans[scope?.as_scope()?]
    }

    /// Returns the operator's row if the call is measured.
    #[inline(always)]
    fn count_call(&mut self, view: &View, operator: usize, run: u32, span: usize) -> Option<usize> {
        let row = view.numbering.row_of[operator] as usize;
        self.first_calls[row] = self.first_calls[row].min((span, self.calls));
        self.calls += 1;
        let is_measured = view.runs.is_measured(run);
        self.tallies[operator].calls += u64::from(is_measured);
        is_measured.then_some(row)
    }

    #[inline(always)]
    fn add(&mut self, operator: usize, row: usize, measure: Measure, call: Call) {
        self.samples[row][measure as usize].push(call.cost);
        add_to(&mut self.tallies[operator].totals[measure as usize], call.cost);
        if self.slowest[measure as usize].get(SLOWEST_CALLS - 1).is_none_or(|last| call.cost > last.cost) {
            self.keep_among_slowest(measure, call);
        }
    }

    #[cold]
    fn keep_among_slowest(&mut self, measure: Measure, call: Call) {
        let slowest = &mut self.slowest[measure as usize];
        slowest.insert(slowest.partition_point(|other| other.cost >= call.cost), call);
        slowest.truncate(SLOWEST_CALLS);
    }

    fn add_run(&mut self, view: &View, scope: Subject, run: u32, time: u64) {
        if view.scope_kind(scope) == Some(ScopeKind::Run) && view.runs.is_measured(run) {
            self.run_times.push(time);
        }
    }

    /// The measured calls of one of the plugin's operators.
    pub fn calls_of(&self, view: &View, operator: usize) -> u64 {
        let stated = view.profile.operators[operator].totals.as_ref().map_or(0, |totals| totals.calls);
        self.tallies[operator].calls.saturating_add(stated)
    }

    /// The cost of some of the plugin's operators together, without its spread.
    pub fn cost_of(&self, view: &View, operators: &[usize], measure: Measure) -> Option<Cost> {
        let parts = operators.iter().filter_map(|&operator| self.part(view, operator, measure as usize));
        let (total, per_run) = parts.reduce(|a, b| (a.0.saturating_add(b.0), a.1 + b.1))?;
        let calls = stats::sum(operators.iter().map(|&operator| self.calls_of(view, operator)));
        Some(Cost { total, mean: total as f64 / calls.max(1) as f64, per_run, ..Cost::default() })
    }

    /// What the operator's time is worth, if it has one.
    pub fn basis_of(&self, view: &View, operator: usize) -> Option<TimeBasis> {
        match self.given(view, operator, TIME) {
            Some(_) => Some(view.profile.operators[operator].time_basis),
            None => self.part(view, operator, TIME).map(|_| TimeBasis::Estimated),
        }
    }

    /// The total and the cost of a run, with a time estimated where there are only cycles and a clock.
    fn part(&self, view: &View, operator: usize, measure: usize) -> Option<(u64, f64)> {
        self.given(view, operator, measure).or_else(|| {
            let (cycles, per_run) = self.given(view, operator, CYCLES)?;
            let time = view.estimate_ns(cycles)?;
            Some((time, per_run * stats::ratio(time as f64, cycles as f64).unwrap_or(0.0)))
        })
    }

    fn given(&self, view: &View, index: usize, measure: usize) -> Option<(u64, f64)> {
        let operator = &view.profile.operators[index];
        let from_events = self.tallies[index].totals[measure];
        let stated = operator.totals.as_ref().and_then(|totals| [totals.time_ns, totals.cycles][measure]);
        let over = |total: Option<u64>, runs| stats::ratio(total.unwrap_or(0) as f64, runs).unwrap_or(0.0);
        let per_run = over(from_events, view.runs.behind_events(operator.runs))
            + over(stated, view.runs.behind_totals(operator.runs));
        Some((stats::sum_known([from_events, stated])?, stats::saturated(per_run)))
    }

    /// Whether any of the operator's cost came from events.
    pub fn has_events(&self, operator: usize) -> bool {
        self.tallies[operator].calls > 0
    }
}

/// By row and measure. A list that grows as it is filled touches twice the memory.
fn room_for_samples(view: &View) -> Vec<[Vec<u64>; 2]> {
    let mut counts = vec![[0; 2]; view.numbering.rows.len()];
    for placed in view.leaders() {
        let Some(leader) = placed.span.subject.as_operator() else { continue };
        let measure = view.measure(placed.span.track) as usize;
        let mut count = |operator: usize| counts[view.numbering.row_of[operator] as usize][measure] += 1;
        count(leader);
        placed.cars.iter().for_each(|car| count(car.operator as usize));
    }
    counts.into_iter().map(|row| row.map(Vec::with_capacity)).collect()
}

/// Summarises the samples of each row, half of the `calls` on each of two threads.
fn spreads(mut samples: Vec<[Vec<u64>; 2]>, calls: usize) -> Vec<[Option<Spread>; 2]> {
    let running_counts = samples.iter().scan(0, |sum, row| Some(std::mem::replace(sum, *sum + row[TIME].len())));
    let middle = running_counts.take_while(|&earlier| earlier < calls / 2).count();
    let summarise = |rows: &mut [[Vec<u64>; 2]]| {
        Vec::from_iter(rows.iter_mut().map(|row| row.each_mut().map(|costs| stats::spread(costs))))
    };
    let (first, second) = samples.split_at_mut(middle);
    let (first, second) = side_by_side(calls, || summarise(first), || summarise(second));
    [first, second].concat()
}

/// A run's number as the report gives it.
pub fn run_number(run: u32) -> Option<u32> {
    (run != NONE).then_some(run)
}
