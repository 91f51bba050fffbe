//! A refused node, with what the model shows of it.

use std::collections::HashMap;

use wmk_onnx::{Attribute, ElementType, Graph, Node};
use wmk_plugin_api::Fallback;

use super::inference::Values;
use crate::placement::VALIDATOR_REJECTS;

/// A model's nodes, under the names that the provider gives them.
pub struct Nodes<'a> {
    by_name: HashMap<String, &'a Node>,
    values: Values<'a>,
}

impl<'a> Nodes<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let mut by_name = HashMap::new();
        // ONNX Runtime numbers the nodes after it has turned the Constants into initializers.
        for (index, node) in graph.nodes.iter().filter(|node| node.op_type != "Constant").enumerate() {
            if node.name.is_empty() {
                by_name.insert(format!("{}_{index}", node.op_type), node);
                by_name.extend(node.outputs.first().map(|output| (output.clone(), node)));
            } else {
                by_name.insert(node.name.clone(), node);
            }
        }
        Self { by_name, values: Values::new(graph) }
    }

    fn find(&self, fallback: &Fallback) -> Option<&'a Node> {
        let before_rewriting = fallback.name.rsplit_once("_token_").map(|(name, _)| name);
        let node = self.by_name.get(&fallback.name).or_else(|| self.by_name.get(before_rewriting?))?;
        Some(*node).filter(|node| node.op_type == fallback.op_type)
    }
}

pub struct Subject<'a> {
    pub op_type: &'a str,
    pub reason: &'a str,
    /// `None` for a node that the runtime made, as by inlining a function.
    pub node: Option<&'a Node>,
    values: &'a Values<'a>,
}

/// One of a node's inputs.
pub struct Operand<'a> {
    pub name: &'a str,
    pub varies: bool,
    pub element: Option<ElementType>,
}

impl<'a> Subject<'a> {
    pub fn new(fallback: &'a Fallback, nodes: &'a Nodes<'a>) -> Self {
        let reason = fallback.reason.as_deref().unwrap_or_default();
        Self { op_type: &fallback.op_type, reason, node: nodes.find(fallback), values: &nodes.values }
    }

    /// Whether QNN's own validator turned it down, which gives a number and no words.
    pub fn is_rejected_by_validator(&self) -> bool {
        self.reason.starts_with(VALIDATOR_REJECTS) || self.reason.contains("channels last")
    }

    /// Whether QNN has no such operator at all.
    pub fn is_missing(&self) -> bool {
        self.reason.starts_with("Operators of type")
    }

    pub fn operand(&self, position: usize) -> Option<Operand<'a>> {
        let name = self.node?.inputs.get(position).filter(|name| !name.is_empty())?;
        Some(Operand { name, varies: self.values.varies(name), element: self.values.element(name) })
    }

    /// The widths of its first two inputs, if both are quantised.
    pub fn quantized_bits(&self) -> Option<[u32; 2]> {
        let bits = |position| self.values.quantized_bits(self.operand(position)?.name);
        Some([bits(0)?, bits(1)?])
    }

    pub fn output_count(&self) -> usize {
        self.node.map_or(0, |node| node.outputs.iter().filter(|name| !name.is_empty()).count())
    }

    /// The rank of its first input, where the model declares that.
    pub fn declared_rank(&self) -> Option<usize> {
        self.values.declared_rank(self.operand(0)?.name)
    }

    /// Whether a norm's `axis` is other than the last, as its rank shows where the model declares that.
    pub fn normalises_several_axes(&self) -> bool {
        match self.int("axis").unwrap_or(-1) {
            axis @ ..0 => axis < -1,
            axis => self.declared_rank().is_some_and(|rank| axis.unsigned_abs() + 1 < rank as u64),
        }
    }

    pub fn int(&self, attribute: &str) -> Option<i64> {
        self.node?.int(attribute)
    }

    pub fn text(&self, attribute: &str) -> Option<&'a str> {
        self.node?.text(attribute)
    }

    pub fn ints(&self, attribute: &str) -> &'a [i64] {
        match self.node.and_then(|node| node.attribute(attribute)) {
            Some(Attribute::Ints(values)) => values,
            _ => &[],
        }
    }
}
