//! `--precision`: makes the variant of a model that suits one place, and sees whether its outputs have survived.

use std::sync::Arc;

use wmk_analysis::accuracy::judge;
use wmk_analysis::codes;
use wmk_analysis::error::Result;
use wmk_analysis::inputs::InputOptions;
use wmk_plugin_api::{DeviceKind, Finding, Quantization};

use super::models::ModelOptions;
use super::quantise::{Folds, Quantiser};
use super::{Environment, Place, Variant, Workload, accuracy, providers};
use crate::store::model::derivation::{Form, Outcome, Recipe};
use crate::store::model::{Model, Precision, inputs, precision, weights_only};
use crate::store::named::NamedModel;
use crate::system::console;

/// What a place asks of a variant. Places that ask the same get the same file.
#[derive(Clone, Default, PartialEq)]
pub struct Demands {
    quantization: Quantization,
    saturates_int8: bool,
    needs_fixed_shapes: bool,
}

impl Demands {
    pub fn of(place @ &Place { machine, device, .. }: &Place, precision: Precision) -> Self {
        let provider = place.provider().filter(|_| precision.is_quantized());
        Self {
            quantization: provider.map(|provider| provider.quantization.clone()).unwrap_or_default(),
            saturates_int8: precision == Precision::Int8 && device == DeviceKind::Cpu && machine.facts().saturates_int8,
            needs_fixed_shapes: precision != Precision::Original && place.is_npu(),
        }
    }
}

/// `model` at the precision of `source`. `options` are the model's own, where it is part of a pipeline.
pub fn derive(
    environment: &Environment,
    model: &Arc<Model>,
    source: &ModelOptions,
    options: &InputOptions,
    demands: &Demands,
) -> Result<Arc<Model>> {
    let precision = source.precision;
    if precision.weight_bits(options.llm.is_some()).is_some() {
        let recipe = weights_only::Recipe { precision, keep: &source.keep, is_for_npu: demands.needs_fixed_shapes };
        return weights_only::derive(model, &recipe, &environment.cache);
    }
    if !precision::needs_conversion(model, precision)? {
        source
            .keep
            .iter()
            .take(1)
            .for_each(|_| console::warn_once(&format!("--keep does nothing to {}, which stays as it is", model.name)));
        return Ok(model.clone());
    }
    let _span = tracing::info_span!("derive variant").entered();
    let is_split = source.is_judged && options.data.is_some();
    let calibration = is_split.then(|| inputs::count_samples(model, options)).transpose()?;
    let calibration = calibration.map(|count| Folds::without_goal(count).calibration);
    let recipe = Recipe { calibration, ..recipe(model, source, options, demands)? };
    let quantiser = Quantiser::new(environment, model, &recipe, options)?;
    let (mut variant, outcome) = quantiser.derivation.variant(&quantiser.best_free_plan()?)?;
    quantiser.derivation.announce(&variant);
    if !source.is_judged {
        let breakage =
            breakage(environment, &quantiser.original, &variant).inspect_err(|error| tracing::info!("{error}"));
        variant.findings.extend(breakage.ok().flatten().map(|how| poor_variant(precision, &outcome, &how)));
    }
    Ok(Arc::new(variant))
}

/// Only sizes that the user gave go into the file. A language model's two phases have different ones.
pub fn recipe(model: &Model, source: &ModelOptions, options: &InputOptions, demands: &Demands) -> Result<Recipe> {
    let fixes_shapes = demands.needs_fixed_shapes && options.llm.is_none();
    let given = inputs::dimensions(model, options)?.into_iter().filter(|dimension| dimension.is_given && fixes_shapes);
    let form = Form {
        quantization: demands.quantization.clone(),
        saturates_int8: demands.saturates_int8,
        fixed_dims: given.map(|dimension| (dimension.name, dimension.value)).collect(),
    };
    let ModelOptions { precision, keep, python, .. } = source.clone();
    Ok(Recipe { precision, form, keep, calibration: None, python })
}

/// How the variant's outputs are broken on the CPU, if they are.
fn breakage(environment: &Environment, original: &Arc<Workload>, variant: &Model) -> Result<Option<String>> {
    let Some(cpu) = providers::baseline(environment) else { return Ok(None) };
    let derived = Arc::new(Workload::of(NamedModel::of(&Arc::new(variant.clone()))?, &original.options)?);
    let sides = [original, &derived].map(|workload| Variant::new(workload, &cpu));
    if judge::breakage(&accuracy::on_timed_sample(environment, sides.each_ref(), environment.limits.timeout)?).is_none()
    {
        return Ok(None);
    }
    // One sample can mislead: where a classifier's scores are all near 0, any error is large beside them.
    Ok(judge::breakage(&accuracy::compare_outputs(environment, &sides[0], &sides[1])?))
}

fn poor_variant(precision: Precision, outcome: &Outcome, breakage: &str) -> Finding {
    let advice = match precision {
        Precision::Int8 if outcome.has_attention => "A transformer usually needs `--precision w8a16`.",
        _ => "`--accuracy` finds the nodes that lose it.",
    };
    codes::POOR_VARIANT.raise(format!("As {precision}, on the CPU, {breakage}."), advice)
}
