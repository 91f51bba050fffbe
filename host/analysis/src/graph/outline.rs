//! What a report keeps of a model's graph.

use std::ops::Range;

use super::exporter::{self, Place};
use super::topology::{NodeId, Topology};
use super::weights::node_precision;
use crate::onnx_ops::SHAPE_READERS;
use crate::rank::module_in_name;
use crate::report::{GraphNode, ModelGraph};

struct Outline<'a> {
    topology: &'a Topology<'a>,
    places: Vec<Place>,
    /// By the topology's node, its index among those that are kept.
    kept: Vec<Option<u32>>,
    nodes: Vec<GraphNode>,
}

pub fn outline(topology: &Topology, model_sha256: &str) -> ModelGraph {
    let (places, kept) = (exporter::places(topology), vec![None; topology.nodes.len()]);
    let mut outline = Outline { topology, places, kept, nodes: Vec::new() };
    outline.add_graph(0..topology.nodes.iter().take_while(|node| !node.is_nested).count(), None);
    ModelGraph { model_sha256: model_sha256.to_owned(), nodes: outline.nodes }
}

impl Outline<'_> {
    /// `scope` is the module of the branch or body that holds these nodes.
    fn add_graph(&mut self, ids: Range<NodeId>, scope: Option<&str>) {
        for id in ids {
            let node = &self.topology.nodes[id];
            let own = self.places.get(id).map_or_else(|| module_in_name(&node.label), |place| place.module.clone());
            let module = scope.into_iter().chain(own.as_deref()).collect::<Vec<_>>().join("/");
            let results = self.add_bodies(id, &module);
            self.add_node(id, module, results);
        }
    }

    /// Returns the nodes that make the results of its branches, or of its loop's body.
    fn add_bodies(&mut self, id: NodeId, module: &str) -> Vec<NodeId> {
        let topology = self.topology;
        let node = &topology.nodes[id];
        let name = node.label.rsplit('/').next().unwrap_or_default();
        let (mut first, mut results) = (node.body.start, Vec::new());
        for (role, attribute) in &node.onnx.attributes {
            let wmk_onnx::Attribute::Graph(body) = attribute else { continue };
            let ids = first..first + body.nodes.len();
            self.add_graph(ids.clone(), Some(format!("{module}/{name} {role}").trim_start_matches('/')));
            results.extend(ids.filter(|&id| topology.feeds_output(id)));
            first += body.with_subgraphs().iter().map(|graph| graph.nodes.len()).sum::<usize>();
        }
        results
    }

    fn add_node(&mut self, id: NodeId, module: String, results: Vec<NodeId>) {
        let topology = self.topology;
        let node = &topology.nodes[id];
        let inputs = || node.inputs.iter().flatten().map(|&value| &topology.values[value]);
        let outputs = || node.outputs.iter().map(|&value| &topology.values[value]);
        let is_constant = outputs().all(|value| value.is_constant);
        let makers = inputs().filter_map(|value| value.producer).chain(results);
        let mut reads: Vec<u32> = makers.filter_map(|maker| self.kept[maker]).collect();
        if is_constant && reads.is_empty() && !SHAPE_READERS.contains(&node.op_type()) {
            return;
        }
        reads.sort_unstable();
        reads.dedup();
        let fed = inputs().filter(|value| value.producer.is_none() && !value.is_constant && !value.is_nested);
        let given = outputs().filter(|value| value.is_output && !value.is_nested);
        self.kept[id] = Some(self.nodes.len() as u32);
        self.nodes.push(GraphNode {
            name: node.label.clone(),
            op_type: node.op_type().to_owned(),
            reads,
            module: (module != module_in_name(&node.label).unwrap_or_default()).then_some(module),
            model_inputs: fed.map(|value| value.name.to_owned()).collect(),
            model_outputs: given.map(|value| value.name.to_owned()).collect(),
            precision: node_precision(topology, node),
            shapes_only: is_constant,
        });
    }
}
