//! The compiled graph that `-exec_graph_path` saves, which has the only full map from layers to the model's nodes.
//!
//! ```text
//! <layer id="8" name="stem/WithoutBiases" type="Convolution">             types differ from the counters' at times
//!   <data execTimeMcs="192" originalLayersNames="stem/WithoutBiases,stem,relu" primitiveType="jit_avx2_f32" />
//!   <input><port id="0" precision="FP32"><dim>1</dim><dim>3</dim>..</port></input>   likewise <output>
//! </layer>
//! <edge from-layer="7" from-port="1" to-layer="8" to-port="0" />
//! ```

use std::collections::HashMap;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use quick_xml::events::{BytesStart, Event};
use wmk_input::{Head, Losses, Number, Source, Unit};
use wmk_plugin_api::{Error, Operator, Result, Shape};

use super::counters::{Counters, Form, LayerTimes};
use crate::files::in_range;
use crate::layer::{Layer, spellings};
use crate::precision;

/// The parser holds a whole element or text in memory. The graph of a large language model has some tens of MB.
const MAX_BYTES: u64 = 512 << 20;

#[derive(Default)]
struct Node {
    layer: Layer,
    time_ns: Option<u64>,
    originals: String,
    precision: Option<&'static str>,
    inputs: Vec<Shape>,
    outputs: Vec<Shape>,
    consumers: Vec<usize>,
    producers: usize,
}

pub struct ExecGraph {
    pub path: PathBuf,
    nodes: Vec<Node>,
    by_name: HashMap<String, usize>,
    losses: Losses,
}

pub fn recognises(head: &Head) -> bool {
    head.contains("<net") && head.contains("execTimeMcs")
}

pub fn read(path: &Path) -> Result<ExecGraph> {
    let source = std::io::Read::take(Source::open(path)?, MAX_BYTES);
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(source));
    let mut walk = Walk::default();
    let mut losses = Losses::new(path);
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(tag) | Event::Empty(tag)) => walk.start(&tag),
            Ok(Event::Text(text)) if walk.in_dim => walk.dim(&text),
            Ok(Event::End(tag)) if tag.name().as_ref() == "net" => break,
            Ok(Event::End(_)) => walk.in_dim = false,
            Ok(Event::Eof) | Err(quick_xml::Error::Syntax(_)) if reader.buffer_position() >= MAX_BYTES => {
                return Err(Error::limit(format!(
                    "{}: the exec graph is larger than {} MiB",
                    path.display(),
                    MAX_BYTES >> 20
                )));
            }
            Ok(Event::Eof) | Err(quick_xml::Error::Syntax(_)) => {
                losses.cut_at(0);
                break;
            }
            Ok(_) => {}
            Err(error) => {
                return Err(Error::broken(format!("{}: byte {}: {error}", path.display(), reader.error_position())));
            }
        }
    }
    losses.read(walk.nodes.len() as u64);
    let by_name = walk.nodes.iter().enumerate().map(|(index, node)| (node.layer.name.clone(), index)).collect();
    Ok(ExecGraph { path: path.to_owned(), nodes: walk.nodes, by_name, losses })
}

#[derive(Default)]
struct Walk {
    nodes: Vec<Node>,
    by_id: HashMap<String, usize>,
    in_output: bool,
    in_dim: bool,
}

impl Walk {
    fn start(&mut self, tag: &BytesStart) {
        let get = |name: &str| {
            let value = tag
                .try_get_attribute(name)
                .ok()
                .flatten()
                .and_then(|attribute| attribute.normalized_value(quick_xml::XmlVersion::Implicit1_0).ok());
            value.unwrap_or_default().into_owned()
        };
        self.in_dim = tag.name().as_ref() == "dim";
        match (tag.name().as_ref(), self.nodes.last_mut()) {
            ("layer", _) => {
                self.by_id.insert(get("id"), self.nodes.len());
                let layer = Layer { name: get("name"), node_type: get("type"), ..Layer::default() };
                self.nodes.push(Node { layer, ..Node::default() });
            }
            ("data", Some(node)) => {
                node.time_ns = in_range(Number::parse(&get("execTimeMcs")).and_then(|time| time.nanos(Unit::Micros)));
                node.layer.exec_type = get("primitiveType");
                node.precision = precision::of(&get("runtimePrecision"));
                node.originals = get("originalLayersNames");
            }
            (side @ ("input" | "output"), _) => self.in_output = side == "output",
            ("port", Some(node)) => {
                let shape = Shape::new(Vec::new(), Some(get("precision")).filter(|precision| !precision.is_empty()));
                if self.in_output { &mut node.outputs } else { &mut node.inputs }.push(shape);
            }
            ("edge", _) => {
                if let (Some(&from), Some(&to)) = (self.by_id.get(&get("from-layer")), self.by_id.get(&get("to-layer")))
                {
                    self.nodes[from].consumers.push(to);
                    self.nodes[to].producers += 1;
                }
            }
            _ => {}
        }
    }

    fn dim(&mut self, text: &str) {
        let ports = self.nodes.last_mut().map(|node| if self.in_output { &mut node.outputs } else { &mut node.inputs });
        if let Some(shape) = ports.and_then(|ports| ports.last_mut()) {
            shape.dims.push(text.trim().parse().unwrap_or(-1));
        }
    }
}

impl ExecGraph {
    /// Whether most of the layers that ran are in this graph.
    pub fn describes(&self, counters: &Counters) -> bool {
        let timed = || counters.rows.iter().filter(|row| row.real_ns > 0);
        timed().filter(|row| self.by_name.contains_key(&row.layer.name)).count() * 2 > timed().count()
    }

    /// Adds the operator's shapes and precision, and the nodes that were fused into it.
    pub fn annotate(&self, operator: &mut Operator) {
        let Some(node) = self.by_name.get(&operator.name).map(|&index| &self.nodes[index]) else { return };
        (operator.inputs, operator.outputs) = (node.inputs.clone(), node.outputs.clone());
        if let Some(precision) = node.precision.filter(|_| operator.role.is_none()) {
            operator.precision = Some(precision.to_owned());
        }
        if !operator.origin.inserted {
            let nodes = &mut operator.origin.nodes;
            nodes.extend(node.originals.split(',').filter(|name| !name.is_empty()).flat_map(spellings));
            nodes.sort();
            nodes.dedup();
        }
    }

    /// The graph's own times, without the work on weights, which is timed here but is done once, when compiling.
    pub fn counters(&self) -> Option<Counters> {
        let mut is_constant: Vec<_> = self.nodes.iter().map(|node| node.layer.node_type == "Const").collect();
        let mut waiting: Vec<_> = self.nodes.iter().map(|node| node.producers).collect();
        let mut ready: Vec<_> = (0..self.nodes.len()).filter(|&index| is_constant[index]).collect();
        while let Some(index) = ready.pop() {
            for &consumer in &self.nodes[index].consumers {
                waiting[consumer] -= 1;
                if waiting[consumer] == 0 && !std::mem::replace(&mut is_constant[consumer], true) {
                    ready.push(consumer);
                }
            }
        }
        let of_each_run = self.nodes.iter().zip(is_constant).filter(|(_, is_constant)| !is_constant);
        let row = |(node, _): (&Node, bool)| LayerTimes {
            layer: node.layer.clone(),
            real_ns: node.time_ns.unwrap_or(0),
            cpu_ns: None,
        };
        Counters::new(&self.path, Form::ExecGraph, vec![of_each_run.map(row).collect()], self.losses.clone()).ok()
    }

    pub fn is_cut(&self) -> bool {
        self.losses.is_cut()
    }
}
