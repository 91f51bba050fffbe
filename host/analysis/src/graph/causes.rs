//! Why nodes are off the accelerator.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wmk_plugin_api::{Fallback, FallbackCause};

use crate::onnx_ops::{DYNAMIC_QUANTIZATION, QDQ};
use crate::prose::{clipped, list};
use crate::rank::{group_of, module_in_name};
use crate::report::{Cause, CauseCode, Profile, Remedy};

/// The causes that the provider's own words show, for a profile without its model.
pub fn by_reason(profile: &Profile) -> Vec<Cause> {
    let mut groups = BTreeMap::<_, Vec<&Fallback>>::new();
    let nodes = profile.unplanned_fallbacks();
    // Quantise and dequantise nodes only follow their neighbour off the accelerator.
    let neighbour = nodes.iter().find(|node| !QDQ.contains(&&*node.op_type)).map(|node| &*node.op_type);
    for &node in &nodes {
        let key = match node.cause {
            _ if DYNAMIC_QUANTIZATION.contains(&&*node.op_type) => (CauseCode::DynamicQuantization, ""),
            FallbackCause::DynamicShape => (CauseCode::UnresolvedShapes, ""),
            _ if QDQ.contains(&&*node.op_type) => (CauseCode::UnsupportedOperator, neighbour.unwrap_or(&node.op_type)),
            _ => (CauseCode::UnsupportedOperator, &*node.op_type),
        };
        groups.entry(key).or_default().push(node);
    }
    let cause = |((code, _), nodes): ((CauseCode, _), Vec<&Fallback>)| {
        let explained = match code {
            CauseCode::DynamicQuantization => dynamic_quantization(),
            CauseCode::UnresolvedShapes => {
                code.cause("The compiler could not work out these nodes' shapes.", Remedy::FixShapesOrCheck)
            }
            _ => unsupported(&nodes, None),
        };
        with_nodes(explained, &nodes)
    };
    let mut causes: Vec<Cause> = groups.into_iter().map(cause).collect();
    causes.sort_by_key(|cause| Reverse(cause.nodes));
    causes
}

pub(super) fn dynamic_quantization() -> Cause {
    let message = "The model is quantised dynamically: it works out its scales on every run, in nodes that the accelerator didn't take.";
    CauseCode::DynamicQuantization.cause(message, Remedy::StartFromFloat)
}

/// For nodes of one type. `signature` has the first one's element types.
pub(super) fn unsupported(nodes: &[&Fallback], signature: Option<&str>) -> Cause {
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
    let step = own().find_map(|node| node.step.clone());
    CauseCode::UnsupportedOperator
        .cause(message, step.map_or_else(|| Remedy::Rewrite(op_type.to_owned()), Remedy::Said))
}

/// Gives a cause its count, types and modules, with each node as a root.
pub(super) fn with_nodes(cause: Cause, nodes: &[&Fallback]) -> Cause {
    let members: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
    Cause {
        nodes: nodes.len() as u64,
        op_types: commonest_first(nodes.iter().map(|node| node.op_type.clone())),
        modules: commonest_first(
            members.iter().filter_map(|name| module_in_name(name)).map(|module| group_of(&module)),
        ),
        roots: members.clone(),
        members,
        ..cause
    }
}

pub(super) fn commonest_first(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    names.filter(|name| !name.is_empty()).for_each(|name| *counts.entry(name).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.into_iter().map(|(name, _)| name).collect()
}
