//! The headline of `--llm`.

use crate::render::document::Document;
use crate::report::{Llm, Phase, Profile, Report};
use crate::units::{bytes, plural, significant, time};

pub fn headline(document: &mut Document, report: &Report) {
    let Some(llm) = &report.llm else { return };
    let timed = crate::judge::llm::headline_profile(&report.profiles);
    let basis = timed.filter(|profile| profile.device.simulated).map(|_| "simulated".to_owned());
    let provider = timed.filter(|_| report.profiles.iter().filter(|it| it.phase.is_some()).count() > 2);
    let provider = provider.and_then(|it| it.target.as_ref().or(it.live.as_ref().map(|live| &live.provider)));
    let remarks = || basis.clone().into_iter().chain(provider.map(|name| format!("on {name}")));
    let has = |phase| report.profiles.iter().any(|profile: &Profile| profile.phase == Some(phase));

    if has(Phase::Prefill) {
        let figure = llm.time_to_first_token_ns.map(|ns| format!("{} to the first token", time(ns)));
        let prompt = format!("a prompt of {}", plural(llm.prompt_tokens, "token"));
        document.fact("Prefill", figure.into_iter().chain([prompt]).chain(remarks()));
    }
    if has(Phase::Decode) {
        let figure = llm.tokens_per_s.map(|rate| format!("{} tokens/s", significant(rate)));
        let context = format!("a context of {}", plural(llm.context, "token"));
        document.fact("Decode", figure.into_iter().chain([context]).chain(remarks()));
    }
    document.fact("Memory", memory_phrases(llm));
    document.fact("Limit", llm.decode_limit.clone());
}

fn memory_phrases(llm: &Llm) -> impl Iterator<Item = String> {
    let update = if llm.shared_buffers { "updated in place" } else { "copied at each step" };
    let weights = llm.weight_bytes.map(|size| format!("weights {}", bytes(size as f64)));
    weights.into_iter().chain([format!("KV cache {}, {update}", bytes(llm.cache_bytes as f64))])
}
