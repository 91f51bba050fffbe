//! What a report's `llm` needs beside the profiles' times.

use wmk_analysis::graph::{self, Topology};
use wmk_analysis::inputs::{Decoder, length_axis};
use wmk_analysis::report::{Llm, Phase, Report};
use wmk_analysis::{judge, stats};
use wmk_onnx::Value;
use wmk_plugin_api::DeviceKind;

use super::Part;
use crate::run::{Variant, Workload};

/// `variants` has one for each profile.
pub fn describe(variants: &[&Variant], report: &mut Report) {
    let phases = || variants.iter().zip(&report.profiles).filter(|(variant, _)| variant.workload.part.is_some());
    let first = judge::llm::headline_profile(&report.profiles).or(phases().map(|(_, profile)| profile).next());
    let Some(first) = first else { return };
    let of_phase = |phase| {
        let stages = phases().filter(|(_, it)| it.phase == Some(phase) && judge::llm::same_provider(first, it));
        // Hosts with the same provider are told apart only where there are stages.
        Vec::from_iter(stages.take(if first.stage.is_some() { usize::MAX } else { 1 }))
    };
    // Where the stage with the cache failed, the others' sizes would mislead.
    let leads = |workload: &Workload| workload.part.as_ref().is_some_and(Part::leads);
    let has_decode = of_phase(Phase::Decode).iter().any(|(variant, _)| leads(&variant.workload));
    let stages = of_phase(if has_decode { Phase::Decode } else { Phase::Prefill });
    let workloads = || stages.iter().map(|(variant, _)| &*variant.workload);
    let Some(whole) = workloads().find(|it| leads(it)).and_then(|it| Some(&it.part.as_ref()?.whole)) else { return };
    let decoders = || workloads().filter_map(|workload| Decoder::find(&workload.model.onnx.graph));

    let shared_buffers = workloads().any(|workload| !workload.shared_buffers.is_empty());
    let [own_cache, others] = [0, 1].map(|kind| stats::sum(workloads().filter_map(cache_bytes).map(|it| it[kind])));
    let copy = if shared_buffers { 0 } else { own_cache };
    let weights = workloads().map(|workload| graph::multiplied_weight_bytes(&Topology::new(&workload.model.onnx)));
    let step_bytes =
        stats::sum_known(weights).filter(|_| has_decode).map(|it| stats::sum([it, own_cache, copy, others]));
    let needs_memory = step_bytes.is_some_and(|bytes| bytes > judge::llm::CPU_CACHE_BYTES);
    let ran_on_cpu = stages.iter().all(|(_, it)| it.live.is_some() && it.device.kind == Some(DeviceKind::Cpu));
    let schedule = whole.schedule;
    let llm = Llm {
        prompt_tokens: if whole.prefill.is_empty() { 0 } else { schedule.prompt_tokens },
        context: if whole.decode.is_empty() { 0 } else { schedule.decode.past_tokens },
        prompt_chunks: Some(schedule.chunks).filter(|&chunks| chunks > 1 && !whole.prefill.is_empty()),
        capacity: decoders().filter(Decoder::has_room).find_map(|decoder| decoder.fixed_rows()),
        can_generate: has_decode.then(|| decoders().all(|decoder| !decoder.grows())),
        weight_bytes: stats::sum_known(workloads().map(|workload| workload.describe().weight_bytes)),
        cache_bytes: own_cache.saturating_add(others),
        shared_buffers,
        step_bytes,
        memory_gb_per_s: (needs_memory && ran_on_cpu).then(|| stages[0].0.place.machine.memory_gb_per_s()).flatten(),
        ..Llm::default()
    };
    report.llm = Some(llm);
}

/// The bytes of the past tokens' keys and values, and those of the states and an encoder's, which don't grow.
fn cache_bytes(workload: &Workload) -> Option<[u64; 2]> {
    let (decoder, step) = (Decoder::find(&workload.model.onnx.graph)?, workload.options.step?);
    let bytes = |part: &Value, most_rows: u64| {
        let tensor = workload.inputs.tensors.iter().find(|tensor| tensor.name == part.name)?;
        let size = |(axis, &size): (usize, &u64)| if axis == length_axis(part) { size.min(most_rows) } else { size };
        Some(tensor.shape.iter().enumerate().map(size).product::<u64>() * tensor.element_type.size()? as u64)
    };
    let own = decoder.cache.iter().filter_map(|part| bytes(part, step.past_tokens));
    let others = decoder.states.iter().chain(&decoder.encoder_cache).filter_map(|part| bytes(part, u64::MAX));
    Some([stats::sum(own), stats::sum(others)])
}
