//! `--llm`: a decoder with a KV cache, run as it is really used. A prefill takes the prompt, and a decode step one token.

use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::{self, Topology};
use wmk_analysis::inputs::{Decoder, InputOptions, Lengths, Step};
use wmk_analysis::report::{Llm, Phase, Profile, Report};
use wmk_analysis::{codes, judge, stats};
use wmk_onnx::Value;
use wmk_plugin_api::{Capability, DeviceKind, Manifest};

use super::{Variant, Workload};
use crate::store::model::{Model, inputs};
use crate::store::named::NamedModel;

/// A workload for each model, but with `--llm` one for each phase in place of the decoders. Each has its `options`.
pub fn workloads(models: &[Arc<Model>], options: &[InputOptions], manifest: &Manifest) -> Result<Vec<Arc<Workload>>> {
    let options_for = |model: &Model| {
        let position = models.iter().position(|known| known.component == model.component);
        options[position.unwrap_or_default()].clone()
    };
    let Some(lengths) = options[0].llm else {
        return models.iter().map(|model| Workload::new(model, &options_for(model))).collect();
    };
    let mut decoders: Vec<_> = models.iter().filter_map(|it| Some((it, Decoder::find(&it.onnx.graph)?))).collect();
    decoders.sort_by_key(|(_, decoder)| decoder.only_decodes());
    let (model, decoder) = decoders.first().ok_or_else(|| no_cache(models))?;
    let for_prompt = models.iter().find(|it| decoder.only_decodes() && Decoder::only_prefills(&it.onnx.graph));

    // An encoder runs once for each prompt, as it does without `--llm`.
    let is_decoder = |it: &Model| Decoder::find(&it.onnx.graph).is_some() || Decoder::only_prefills(&it.onnx.graph);
    let others = models.iter().filter(|it| !is_decoder(it)).map(|it| Workload::new(it, &options_for(it)));
    let phases = phases(model, decoder, for_prompt, lengths, manifest, &options_for)?;
    others.chain(phases.into_iter().map(Ok)).collect()
}

fn phases(
    model: &Arc<Model>,
    decoder: &Decoder,
    for_prompt: Option<&Arc<Model>>,
    lengths: Lengths,
    manifest: &Manifest,
    options_for: &dyn Fn(&Model) -> InputOptions,
) -> Result<Vec<Arc<Workload>>> {
    let (config, _) = inputs::config::read(&model.path);
    let buffers = decoder.buffers_to_share();
    let in_place = config.shares_buffers && manifest.can(Capability::SharedBuffers) && !buffers.is_empty();
    let (steps, named) = (decoder.steps(&config, lengths, for_prompt.is_some())?, NamedModel::of(model)?);
    let phase = |&(phase, step): &(Phase, Step)| {
        let named = for_prompt.filter(|_| phase == Phase::Prefill).map_or_else(|| Ok(named.clone()), NamedModel::of)?;
        let options = InputOptions { step: Some(Step { in_place, ..step }), ..options_for(&named.original) };
        let mut workload = Workload::of(named, &options)?;
        workload.phase = Some(phase);
        if in_place {
            workload.shared_buffers = buffers.clone();
        } else if config.shares_buffers && phase == Phase::Decode {
            let cause = match buffers.is_empty() {
                true => "the model's attention is not GroupQueryAttention".to_owned(),
                false => format!("the {} plugin can't bind an output to an input's buffer", manifest.name),
            };
            workload.findings.push(codes::SEPARATE_CACHE_BUFFERS.raise(
                format!("genai_config.json asks for a KV cache that is updated in place, but {cause}."),
                "Each step was measured with a copy of the cache, so an application that updates it in place is faster.",
            ));
        }
        if steps.last().is_some_and(|(last, _)| *last == phase) {
            workload.warn_of_inputs();
        }
        if steps.len() == 1 {
            workload.findings.push(codes::KV_CACHE.raise(
                format!(
                    "This model's shapes or inputs allow only one phase, so only {} was run.",
                    wmk_analysis::prose::word(&phase)
                ),
                "For both, name a merged decoder, the folder of Optimum's export, or an export with dynamic lengths.",
            ));
        }
        Ok(Arc::new(workload))
    };
    steps.iter().map(phase).collect()
}

fn no_cache(models: &[Arc<Model>]) -> Error {
    let names: Vec<_> = models.iter().map(|model| &model.name).collect();
    Error::usage(format!("--llm: there is no KV cache among the inputs of {}", wmk_analysis::prose::listed(&names))).advise(
        "It needs input_ids and inputs such as past_key_values.0.key. Export with Optimum's --task text-generation-with-past, or with onnxruntime-genai's model builder.",
    )
}

/// Gives the report what its headline needs beside the profiles' times. `variants` has one for each profile.
pub fn describe(variants: &[&Variant], report: &mut Report) {
    let runs = || variants.iter().zip(&report.profiles);
    let first_timed = judge::llm::headline_profile(&report.profiles);
    let is_headline = |profile: &Profile| first_timed.is_none_or(|first| judge::llm::same_provider(first, profile));
    let of_phase = |phase| {
        let mut of_phase = runs().filter(move |(variant, _)| variant.workload.phase == Some(phase));
        of_phase.clone().find(|(_, profile)| is_headline(profile)).or_else(|| of_phase.next())
    };
    let (prefill, decode) = (of_phase(Phase::Prefill), of_phase(Phase::Decode));
    let Some((Variant { workload, place, .. }, profile)) = decode.or(prefill) else { return };
    let step = workload.options.step;
    let shared_buffers = !workload.shared_buffers.is_empty();
    let (own_cache, encoder_cache) = cache_bytes(workload).unwrap_or_default();
    let copy = if shared_buffers { 0 } else { own_cache };
    let weights = graph::multiplied_weight_bytes(&Topology::new(&workload.model.onnx)).filter(|_| decode.is_some());
    let step_bytes = weights.map(|weights| stats::sum([weights, own_cache, copy, encoder_cache]));
    let needs_memory = step_bytes.is_some_and(|bytes| bytes > judge::llm::CPU_CACHE_BYTES);
    let ran_on_cpu = profile.live.is_some() && profile.device.kind == Some(DeviceKind::Cpu);
    report.llm = Some(Llm {
        prompt_tokens: prefill.and_then(|(variant, _)| variant.workload.options.step).map_or(0, |step| step.new_tokens),
        context: step.map_or(0, |step| step.past_tokens),
        weight_bytes: workload.describe().weight_bytes,
        cache_bytes: own_cache.saturating_add(encoder_cache),
        shared_buffers,
        step_bytes,
        memory_gb_per_s: (needs_memory && ran_on_cpu).then(|| place.machine.memory_gb_per_s()).flatten(),
        ..Llm::default()
    });
}

/// The bytes of the past tokens' keys and values, and of an encoder's.
fn cache_bytes(workload: &Workload) -> Option<(u64, u64)> {
    let (decoder, step) = (Decoder::find(&workload.model.onnx.graph)?, workload.options.step?);
    let bytes = |parts: &[&Value]| {
        let tensors = workload.inputs.tensors.iter().filter(|tensor| parts.iter().any(|part| part.name == tensor.name));
        stats::sum(tensors.map(|it| it.shape.iter().product::<u64>() * it.element_type.size().unwrap_or(0) as u64))
    };
    let buffers = bytes(&decoder.cache);
    let own = if step.in_place { buffers / step.total_tokens() * step.past_tokens } else { buffers };
    Some((own, bytes(&decoder.encoder_cache)))
}
