//! The headline of a language model: how soon the first token comes, how fast the rest do, and what holds them back.

use crate::report::{Llm, Phase, Profile};
use crate::stats::ratio;
use crate::units::{bytes, percent, significant};

/// Kernels that stream weights seldom reach more than 80% of a plain read's speed, so half of it is memory-bound.
const NEAR_MEMORY_SPEED: f64 = 0.5;

/// Gives each phase its rate, and fills in the headline from the first provider that has times.
pub fn summarize(llm: &mut Llm, profiles: &mut [Profile]) {
    for profile in profiles.iter_mut().filter(|profile| profile.phase.is_some() && !profile.device.emulated) {
        let tokens = if profile.phase == Some(Phase::Prefill) { llm.prompt_tokens } else { 1 };
        let batch = profile.model.as_ref().and_then(|model| model.batch_size()).unwrap_or(1);
        profile.tokens_per_s =
            profile.typical_latency_ns().and_then(|ns| ratio(tokens as f64 * batch as f64 * 1e9, ns));
    }
    let Some(first) = profiles.iter().find(|profile| profile.tokens_per_s.is_some()) else { return };
    let is_beside =
        |it: &&Profile| (&it.plugin, &it.device, &it.target) == (&first.plugin, &first.device, &first.target);
    let phase = |phase| profiles.iter().filter(is_beside).find(|profile| profile.phase == Some(phase));
    llm.time_to_first_token_ns = phase(Phase::Prefill).and_then(Profile::typical_latency_ns);
    llm.tokens_per_s = phase(Phase::Decode).and_then(|decode| decode.tokens_per_s);
    let decode = phase(Phase::Decode).filter(|decode| !decode.is_disturbed());
    (llm.decode_is_memory_bound, llm.decode_limit) = match decode.and_then(|decode| limit(llm, decode)) {
        Some((is_bound, evidence)) => (is_bound, Some(evidence)),
        None => (None, None),
    };
}

fn limit(llm: &Llm, decode: &Profile) -> Option<(Option<bool>, String)> {
    // With a profile, the operators' own traffic is known: a look-up reads one row of its table, not all of it.
    let profiled = decode.operators.iter().filter_map(|row| row.efficiency.as_ref()?.bytes).reduce(u64::saturating_add);
    let copies = if llm.shared_buffers { 1 } else { 2 };
    let moved = profiled
        .or(llm.weight_bytes.map(|weights| weights.saturating_add(llm.cache_bytes.saturating_mul(copies))))?
        as f64;
    let speed = ratio(moved, decode.typical_latency_ns()?)?;
    let traffic = format!("A decode step moves about {}, at {} GB/s", bytes(moved), significant(speed));
    let Some(memory) = llm.memory_gb_per_s else {
        return Some((
            None,
            format!("{traffic}. If that is over half of the device's memory bandwidth, memory holds it back."),
        ));
    };
    let is_bound = speed >= NEAR_MEMORY_SPEED * memory;
    let conclusion = match is_bound {
        true => "Memory traffic holds it back: narrower weights or a shorter context speed it up, and more cores don't",
        false => "Memory traffic is not what holds it back: look at its slowest operators",
    };
    let share = percent((speed / memory).min(1.0));
    Some((
        Some(is_bound),
        format!("{traffic}: {share} of the {} GB/s that this CPU reads. {conclusion}.", significant(memory)),
    ))
}
