//! Writes small models, node by node.

use std::path::Path;
use std::{fs, io};

use crate::{Attribute, Data, Dim, ElementType, Function, Graph, Model, Node, Opset, Tensor, Value, encode};

/// A model under construction, at operator set 17. Methods that make a value return its name.
#[derive(Clone, Debug)]
pub struct Builder {
    model: Model,
    random: fastrand::Rng,
}

impl Builder {
    pub fn new(name: &str) -> Self {
        let model = Model {
            ir_version: 8,
            producer: "wmk".to_owned(),
            opsets: vec![Opset { domain: String::new(), version: 17 }],
            graph: Graph { name: name.to_owned(), ..Graph::default() },
            functions: Vec::new(),
        };
        Self { model, random: fastrand::Rng::with_seed(1) }
    }

    /// Sets the version of an operator set; the standard one has the empty domain.
    pub fn opset(&mut self, domain: &str, version: i64) {
        self.model.opsets.retain(|opset| opset.domain != domain);
        self.model.opsets.push(Opset { domain: domain.to_owned(), version });
    }

    pub fn input(&mut self, name: &str, element: ElementType, shape: Vec<Dim>) -> String {
        self.model.graph.inputs.push(Value { name: name.to_owned(), element, shape: Some(shape) });
        name.to_owned()
    }

    pub fn output(&mut self, value: &str, element: ElementType, shape: Vec<Dim>) {
        self.model.graph.outputs.push(Value { name: value.to_owned(), element, shape: Some(shape) });
    }

    /// Seeded float weights, the same in every run.
    pub fn weights(&mut self, name: &str, dims: &[u64]) -> String {
        let values: Vec<f32> = (0..dims.iter().product()).map(|_: u64| (self.random.f32() - 0.5) / 5.0).collect();
        self.floats(name, dims, &values)
    }

    pub fn floats(&mut self, name: &str, dims: &[u64], values: &[f32]) -> String {
        self.constant(name, ElementType::F32, dims, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    /// An int64 constant, such as the shape that a Reshape takes.
    pub fn ints(&mut self, name: &str, dims: &[u64], values: &[i64]) -> String {
        self.constant(name, ElementType::I64, dims, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    /// A constant of any type, from its little-endian bytes.
    pub fn constant(&mut self, name: &str, element: ElementType, dims: &[u64], bytes: Vec<u8>) -> String {
        self.model.graph.initializers.push(Tensor::new(name, element, dims, Data::Inline(bytes)));
        name.to_owned()
    }

    /// A node with one output, named as PyTorch's exporter would: `<name>_output_0`.
    pub fn node(&mut self, op_type: &str, name: &str, inputs: &[&str]) -> String {
        self.node_with(op_type, name, inputs, [])
    }

    /// A node with attributes: `[("axis", 1.into()), ("pads", [1, 1, 1, 1].into())]`.
    pub fn node_with<'a>(
        &mut self,
        op_type: &str,
        name: &str,
        inputs: &[&str],
        attributes: impl IntoIterator<Item = (&'a str, Attribute)>,
    ) -> String {
        let graph = &mut self.model.graph;
        let output = match name {
            "" => format!("{}_value_{}", graph.name, graph.nodes.len()),
            _ => format!("{name}_output_0"),
        };
        graph.nodes.push(Node {
            name: name.to_owned(),
            op_type: op_type.to_owned(),
            domain: String::new(),
            inputs: inputs.iter().map(|&input| input.to_owned()).collect(),
            outputs: vec![output.clone()],
            attributes: attributes.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            metadata: Vec::new(),
        });
        output
    }

    /// Defines an operator as the nodes of `body`, whose inputs and outputs are the operator's. `body` has no constants.
    pub fn function(&mut self, domain: &str, name: &str, body: Builder) {
        let Graph { nodes, inputs, outputs, .. } = body.model.graph;
        let names = |values: Vec<Value>| values.into_iter().map(|value| value.name).collect();
        self.opset(domain, 1);
        self.model.functions.push(Function {
            name: name.to_owned(),
            domain: domain.to_owned(),
            nodes,
            inputs: names(inputs),
            outputs: names(outputs),
        });
    }

    /// The graph so far, for what the other methods don't cover: a node's domain, several outputs, inner shapes.
    pub fn graph_mut(&mut self) -> &mut Graph {
        &mut self.model.graph
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        encode::model(&self.model)
    }

    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        fs::write(path, self.to_bytes())
    }

    /// Saves the model with its tensors of 1 KiB or more in the file `location`, beside it.
    pub fn save_with_external_data(&self, path: impl AsRef<Path>, location: &str) -> io::Result<()> {
        let mut model = self.model.clone();
        let mut file = Vec::new();
        for tensor in &mut model.graph.initializers {
            if let Data::Inline(bytes) = &tensor.data
                && bytes.len() >= 1024
            {
                let offset = file.len() as u64;
                let length = Some(bytes.len() as u64);
                file.extend_from_slice(bytes);
                tensor.data = Data::External { location: location.to_owned(), offset, length };
            }
        }
        fs::write(path.as_ref().with_file_name(location), file)?;
        fs::write(path, encode::model(&model))
    }
}

impl From<i32> for Attribute {
    fn from(value: i32) -> Self {
        Self::Int(value.into())
    }
}

impl From<f32> for Attribute {
    fn from(value: f32) -> Self {
        Self::Float(value)
    }
}

impl From<&str> for Attribute {
    fn from(value: &str) -> Self {
        Self::Text(value.to_owned())
    }
}

impl<const N: usize> From<[i64; N]> for Attribute {
    fn from(values: [i64; N]) -> Self {
        Self::Ints(values.to_vec())
    }
}

/// The builder's graph, as the body of an If, Loop or Scan.
impl From<Builder> for Attribute {
    fn from(body: Builder) -> Self {
        Self::Graph(Box::new(body.model.graph))
    }
}
