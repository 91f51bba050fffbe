//! Writes an edited copy of a model without holding its weights in memory.

mod inline;
mod naming;
mod tree;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::Path;

use crate::wire::{Field, Reader};
use crate::{Error, Node, decode, encode};
use tree::{Kind, Payload, Tree, VALUE_NAME, graph, model, tensor};

/// Changes to a model. The default changes nothing: write `Edit { name_nodes: true, ..Edit::default() }`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edit {
    /// Values of the main graph to add to its outputs. One that is an output already is not repeated.
    pub extra_outputs: Vec<String>,
    /// Keeps only this many of the main graph's nodes, as the source counts them. Set `outputs` to match.
    pub first_nodes: Option<usize>,
    /// Nodes to append to the main graph.
    pub extra_nodes: Vec<Node>,
    /// Replaces the main graph's outputs.
    pub outputs: Option<Vec<String>>,
    /// The location at which the copy will find the source file. Tensors of 1 KiB or more become external references
    /// into that file, so that they are not copied.
    pub weights_in: Option<String>,
    /// Inlines the model's own functions, and gives every node a name of its own. A name that is unique stays.
    pub name_nodes: bool,
}

/// Writes the model at `source` to `out` with `edit` applied. Whatever the edit doesn't mention is kept.
pub fn rewrite(source: &Path, edit: &Edit, out: &mut dyn Write) -> Result<(), Error> {
    let mut file = File::open(source)?;
    let length = file.metadata()?.len();
    let mut tree = Tree::read(&mut Reader::new(BufReader::new(&file)), Kind::Model, length)?;

    let main = tree.children_mut(model::GRAPH).last().ok_or(Error::NoGraph)?;
    if let Some(count) = edit.first_nodes {
        let nodes = main.take(graph::NODE);
        main.add(graph::NODE, nodes.into_iter().take(count));
    }
    main.fields.extend(edit.extra_nodes.iter().map(|node| (graph::NODE, Payload::Bytes(encode::node(node).0))));
    if edit.outputs.is_some() || !edit.extra_outputs.is_empty() {
        set_outputs(main, edit);
    }
    if edit.name_nodes {
        // Calls are named first, because the nodes that replace a call are named after it.
        naming::name_nodes(&mut tree);
        inline::inline_functions(&mut tree)?;
        naming::name_nodes(&mut tree);
    }
    if let Some(location) = &edit.weights_in {
        tree.walk(&mut |message| refer_to_source(message, location));
    }

    let mut out = BufWriter::new(out);
    tree.write(&mut file, &mut out)?;
    Ok(out.flush()?)
}

/// An output keeps the type that the graph declares for it. Runtimes infer the type of one that has none.
fn set_outputs(main: &mut Tree, edit: &Edit) {
    let old = main.take(graph::OUTPUT);
    let kept = edit.outputs.clone().unwrap_or_else(|| old.iter().map(|value| value.text(VALUE_NAME)).collect());
    let declared = main.children(graph::INPUT).chain(main.children(graph::VALUE_INFO)).chain(&old);
    let declared: HashMap<String, &Tree> = declared.map(|value| (value.text(VALUE_NAME), value)).collect();
    let mut seen = HashSet::new();
    let names = kept.iter().chain(&edit.extra_outputs).filter(|&name| seen.insert(name));
    let outputs = names.map(|name| match declared.get(name) {
        Some(&value) => value.clone(),
        None => Tree::new(Kind::Named).with_text(VALUE_NAME, name),
    });
    main.add(graph::OUTPUT, outputs.collect::<Vec<_>>());
}

/// Packed floats and doubles are laid out as raw data is. Lists of varints are not, so they are copied.
fn refer_to_source(message: &mut Tree, location: &str) {
    if message.kind != Kind::Tensor {
        return;
    }
    let mut data =
        message.fields.iter().filter(|(number, _)| matches!(*number, tensor::RAW | tensor::FLOATS | tensor::DOUBLES));
    let (Some((number, Payload::InSource(span))), None) = (data.next(), data.next()) else { return };
    let (number, offset, length) = (*number, span.start, span.end - span.start);
    if length < decode::MAX_TENSOR_BYTES {
        return;
    }
    for unwanted in [number, tensor::EXTERNAL, tensor::LOCATION] {
        message.remove(unwanted);
    }
    for (key, value) in [("location", location), ("offset", &offset.to_string()), ("length", &length.to_string())] {
        message.fields.push((tensor::EXTERNAL, Payload::Bytes(encode::entry(key, value).0)));
    }
    message.fields.push((tensor::LOCATION, Payload::Scalar(Field::Varint(1))));
}
