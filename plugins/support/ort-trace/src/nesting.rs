//! Gives each node its parent and its run, from times alone.

use std::cmp::Reverse;

use wmk_input::Ancestors;
use wmk_plugin_api::{NONE, Span, SpanId};

use crate::event::Category;
use crate::variants::Variants;

/// A start and a duration are each rounded down to a microsecond, so a child can seem to end this much too late.
pub(crate) const SLACK: i64 = 1000;

/// The `model_run` spans, in the order that they started.
pub(crate) struct Runs {
    pub spans: Vec<Span>,
    /// For each run, the latest end of it and all before it.
    reach: Vec<i64>,
}

impl Runs {
    /// Gives every span its position as its id, and every run its number.
    pub fn number(spans: &mut [Span], variants: &Variants) -> Self {
        let mut runs = Vec::new();
        for (position, span) in spans.iter_mut().enumerate() {
            span.id = SpanId(position as u32);
            if variants.category(span) == Category::Run {
                runs.push(*span);
            }
        }
        runs.sort_by_key(|run| run.start);
        let (mut reach, mut latest) = (Vec::new(), i64::MIN);
        for (number, run) in runs.iter_mut().enumerate() {
            run.run = number as u32;
            spans[run.id.0 as usize].run = run.run;
            latest = latest.max(run.end());
            reach.push(latest);
        }
        Self { spans: runs, reach }
    }

    /// The run that started last among those that hold `span`.
    pub fn holding(&self, span: &Span) -> Option<&Span> {
        /// Keeps the search short where one run seems to last for ever.
        const MAX_CONCURRENT: usize = 1024;
        let started = self.spans.partition_point(|run| run.start <= span.start);
        let candidates = (0..started).rev().take_while(|&run| self.reach[run] + SLACK >= span.end());
        candidates.take(MAX_CONCURRENT).map(|run| &self.spans[run]).find(|run| is_within(span, run))
    }
}

#[inline]
pub(crate) fn is_within(inner: &Span, outer: &Span) -> bool {
    inner.start >= outer.start && inner.end() <= outer.end() + SLACK
}

/// Nests the nodes of each thread. On a thread that starts no runs, as in parallel mode, they join a run by time.
///
/// `starts_runs` has a flag for each lane. Returns whether the file was in the order that events ended.
pub(crate) fn nest(spans: &mut [Span], variants: &Variants, runs: &Runs, starts_runs: &[bool]) -> bool {
    let lanes = starts_runs.len();
    let nests = |span: &Span| matches!(variants.category(span), Category::Run | Category::Node);
    let is_end_ordered = is_end_ordered(spans.iter().filter(|span| nests(span)), lanes);
    let mut open = vec![Ancestors::default(); lanes];
    let mut place = |spans: &mut [Span], position: usize| {
        let span = spans[position];
        let open = &mut open[span.track.0 as usize];
        match variants.category(&span) {
            Category::Run => _ = open.enter(position, |_| false),
            Category::Node => {
                let is_run = |outer: &Span| variants.category(outer) == Category::Run;
                let is_parent =
                    |outer: &Span| is_within(&span, outer) && (is_run(outer) || !only_touches(&span, outer));
                let outer = open.enter(position, |outer| is_parent(&spans[outer]));
                let by_time = || if starts_runs[span.track.0 as usize] { None } else { runs.holding(&span) };
                let parent = outer.map(|outer| &spans[outer]).or_else(by_time);
                let (parent, run) = parent.map_or((SpanId::NONE, NONE), |parent| (parent.id, parent.run));
                spans[position] = span.under(parent).in_run(run);
            }
            _ => {}
        }
    };

    // Either way, a parent is visited before its children.
    if is_end_ordered {
        (0..spans.len()).rev().for_each(|position| place(spans, position));
    } else {
        let mut order: Vec<u32> = (0..spans.len() as u32).collect();
        order.sort_by_cached_key(|&position| {
            let span = &spans[position as usize];
            let label = variants.label(span);
            (span.start, Reverse(span.duration), label.category != Category::Run, !is_control_flow(&label.op_name))
        });
        order.into_iter().for_each(|position| place(spans, position as usize));
    }
    is_end_ordered
}

/// Tells the nodes of a subgraph from any others of the same name, by the node that holds them.
pub(crate) fn assign_subgraphs(spans: &mut [Span], variants: &mut Variants) {
    if !variants.labels().any(|label| is_control_flow(&label.op_name)) {
        return;
    }
    for position in 0..spans.len() {
        let parent = spans.get(spans[position].parent.0 as usize).copied();
        if let Some(parent) = parent.filter(|parent| is_control_flow(&variants.label(parent).op_name)) {
            variants.assign(&mut spans[position], &parent);
        }
    }
}

pub(crate) fn is_control_flow(op_name: &str) -> bool {
    matches!(op_name, "Loop" | "If" | "Scan" | "SequenceMap" | "Sampling") || op_name.ends_with("Search")
}

/// A very quick node just before or after another can round to lie on its edge.
#[inline]
fn only_touches(inner: &Span, outer: &Span) -> bool {
    inner.start >= outer.end() || inner.end() <= outer.start
}

/// Whether each span either follows or holds the one before it on its thread.
fn is_end_ordered<'a>(mut spans: impl Iterator<Item = &'a Span>, lanes: usize) -> bool {
    let mut last: Vec<Option<&Span>> = vec![None; lanes];
    spans.all(|span| {
        let before = last[span.track.0 as usize].replace(span);
        before.is_none_or(|before| span.start >= before.end() || is_within(before, span))
    })
}
