//! The element type of each value in a graph, and whether it varies from run to run. Few files record either.

use std::collections::{HashMap, HashSet};

use wmk_onnx::{Attribute, ElementType, Graph, Node};

pub struct Values<'a> {
    graph: &'a Graph,
    elements: HashMap<&'a str, ElementType>,
    /// For each output of a DequantizeLinear, the tensor that it reads.
    levels: HashMap<&'a str, &'a str>,
    /// The values that depend on those of the model's inputs. The runtime folds the others, once shapes are known.
    varying: HashSet<&'a str>,
}

impl<'a> Values<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let declared = graph.inputs.iter().chain(&graph.outputs).chain(&graph.value_info);
        let declared = declared.map(|value| (&*value.name, value.element));
        let constants = graph.initializers.iter().map(|tensor| (&*tensor.name, tensor.element));
        let elements = declared.chain(constants).filter(|(_, element)| *element != ElementType::UNDEFINED).collect();
        let varying = graph.inputs.iter().map(|input| &*input.name).collect();
        let dequantizers = graph.nodes.iter().filter(|node| node.op_type == "DequantizeLinear");
        let levels =
            dequantizers.filter_map(|node| Some((&**node.outputs.first()?, &**node.inputs.first()?))).collect();
        let mut values = Self { graph, elements, levels, varying };
        for node in &graph.nodes {
            let varies = values.outputs_vary(node);
            for (position, output) in node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                values.varying.extend(varies.then_some(&**output));
                if let Some(element) = values.element_of_output(node, position) {
                    values.elements.entry(output).or_insert(element);
                }
            }
        }
        values
    }

    pub fn varies(&self, name: &str) -> bool {
        self.varying.contains(name)
    }

    pub fn element(&self, name: &str) -> Option<ElementType> {
        self.elements.get(name).copied()
    }

    /// The width that a dequantised value was stored in.
    pub fn quantized_bits(&self, name: &str) -> Option<u32> {
        self.element(self.levels.get(name)?)?.bits()
    }

    pub fn declared_rank(&self, name: &str) -> Option<usize> {
        let mut declared = self.graph.inputs.iter().chain(&self.graph.value_info);
        Some(declared.find(|value| value.name == name)?.shape.as_ref()?.len())
    }

    fn outputs_vary(&self, node: &Node) -> bool {
        let reads_only_shapes = matches!(&*node.op_type, "Shape" | "Size");
        let has_body = node.subgraphs().next().is_some();
        has_body || !reads_only_shapes && node.inputs.iter().any(|input| self.varies(input))
    }

    /// `None` where it takes more than the operator's name and attributes to tell.
    fn element_of_output(&self, node: &Node, position: usize) -> Option<ElementType> {
        let input = |position: usize| self.element(node.inputs.get(position)?);
        let named = |attribute| Some(ElementType(node.int(attribute)?.try_into().ok()?));
        let of_value = || match node.attribute("value")? {
            Attribute::Tensor(tensor) => Some(tensor.element),
            _ => None,
        };
        if !matches!(&*node.domain, "" | "ai.onnx") || node.subgraphs().next().is_some() {
            return None;
        }
        match (&*node.op_type, position) {
            ("Cast" | "BitCast", _) => named("to"),
            ("Constant", _) => of_value(),
            ("ConstantOfShape", _) => of_value().or(Some(ElementType::F32)),
            ("CastLike" | "Where" | "DequantizeLinear", _) => input(1),
            ("OneHot", _) => input(2),
            ("QuantizeLinear", _) => input(2).or(named("output_dtype")),
            ("Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" | "IsInf" | "IsNaN", _) => {
                Some(ElementType::BOOL)
            }
            ("ArgMax" | "ArgMin" | "NonMaxSuppression" | "NonZero" | "Shape" | "Size", _) => Some(ElementType::I64),
            ("TopK" | "MaxPool" | "Unique", 1..) => Some(ElementType::I64),
            ("ConvInteger" | "MatMulInteger", _) => Some(ElementType::I32),
            ("Split", _) => input(0),
            (op_type, _) if CHANGES_TYPE.iter().any(|part| op_type.contains(part)) => None,
            (_, 0) => named("dtype").or(input(0)),
            _ => None,
        }
    }
}

/// Parts of the names of the other operators whose first output need not have their first input's type.
const CHANGES_TYPE: [&str; 10] =
    ["Image", "Mel", "Multinomial", "Optional", "QLinear", "Quantize", "Regex", "Sequence", "TfIdf", "Window"];
