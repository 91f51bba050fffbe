//! Says when this CPU, and not the model, may be what loses accuracy.

use wmk_analysis::accuracy::findings;
use wmk_analysis::report::Precision;
use wmk_onnx::ElementType;
use wmk_plugin_api::{DeviceKind, Finding};

use crate::run::Variant;

pub fn finding([reference, candidate]: [&Variant; 2]) -> Option<Finding> {
    let affected = [candidate, reference].into_iter().find(|variant| may_saturate(variant))?;
    let label = &affected.place.label;
    // `--ep-options` doesn't reach a reference that runs on another provider.
    let option = exact_option(affected).filter(|_| *label == candidate.place.label);
    Some(findings::saturation(label, option.map(|option| format!("{label}:{option}"))))
}

fn may_saturate(variant: &Variant) -> bool {
    let place = &variant.place;
    let model = &variant.workload.model;
    let option = exact_option(variant).and_then(|option| option.split_once('='));
    let is_exact = option.is_some_and(|(key, value)| place.options.get(key).is_some_and(|given| given == value));
    // Unsigned weights and 16-bit activations go through other instructions.
    let has_signed_weights = || model.onnx.graph.initializers.iter().any(|tensor| tensor.element == ElementType::I8);
    place.machine.facts().saturates_int8
        && place.device == DeviceKind::Cpu
        && !is_exact
        // wmk's own variant was made for this CPU.
        && model.derived_from.is_none()
        && has_signed_weights()
        && matches!(model.describe().precision, Some(Precision::Int(8) | Precision::DynamicInt8))
}

fn exact_option<'a>(variant: &Variant<'a>) -> Option<&'a str> {
    variant.place.provider()?.exact_int8.as_deref()
}
