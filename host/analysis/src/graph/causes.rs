//! Why nodes are off the accelerator.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wmk_plugin_api::{Fallback, FallbackCause};

use crate::onnx_ops::{DYNAMIC_QUANTIZATION, QDQ};
use crate::prose::{clipped, list};
use crate::rank::{group_of, module_in_name};
use crate::report::{Cause, Profile};

/// The causes that the provider's own words show, for a profile without its model.
pub fn by_reason(profile: &Profile) -> Vec<Cause> {
    let mut groups = BTreeMap::<_, Vec<&Fallback>>::new();
    let nodes = profile.unplanned_fallbacks();
    // Quantise and dequantise nodes only follow their neighbour off the accelerator.
    let neighbour = nodes.iter().find(|node| !QDQ.contains(&&*node.op_type)).map(|node| &*node.op_type);
    for &node in &nodes {
        let key = match node.cause {
            _ if DYNAMIC_QUANTIZATION.contains(&&*node.op_type) => ("dynamic_quantization", ""),
            FallbackCause::DynamicShape => ("unresolved_shapes", ""),
            _ if QDQ.contains(&&*node.op_type) => ("unsupported_operator", neighbour.unwrap_or(&node.op_type)),
            _ => ("unsupported_operator", &*node.op_type),
        };
        groups.entry(key).or_default().push(node);
    }
    let cause = |((code, _), nodes): ((&str, _), Vec<&Fallback>)| {
        let (message, advice) = match code {
            "dynamic_quantization" => dynamic_quantization(),
            "unresolved_shapes" => (
                "The compiler could not work out these nodes' shapes.".to_owned(),
                "Fix every input's dimensions. If they are fixed, shapes depend on values: `wmk check -m MODEL` names the nodes."
                    .to_owned(),
            ),
            _ => unsupported(&nodes, None),
        };
        Cause { code: code.to_owned(), message, advice, ..of_nodes(&nodes) }
    };
    let mut causes: Vec<Cause> = groups.into_iter().map(cause).collect();
    causes.sort_by_key(|cause| Reverse(cause.nodes));
    causes
}

pub(super) fn dynamic_quantization() -> (String, String) {
    let message = "The model is quantised dynamically: it works out its scales on every run, in nodes that the accelerator didn't take.";
    let advice = "Start from the float model, and run that as it is or quantise it statically with `--precision int8`.";
    (message.to_owned(), advice.to_owned())
}

/// For nodes of one type. `signature` has the first one's element types.
pub(super) fn unsupported(nodes: &[&Fallback], signature: Option<&str>) -> (String, String) {
    let op_type = nodes.iter().map(|node| &*node.op_type).min_by_key(|op_type| QDQ.contains(op_type));
    let named = nodes.iter().filter(|node| Some(&*node.op_type) == op_type);
    let names = list(&Vec::from_iter(named.map(|node| &node.name)));
    let op_type = op_type.filter(|it| !it.is_empty()).unwrap_or("operator");
    let own = || nodes.iter().filter(|node| node.op_type == op_type || node.op_type.is_empty()).chain(nodes);
    let reason = own().find_map(|node| node.reason.as_deref());
    let reason =
        reason.map(|reason| format!(" The provider says: \"{}\".", clipped(reason.trim().trim_end_matches('.'))));
    let signature = signature.map(|types| format!(" ({types})")).unwrap_or_default();
    let message =
        format!("The accelerator didn't take this {op_type}{signature}: {names}.{}", reason.unwrap_or_default());
    let usual = || {
        format!("Express the {op_type} in operators that the accelerator takes, or run it before or after the model.")
    };
    (message, own().find_map(|node| node.step.clone()).unwrap_or_else(usual))
}

/// A cause's count, types and modules, with each node as a root.
pub(super) fn of_nodes(nodes: &[&Fallback]) -> Cause {
    let members: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
    Cause {
        nodes: nodes.len() as u64,
        op_types: commonest_first(nodes.iter().map(|node| node.op_type.clone())),
        modules: commonest_first(
            members.iter().filter_map(|name| module_in_name(name)).map(|module| group_of(&module)),
        ),
        roots: members.clone(),
        members,
        ..Cause::default()
    }
}

pub(super) fn commonest_first(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    names.filter(|name| !name.is_empty()).for_each(|name| *counts.entry(name).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.into_iter().map(|(name, _)| name).collect()
}
