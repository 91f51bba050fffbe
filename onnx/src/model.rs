//! What is kept of a model.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use crate::ElementType;

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Model {
    pub ir_version: i64,
    pub producer: String,
    pub opsets: Vec<Opset>,
    pub graph: Graph,
    /// Operators that the model defines itself. Runtimes inline them.
    pub functions: Vec<Function>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Opset {
    /// Empty for the standard operators.
    pub domain: String,
    pub version: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Function {
    pub name: String,
    pub domain: String,
    pub nodes: Vec<Node>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Graph {
    pub name: String,
    pub nodes: Vec<Node>,
    /// The inputs that must be fed. Older models also list their initializers as inputs; those are left out.
    pub inputs: Vec<Value>,
    /// The names of those initializers. From IR version 4 on, a caller may feed them, so they are no constants.
    pub listed_initializers: Vec<String>,
    pub outputs: Vec<Value>,
    pub initializers: Vec<Tensor>,
    /// Types and shapes of inner values, where the exporter recorded any.
    pub value_info: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// May be empty, and need not be unique.
    pub name: String,
    pub op_type: String,
    pub domain: String,
    /// An empty name stands for an optional input that was left out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
    /// The exporter's notes, by key. PyTorch's say which module and source line made the node.
    pub metadata: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attribute {
    Float(f32),
    Int(i64),
    Text(String),
    Tensor(Box<Tensor>),
    Graph(Box<Graph>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    /// Too large to keep, such as a precompiled context, or of a kind that is not read.
    Skipped,
}

/// A named, typed value of a graph.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Value {
    pub name: String,
    pub element: ElementType,
    /// `None` where even the rank is unknown.
    pub shape: Option<Vec<Dim>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dim {
    Fixed(u64),
    Named(String),
    Unknown,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Tensor {
    pub name: String,
    pub element: ElementType,
    pub dims: Vec<u64>,
    pub data: Data,
    /// Where the little-endian elements lie in the model's own file. `None` for external data and lists of varints.
    pub span: Option<Range<u64>>,
}

impl Tensor {
    pub fn new(name: &str, element: ElementType, dims: &[u64], data: Data) -> Self {
        Self { name: name.to_owned(), element, dims: dims.to_vec(), data, span: None }
    }

    /// Its little-endian elements, if they were kept.
    pub fn inline_bytes(&self) -> Option<&[u8]> {
        if let Data::Inline(bytes) = &self.data { Some(bytes) } else { None }
    }
}

impl Value {
    /// A tensor of a fixed shape.
    pub fn fixed(name: &str, element: ElementType, shape: &[u64]) -> Self {
        Self { name: name.to_owned(), element, shape: Some(shape.iter().map(|&size| Dim::Fixed(size)).collect()) }
    }
}

/// A tensor is the same wherever in a file it lies, so `span` is not compared.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.element, &self.dims, &self.data) == (&other.name, other.element, &other.dims, &other.data)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Data {
    /// Little-endian elements. The reader keeps up to 1 KiB a tensor.
    Inline(Vec<u8>),
    /// In another file, whose `location` is relative to the model's folder.
    External { location: String, offset: u64, length: Option<u64> },
    /// In the model's file, and not loaded.
    #[default]
    Skipped,
}

impl Model {
    /// The version of the standard operator set.
    pub fn opset(&self) -> Option<i64> {
        self.opsets.iter().find(|set| matches!(set.domain.as_str(), "" | "ai.onnx")).map(|set| set.version)
    }

    /// The files that hold the model's external tensors and precompiled contexts, as the model names them, and the
    /// least size of each.
    pub fn external_files(&self) -> BTreeMap<&str, u64> {
        let graphs = self.graph.with_subgraphs();
        let nodes = graphs.iter().flat_map(|graph| &graph.nodes).chain(self.functions.iter().flat_map(|f| &f.nodes));
        let contexts = nodes.clone().filter_map(Node::context_file);
        let constants = nodes.flat_map(|node| &node.attributes).filter_map(|(_, attribute)| match attribute {
            Attribute::Tensor(tensor) => Some(&**tensor),
            _ => None,
        });
        let mut files: BTreeMap<_, _> = contexts.map(|location| (location, 0)).collect();
        for tensor in graphs.iter().flat_map(|&graph| &graph.initializers).chain(constants) {
            if let Data::External { location, offset, length } = &tensor.data {
                let size = files.entry(location.as_str()).or_default();
                *size = offset.saturating_add(length.unwrap_or(0)).max(*size);
            }
        }
        files
    }

    /// Whether names alone can't tie a runtime's profile to nested nodes: the model has functions of its own, or a
    /// node in a subgraph has no name of its own. [`Edit::name_nodes`](crate::Edit::name_nodes) mends both.
    pub fn has_ambiguous_nodes(&self) -> bool {
        let mut names: HashSet<&str> = self.graph.nodes.iter().map(|node| node.name.as_str()).collect();
        let mut nested = self.graph.with_subgraphs().into_iter().skip(1).flat_map(|graph| &graph.nodes);
        self.functions.iter().any(|function| !has_kernels(&function.domain))
            || nested.any(|node| node.name.is_empty() || !names.insert(&node.name))
    }
}

/// Whether runtimes have kernels of their own for this domain. A function there is only a fallback, so inlining it would
/// change what runs.
pub(crate) fn has_kernels(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx" | "ai.onnx.ml" | "com.microsoft")
}

impl Graph {
    /// This graph, then the bodies of its control-flow nodes at any depth.
    pub fn with_subgraphs(&self) -> Vec<&Graph> {
        let mut graphs = vec![self];
        let mut next = 0;
        while let Some(&graph) = graphs.get(next) {
            graphs.extend(graph.nodes.iter().flat_map(Node::subgraphs));
            next += 1;
        }
        graphs
    }
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(known, _)| known == name).map(|(_, attribute)| attribute)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        match self.attribute(name)? {
            Attribute::Int(value) => Some(*value),
            _ => None,
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.attribute(name)? {
            Attribute::Text(value) => Some(value),
            _ => None,
        }
    }

    /// The exporter's note under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    /// The file that holds an EPContext's compiled graph, unless that is embedded or belongs to another node.
    fn context_file(&self) -> Option<&str> {
        let external =
            self.op_type == "EPContext" && self.int("embed_mode") == Some(0) && self.int("main_context") != Some(0);
        self.text("ep_cache_context").filter(|location| external && !location.is_empty())
    }

    /// The bodies of an If, Loop or Scan.
    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.iter().filter_map(|(_, attribute)| match attribute {
            Attribute::Graph(graph) => Some(&**graph),
            _ => None,
        })
    }
}

impl From<i32> for Dim {
    fn from(size: i32) -> Self {
        u64::try_from(size).map_or(Self::Unknown, Self::Fixed)
    }
}

impl From<u64> for Dim {
    fn from(size: u64) -> Self {
        Self::Fixed(size)
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Self {
        Self::Named(name.to_owned())
    }
}
