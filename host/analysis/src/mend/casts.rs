//! Casts around operators that are refused for the type of their data.

use wmk_onnx::ElementType;

use super::site::{Results, rewrite_each};
use super::{Mend, Site, Subject, Term};
use crate::graph::NodeId;
use crate::onnx_ops::settings;
use crate::report::StepCode;

/// Their results have a type of their own.
const WITH_OWN_TYPE: [&str; 9] =
    ["ArgMax", "ArgMin", "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual"];

/// The nodes in int32, and failing that in float32. Neighbours among them pass their data on in that type.
pub fn around(subject: &Subject, nodes: &[NodeId]) -> [Option<Mend>; 2] {
    let in_type = |to| rewrite_each(subject, nodes, StepCode::CastAround, |site| cast(site, to));
    [in_type(ElementType::I32), in_type(ElementType::F32).map(|mend| Mend { needs_emulator: true, ..mend })]
}

fn cast<'s>(site: &'s Site<'s>, to: ElementType) -> Results<'s> {
    let op_type = site.node.op_type();
    let data: Vec<usize> = (0..site.node.inputs.len()).filter(|&position| is_data(op_type, position)).collect();
    let own = site.element_of(*data.first()?).filter(|&own| own != to)?;
    let is_float = [ElementType::F16, ElementType::BF16, ElementType::F32, ElementType::F64].contains(&own);
    let rounds = matches!(op_type, "Div" | "Mod" | "ReduceMean");
    let is_standard = op_type != "Cast" && site.node.onnx.domain.is_empty();
    if !is_standard || (is_float && to == ElementType::I32) || (!is_float && to == ElementType::F32 && rounds) {
        return None;
    }
    site.changes_results.set(match own {
        ElementType::F64 => Some("It computes in float32 what was float64."),
        _ if !is_float && to == ElementType::F32 => Some("In fp16 these integers are exact only up to 2048."),
        _ => None,
    });
    let mut inputs = site.inputs();
    for position in data.into_iter().filter(|&position| site.element_of(position) == Some(own)) {
        // The twin of an int64 that came from a float is the int32 between them.
        let twin = site.twin(position).filter(|_| between(to, own).is_none());
        inputs[position] = twin.unwrap_or_else(|| converted(inputs[position], own, to));
    }
    let mut results = site.same(&inputs, &[])?;
    let of_data = if matches!(op_type, "TopK" | "MaxPool") { 1 } else { results.len() };
    for result in results.iter_mut().take(of_data) {
        // A last step that changes nothing makes the result its own twin.
        *result = if WITH_OWN_TYPE.contains(&op_type) { result.apply("Identity") } else { converted(*result, to, own) };
    }
    Some(results)
}

fn is_data(op_type: &str, position: usize) -> bool {
    let is_index =
        position == 1 && (op_type.starts_with("Gather") || op_type.starts_with("Scatter") || op_type == "CumSum");
    !is_index && (op_type, position) != ("Where", 0) && !settings(op_type).contains(&position)
}

/// The type to go by, for a cast that NPUs refuse in one step.
pub fn between(from: ElementType, to: ElementType) -> Option<ElementType> {
    use ElementType as It;
    match (from, to) {
        (It::F32 | It::F16 | It::BOOL | It::U8, It::I64) => Some(It::I32),
        (It::F16, It::BOOL | It::U8 | It::U32) | (It::U32, It::F16) => Some(It::F32),
        _ => None,
    }
}

pub fn converted(term: Term, from: ElementType, to: ElementType) -> Term {
    between(from, to).map_or(term, |between| term.cast(between)).cast(to)
}
