//! `qnn_op_trace.json`, which the provider writes while compiling if `enable_framework_op_trace` is 1.
//!
//! ```text
//! {"backend_type": "htp",
//!  "subgraph_traces": [{"graph_name": "…",                    one for each partition
//!     "op_mappings": [{"dst_name": "act/Div_2",               the node's name in the CSV
//!                      "dst_qnn_op_type": "Gelu",
//!                      "sources": [{"name": "act/Div", "type": "OP"}, …]}],     after ONNX Runtime's optimiser
//!     "tensor_mappings": [{"dst_name": "y", "sources": [{"name": "act/Div", "type": "OP"}]}]}],
//!  "summary": {"supported_nodes": 11},
//!  "unsupported_nodes": [{"node_name": "max", "op_type": "Hardmax", "reason": "…"}]}
//! ```

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use wmk_input::{Head, Source, json};
use wmk_plugin_api::{DeviceKind, Error, Result};

use crate::arithmetic::{self, Product};
use crate::graph_dump::GraphDump;

/// The name that the provider gives the file, and looks for beside a precompiled model.
pub const FILE_NAME: &str = "qnn_op_trace.json";

pub struct OpTrace {
    pub path: PathBuf,
    /// `None` for the HTP backend, which may be the NPU or its emulator.
    pub device: Option<DeviceKind>,
    pub supported_nodes: Option<u64>,
    pub unsupported: Vec<Unsupported>,
    /// By the node's name in the CSV.
    pub nodes: HashMap<String, Traced>,
    /// One for each partition. Its graph dump is named after it.
    pub graph_names: Vec<String>,
    /// The graph dumps that gave the nodes their precisions.
    dumps: Vec<PathBuf>,
    products: Vec<Product>,
}

/// What a QNN node was made from.
pub struct Traced {
    pub op_type: String,
    pub sources: Vec<String>,
    /// The tensors that its last source writes.
    pub outputs: Vec<String>,
    /// Other QNN nodes were made from the same sources.
    pub shares_sources: bool,
    /// What it computes in, if its graph was dumped.
    pub precision: Option<&'static str>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Unsupported {
    /// Empty if the model gives it none.
    pub node_name: String,
    pub node_index: u64,
    pub op_type: String,
    pub reason: String,
}

#[derive(Deserialize)]
struct File {
    backend_type: Option<String>,
    subgraph_traces: Option<Vec<Graph>>,
    summary: Option<Summary>,
    unsupported_nodes: Option<Vec<Unsupported>>,
}

#[derive(Deserialize)]
struct Graph {
    graph_name: Option<String>,
    op_mappings: Option<Vec<Mapping>>,
    tensor_mappings: Option<Vec<Mapping>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Mapping {
    dst_name: String,
    dst_qnn_op_type: String,
    sources: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(default, rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
struct Summary {
    supported_nodes: Option<u64>,
}

impl Mapping {
    fn source_nodes(&self) -> Vec<&str> {
        self.sources.iter().filter(|source| source.kind != "TENSOR").map(|source| &*source.name).collect()
    }
}

impl OpTrace {
    pub fn is_one(head: &Head) -> bool {
        head.contains("\"subgraph_traces\"") && head.is_json()
    }

    /// The trace that knows most of these nodes. One of another model may share a few names, but not nine in ten.
    pub fn best<'a>(traces: &'a [Self], names: &[&str]) -> Option<&'a Self> {
        let known = |trace: &Self| names.iter().filter(|&&name| trace.nodes.contains_key(name)).count();
        traces.iter().max_by_key(|trace| known(trace)).filter(|trace| known(trace) * 10 >= names.len().max(1) * 9)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let file: File = json::read(Source::open(path)?)?;
        if file.subgraph_traces.is_none() && file.unsupported_nodes.is_none() {
            return Err(Error::broken(format!("{}: the op trace lists no nodes", path.display())));
        }
        let graphs = file.subgraph_traces.unwrap_or_default();
        Ok(Self {
            path: path.to_owned(),
            device: match file.backend_type.as_deref() {
                Some("gpu") => Some(DeviceKind::Gpu),
                Some("cpu") => Some(DeviceKind::Cpu),
                _ => None,
            },
            supported_nodes: file.summary.and_then(|summary| summary.supported_nodes),
            unsupported: file.unsupported_nodes.unwrap_or_default(),
            nodes: graphs.iter().flat_map(traced_nodes).collect(),
            graph_names: graphs.into_iter().filter_map(|graph| graph.graph_name).collect(),
            dumps: Vec::new(),
            products: Vec::new(),
        })
    }

    /// The trace's own file, and those of its graphs.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.path).chain(&self.dumps)
    }

    /// Gives the nodes their precisions, and returns whether `dump` is one of this trace's graphs.
    pub fn add_precisions(&mut self, dump: &GraphDump) -> bool {
        if !dump.precisions.keys().all(|name| self.nodes.contains_key(name)) {
            return false;
        }
        for (name, &declared) in &dump.precisions {
            let precision = declared.map(|declared| self.computed_in(declared));
            self.nodes.entry(name.clone()).and_modify(|node| node.precision = precision);
        }
        self.products.extend(&dump.products);
        self.dumps.push(dump.path.clone());
        true
    }

    /// The HTP backend computes in fp16 where tensors are declared fp32.
    fn computed_in(&self, declared: &'static str) -> &'static str {
        if self.device.is_none() && declared == "fp32" { "fp16" } else { declared }
    }

    /// What most of the products' arithmetic is in, or the commonest precision of all nodes if there are no products.
    pub fn main_precision(&self) -> Option<&'static str> {
        let of_products = arithmetic::label(&self.products).map(|label| self.computed_in(label));
        let of_nodes = self.nodes.values().filter_map(|node| Some((node.precision?, 1)));
        of_products.or_else(|| arithmetic::heaviest(of_nodes))
    }
}

fn traced_nodes(graph: &Graph) -> Vec<(String, Traced)> {
    let mappings = graph.op_mappings.as_deref().unwrap_or_default();
    let mut uses = HashMap::<_, usize>::new();
    mappings.iter().for_each(|mapping| *uses.entry(mapping.source_nodes()).or_default() += 1);
    let mut outputs = HashMap::<_, Vec<String>>::new();
    for tensor in graph.tensor_mappings.iter().flatten() {
        if let Some(&writer) = tensor.source_nodes().last() {
            outputs.entry(writer).or_default().push(tensor.dst_name.clone());
        }
    }
    let traced = |mapping: &Mapping| {
        let sources = mapping.source_nodes();
        let traced = Traced {
            op_type: mapping.dst_qnn_op_type.clone(),
            outputs: sources.last().and_then(|last| outputs.get(last)).into_iter().flatten().take(4).cloned().collect(),
            shares_sources: uses.get(&sources).is_some_and(|&count| count > 1),
            precision: None,
            sources: sources.into_iter().map(str::to_owned).collect(),
        };
        (mapping.dst_name.clone(), traced)
    };
    mappings.iter().map(traced).collect()
}
