//! Writes an edited copy of a model without holding its weights in memory.

mod gather;
mod inline;
mod naming;
mod replace;
mod tree;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::encode::Message;
use crate::wire::Reader;
use crate::{Data, Error, Node, Tensor, Value, encode};
use tree::{Kind, OPSET_DOMAIN, Payload, Tree, VALUE_NAME, entry, graph, model, tensor};

/// Changes to a model. The default changes nothing: write `Edit { name_nodes: true, ..Edit::default() }`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edit {
    /// Declares anew the main graph's inputs of these names.
    pub inputs: Vec<Value>,
    /// Replaces all the main graph's inputs, so that no constant is listed among them any more.
    pub only_inputs: Option<Vec<Value>>,
    /// Declares anew the main graph's outputs and inner values of these names.
    pub values: Vec<Value>,
    /// Values of the main graph to add to its outputs. One that is an output already is not repeated.
    pub extra_outputs: Vec<String>,
    /// Keeps only this many of the main graph's nodes, as the source counts them. Set `outputs` to match.
    pub first_nodes: Option<usize>,
    /// The names of nodes to take out of the main graph, with the constants that nothing else reads. Each result of
    /// theirs that is still needed must be made by `extra_nodes` or `extra_constants`, with the same type and shape.
    pub removed_nodes: Vec<String>,
    /// Nodes to append to the main graph. With `removed_nodes`, each goes before the first node that reads it.
    pub extra_nodes: Vec<Node>,
    /// Constants to add to the main graph, each in place of any that has its name.
    pub extra_constants: Vec<Tensor>,
    /// Replaces the main graph's outputs.
    pub outputs: Option<Vec<String>>,
    /// Drops the nodes and the constants that no output needs. An input or a constant needs no node of its name.
    pub prune: bool,
    /// The location at which the copy will find the source file. Tensors of 1 KiB or more become external references
    /// into that file, so that they are not copied.
    pub weights_in: Option<String>,
    /// New locations for the files of external data, by their old ones.
    pub moved_files: BTreeMap<String, String>,
    /// Inlines the model's own functions, and gives every node a name of its own. A name that is unique stays.
    pub name_nodes: bool,
}

/// Writes the model at `source` to `out` with `edit` applied. Whatever the edit doesn't mention is kept.
pub fn rewrite(source: &Path, edit: &Edit, out: &mut dyn Write) -> Result<(), Error> {
    rewrite_from(File::open(source)?, edit, out)
}

/// As [`rewrite`], for a model that starts where `source` does.
pub fn rewrite_from(mut source: impl Read + Seek, edit: &Edit, out: &mut dyn Write) -> Result<(), Error> {
    write(&edited(&mut source, edit)?, &mut source, out)
}

/// Writes an edited copy that needs no file of the source's. If it would take more than `most_bytes`, its weights go
/// into `DESTINATION.data`. An extra constant's data may lie in any file.
pub fn save(source: &Path, edit: &Edit, destination: &Path, most_bytes: u64) -> Result<(), Error> {
    let mut file = File::open(source)?;
    let mut tree = edited(&mut file, edit)?;
    gather::take_in(&mut tree, source)?;
    if tree.length() > most_bytes {
        gather::move_out(&mut tree, &mut file, destination)?;
    }
    write(&tree, &mut file, &mut File::create(destination)?)
}

fn write(tree: &Tree, source: &mut (impl Read + Seek), out: &mut dyn Write) -> Result<(), Error> {
    let mut out = BufWriter::new(out);
    tree.write(source, &mut out)?;
    Ok(out.flush()?)
}

fn edited(mut source: impl Read + Seek, edit: &Edit) -> Result<Tree, Error> {
    let length = source.seek(SeekFrom::End(0))?;
    source.rewind()?;
    let mut tree = Tree::read(&mut Reader::new(BufReader::new(&mut source)), Kind::Model, length)?;

    edit_graph(tree.children_mut(model::GRAPH).last().ok_or(Error::NoGraph)?, edit)?;
    import_domains(&mut tree, &edit.extra_nodes)?;
    if edit.name_nodes {
        // Calls are named first, because the nodes that replace a call are named after it.
        naming::name_nodes(&mut tree);
        inline::inline_functions(&mut tree)?;
        naming::name_nodes(&mut tree);
    }
    tree.walk(&mut |message| relocate(message, &edit.moved_files));
    if let Some(location) = &edit.weights_in {
        tree.walk(&mut |message| refer_to_source(message, location));
    }
    if edit.only_inputs.is_some() {
        allow_unlisted_constants(&mut tree);
    }
    Ok(tree)
}

/// A new node may be the first of its domain. Those beside ONNX's own are all at version 1.
fn import_domains(tree: &mut Tree, nodes: &[Node]) -> Result<(), Error> {
    for domain in nodes.iter().map(|node| &node.domain).filter(|domain| !["", "ai.onnx"].contains(&domain.as_str())) {
        if tree.children(model::OPSET).all(|opset| opset.text(OPSET_DOMAIN) != *domain) {
            tree.add(model::OPSET, [Tree::of(Kind::Named, encode::opset(domain, 1))?]);
        }
    }
    Ok(())
}

/// Before IR version 4, every constant had to be listed as an input.
fn allow_unlisted_constants(tree: &mut Tree) {
    let version = |number| Message::default().int(model::IR_VERSION, number).0;
    for (number, payload) in &mut tree.fields {
        if *number == model::IR_VERSION
            && matches!(payload, Payload::Scalars(old) if (0..4).any(|it| *old == version(it)))
        {
            *payload = Payload::Scalars(version(4));
        }
    }
}

fn edit_graph(main: &mut Tree, edit: &Edit) -> Result<(), Error> {
    if let Some(inputs) = &edit.only_inputs {
        main.remove(graph::INPUT);
        declare(main, graph::INPUT, inputs)?;
    }
    declare(main, graph::VALUE_INFO, &edit.values)?;
    for input in main.children_mut(graph::INPUT) {
        let name = input.text(VALUE_NAME);
        if let Some(new) = edit.inputs.iter().find(|new| new.name == name) {
            *input = Tree::of(Kind::Named, encode::value(new))?;
        }
    }
    if let Some(count) = edit.first_nodes {
        let nodes = main.take(graph::NODE);
        main.add(graph::NODE, nodes.into_iter().take(count));
    }
    let removed = replace::take_nodes(main, &edit.removed_nodes)?;
    for node in &edit.extra_nodes {
        main.add(graph::NODE, [Tree::of(Kind::Node, encode::node(node))?]);
    }
    set_constants(main, &edit.extra_constants)?;
    if edit.outputs.is_some() || !edit.extra_outputs.is_empty() || !edit.values.is_empty() {
        set_outputs(main, edit);
    }
    if edit.prune {
        replace::prune(main);
    }
    if !removed.is_empty() {
        replace::clear_away(main, &removed)?;
        replace::sort_nodes(main)?;
    }
    Ok(())
}

/// Adds `values` to the graph's inputs or inner values, each in place of any inner value of its name.
fn declare(main: &mut Tree, field: u64, values: &[Value]) -> Result<(), Error> {
    let names: HashSet<&str> = values.iter().map(|value| value.name.as_str()).collect();
    main.take_if(graph::VALUE_INFO, |old| names.contains(&*old.text(VALUE_NAME)));
    for value in values {
        main.add(field, [Tree::of(Kind::Named, encode::value(value))?]);
    }
    Ok(())
}

fn set_constants(main: &mut Tree, constants: &[Tensor]) -> Result<(), Error> {
    let names: HashSet<&str> = constants.iter().map(|constant| constant.name.as_str()).collect();
    main.take_if(graph::INITIALIZER, |old| names.contains(&*old.text(tensor::NAME)));
    main.take_if(graph::VALUE_INFO, |old| names.contains(&*old.text(VALUE_NAME)));
    for constant in constants {
        if constant.data == Data::Skipped {
            return Err(Error::Edit(format!("the constant `{}` has no data", constant.name)));
        }
        main.add(graph::INITIALIZER, [Tree::of(Kind::Tensor, encode::tensor(constant))?]);
    }
    Ok(())
}

/// An output keeps the type that the graph declares for it. Runtimes infer the type of one that has none.
fn set_outputs(main: &mut Tree, edit: &Edit) {
    let old = main.take(graph::OUTPUT);
    let kept = edit.outputs.clone().unwrap_or_else(|| old.iter().map(|value| value.text(VALUE_NAME)).collect());
    let redeclared: HashSet<&str> = edit.values.iter().map(|value| value.name.as_str()).collect();
    let old = old.iter().filter(|value| !redeclared.contains(&*value.text(VALUE_NAME)));
    let declared = main.children(graph::INPUT).chain(main.children(graph::VALUE_INFO)).chain(old);
    let declared: HashMap<String, &Tree> = declared.map(|value| (value.text(VALUE_NAME), value)).collect();
    let mut seen = HashSet::new();
    let names = kept.iter().chain(&edit.extra_outputs).filter(|&name| seen.insert(name));
    let outputs = names.map(|name| match declared.get(name) {
        Some(&value) => value.clone(),
        None => Tree::new(Kind::Named).with_text(VALUE_NAME, name),
    });
    main.add(graph::OUTPUT, outputs.collect::<Vec<_>>());
    main.take_if(graph::VALUE_INFO, |value| seen.contains(&value.text(VALUE_NAME)));
}

fn relocate(message: &mut Tree, moved_files: &BTreeMap<String, String>) {
    if message.kind == Kind::Entry
        && message.text(entry::KEY) == "location"
        && let Some(new) = moved_files.get(&message.text(entry::VALUE))
    {
        message.set_text(entry::VALUE, new);
    }
}

fn refer_to_source(message: &mut Tree, location: &str) {
    if let Some((number, Payload::InSource(span))) = gather::large_data(message) {
        let (number, span) = (*number, span.clone());
        gather::refer_to(message, number, location, span);
    }
}
