//! What only a live run can show: whether the machine disturbed it, and what profiling cost.

use wmk_plugin_api::Finding;

use crate::report::{BudgetKind, BudgetPart, Disturbance, Latency, Nanos, Profile};
use crate::units::{percent, significant, time};
use crate::{codes, stats};

/// Other work disturbs a pass when it takes this share of the cores. Runtimes split an operator evenly over all cores,
/// so one that is held up delays the rest.
const BUSY_SHARE: f64 = 0.1;
/// An idle desktop's own chores stay under this many cores.
const IDLE_CORES: f64 = 0.25;
/// On a quiet machine, the ends of a pass and a profiled pass stay well within these of the median.
const DRIFT: f64 = 0.25;
const PROFILED_FASTER: f64 = 0.15;
/// Drift needs a median for each third of a pass, and a pass long enough for the CPU's clock to have settled.
const FEWEST_RUNS_FOR_DRIFT: usize = 12;
const SHORTEST_PASS_NS: u64 = 200_000_000;
/// Two quiet processes that run one model differ by about this much.
const BETWEEN_SESSIONS: f64 = 0.03;
/// Operators overlap on a few streams or threads at most, so they can't add up to this many times their run.
const IMPOSSIBLE_FACTOR: f64 = 16.0;

/// Judges one pass by what else ran during it, in cores, and by its runs.
pub fn assess(cores: u32, other_cores: Option<f64>, stolen_cores: Option<f64>, samples_ns: &[u64]) -> Disturbance {
    let drift = drift(samples_ns);
    let is_disturbed =
        is_busy(cores, other_cores.unwrap_or(0.0) + stolen_cores.unwrap_or(0.0)) || drift.is_some_and(is_drifting);
    Disturbance { is_disturbed, other_cores, stolen_cores, cores, drift, ..Disturbance::default() }
}

/// Whether this much other work disturbs a run on `cores`.
pub fn is_busy(cores: u32, taken_cores: f64) -> bool {
    taken_cores > IDLE_CORES.max(BUSY_SHARE * f64::from(cores))
}

fn is_drifting(drift: f64) -> bool {
    (1.0 + drift).ln().abs() > DRIFT.ln_1p()
}

fn drift(samples_ns: &[u64]) -> Option<f64> {
    let is_long =
        samples_ns.len() >= FEWEST_RUNS_FOR_DRIFT && stats::sum(samples_ns.iter().copied()) >= SHORTEST_PASS_NS;
    let third = is_long.then_some(samples_ns.len() / 3)?;
    let [first, last] =
        [&samples_ns[..third], &samples_ns[samples_ns.len() - third..]].map(|runs| stats::median(&mut runs.to_vec()));
    Some(stats::ratio(last?, first?)? - 1.0)
}

/// Whether a profiled pass beat the unprofiled one by more than chance. Very short runs gain from a warmer cache alone.
pub fn is_profiled_faster(plain_ns: &[u64], profiled_ns: &[u64]) -> bool {
    let [plain, profiled] = [plain_ns, profiled_ns].map(|runs| stats::median(&mut runs.to_vec()).unwrap_or(0.0));
    profiled < plain * (1.0 - PROFILED_FASTER) && stats::sum(plain_ns.iter().copied()) >= SHORTEST_PASS_NS
}

/// The worst of each figure over several passes.
pub fn worst<'a>(passes: impl IntoIterator<Item = &'a Disturbance>) -> Option<Disturbance> {
    let larger = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).max_by(|a, b| a.abs().total_cmp(&b.abs()));
    passes.into_iter().cloned().reduce(|a, b| Disturbance {
        is_disturbed: a.is_disturbed || b.is_disturbed,
        other_cores: larger(a.other_cores, b.other_cores),
        stolen_cores: larger(a.stolen_cores, b.stolen_cores),
        cores: a.cores,
        drift: larger(a.drift, b.drift),
        profiled_was_faster: a.profiled_was_faster || b.profiled_was_faster,
        repeats: a.repeats + b.repeats,
    })
}

pub fn busy_machine(it: &Disturbance) -> Option<Finding> {
    let taken = |cores: Option<f64>| cores.filter(|&cores| cores > IDLE_CORES / 2.0).map(significant);
    let signs = [
        taken(it.other_cores).map(|cores| format!("other programs kept {cores} of {} cores busy", it.cores)),
        taken(it.stolen_cores).map(|cores| format!("other virtual machines took {cores} of {} cores", it.cores)),
        it.drift.filter(|&drift| is_drifting(drift)).map(|drift| {
            format!(
                "runs got {} {} within one pass",
                percent(drift.abs()),
                if drift > 0.0 { "slower" } else { "faster" }
            )
        }),
        it.profiled_was_faster.then(|| "the profiled runs were faster than the unprofiled ones".to_owned()),
    ];
    let signs = signs.into_iter().flatten().collect::<Vec<_>>().join(", and ");
    let message = format!("The machine was busy: {signs}. The times are unreliable, and no advice rests on them.");
    let advice = "Close other programs, use mains power, and run again.";
    it.is_disturbed.then(|| codes::BUSY_MACHINE.raise(message, advice))
}

/// Works out what profiling added to a live run, and gives that a line of its own in the budget.
pub fn account_for_profiling(profile: &mut Profile) {
    let is_disturbed = profile.is_disturbed();
    let (Some(live), Some(latency)) = (&mut profile.live, &profile.latency_ns) else { return };
    let Some((profiled, plain)) = live.profiled_p50_ns.zip(latency.p50.filter(|&plain| plain > 0.0)) else { return };
    let overhead = profiled / plain - 1.0;
    live.profiling_overhead = (!is_disturbed).then_some(overhead.max(0.0));
    live.overhead_within_noise = !is_disturbed && overhead <= noise(latency);
    let Some(budget) = profile.budget.as_mut().filter(|_| !is_disturbed && !live.overhead_within_noise) else { return };

    let is_between =
        |kind| matches!(kind, BudgetKind::DispatchOverhead | BudgetKind::Waiting | BudgetKind::Unaccounted);
    let between: Nanos = budget.parts.iter().filter(|part| is_between(part.kind)).map(|part| part.time_ns).sum();
    let added = budget.total_ns.as_f64() * (1.0 - plain / profiled);
    let Some(fraction) = stats::ratio(added, between.as_f64()) else { return };
    let mut profiling = Nanos::ZERO;
    for part in budget.parts.iter_mut().filter(|part| is_between(part.kind)) {
        let taken = Nanos((part.time_ns.as_f64() * fraction) as u64).min(part.time_ns);
        part.time_ns -= taken;
        profiling += taken;
    }
    budget.parts.push(BudgetPart { kind: BudgetKind::Profiling, time_ns: profiling, share: 0.0 });
    budget.parts.retain(|part| part.time_ns > Nanos::ZERO || part.kind == BudgetKind::Unaccounted);
    budget.parts.sort_by_key(|part| part.kind);
    budget.parts.iter_mut().for_each(|part| part.share = part.time_ns.share_of(budget.total_ns).unwrap_or(0.0));
}

/// The range of the middle half of the runs, over their median.
fn noise(latency: &Latency) -> f64 {
    let quartiles = stats::percentiles(&mut latency.samples.clone(), [0.25, 0.5, 0.75]);
    quartiles.and_then(|[low, median, high]| stats::ratio(high - low, median)).unwrap_or(0.0).max(BETWEEN_SESSIONS)
}

/// Holds a plugin's times against wmk's own clock. `wall_ns` is the time that wmk saw `samples_ns` take.
pub fn check_clock(samples_ns: &[u64], wall_ns: Nanos, requests_in_flight: u32) -> Option<Finding> {
    let stated = stats::sum(samples_ns.iter().copied()) as f64 / f64::from(requests_in_flight.max(1));
    let is_plausible = wmk_plugin_api::is_plausible_elapsed(stated, wall_ns.as_f64(), samples_ns.len());
    let message = format!("The plugin says that the runs took {}, and wmk's own clock says {}.", time(stated), wall_ns);
    (!is_plausible).then(|| codes::IMPLAUSIBLE_TIMES.raise(message, REPORT_IT))
}

const REPORT_IT: &str =
    "Don't rely on these times. `wmk conformance PLUGIN --live` shows the plugin's author what to mend.";

/// Holds the operators' times against the profiled runs that they came from.
pub fn check_totals(profile: &Profile) -> Option<Finding> {
    let run = profile.live.as_ref()?.profiled_p50_ns.filter(|_| !profile.device.emulated)?;
    let operators = profile
        .operators
        .iter()
        .filter_map(|row| row.time_ns.as_ref())
        .map(|time| time.per_run)
        .reduce(|a, b| a + b)?;
    let message = format!("The operators add up to {} in a run that took {}.", time(operators), time(run));
    (operators > IMPOSSIBLE_FACTOR * run).then(|| codes::IMPLAUSIBLE_TIMES.raise(message, REPORT_IT))
}
