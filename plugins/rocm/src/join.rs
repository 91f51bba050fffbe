//! Joining the files of one process, by their content.
//!
//! A process can leave a file for each kind of record, and the same records again as a database, as JSON and as
//! statistics. A folder can also hold unrelated captures under any names.

use std::collections::{BTreeMap, BTreeSet};

use crate::csv::Content;
use crate::files::Format;
use crate::trace::{self, Event, Kind, Name, Trace};

/// Timestamps count from boot. One process's kinds of record lie closer together than this, loading included.
const SAME_PROCESS_NS: i64 = 600_000_000_000;

/// Adds `new` to the trace of its process, or starts another. Traces must come in the order of their formats.
pub fn add(traces: &mut Vec<Trace>, new: Trace) {
    let outline = Outline::of(&new);
    // What one file keeps apart stays apart.
    let others = traces.iter_mut().filter(|known| !known.sources.contains(&new.sources[0]));
    let fits = others.filter_map(|known| Some((fit(known, &new, &outline)?, known)));
    // Statistics have neither times nor threads, so names break a tie: `a.hip_stats.csv` goes with `a.csv`.
    match fits.min_by_key(|(fit, known)| (*fit, stem(known) != stem(&new))) {
        Some((_, known)) => merge(known, new),
        None => traces.push(new),
    }
}

fn stem(trace: &Trace) -> Option<&str> {
    trace.sources[0].file_name()?.to_str()?.split('.').next()
}

/// What one file can hold by itself: a kind of record, and of calls, those of one API.
type Part = (Kind, Option<&'static str>);

fn part(kind: Kind, name: &str) -> Part {
    (kind, if kind == Kind::Call { trace::api(name) } else { None })
}

/// The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Duplicate,
    SameThread,
    SameTime,
}

struct Outline {
    counts: BTreeMap<Part, usize>,
    threads: BTreeSet<u32>,
    period: Option<(i64, i64)>,
}

impl Outline {
    fn of(trace: &Trace) -> Self {
        let mut outline = Self { counts: BTreeMap::new(), threads: BTreeSet::new(), period: None };
        for (kind, name) in trace.totals.keys() {
            outline.counts.entry(part(*kind, name)).or_default();
        }
        for event in &trace.events {
            *outline.counts.entry(part(event.kind, &event.name)).or_default() += 1;
            outline.threads.extend(event.thread);
            let (start, end) = outline.period.unwrap_or((i64::MAX, 0));
            outline.period = Some((start.min(event.start), end.max(event.start + event.duration)));
        }
        outline
    }

    fn has_traced_calls(&self) -> bool {
        !self.threads.is_empty() && self.counts.iter().any(|((kind, _), count)| *kind == Kind::Call && *count > 0)
    }
}

fn fit(known: &Trace, new: &Trace, outline: &Outline) -> Option<Fit> {
    let own = Outline::of(known);
    let apart = own.period.zip(outline.period).map_or(0, |(a, b)| a.0.max(b.0) - a.1.min(b.1));
    let shares_thread = !own.threads.is_disjoint(&outline.threads);
    if outline.counts.keys().all(|part| !own.counts.contains_key(part)) {
        // One API calls the next, so within a process their traces have a thread in common.
        let is_other_process = own.has_traced_calls() && outline.has_traced_calls() && !shares_thread;
        return (apart < SAME_PROCESS_NS && !is_other_process).then_some(if shares_thread {
            Fit::SameThread
        } else {
            Fit::SameTime
        });
    }
    // Counters can be timed apart from the trace of the same dispatches.
    let counts_them = new.format == Format::Csv(Content::Counters) && shares_thread && apart <= 0;
    (counts_them || shares_an_event(known, new) || shares_a_total(known, new)).then_some(Fit::Duplicate)
}

/// Either may be cut off, so each is searched for the other's first event.
fn shares_an_event(a: &Trace, b: &Trace) -> bool {
    let key = |event: &Event| (event.start, event.duration, event.kind);
    let holds = |trace: &Trace, other: &Trace| {
        other.events.iter().map(key).min().is_some_and(|first| trace.events.iter().any(|event| key(event) == first))
    };
    holds(a, b) || holds(b, a)
}

fn shares_a_total(a: &Trace, b: &Trace) -> bool {
    if a.totals.is_empty() && b.totals.is_empty() {
        return false;
    }
    let is_cut = a.losses.iter().any(|losses| losses.is_cut() || losses.skipped() > 0);
    let (a, b) = (times(a), times(b));
    let (shared, equal) = b.iter().fold((0, 0), |(shared, equal), (name, time)| {
        (shared + usize::from(a.contains_key(name)), equal + usize::from(a.get(name) == Some(time)))
    });
    shared > 0 && (is_cut || equal * 2 > shared)
}

fn times(trace: &Trace) -> BTreeMap<&Name, u64> {
    let totals = trace.totals.iter().map(|((_, name), totals)| (name, totals.time_ns.unwrap_or(0)));
    let events = trace.events.iter().map(|event| (&event.name, event.duration.unsigned_abs()));
    let mut times = BTreeMap::new();
    for (name, time) in totals.chain(events) {
        let sum: &mut u64 = times.entry(name).or_default();
        *sum = sum.saturating_add(time);
    }
    times
}

/// Of each part, keeps the longer list, and events rather than totals.
fn merge(known: &mut Trace, mut new: Trace) {
    let (own, other) = (Outline::of(known).counts, Outline::of(&new).counts);
    let is_better = |part: Part| other.get(&part) > own.get(&part);
    known.events.retain(|event| !is_better(part(event.kind, &event.name)));
    known.totals.retain(|(kind, name), _| !is_better(part(*kind, name)));
    new.events.retain(|event| is_better(part(event.kind, &event.name)));
    new.totals.retain(|(kind, name), _| is_better(part(*kind, name)));
    let counters: BTreeSet<&Name> = known.readings.iter().map(|reading| &reading.counter).collect();
    new.readings.retain(|reading| !counters.contains(&reading.counter));

    let is_second_copy = !other.is_empty() && new.events.is_empty() && new.totals.is_empty() && new.readings.is_empty();
    if !is_second_copy {
        known.losses.append(&mut new.losses);
    }
    known.events.append(&mut new.events);
    known.totals.append(&mut new.totals);
    known.readings.append(&mut new.readings);
    known.sources.append(&mut new.sources);
    known.products.extend(new.products);
}
