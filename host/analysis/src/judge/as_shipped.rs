//! What holds only for the inputs that wmk chose, and not for the file as an application would run it.

use std::collections::HashSet;

use wmk_onnx::Model;
use wmk_plugin_api::{DeviceKind, Finding, OperatorOption, Severity};

use crate::codes;
use crate::graph::{Topology, work_deciders};
use crate::inputs::{Dimension, DimensionSource, InputOptions, Step};
use crate::prose::list;
use crate::report::{CauseCode, Caveat, Fit, Profile, Remedy};

/// Says that an NPU took the model only because wmk fixed its dynamic `dimensions`.
pub fn note_fixed_shapes(profile: &mut Profile, dimensions: &[Dimension], options: &InputOptions) {
    let is_on_npu = profile.device.stands_for() == Some(DeviceKind::Npu);
    if dimensions.is_empty() || !is_on_npu || super::fit(profile) == Some(Fit::Refused) {
        return;
    }
    let has_lengths = options.llm.is_some_and(|lengths| lengths.prompt_tokens.is_some());
    let is_chosen = |dimension: &&Dimension| match dimension.source {
        DimensionSource::Derived => false,
        DimensionSource::Llm => !has_lengths,
        _ => !dimension.is_given,
    };
    let sized = |dimension: &Dimension| format!("{}={}", dimension.name, dimension.value);
    let chosen: Vec<String> = dimensions.iter().filter(is_chosen).map(sized).collect();
    let all: Vec<String> = dimensions.iter().map(sized).collect();
    let message = format!(
        "This holds only with fixed shapes: {}. The file leaves them open, so a runtime that loads it as it is keeps \
         the model off the NPU.",
        list(&all)
    );
    if chosen.is_empty() {
        return profile.findings.push(codes::NEEDS_FIXED_SHAPES.raise_as(
            Severity::Info,
            message,
            ways_out(dimensions),
        ));
    }
    let advice = format!("{} Then name the sizes here, with --dim or --batch-size.", ways_out(dimensions));
    profile.findings.push(codes::NEEDS_FIXED_SHAPES.raise(message, advice));
    let summary = format!("needs fixed shapes, such as {}", list(&chosen));
    profile.caveats.push(Caveat { code: codes::NEEDS_FIXED_SHAPES.name.to_owned(), summary });
}

/// Says that an NPU can't generate with a decode `step` whose cache grows. Such a model isn't whole.
pub fn note_growing_cache(profile: &mut Profile, step: Step) {
    if profile.device.stands_for() != Some(DeviceKind::Npu) || super::fit(profile) == Some(Fit::Refused) {
        return;
    }
    let (before, after) = (step.past_tokens, step.total_tokens());
    let message = format!(
        "This decode step is compiled for a cache of {before} tokens and returns one of {after}, so it can't take the \
         next token."
    );
    let advice = "An NPU needs a cache of fixed capacity. `wmk fix --llm` makes one, from the model's checkpoint or from \
                  the folder of onnxruntime-genai's builder.";
    profile.findings.push(codes::GROWING_CACHE.raise(message, advice));
    let summary = format!("can't generate: its cache grows from {before} to {after}");
    profile.caveats.insert(0, Caveat { code: codes::GROWING_CACHE.name.to_owned(), summary });
    profile.compiled.iter_mut().for_each(|compiled| compiled.fit = Fit::Split);
}

/// Gives the nodes that are on the CPU only for want of `option` that as their cause.
pub fn blame_missing_option(profile: &mut Profile, option: &OperatorOption) {
    let OperatorOption { op_type, key, content, .. } = option;
    let Some(placement) = &mut profile.placement else { return };
    let mut reasons = placement.fallbacks.iter().filter(|it| it.op_type == *op_type).flat_map(|it| &it.reason);
    if !reasons.any(|reason| reason.contains(key)) {
        return;
    }
    let causes = placement.causes.iter_mut().filter(|cause| cause.code == CauseCode::UnsupportedOperator);
    for cause in causes.filter(|cause| cause.op_types.contains(op_type)) {
        cause.code = CauseCode::NeedsOption;
        cause.message = format!(
            "The provider leaves {op_type} on the CPU unless its option {key} says otherwise: {}.",
            list(&cause.roots)
        );
        cause.remedy = Remedy::SetOption { key: key.clone(), content: content.clone() };
    }
}

fn ways_out(dimensions: &[Dimension]) -> String {
    let overrides = "Or override them in your application: in ONNX Runtime, call the session options' \
                     add_free_dimension_override_by_name for each.";
    let no_overrides = "A runtime's overrides can't do it, since they need each dimension to have a name.";
    let other_way = if dimensions.iter().all(|dimension| dimension.named) { overrides } else { no_overrides };
    format!("Ship a fixed file, which `wmk fix` makes with the sizes that you give it. {other_way}")
}

/// Warns where the values of the `seeded` inputs decide how much work is done.
pub fn work_depends_on_values(model: &Model, seeded: &[String]) -> Option<Finding> {
    let topology = Topology::new(model);
    let seeded: HashSet<&str> = seeded.iter().map(String::as_str).collect();
    let deciders = work_deciders(&topology, |input| seeded.contains(input));
    let names: Vec<_> = deciders.iter().map(|&node| &topology.nodes[node].label).collect();
    let message = format!(
        "How much work is done depends on values, at {}, and the inputs were generated. Real ones may take far more or \
         far less time.",
        list(&names)
    );
    let advice = "Measure on a typical input, with `--input-data`.";
    (!names.is_empty()).then(|| codes::WORK_DEPENDS_ON_VALUES.raise(message, advice))
}
