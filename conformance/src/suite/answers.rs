//! Whether the samples give the figures that the plugin's author worked out by other means.

use std::collections::BTreeMap;
use std::path::PathBuf;

use wmk_plugin_api::SampleAnswer;

use super::captures::{Read, about};
use crate::bench::{Bench, Verdict};
use crate::check::Check;

pub fn check(bench: &mut Bench, samples: &[PathBuf], answers: &BTreeMap<String, SampleAnswer>, claims: &[Read]) {
    if bench.has_failed(Check::Probe) || bench.has_failed(Check::Import) {
        return;
    }
    let mut unchecked: BTreeMap<_, _> =
        samples.iter().map(|path| (path.file_name().unwrap_or_default().to_string_lossy(), path)).collect();
    let verdict =
        answers.iter().filter(|(_, answer)| **answer != SampleAnswer::default()).try_for_each(|(name, answer)| {
            let sample =
                unchecked.remove(name.as_str()).ok_or_else(|| format!("`{name}` has an answer, and is no sample"))?;
            compare(answer, claims.iter().filter(|read| read.capture == *sample)).map_err(about(sample))
        });
    if verdict.is_ok() && (samples.is_empty() || !unchecked.is_empty()) {
        let names: Vec<_> = unchecked.into_keys().collect();
        let which = if names.len() == samples.len() { "any sample".to_owned() } else { names.join(", ") };
        let reason = format!("unchecked: no answer is stated for {which}, so wrong units or lost rows would pass");
        bench.skip_one(Check::SampleAnswers, &reason);
    } else {
        bench.record(Check::SampleAnswers, verdict);
    }
}

fn compare<'a>(answer: &SampleAnswer, claims: impl Iterator<Item = &'a Read>) -> Verdict {
    let profiles: Vec<_> = claims.flat_map(|read| &read.answer.profiles).collect();
    let runs = profiles.iter().filter_map(|seen| seen.profile.runs.count).map(u64::from).sum();
    let operators = profiles.iter().flat_map(|seen| seen.profile.operators.iter().zip(&seen.costs));
    answer.check(runs, operators.map(|(operator, cost)| (&*operator.name, *cost)))
}
