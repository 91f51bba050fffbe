//! The headline of a language model: how soon the first token comes, how fast the rest do, and what holds them back.

use wmk_plugin_api::DeviceKind;

use crate::report::{Llm, Phase, Profile};
use crate::stats::ratio;
use crate::units::{bytes, percent, significant};

/// Kernels that stream weights seldom reach more than 80% of a plain read's speed, so half of it is memory-bound.
const NEAR_MEMORY_SPEED: f64 = 0.5;
/// The last-level cache of a laptop's CPU holds about this much.
pub const CPU_CACHE_BYTES: u64 = 16 << 20;

/// Gives each phase its rate and each stage its share, and fills in the headline from the first provider with times.
pub fn summarize(llm: &mut Llm, profiles: &mut [Profile]) {
    let totals: Vec<Option<f64>> = profiles.iter().map(|profile| phase_ns(profile, profiles)).collect();
    for (profile, total) in profiles.iter_mut().zip(totals) {
        let tokens = if profile.phase == Some(Phase::Prefill) { llm.prompt_tokens } else { 1 };
        let batch = profile.model.as_ref().and_then(|model| model.batch_size()).unwrap_or(1);
        profile.tokens_per_s = total.and_then(|ns| ratio(tokens as f64 * batch as f64 * 1e9, ns));
        let share = own_ns(profile).zip(total).and_then(|(own, total)| ratio(own, total));
        profile.stage.iter_mut().for_each(|stage| stage.share = share);
    }
    let Some(first) = headline_profile(profiles) else { return };
    let phase = |phase| profiles.iter().find(|it| it.phase == Some(phase) && leads(it) && same_provider(first, it));
    llm.time_to_first_token_ns = phase(Phase::Prefill).and_then(|prefill| phase_ns(prefill, profiles));
    llm.tokens_per_s = phase(Phase::Decode).and_then(|decode| decode.tokens_per_s);
    let limit = phase(Phase::Decode).and_then(|decode| limit(llm, decode, phase_ns(decode, profiles)?));
    let (is_bound, evidence) = limit.unzip();
    llm.decode_is_memory_bound = is_bound.flatten();
    llm.decode_limit = evidence;
}

/// A phase on the provider or target that the headline speaks of.
pub fn headline_profile(profiles: &[Profile]) -> Option<&Profile> {
    profiles.iter().find(|profile| leads(profile) && own_ns(profile).is_some())
}

pub fn same_provider(a: &Profile, b: &Profile) -> bool {
    match (&a.stage, &b.stage) {
        (Some(a), Some(b)) => a.place == b.place,
        _ => (&a.plugin, a.device.kind, &a.target) == (&b.plugin, b.device.kind, &b.target),
    }
}

/// Whether it ran where the user asked, and so can speak for its phase.
fn leads(profile: &Profile) -> bool {
    profile.stage.as_ref().is_none_or(|stage| !stage.is_for_cpu)
}

/// The time of all its runs in its phase.
pub fn own_ns(profile: &Profile) -> Option<f64> {
    let latency = profile.typical_latency_ns().filter(|_| profile.phase.is_some() && !profile.device.emulated)?;
    Some(latency * profile.stage.as_ref().map_or(1, |stage| stage.runs) as f64)
}

/// The time of the whole phase that `profile` is a part of. None if a stage has none.
fn phase_ns(profile: &Profile, all: &[Profile]) -> Option<f64> {
    let Some(stage) = &profile.stage else { return own_ns(profile) };
    let stages = all.iter().filter(|it| it.phase == profile.phase && same_provider(profile, it));
    let times: Vec<f64> = stages.filter_map(own_ns).collect();
    (times.len() as u64 == stage.count).then(|| times.iter().sum())
}

/// Whether memory traffic holds the step back, if that can be told, and the evidence.
fn limit(llm: &Llm, decode: &Profile, step_ns: f64) -> Option<(Option<bool>, String)> {
    let moved = llm.step_bytes?;
    let speed = ratio(moved as f64, step_ns)?;
    let traffic = format!("A decode step moves about {}", bytes(moved as f64));
    let rate = format!("{traffic}, at {} GB/s", significant(speed));
    let (is_bound, evidence) = match llm.memory_gb_per_s {
        _ if decode.device.kind == Some(DeviceKind::Cpu) && moved <= CPU_CACHE_BYTES => {
            (Some(false), format!("{traffic}, which fits in a CPU's caches. Memory traffic is not what holds it back."))
        }
        _ if decode.is_disturbed() => {
            (None, format!("{traffic}. The machine was too busy to tell whether memory traffic holds it back."))
        }
        None => (
            None,
            format!("{rate}. If that is over half of the device's memory bandwidth, memory traffic holds it back."),
        ),
        Some(memory) => {
            let is_bound = speed >= NEAR_MEMORY_SPEED * memory;
            let conclusion = match is_bound {
                true if llm.cache_bytes > moved / 2 => "Memory traffic holds it back: a shorter context speeds it up",
                true => "Memory traffic holds it back: narrower weights speed it up",
                false => "Memory traffic is not what holds it back: look at its slowest operators",
            };
            let share = percent((speed / memory).min(1.0));
            (
                Some(is_bound),
                format!("{rate}: {share} of the {} GB/s that this CPU reads. {conclusion}.", significant(memory)),
            )
        }
    };
    Some((is_bound, evidence))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Latency;

    /// A decode step of 10 ms that moves 100 MB, which is 10 GB/s.
    fn summarized(memory_gb_per_s: Option<f64>, emulated: bool) -> Llm {
        let latency_ns = Some(Latency { p50: Some(1e7), ..Latency::default() });
        let mut decode = Profile { phase: Some(Phase::Decode), latency_ns, ..Profile::default() };
        decode.device.emulated = emulated;
        let mut llm = Llm { step_bytes: Some(100_000_000), memory_gb_per_s, ..Llm::default() };
        summarize(&mut llm, &mut [decode]);
        llm
    }

    #[test]
    fn decode_is_memory_bound_from_half_of_the_measured_speed() {
        let verdicts = [Some(19.0), Some(21.0), None].map(|memory| summarized(memory, false).decode_is_memory_bound);
        assert_eq!(verdicts, [Some(true), Some(false), None]);
        assert!(summarized(Some(40.0), false).decode_limit.unwrap().contains("10.0 GB/s: 25.0% of the 40.0 GB/s"));
    }

    #[test]
    fn an_emulator_gives_no_headline() {
        assert_eq!([false, true].map(|emulated| summarized(None, emulated).tokens_per_s), [Some(100.0), None]);
    }
}
