//! Puts new nodes in the place of old ones.

use std::collections::{HashMap, HashSet};

use super::tree::{Kind, Tree, VALUE_NAME, graph, node, tensor};
use crate::Error;

/// Takes the nodes with these names out of the graph, and returns them.
pub fn take_nodes(main: &mut Tree, names: &[String]) -> Result<Vec<Tree>, Error> {
    let mut wanted: HashSet<&str> = names.iter().map(String::as_str).collect();
    let taken = main.take_if(graph::NODE, |member| wanted.contains(&*member.text(node::NAME)));
    if let Some(name) = taken.iter().map(|member| member.text(node::NAME)).find(|name| !wanted.remove(&**name)) {
        return Err(Error::Edit(format!("several nodes are named `{name}`")));
    }
    match wanted.into_iter().min() {
        Some(name) => Err(Error::Edit(format!("no node is named `{name}`"))),
        None => Ok(taken),
    }
}

/// Drops the types and the constants that only `removed` needed. Fails if a result of theirs is still needed.
pub fn clear_away(main: &mut Tree, removed: &[Tree]) -> Result<(), Error> {
    let names = |number, name| main.children(number).map(move |value| value.text(name));
    let mut needed: HashSet<String> = main.children(graph::NODE).flat_map(reads).collect();
    needed.extend(names(graph::INPUT, VALUE_NAME).chain(names(graph::OUTPUT, VALUE_NAME)));
    let mut made: HashSet<String> = main.children(graph::NODE).flat_map(results).collect();
    made.extend(names(graph::INPUT, VALUE_NAME).chain(names(graph::INITIALIZER, tensor::NAME)));

    let lost: HashSet<String> = removed.iter().flat_map(results).filter(|name| !made.contains(name)).collect();
    if let Some(name) = lost.intersection(&needed).min() {
        return Err(Error::Edit(format!("`{name}` is needed, and nothing makes it any more")));
    }
    let unread: HashSet<String> = removed.iter().flat_map(reads).filter(|name| !needed.contains(name)).collect();
    main.take_if(graph::INITIALIZER, |constant| unread.contains(&constant.text(tensor::NAME)));
    main.take_if(graph::VALUE_INFO, |value| lost.contains(&value.text(VALUE_NAME)));
    Ok(())
}

/// Drops the nodes, the constants and the declarations that no output needs.
pub fn prune(main: &mut Tree) {
    let names = |number, name| main.children(number).map(move |value| value.text(name));
    let given: HashSet<String> =
        names(graph::INPUT, VALUE_NAME).chain(names(graph::INITIALIZER, tensor::NAME)).collect();
    let makers = main.children(graph::NODE).flat_map(|member| results(member).map(move |name| (name, member)));
    let makers: HashMap<String, &Tree> = makers.filter(|(name, _)| !given.contains(name)).collect();
    let mut needed: HashSet<String> = names(graph::INPUT, VALUE_NAME).collect();
    let mut pending: Vec<String> = names(graph::OUTPUT, VALUE_NAME).collect();
    while let Some(name) = pending.pop() {
        if needed.insert(name.clone()) {
            pending.extend(makers.get(&name).into_iter().flat_map(|member| reads(member)));
        }
    }
    let is_computed = |name: String| needed.contains(&name) && !given.contains(&name);
    main.take_if(graph::NODE, |member| !results(member).any(is_computed));
    main.take_if(graph::INITIALIZER, |constant| !needed.contains(&constant.text(tensor::NAME)));
    main.take_if(graph::VALUE_INFO, |value| !is_computed(value.text(VALUE_NAME)));
}

/// Moves each node before the first that reads it. Nodes that are in order already stay so.
pub fn sort_nodes(main: &mut Tree) -> Result<(), Error> {
    let mut unsorted: Vec<Option<Tree>> = main.take(graph::NODE).into_iter().map(Some).collect();
    // The makers of the values that no sorted node makes yet.
    let mut makers = HashMap::new();
    for (index, member) in unsorted.iter().flatten().enumerate() {
        if let Some(name) = results(member).find(|name| makers.insert(name.clone(), index).is_some()) {
            return Err(Error::Edit(format!("two nodes make `{name}`")));
        }
    }
    for first in 0..unsorted.len() {
        // Each of these waits for the next.
        let mut waiting = Vec::from_iter(unsorted[first].take());
        while let Some(member) = waiting.pop() {
            if let Some(name) = reads(&member).into_iter().find(|name| makers.contains_key(name)) {
                let maker = unsorted[makers[&name]].take();
                waiting.extend([member, maker.ok_or_else(|| Error::Edit(format!("`{name}` depends on itself")))?]);
            } else {
                results(&member).for_each(|name| _ = makers.remove(&name));
                main.add(graph::NODE, [member]);
            }
        }
    }
    Ok(())
}

fn results(member: &Tree) -> impl Iterator<Item = String> {
    member.texts(node::OUTPUT).filter(|name| !name.is_empty())
}

/// The values of the enclosing graph that a node reads. The body of an If or a Loop reads them without listing them.
fn reads(message: &Tree) -> Vec<String> {
    let mut names: Vec<String> = message.messages().flat_map(reads).collect();
    match message.kind {
        Kind::Node => names.extend(message.texts(node::INPUT)),
        Kind::Graph => {
            let mut own: HashSet<String> = message.children(graph::NODE).flat_map(results).collect();
            own.extend(message.children(graph::INPUT).map(|value| value.text(VALUE_NAME)));
            own.extend(message.children(graph::INITIALIZER).map(|constant| constant.text(tensor::NAME)));
            names.extend(message.children(graph::OUTPUT).map(|value| value.text(VALUE_NAME)));
            names.retain(|name| !own.contains(name));
        }
        _ => {}
    }
    names
}
