//! The provider's placement report, `vitisai_ep_report.json`. It holds no times.
//!
//! ```text
//! {"nodeStat": [{"input": ["x", "scale"], "output": ["x_q"], "opType": "QuantizeLinear", "device": "CPU"}],
//!  "subgraphStat": [{"device": "NPU", "count": 2}, {"device": "Actually running on NPU", "count": 2}]}
//! ```
//!
//! Nodes have no names, so each goes by its output. Empty fields are left out.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use wmk_input::{Losses, Number, Source, json};
use wmk_plugin_api::{Fallback, FallbackCause, Placement, Result};

/// The device of nodes that the provider took, and then runs on the CPU itself.
const INSIDE_PROVIDER: &str = "VITIS_EP_CPU";
const REALLY_RUNNING: &str = "Actually running on NPU";

pub(crate) struct Report {
    pub placement: Placement,
    pub losses: Losses,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    input: Vec<String>,
    output: Vec<String>,
    op_type: String,
    device: String,
}

#[derive(Deserialize)]
struct Subgraphs {
    device: String,
    count: Option<Number>,
}

impl Report {
    pub fn read(path: &Path) -> Result<Self> {
        let (mut nodes, mut subgraphs) = (Vec::<Node>::new(), Vec::<Subgraphs>::new());
        let losses = json::walk(Source::open(path)?, &["nodeStat/*", "subgraphStat/*"], |item| {
            match item.pattern() {
                0 => nodes.extend(item.parse_or_skip()),
                _ => subgraphs.extend(item.parse_or_skip()),
            }
            Ok(())
        })?;

        let count = |subgraphs: &Subgraphs| subgraphs.count.map_or(Some(0), Number::to_u64)?.try_into().ok();
        let running = subgraphs.iter().find(|subgraphs| subgraphs.device == REALLY_RUNNING);
        let mut placement = Placement::default();
        placement.partitions = running.or(subgraphs.iter().find(|entry| !is_cpu(&entry.device))).and_then(count);
        placement.accelerator_nodes = Some(nodes.iter().filter(|node| !is_cpu(&node.device)).count() as u64);
        placement.fallbacks = fallbacks(&nodes);
        Ok(Self { placement, losses })
    }

    /// The nodes on the CPU that ONNX Runtime takes for the provider's.
    pub fn hidden_fallbacks(&self) -> impl Iterator<Item = &Fallback> {
        self.placement.fallbacks.iter().filter(|fallback| fallback.reason.is_some())
    }
}

fn is_cpu(device: &str) -> bool {
    device == "CPU" || device == INSIDE_PROVIDER
}

fn fallbacks(nodes: &[Node]) -> Vec<Fallback> {
    let produced: BTreeSet<_> = nodes.iter().flat_map(|node| &node.output).collect();
    let consumed: BTreeSet<_> = nodes.iter().flat_map(|node| &node.input).collect();
    let fallback = |node: &Node| {
        let mut fallback = Fallback::new(node.output.first().unwrap_or(&node.op_type), &node.op_type);
        fallback.reason =
            (node.device == INSIDE_PROVIDER).then(|| format!("the provider assigned it to {INSIDE_PROVIDER}"));
        let is_boundary = match &*node.op_type {
            "QuantizeLinear" => node.input.first().is_some_and(|input| !produced.contains(input)),
            "DequantizeLinear" => node.output.iter().all(|output| !consumed.contains(output)),
            _ => false,
        };
        if is_boundary {
            fallback.cause = FallbackCause::Boundary;
        }
        fallback
    };
    nodes.iter().filter(|node| is_cpu(&node.device)).map(fallback).collect()
}
