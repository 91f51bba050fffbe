//! Replaces each call of one of the model's own functions with that function's nodes.
//!
//! The node `act` of a function that the node `block` calls becomes `block/act`.

use std::collections::{HashMap, HashSet};

use super::tree::{Kind, OPSET_DOMAIN, Payload, Tree, VALUE_NAME, attribute, function, graph, model, node, tensor};
use crate::Error;
use crate::model::has_kernels;

/// Functions may not call themselves, and exporters nest them about as deep as a network's modules.
const MAX_DEPTH: usize = 64;
/// Calls within calls multiply. This many fields take about 1 GiB, the reader's own limit.
const MAX_FIELDS: usize = 8 << 20;

pub fn inline_functions(tree: &mut Tree) -> Result<(), Error> {
    let functions = tree.take(model::FUNCTION);
    let mut domains: HashSet<String> = tree.children(model::OPSET).map(|opset| opset.text(OPSET_DOMAIN)).collect();
    let opsets = functions.iter().flat_map(|defined| defined.children(function::OPSET));
    tree.add(model::OPSET, opsets.filter(|opset| domains.insert(opset.text(OPSET_DOMAIN))).cloned());

    let is_fallback = |defined: &Tree| has_kernels(&defined.text(function::DOMAIN));
    // A fallback stays a function, and may call any of the others.
    if functions.iter().any(is_fallback) {
        tree.add(model::FUNCTION, functions.clone());
    }

    let key = |defined: &Tree| [function::DOMAIN, function::NAME, function::OVERLOAD].map(|field| defined.text(field));
    let functions =
        functions.into_iter().filter(|defined| !is_fallback(defined)).map(|defined| (key(&defined), defined)).collect();
    let mut inliner = Inliner { functions, calls: 0, fields: 0 };
    tree.children_mut(model::GRAPH).try_for_each(|main| inliner.inline_graph(main, 0))
}

struct Inliner {
    functions: HashMap<[String; 3], Tree>,
    calls: usize,
    fields: usize,
}

impl Inliner {
    fn inline_graph(&mut self, body: &mut Tree, depth: usize) -> Result<(), Error> {
        let mut nodes = Vec::new();
        for member in body.take(graph::NODE) {
            self.inline_node(member, depth, &mut nodes)?;
        }
        body.add(graph::NODE, nodes);
        Ok(())
    }

    fn inline_node(&mut self, mut call: Tree, depth: usize, nodes: &mut Vec<Tree>) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(Error::Limit("its functions and subgraphs are nested more than 64 deep"));
        }
        let key = [node::DOMAIN, node::OP_TYPE, node::OVERLOAD].map(|field| call.text(field));
        let Some(defined) = self.functions.get(&key) else {
            let bodies = call.children_mut(node::ATTRIBUTE).flat_map(|branch| branch.children_mut(attribute::GRAPH));
            bodies.into_iter().try_for_each(|body| self.inline_graph(body, depth + 1))?;
            nodes.push(call);
            return Ok(());
        };
        self.calls += 1;
        for mut member in instantiate(defined, &call, self.calls) {
            member.walk(&mut |message| self.fields += message.fields.len());
            if self.fields > MAX_FIELDS {
                return Err(Error::Limit("its functions, once inlined, would take more than 1 GiB of memory"));
            }
            self.inline_node(member, depth + 1, nodes)?;
        }
        Ok(())
    }
}

/// A function's nodes, with the values and attributes of one call. `serial` keeps inner values of two calls apart.
fn instantiate(defined: &Tree, call: &Tree, serial: usize) -> Vec<Tree> {
    let caller = call.text(node::NAME);
    let given = call.texts(node::INPUT).chain(std::iter::repeat(String::new()));
    let mut actual: HashMap<String, String> = defined.texts(function::INPUT).zip(given).collect();
    let mut passed_through = Vec::new();
    for (formal, output) in defined.texts(function::OUTPUT).zip(call.texts(node::OUTPUT)) {
        match actual.get(&formal) {
            _ if output.is_empty() => {}
            Some(value) => passed_through.push(identity(&caller, value, &output)),
            None => drop(actual.insert(formal, output)),
        }
    }
    let rename = |name: &str| match actual.get(name) {
        Some(value) => value.clone(),
        None if name.is_empty() => String::new(),
        None => format!("{caller}/{name}__{serial}"),
    };

    let mut nodes: Vec<Tree> = defined.children(function::NODE).cloned().collect();
    for (index, member) in nodes.iter_mut().enumerate() {
        member.walk(&mut |message| rename_values(message, &rename));
        bind_attributes(member, defined, call);
        let name = match member.text(node::NAME) {
            name if name.is_empty() => format!("{}_{index}", member.text(node::OP_TYPE)),
            name => name,
        };
        member.set_text(node::NAME, &format!("{caller}/{}", name.trim_start_matches('/')));
        // The call knows its place in the network. A function's node is shared by every call.
        let notes: Vec<_> = call.fields.iter().filter(|(number, _)| *number == node::METADATA).cloned().collect();
        if !notes.is_empty() {
            member.remove(node::METADATA);
            member.fields.extend(notes);
        }
    }
    nodes.extend(passed_through);
    nodes
}

fn identity(caller: &str, input: &str, output: &str) -> Tree {
    let named = Tree::new(Kind::Node).with_text(node::NAME, &format!("{caller}/Identity"));
    named.with_text(node::OP_TYPE, "Identity").with_text(node::INPUT, input).with_text(node::OUTPUT, output)
}

fn rename_values(message: &mut Tree, rename: &impl Fn(&str) -> String) {
    let fields: &[u64] = match message.kind {
        Kind::Node => &[node::INPUT, node::OUTPUT],
        Kind::Tensor => &[tensor::NAME],
        Kind::Named => &[VALUE_NAME],
        _ => &[],
    };
    fields.iter().for_each(|&field| message.change_texts(field, rename));
}

/// Replaces each attribute that refers to one of the function's with the call's value, or else the default. With
/// neither, the attribute is dropped. What is put in belongs to the caller's scope, so it is not looked into.
fn bind_attributes(message: &mut Tree, defined: &Tree, call: &Tree) {
    message.fields.retain_mut(|(_, payload)| {
        let Payload::Message(child) = payload else { return true };
        let reference = if child.kind == Kind::Attribute { child.text(attribute::REFERENCE) } else { String::new() };
        if reference.is_empty() {
            bind_attributes(child, defined, call);
            return true;
        }
        let mut candidates = call.children(node::ATTRIBUTE).chain(defined.children(function::DEFAULT));
        let value = candidates.find(|candidate| candidate.text(attribute::NAME) == reference);
        value.map(|value| *child = value.clone().with_text(attribute::NAME, &child.text(attribute::NAME))).is_some()
    });
}
