//! The headline of `--llm`.

use super::cell;
use crate::judge::llm::{headline_profile, own_ns};
use crate::render::document::{Column, Document, Table};
use crate::report::{Llm, Phase, Profile, Report};
use crate::units::{bytes, exact, percent, plural, significant, time};

pub fn headline(document: &mut Document, report: &Report) {
    let Some(llm) = &report.llm else { return };
    let timed = headline_profile(&report.profiles);
    let basis = timed.filter(|profile| profile.device.simulated).map(|_| "simulated".to_owned());
    let is_elsewhere = |first: &Profile, it: &Profile| {
        it.label != first.label && it.phase == first.phase && it.component == first.component
    };
    let provider = timed.filter(|first| report.profiles.iter().any(|it| is_elsewhere(first, it)));
    let provider = provider.and_then(|it| it.target.as_ref().or(it.live.as_ref().map(|live| &live.provider)));
    let remarks = || basis.clone().into_iter().chain(provider.map(|name| format!("on {name}")));
    let has = |phase| report.profiles.iter().any(|profile: &Profile| profile.phase == Some(phase));

    if has(Phase::Prefill) {
        let figure = llm.time_to_first_token_ns.map(|ns| format!("{} to the first token", time(ns)));
        let prompt = format!("a prompt of {}", plural(llm.prompt_tokens, "token"));
        let chunks = llm.prompt_chunks.map(|count| format!("in {}", plural(count, "chunk")));
        document.fact("Prefill", figure.into_iter().chain([prompt]).chain(chunks).chain(remarks()));
    }
    if has(Phase::Decode) {
        let figure = llm.tokens_per_s.map(|rate| format!("{} tokens/s", significant(rate)));
        let context = format!("a context of {}", plural(llm.context, "token"));
        let capacity = llm.capacity.map(|tokens| format!("room for {}", exact(tokens)));
        document.fact("Decode", figure.into_iter().chain([context]).chain(capacity).chain(remarks()));
    }
    document.fact("Memory", memory_phrases(llm));
    document.fact("Limit", llm.decode_limit.clone());
    stages(document, &report.profiles);
}

fn stages(document: &mut Document, profiles: &[Profile]) {
    let timed = profiles.iter().filter_map(|profile| Some((profile, profile.stage.as_ref()?, own_ns(profile)?)));
    let timed: Vec<_> = timed.collect();
    if timed.is_empty() {
        return;
    }
    let numbers = ["Runs", "Each", "In all", "Of its phase"].map(Column::number);
    let mut table = Table::new([Column::name("Stage")].into_iter().chain(numbers));
    for (profile, stage, ns) in timed {
        let each = cell(profile.typical_latency_ns(), time);
        table.row([profile.label.clone(), exact(stage.runs), each, time(ns), cell(stage.share, percent)]);
    }
    document.table(table);
}

fn memory_phrases(llm: &Llm) -> impl Iterator<Item = String> {
    let update = if llm.shared_buffers { "updated in place" } else { "copied at each step" };
    let weights = llm.weight_bytes.map(|size| format!("weights {}", bytes(size as f64)));
    weights.into_iter().chain([format!("KV cache {}, {update}", bytes(llm.cache_bytes as f64))])
}
