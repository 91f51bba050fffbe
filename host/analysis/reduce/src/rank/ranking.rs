//! The order of rows, and their shares.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, Result};
use crate::report::{ALLOCATED_BYTES, Cost, Group, MEMORY_BYTES, Measure, Operator, Profile};
use crate::stats::ratio;

/// An operator, or a group of them.
pub trait Ranked {
    fn cost(&self, measure: Measure) -> Option<&Cost>;
    fn metrics(&self) -> &BTreeMap<String, f64>;
    /// The memory in use, and what it allocated.
    fn memory(&self) -> [Option<u64>; 2];
    fn calls(&self) -> u64;
    /// Orders rows of equal cost.
    fn label(&self) -> (&str, u32);
    fn place(&mut self, measure: Option<Measure>, share: f64);

    /// Its value in one of [`Profile::columns`].
    fn column(&self, name: &str) -> Option<f64> {
        let of_memory = [MEMORY_BYTES, ALLOCATED_BYTES].into_iter().zip(self.memory()).find(|(own, _)| *own == name);
        self.metrics().get(name).copied().or_else(|| Some(of_memory?.1? as f64))
    }
}

/// How one profile's rows are ranked.
pub struct Ranking {
    /// Rows that have this measure come first. The others follow, with shares of their own.
    measure: Measure,
    metric: Option<MetricKey>,
    /// The part of the leading measure's whole that the rows cover.
    listed_share: f64,
}

struct MetricKey {
    name: String,
    is_additive: bool,
    /// The vendor's own total, where the rows are only a part of it.
    whole: Option<f64>,
}

/// Refuses a `--rank-by` that no profile has.
pub fn check_key(profiles: &[Profile], key: Option<&str>) -> Result<()> {
    let Some(key) = key else { return Ok(()) };
    let known: BTreeSet<&str> = profiles.iter().flat_map(keys).collect();
    if known.is_empty() || known.contains(key) {
        return Ok(());
    }
    let known = Vec::from_iter(known).join(", ");
    Err(Error::usage(format!("cannot rank by `{key}`: no operator has it")).advise(format!("Choose one of: {known}")))
}

/// Puts the operators in order by `key`, or by the profile's own measure if it lacks that one.
pub fn order(profile: &mut Profile, key: Option<&str>) -> Ranking {
    let ranking = Ranking::new(profile, key.filter(|key| keys(profile).contains(key)));
    ranking.apply(&mut profile.operators);
    let name = ranking.metric.as_ref().map_or(ranking.measure.name(), |metric| &metric.name);
    profile.ranked_by = (!profile.operators.is_empty()).then(|| name.to_owned());
    ranking
}

/// Cycles if every operator has them; time if every operator has that; else cycles, and then time.
fn own_measure(operators: &[Operator]) -> Measure {
    let costed = || operators.iter().filter(|row| row.time_ns.is_some() || row.cycles.is_some());
    let is_all_timed = costed().all(|row| row.time_ns.is_some());
    let is_all_counted = costed().next().is_some() && costed().all(|row| row.cycles.is_some());
    if is_all_timed && !is_all_counted { Measure::TimeNs } else { Measure::Cycles }
}

fn keys(profile: &Profile) -> BTreeSet<&str> {
    let mut keys = BTreeSet::new();
    for row in &profile.operators {
        let measures = [Measure::TimeNs, Measure::Cycles].into_iter().filter(|&measure| row.cost_in(measure).is_some());
        keys.extend(measures.map(|measure| -> &str { measure.name() }));
        keys.extend(row.metrics.keys().map(String::as_str));
        keys.extend([MEMORY_BYTES, ALLOCATED_BYTES].into_iter().filter(|name| row.column(name).is_some()));
    }
    keys
}

impl Ranking {
    pub fn new(profile: &Profile, key: Option<&str>) -> Self {
        let asked = [Measure::TimeNs, Measure::Cycles].into_iter().find(|measure| Some(measure.name()) == key);
        let metric = key.filter(|_| asked.is_none()).map(|name| MetricKey {
            name: name.to_owned(),
            is_additive: profile.metrics.iter().any(|metric| metric.name == name && metric.unit.is_additive()),
            whole: profile.unlisted_share.and(profile.figures.get(name).copied()),
        });
        let measure = asked.unwrap_or_else(|| own_measure(&profile.operators));
        Self { measure, metric, listed_share: 1.0 - profile.unlisted_share.unwrap_or(0.0) }
    }

    /// Whether the row's share is a share of what ranks the profile.
    pub fn leads(&self, row: &impl Ranked) -> bool {
        self.metric.as_ref().is_some_and(|metric| metric.is_additive) || row.cost(self.measure).is_some()
    }

    pub fn apply<R: Ranked>(&self, rows: &mut [R]) {
        sort_large(rows, |a, b| self.compare(a, b));
        let (mut wholes, mut metric_whole) = ([0.0; 2], 0.0);
        for row in &*rows {
            if let Some((measure, cost)) = self.cost(row) {
                wholes[measure as usize] += cost;
            }
            metric_whole += self.metric_value(row).unwrap_or(0.0);
        }
        for row in rows {
            let cost = self.cost(row);
            let share = match &self.metric {
                Some(metric) if metric.is_additive => {
                    self.metric_value(row).and_then(|value| ratio(value, metric.whole.unwrap_or(0.0).max(metric_whole)))
                }
                _ => cost.and_then(|(measure, cost)| {
                    let listed = if measure == self.measure { self.listed_share } else { 1.0 };
                    ratio(cost * listed, wholes[measure as usize])
                }),
            };
            row.place(cost.map(|(measure, _)| measure), share.unwrap_or(0.0).clamp(0.0, 1.0));
        }
    }

    fn compare(&self, a: &impl Ranked, b: &impl Ranked) -> Ordering {
        let descending = |a: Option<f64>, b: Option<f64>| b.unwrap_or(f64::MIN).total_cmp(&a.unwrap_or(f64::MIN));
        let (cost_a, cost_b) = (self.cost(a), self.cost(b));
        let tier = |cost: Option<(Measure, f64)>| cost.map_or(2, |(measure, _)| u8::from(measure != self.measure));
        descending(self.metric_value(a), self.metric_value(b))
            .then(tier(cost_a).cmp(&tier(cost_b)))
            .then(descending(cost_a.map(|cost| cost.1), cost_b.map(|cost| cost.1)))
            .then_with(|| a.label().cmp(&b.label()))
    }

    /// The row's cost of a run, in the leading measure if it has that.
    fn cost(&self, row: &impl Ranked) -> Option<(Measure, f64)> {
        let mut measures = [self.measure, Measure::TimeNs, Measure::Cycles].into_iter();
        measures.find_map(|measure| Some((measure, row.cost(measure)?.per_run)))
    }

    /// Over all calls where calls can be added, else the mean of a call.
    fn metric_value(&self, row: &impl Ranked) -> Option<f64> {
        let metric = self.metric.as_ref()?;
        let mean = row.column(&metric.name)?;
        Some(if metric.is_additive { mean * row.calls().max(1) as f64 } else { mean })
    }
}

impl Ranked for Operator {
    fn cost(&self, measure: Measure) -> Option<&Cost> {
        self.cost_in(measure)
    }

    fn metrics(&self) -> &BTreeMap<String, f64> {
        &self.metrics
    }

    fn memory(&self) -> [Option<u64>; 2] {
        [self.memory_bytes, self.allocated_bytes]
    }

    fn calls(&self) -> u64 {
        self.calls
    }

    fn label(&self) -> (&str, u32) {
        (&self.name, self.id)
    }

    fn place(&mut self, measure: Option<Measure>, share: f64) {
        self.measure = measure;
        self.share = share;
    }
}

impl Ranked for Group {
    fn cost(&self, measure: Measure) -> Option<&Cost> {
        match measure {
            Measure::TimeNs => self.time_ns.as_ref(),
            Measure::Cycles => self.cycles.as_ref(),
            Measure::Other => None,
        }
    }

    fn metrics(&self) -> &BTreeMap<String, f64> {
        &self.metrics
    }

    fn memory(&self) -> [Option<u64>; 2] {
        [self.memory_bytes, self.allocated_bytes]
    }

    fn calls(&self) -> u64 {
        self.calls
    }

    fn label(&self) -> (&str, u32) {
        (&self.name, 0)
    }

    fn place(&mut self, measure: Option<Measure>, share: f64) {
        self.measure = measure;
        self.share = share;
    }
}

/// A stable sort that moves each row about once, since a row takes hundreds of bytes.
fn sort_large<R>(rows: &mut [R], compare: impl Fn(&R, &R) -> Ordering) {
    let mut sources = Vec::from_iter(0..rows.len());
    sources.sort_by(|&a, &b| compare(&rows[a], &rows[b]));
    for place in 0..rows.len() {
        // A row that stood in an earlier place has been swapped away from it.
        let mut source = sources[place];
        while source < place {
            source = sources[source];
        }
        sources[place] = source;
        rows.swap(place, source);
    }
}
