//! Gives spans their parents, runs and subjects, a stretch at a time.
//!
//! A stretch is some whole runs in a row, which nothing else in the file overlaps. It may be all of the file.

use wmk_plugin_api::{Flow, NONE, Span, SpanId};

use crate::event::{Category, Lane};
use crate::kernels::{self, Kernels};
use crate::nesting::{self, Runs};
use crate::run_findings::RunContent;
use crate::subjects::Subjects;
use crate::variants::{Variants, variant_of};

/// What is kept of the stretches so far.
#[derive(Default)]
pub(crate) struct Assembly {
    pub subjects: Subjects,
    /// The whole ones, in the order of their numbers.
    pub runs: Vec<RunContent>,
    /// Those of the last stretch. A profile with kernels is one stretch.
    pub kernels: Kernels,
    /// How many spans lay outside every whole run.
    pub left_out: usize,
    /// Whether some stretch was not in the order that its events ended.
    pub is_reordered: bool,
    spans: u32,
    /// For each lane.
    starts_runs: Vec<bool>,
}

impl Assembly {
    /// Takes the next stretch, and leaves it ready to send. `is_cut` says that the file breaks off after it.
    pub fn add(&mut self, spans: &mut Vec<Span>, variants: &mut Variants, lanes: &[Lane], is_cut: bool) {
        let earlier_runs = self.runs.len() as u32;
        let runs = Runs::number(spans, variants);
        self.starts_runs.resize(lanes.len(), false);
        runs.spans.iter().for_each(|run| self.starts_runs[run.track.0 as usize] = true);
        self.is_reordered |= !nesting::nest(spans, variants, &runs, &self.starts_runs);
        nesting::assign_subgraphs(spans, variants);
        self.kernels = kernels::link(spans, variants, lanes, &runs);

        // Where a run is written before its nodes, the cut leaves the last one standing but incomplete.
        let mut whole_runs = runs.spans.len() as u32 - u32::from(self.is_reordered && is_cut && runs.spans.len() > 1);
        let is_node_in_run = |span: &Span| variants.category(span) == Category::Node && span.run < whole_runs;
        if earlier_runs == 0 && !spans.iter().any(is_node_in_run) {
            // Nodes without runs are worth more than runs without nodes.
            spans.iter_mut().for_each(|span| span.run = NONE);
            whole_runs = 0;
        }
        self.runs.extend(RunContent::of_each(&runs.spans[..whole_runs as usize], spans, variants));
        let has_runs = !self.runs.is_empty();
        let is_left_out = |span: &Span| {
            span.run >= whole_runs
                && match variants.category(span) {
                    Category::Load => false,
                    Category::Call => span.run != NONE,
                    Category::Run | Category::Node | Category::Kernel => has_runs,
                }
        };
        self.left_out += remove(spans, &mut self.kernels.flows, is_left_out);

        let after = |earlier: u32, own: u32| if own == NONE { NONE } else { earlier + own };
        for span in spans.iter_mut() {
            span.subject = self.subjects.of(variant_of(span), variants, &self.kernels);
            span.id.0 += self.spans;
            span.parent.0 = after(self.spans, span.parent.0);
            span.run = after(earlier_runs, span.run);
        }
        self.spans += spans.len() as u32;
    }
}

/// Removes spans and their flows, numbers the rest again, and returns how many went.
fn remove(spans: &mut Vec<Span>, flows: &mut Vec<Flow>, is_unwanted: impl Fn(&Span) -> bool) -> usize {
    let before = spans.len();
    if !spans.iter().any(&is_unwanted) {
        return 0;
    }
    spans.retain(|span| !is_unwanted(span));
    let mut new_ids = vec![SpanId::NONE; before];
    spans.iter().zip(0..).for_each(|(span, position)| new_ids[span.id.0 as usize] = SpanId(position));
    let renumber = |id: SpanId| new_ids.get(id.0 as usize).copied().unwrap_or(SpanId::NONE);
    for span in spans.iter_mut() {
        span.id = renumber(span.id);
        span.parent = renumber(span.parent);
    }
    flows.iter_mut().for_each(|flow| *flow = Flow::new(renumber(flow.from), renumber(flow.to)));
    flows.retain(|flow| flow.from != SpanId::NONE && flow.to != SpanId::NONE);
    before - spans.len()
}
