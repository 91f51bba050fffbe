//! Links each of a provider's own events to the call of the node that it was done for.
//!
//! OpenVINO and VitisAI report the layers inside a fused node. CUDA, ROCm and WebGPU report kernels that a node only
//! launched, and that may run long after it has returned.

use rustc_hash::{FxHashMap, FxHashSet};
use wmk_plugin_api::{DeviceKind, Flow, Span};

use crate::event::{Category, Label, Lane};
use crate::nesting::{Runs, SLACK, is_within};
use crate::placement::{device_of, is_on_cpu};
use crate::variants::{Variants, variant_of};
use crate::webgpu;

#[derive(Default)]
pub(crate) struct Kernels {
    /// From a node's call to each kernel that ran outside it.
    pub flows: Vec<Flow>,
    /// The variants of nodes that have kernels.
    pub detailed: FxHashSet<usize>,
    /// Providers that only queue their kernels, so that a node's own time is a launch and not the work.
    pub asynchronous: FxHashSet<String>,
}

/// The calls of accelerator nodes in the order that they started, under each key that a kernel can name its node by.
#[derive(Default)]
pub(crate) struct NodeCalls<'a>(FxHashMap<NodeKey<'a>, Vec<Span>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum NodeKey<'a> {
    Name(&'a str),
    Type(&'a str),
    Any,
}

impl<'a> NodeKey<'a> {
    fn of_kernel(kernel: &'a Label) -> Self {
        match (&*kernel.node, &*kernel.op_name) {
            ("", "") => Self::Any,
            ("", op_name) => Self::Type(op_name),
            (name, _) => Self::Name(name),
        }
    }

    fn of_node(node: &'a Label) -> [Self; 3] {
        [Self::Name(&node.name), Self::Type(&node.op_name), Self::Any]
    }
}

impl<'a> NodeCalls<'a> {
    fn new(spans: &[Span], variants: &'a Variants) -> Self {
        let mut calls = Self::default();
        for span in spans {
            let label = variants.label(span);
            if label.category == Category::Node && !is_on_cpu(&label.provider) {
                NodeKey::of_node(label).into_iter().for_each(|key| calls.0.entry(key).or_default().push(*span));
            }
        }
        calls.0.values_mut().for_each(|calls| calls.sort_by_key(|call| call.start));
        calls
    }

    /// The calls of the node that `kernel` names.
    pub fn named_by(&self, kernel: &'a Label) -> &[Span] {
        self.0.get(&NodeKey::of_kernel(kernel)).map_or(&[], Vec::as_slice)
    }

    fn last_started(&self, key: NodeKey<'a>, kernel: &Span) -> Option<Span> {
        let calls = self.0.get(&key)?;
        calls[..calls.partition_point(|call| call.start <= kernel.start)].last().copied()
    }

    /// The call that `kernel` belongs to. `previous` is the last node that the file has before it.
    fn launch_of(&self, kernel: &Span, previous: Option<Span>, variants: &'a Variants) -> Option<Span> {
        let key = NodeKey::of_kernel(variants.label(kernel));
        // The runtime writes a kernel just after its node, which holds even when the GPU is a run behind.
        let written_after = previous
            .filter(|node| NodeKey::of_node(variants.label(node)).contains(&key) && node.start <= kernel.start + SLACK);
        let by_key = written_after.or_else(|| self.last_started(key, kernel)).filter(|_| key != NodeKey::Any);
        by_key.or_else(|| self.last_started(NodeKey::Any, kernel).filter(|node| kernel.start <= node.end()))
    }
}

/// Gives kernels their parents and runs, and provider calls their runs. Nodes must have theirs already.
pub(crate) fn link(spans: &mut [Span], variants: &mut Variants, lanes: &[Lane], runs: &Runs) -> Kernels {
    let mut kernels = Kernels::default();
    if !variants.has(Category::Kernel) && !variants.has(Category::Call) {
        return kernels;
    }
    let mut launches = launches(spans, variants, lanes, runs).into_iter();
    for span in spans {
        match variants.category(span) {
            Category::Call => span.run = runs.holding(span).map_or(span.run, |run| run.run),
            Category::Kernel => kernels.attach(span, launches.next().flatten(), variants, runs),
            Category::Run | Category::Load | Category::Node => {}
        }
    }
    kernels
}

/// For each kernel, the call that it belongs to. WebGPU's are moved to the host's clock.
fn launches(spans: &mut [Span], variants: &Variants, lanes: &[Lane], runs: &Runs) -> Vec<Option<Span>> {
    let calls = NodeCalls::new(spans, variants);
    let is_webgpu = |span: &Span| lanes[span.track.0 as usize] == Lane::WebGpuQueue;
    let dispatches = spans.iter_mut().filter(|span| is_webgpu(span)).collect();
    let mut webgpu_launches = webgpu::align(dispatches, &calls, variants, runs).into_iter();
    let mut launches = Vec::new();
    let mut previous = None;
    for span in spans {
        match variants.category(span) {
            Category::Node => previous = Some(*span),
            Category::Kernel if is_webgpu(span) => launches.push(webgpu_launches.next().flatten()),
            Category::Kernel => launches.push(calls.launch_of(span, previous, variants)),
            Category::Run | Category::Load | Category::Call => {}
        }
    }
    launches
}

impl Kernels {
    fn attach(&mut self, kernel: &mut Span, node: Option<Span>, variants: &mut Variants, runs: &Runs) {
        let Some(node) = node else {
            if let Some(run) = runs.holding(kernel) {
                *kernel = kernel.under(run.id).in_run(run.run);
            }
            return;
        };
        kernel.run = node.run;
        variants.assign(kernel, &node);
        self.detailed.insert(variant_of(&node));
        let (provider, is_inside) = (&variants.label(&node).provider, is_within(kernel, &node));
        if !self.asynchronous.contains(provider) && (!is_inside || device_of(provider) == Some(DeviceKind::Gpu)) {
            self.asynchronous.insert(provider.clone());
        }
        if is_inside {
            kernel.parent = node.id;
            return;
        }
        self.flows.push(Flow::new(node.id, kernel.id));
        if let Some(run) = runs.spans.get(node.run as usize).filter(|run| is_within(kernel, run)) {
            kernel.parent = run.id;
        }
    }
}
