//! What the runs hold beside their nodes, and why some hold fewer nodes than others.

use wmk_input::words::time;
use wmk_plugin_api::{Finding, Severity, Span};

use crate::codes;
use crate::event::Category;
use crate::nesting::is_control_flow;
use crate::placement::{has_accelerator, has_gpu};
use crate::variants::Variants;

/// The share of a run outside its operators that needs explaining. Profiles of whole networks on a CPU, ResNet-50
/// and MiniLM at 8 to 128 tokens, leave 1% to 23% outside.
const LARGE_SHARE_OUTSIDE: f64 = 0.25;
/// Less than this before and after the nodes is the cost of any call, which takes 10 to 50 µs while profiling.
const CALL_COST_NS: i64 = 100_000;

/// One run, and the nodes directly in it.
#[derive(Clone, Copy, Default)]
pub(crate) struct RunContent {
    start: i64,
    duration: i64,
    /// Calls of nodes, at any depth.
    calls: u64,
    first_start: Option<i64>,
    last_end: i64,
    node_ns: i64,
    kernel_ns: i64,
}

pub(crate) struct RunContents {
    runs: Vec<RunContent>,
    has_gpu: bool,
    has_accelerator: bool,
    has_control_flow: bool,
}

impl RunContent {
    /// One for each of a stretch's `runs`, which are its `model_run` spans in the order of their numbers.
    pub fn of_each(runs: &[Span], spans: &[Span], variants: &Variants) -> Vec<Self> {
        let empty = |run: &Span| RunContent { start: run.start, duration: run.duration, ..RunContent::default() };
        let mut contents: Vec<_> = runs.iter().map(empty).collect();
        for span in spans {
            let Some(content) = contents.get_mut(span.run as usize) else { continue };
            match variants.category(span) {
                Category::Node if span.parent == runs[span.run as usize].id => {
                    content.calls += 1;
                    content.first_start = Some(content.first_start.map_or(span.start, |first| first.min(span.start)));
                    content.last_end = content.last_end.max(span.end());
                    content.node_ns = content.node_ns.saturating_add(span.duration);
                }
                Category::Node => content.calls += 1,
                Category::Kernel => content.kernel_ns = content.kernel_ns.saturating_add(span.duration),
                _ => {}
            }
        }
        contents
    }
}

impl RunContents {
    pub fn new(runs: Vec<RunContent>, variants: &Variants) -> Self {
        Self {
            runs,
            has_gpu: has_gpu(variants),
            has_accelerator: has_accelerator(variants),
            has_control_flow: variants.labels().any(|label| is_control_flow(&label.op_name)),
        }
    }

    /// For each run, whether it replayed a captured GPU graph. The runtime calls no node then.
    pub fn replays(&self) -> Vec<bool> {
        let captured = self.runs.iter().position(|run| run.calls > 0).unwrap_or(usize::MAX);
        self.runs.iter().enumerate().map(|(number, run)| self.has_gpu && number > captured && run.calls == 0).collect()
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let (replayed, executed): (Vec<_>, Vec<_>) = self.runs.iter().zip(self.replays()).partition(|(_, is)| *is);
        let [replayed, executed] = [replayed, executed].map(|runs| runs.into_iter().map(|(run, _)| *run).collect());
        let (replayed, executed): (Vec<_>, Vec<_>) = (replayed, executed);
        // The runs before a replay warm up and capture the graph, so their gaps say nothing about the others.
        let outside = median(&executed).filter(|_| replayed.is_empty()).and_then(|run| self.outside_operators(run));
        [graph_replay(&replayed, executed.len()), self.short_runs(&executed), outside].into_iter().flatten()
    }

    /// A failed run carries no mark, but it stops early. With control flow, the number of calls proves nothing.
    fn short_runs(&self, runs: &[RunContent]) -> Option<Finding> {
        let most = runs.iter().map(|run| run.calls).max().filter(|_| !self.has_control_flow)?;
        let short = runs.iter().filter(|run| run.calls < most).count();
        let message = format!("{short} of {} runs called fewer nodes than the others.", runs.len());
        let advice = "They may have failed part-way, which makes them look quick. Check the program's errors.";
        (short > 0).then(|| Finding::warning(codes::SHORT_RUNS, message, advice))
    }

    fn outside_operators(&self, run: RunContent) -> Option<Finding> {
        let first_start = run.first_start?;
        let outside = run.duration - run.node_ns.max(run.kernel_ns);
        if outside as f64 <= run.duration as f64 * LARGE_SHARE_OUTSIDE {
            return None;
        }
        let (before, after) = ((first_start - run.start).max(0), (run.start + run.duration - run.last_end).max(0));
        let between = (run.last_end - first_start - run.node_ns).max(0);
        let after_is = if self.has_accelerator { "waiting for the device, and outputs" } else { "outputs" };
        let message = format!(
            "Of the median run's {}, {} lie before the executor's first node (inputs), {} between nodes (mostly the \
             profiler's own records) and {} after the last node ({after_is}).",
            time(run.duration),
            time(before),
            time(between),
            time(after),
        );
        let (severity, advice) = if before + after < between.max(CALL_COST_NS) {
            // Beside a device's own times, the gaps between launches explain nothing.
            if run.kernel_ns > 0 {
                return None;
            }
            (
                Severity::Info,
                "The nodes are so quick that the call and the profiler cost about as much. Compare with an unprofiled run.",
            )
        } else if !self.has_accelerator {
            (Severity::Warning, "Large inputs or outputs are checked, converted or copied there. Try I/O binding.")
        } else if after > before && self.has_gpu && run.kernel_ns == 0 {
            let advice = "A GPU node returns once its work is queued, so the time after the last node probably holds \
                          the GPU's work. To cut the copies, keep inputs and outputs on the device with I/O binding.";
            (Severity::Warning, advice)
        } else {
            (Severity::Warning, "To cut the copies, keep inputs and outputs on the device with I/O binding.")
        };
        Some(Finding::new(severity, codes::OUTSIDE_OPERATORS, message, advice))
    }
}

fn graph_replay(replays: &[RunContent], executed: usize) -> Option<Finding> {
    let typical = median(replays)?;
    let message = format!(
        "{} of {} runs called no node, as happens when a captured GPU graph is replayed. They take {} each, and the \
         averages of nodes leave them out.",
        replays.len(),
        replays.len() + executed,
        time(typical.duration)
    );
    let advice = "To see the nodes of every run, profile with graph capture off (`enable_cuda_graph=0`, or the \
                  provider's equivalent).";
    Some(Finding::warning(codes::GRAPH_REPLAY, message, advice))
}

/// The run of median length. Of two in the middle it is the quicker, so that a cold run is never taken.
fn median(runs: &[RunContent]) -> Option<RunContent> {
    let middle = runs.len().checked_sub(1)? / 2;
    Some(*runs.to_vec().select_nth_unstable_by_key(middle, |run| run.duration).1)
}
