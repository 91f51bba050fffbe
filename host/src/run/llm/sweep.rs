//! A sweep's setting of a language model has a run for each stage of each phase. This adds them up.

use wmk_analysis::report::{Phase, Sweep};
use wmk_analysis::stats;

use crate::run::sweep::Candidate;

/// `rounds_ns` has each candidate's latency in each round. A setting's own rounds become those of its whole phase.
pub fn add_up(candidates: &[Candidate], rounds_ns: &[Vec<f64>], sweep: &mut Sweep) {
    for main in candidates.iter().filter(|it| it.is_main && it.variant.workload.part.is_some()) {
        let of_phase = |phase: Option<Phase>| {
            let stages = candidates.iter().zip(rounds_ns).filter(|(it, _)| it.index == main.index);
            let stages = stages.filter_map(|(it, rounds)| Some((it.variant.workload.part.as_ref()?, rounds)));
            let stages = stages.filter(|(part, _)| Some(part.phase) == phase);
            let totals = stages.map(|(part, rounds)| Vec::from_iter(rounds.iter().map(|ns| ns * part.runs() as f64)));
            totals.reduce(|sums, next| sums.iter().zip(next).map(|(sum, ns)| sum + ns).collect()).unwrap_or_default()
        };
        let median = |phase| stats::median(&mut Vec::from_iter(of_phase(Some(phase)).into_iter().map(|ns| ns as u64)));
        let batch = main.variant.workload.describe().batch_size().unwrap_or(1).max(1) as f64;
        let setting = &mut sweep.settings[main.index];
        setting.time_to_first_token_ns = median(Phase::Prefill);
        setting.tokens_per_s = median(Phase::Decode).and_then(|ns| stats::ratio(batch * 1e9, ns));
        if main.variant.workload.part.as_ref().is_some_and(|part| part.whole.is_staged()) {
            setting.rounds_ns = of_phase(main.variant.workload.phase);
            setting.sample_rounds_ns = setting.rounds_ns.iter().map(|ns| ns / batch).collect();
        }
    }
}
