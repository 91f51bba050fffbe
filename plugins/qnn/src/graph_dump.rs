//! One partition's QNN graph, which the provider writes while compiling if `dump_json_qnn_graph` is 1.
//!
//! ```text
//! {"converter_command": "",
//!  "graph": {"nodes": {"conv1": {"type": "Conv2d", "input_names": ["x", "w"], "output_names": ["y"]}},
//!            "tensors": {"x": {"data_type": 1032,           a `Qnn_DataType_t`: 0x408 is unsigned 8-bit fixed point
//!                              "dims": [1, 4, 4, 8]}}}}
//! ```

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use wmk_input::{Head, Source, json};
use wmk_plugin_api::Result;

use crate::arithmetic::Product;

pub struct GraphDump {
    pub path: PathBuf,
    /// Each node's precision as its tensors declare it, by its name in the CSV.
    pub precisions: BTreeMap<String, Option<&'static str>>,
    pub products: Vec<Product>,
}

#[derive(Deserialize)]
struct File {
    graph: Graph,
}

#[derive(Deserialize)]
struct Graph {
    nodes: BTreeMap<String, Node>,
    tensors: HashMap<String, Tensor>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    #[serde(rename = "type")]
    op_type: String,
    input_names: Vec<String>,
    output_names: Vec<String>,
}

#[derive(Deserialize)]
struct Tensor {
    data_type: Option<u32>,
    #[serde(default)]
    dims: Vec<u64>,
}

impl Node {
    /// `None` unless it is a convolution or a matrix product.
    fn as_product(&self, tensors: &HashMap<String, Tensor>) -> Option<Product> {
        let activation = tensors.get(self.input_names.first()?)?;
        let weight = tensors.get(self.input_names.get(1)?)?;
        let output = tensors.get(self.output_names.first()?)?;
        let count = |dims: &[u64]| dims.iter().copied().fold(1, u64::saturating_mul);
        let terms = match &*self.op_type {
            "MatMul" => activation.dims.last().copied(),
            "FullyConnected" => weight.dims.last().copied(),
            // A filter's last axis is the output's channels.
            op_type if op_type.contains("Conv") => weight.dims.split_last().map(|(_, window)| count(window)),
            _ => return None,
        };
        Some(Product {
            activation: precision(activation.data_type?)?,
            weight: precision(weight.data_type?)?,
            macs: count(&output.dims).saturating_mul(terms.unwrap_or(1)),
        })
    }
}

impl GraphDump {
    pub fn is_one(head: &Head) -> bool {
        head.contains("\"converter_command\"") && head.contains("\"macs_per_inference\"") && head.is_json()
    }

    pub fn read(path: &Path) -> Result<Self> {
        let Graph { nodes, tensors } = json::read::<File>(Source::open(path)?)?.graph;
        let of_node = |node: &Node| {
            let converts = matches!(&*node.op_type, "Cast" | "Convert" | "Quantize" | "Dequantize");
            let names = node.input_names.iter().chain(&node.output_names).filter(|_| !converts);
            let mut types = names.filter_map(|name| precision(tensors.get(name)?.data_type?));
            // The first input is the activation, unless it is a condition.
            types.clone().find(|precision| *precision != "bool").or_else(|| types.next())
        };
        let precisions = nodes.iter().map(|(name, node)| (name.clone(), of_node(node))).collect();
        let products = nodes.values().filter_map(|node| node.as_product(&tensors)).collect();
        Ok(Self { path: path.to_owned(), precisions, products })
    }
}

/// The high byte is the kind: signed, unsigned, float, signed and unsigned fixed point, boolean. The low byte is the
/// width, in decimal digits.
fn precision(data_type: u32) -> Option<&'static str> {
    Some(match (data_type >> 8, data_type & 0xFF) {
        (2, 0x16) => "fp16",
        (2, 0x26) => "bf16",
        (2, 0x32) => "fp32",
        (2, 0x64) => "fp64",
        (5, _) => "bool",
        (0 | 1 | 3 | 4, 0x04) => "int4",
        (0 | 1 | 3 | 4, 0x08) => "int8",
        (0 | 1 | 3 | 4, 0x16) => "int16",
        (0 | 1 | 3 | 4, 0x32) => "int32",
        (0 | 1, 0x64) => "int64",
        _ => return None,
    })
}
