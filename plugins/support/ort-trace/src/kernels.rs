//! Links each `Kernel` event to the call of the node that it was done for.
//!
//! OpenVINO and VitisAI report the layers inside a fused node. CUDA and ROCm report kernels that a node only
//! launched, and that may run long after it has returned.

use rustc_hash::{FxHashMap, FxHashSet};
use wmk_plugin_api::{Flow, Span};

use crate::event::{Category, Label};
use crate::nesting::{Runs, SLACK, is_within};
use crate::placement::is_on_cpu;
use crate::recording::variant_of;

#[derive(Default)]
pub(crate) struct Kernels {
    /// From a node's call to each kernel that ran outside it.
    pub flows: Vec<Flow>,
    /// For the variant of a kernel, the variant of the node that first had it.
    pub owners: FxHashMap<usize, usize>,
    /// The variants of nodes that have kernels.
    pub detailed: FxHashSet<usize>,
    /// Providers whose kernels don't stay inside their nodes, so that a node's own time is not the work.
    pub asynchronous: FxHashSet<String>,
}

/// The calls of accelerator nodes in the order that they started, under each clue that a kernel can give.
#[derive(Default)]
struct Candidates<'a>(FxHashMap<Clue<'a>, Vec<Span>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Clue<'a> {
    Name(&'a str),
    Type(&'a str),
    None,
}

impl<'a> Clue<'a> {
    fn of_kernel(kernel: &'a Label) -> Self {
        match (&*kernel.node, &*kernel.op_name) {
            ("", "") => Self::None,
            ("", op_name) => Self::Type(op_name),
            (name, _) => Self::Name(name),
        }
    }

    fn of_node(node: &'a Label) -> [Self; 3] {
        [Self::Name(&node.name), Self::Type(&node.op_name), Self::None]
    }
}

impl<'a> Candidates<'a> {
    fn new(spans: &[Span], labels: &[&'a Label]) -> Self {
        let mut candidates = Self::default();
        for span in spans {
            let label = labels[variant_of(span)];
            if label.category == Category::Node && !is_on_cpu(&label.provider) {
                Clue::of_node(label).into_iter().for_each(|clue| candidates.0.entry(clue).or_default().push(*span));
            }
        }
        candidates.0.values_mut().for_each(|calls| calls.sort_by_key(|call| call.start));
        candidates
    }

    fn last_started(&self, clue: Clue<'a>, kernel: &Span) -> Option<Span> {
        let calls = self.0.get(&clue)?;
        calls[..calls.partition_point(|call| call.start <= kernel.start)].last().copied()
    }
}

/// Gives kernels their parents and runs, and provider calls their runs. Nodes must have theirs already.
pub(crate) fn link(spans: &mut [Span], labels: &[&Label], runs: &Runs) -> Kernels {
    let mut kernels = Kernels::default();
    if !labels.iter().any(|label| matches!(label.category, Category::Kernel | Category::Call)) {
        return kernels;
    }
    let candidates = Candidates::new(spans, labels);
    let mut last_node: Option<Span> = None;
    for span in spans {
        let label = labels[variant_of(span)];
        match label.category {
            Category::Node => last_node = Some(*span),
            Category::Call => span.run = runs.holding(span).map_or(span.run, |run| run.run),
            Category::Kernel => {
                let clue = Clue::of_kernel(label);
                // The runtime writes a kernel just after its node, which holds even when the GPU is a run behind.
                let written_after = last_node.filter(|node| {
                    let is_named = Clue::of_node(labels[variant_of(node)]).contains(&clue);
                    clue != Clue::None && is_named && node.start <= span.start + SLACK
                });
                let holding = || candidates.last_started(Clue::None, span).filter(|node| span.start <= node.end());
                let by_clue = || candidates.last_started(clue, span).filter(|_| clue != Clue::None);
                kernels.attach(span, written_after.or_else(by_clue).or_else(holding), labels, runs);
            }
            Category::Run | Category::Load => {}
        }
    }
    kernels
}

impl Kernels {
    fn attach(&mut self, kernel: &mut Span, node: Option<Span>, labels: &[&Label], runs: &Runs) {
        let Some(node) = node else {
            if let Some(run) = runs.holding(kernel) {
                *kernel = kernel.under(run.id).in_run(run.run);
            }
            return;
        };
        kernel.run = node.run;
        self.owners.entry(variant_of(kernel)).or_insert(variant_of(&node));
        self.detailed.insert(variant_of(&node));
        if is_within(kernel, &node) {
            kernel.parent = node.id;
            return;
        }
        self.flows.push(Flow::new(node.id, kernel.id));
        let provider = &labels[variant_of(&node)].provider;
        if !self.asynchronous.contains(provider) {
            self.asynchronous.insert(provider.clone());
        }
        if let Some(run) = runs.spans.get(node.run as usize).filter(|run| is_within(kernel, run)) {
            kernel.parent = run.id;
        }
    }
}
