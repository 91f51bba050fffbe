//! Why the provider left nodes to the CPU.

use std::collections::{HashMap, HashSet};

use wmk_plugin_api::{Class, Fallback, FallbackCause, Operator};

use crate::op_trace::{OpTrace, Unsupported};

/// How a reason starts where QNN's own validator turned the node down.
pub const VALIDATOR_REJECTS: &str = "QNN rejects its element types, ranks or attributes";

/// The nodes that the provider refused, as its op trace lists them.
pub fn refused(trace: &OpTrace) -> Vec<Fallback> {
    trace.unsupported.iter().map(fallback).collect()
}

/// An operator that ran on the CPU, with no reason yet.
pub fn of_operator(operator: &Operator) -> Fallback {
    let mut fallback = Fallback::new(&operator.name, &operator.op_type);
    if operator.class == Class::Transfer {
        fallback.cause = FallbackCause::Boundary;
    }
    fallback
}

/// Adds the provider's reason to each of `fallbacks` that it refused under one of the names in its pair.
pub fn explain<'a>(fallbacks: impl IntoIterator<Item = (&'a mut Fallback, &'a [String])>, trace: &OpTrace) {
    let refused = refused(trace);
    let by_name: HashMap<&str, &Fallback> = refused.iter().map(|fallback| (&*fallback.name, fallback)).collect();
    let mut unnamed = HashMap::<&str, Vec<&Fallback>>::new();
    for (node, fallback) in trace.unsupported.iter().zip(&refused).rev().filter(|(node, _)| node.node_name.is_empty()) {
        unnamed.entry(&node.op_type).or_default().push(fallback);
    }
    // A node that ONNX Runtime fused afterwards has a new name, but all of its type may have had one reason.
    let mut by_type = HashMap::<&str, Option<&Fallback>>::new();
    for fallback in refused.iter().filter(|fallback| fallback.cause != FallbackCause::Boundary) {
        by_type.entry(&fallback.op_type).or_insert(Some(fallback)).take_if(|first| first.reason != fallback.reason);
    }
    for (fallback, other_names) in fallbacks {
        let known = match &*fallback.name {
            "" => unnamed.get_mut(&*fallback.op_type).and_then(Vec::pop),
            name => by_name.get(name).or_else(|| other_names.iter().find_map(|name| by_name.get(&**name))).copied(),
        };
        if let Some(known) = known.filter(|_| fallback.name.is_empty()) {
            fallback.name.clone_from(&known.name);
        }
        let alike = by_type.get(&*fallback.op_type).filter(|_| fallback.cause == FallbackCause::Unknown);
        if let Some(known) = known.or(alike.copied().flatten()).filter(|known| known.cause != FallbackCause::Unknown) {
            fallback.cause = known.cause;
            fallback.reason = known.reason.clone();
        }
    }
}

/// Gives a reason to the nodes in the body of a control-flow node, which the op trace doesn't list.
pub fn explain_bodies(fallbacks: &mut [Fallback], trace: &OpTrace) {
    if !trace.unsupported.iter().any(|node| matches!(&*node.op_type, "If" | "Loop" | "Scan")) {
        return;
    }
    let asked_about: HashSet<_> = refused(trace).into_iter().map(|node| node.name).collect();
    for fallback in fallbacks.iter_mut().filter(|it| it.reason.is_none() && !asked_about.contains(&it.name)) {
        fallback.cause = FallbackCause::Unsupported;
        fallback.reason = Some("It is in the body of an If, Loop or Scan, which QNN leaves to the CPU".to_owned());
    }
}

fn fallback(node: &Unsupported) -> Fallback {
    let reason = node.reason.to_ascii_lowercase();
    let name = match &*node.node_name {
        // This is what ONNX Runtime's profile calls it.
        "" => format!("{}_{}", node.op_type, node.node_index),
        name => name.to_owned(),
    };
    let mut fallback = Fallback::new(name, &node.op_type);
    fallback.cause = if reason.contains("consume a graph input") || reason.contains("generate a graph output") {
        FallbackCause::Boundary
    } else if reason.contains("cannot get shape") || reason.contains("dynamic shape") {
        FallbackCause::DynamicShape
    } else if reason.is_empty() {
        FallbackCause::Unknown
    } else {
        FallbackCause::Unsupported
    };
    // The provider goes on, with no space, to say that the node will not be assigned to it.
    let first_sentence = node.reason.split(&format!(".{} node `", node.op_type)).next().unwrap_or_default();
    fallback.reason = match first_sentence.trim().trim_end_matches('.') {
        "" => None,
        // The provider says no more than this when QNN's own validator turns a node down.
        terse if is_terse(terse) => Some(format!("{VALIDATOR_REJECTS} ({terse})")),
        reason => Some(reason.to_owned()),
    };
    fallback
}

fn is_terse(reason: &str) -> bool {
    let reason = reason.to_ascii_lowercase();
    ["failed to add ", "failed to create ", "createqnnnode failed"].iter().any(|words| reason.contains(words))
}
