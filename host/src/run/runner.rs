//! The one runner. It gives each variant a profile: a provider's from interleaved sessions, a chip's from its compiler.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use wmk_analysis::accuracy::findings::renew_advice;
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::judge::live;
use wmk_analysis::report::{Failure, Profile, Report};
use wmk_plugin_api::{Capability, DeviceKind, Tensor};

use super::accuracy::{self, Scrutiny};
use super::import::{Importer, ReadRun};
use super::rounds::{self, Counts, Series};
use super::session::{Pass, Session};
use super::{Environment, Variant, check, profile, quantise, reveal};
use crate::store::plugins::Plugin;
use crate::system::cleanup::Scratch;
use crate::system::threads::{self, lock};
use crate::worker::Plan;

/// Several variants share their runs out over this many rounds.
const ROUNDS: u32 = 4;
/// A variant that takes longer than this to compile is opened as seldom as can be.
const SLOW_COMPILE_NS: u64 = 10_000_000_000;

/// What to find out about each variant.
#[derive(Clone, Copy, Default)]
pub struct Orders<'a> {
    pub counts: Counts,
    /// Profiles each variant, and keeps its vendor's files in a folder of its own in this one.
    pub run_folder: Option<&'a Path>,
    pub scrutiny: Scrutiny,
}

/// Adds a profile or a failure to `report` for each variant, then what the models tell of them.
pub fn run(
    environment: &Environment,
    variants: &[Variant],
    orders: Orders,
    importer: &mut Importer,
    report: &mut Report,
) -> Result<()> {
    let scratch = Scratch::new()?;
    let all = time(environment, variants, orders, &scratch)?;
    let importer = Mutex::new(importer);
    let raw_dir = |variant| raw_dir(orders.run_folder.unwrap_or(scratch.path()), variant);
    let read = |plugin: &Plugin, raw_dir: &Path| lock(&importer).read_run(plugin, raw_dir);
    let timed = variants.iter().zip(all).collect();
    let outcomes = threads::map_in_lanes(
        timed,
        |(variant, _)| variant.place.hardware(),
        |(variant, series)| {
            let raw_dir = raw_dir(variant);
            match variant.place.chip {
                Some(_) => {
                    Ok((check::judged_profile(environment, variant, orders.scrutiny, &raw_dir, &read)?, Vec::new()))
                }
                None => finish(environment, variant, series, orders.run_folder.and(Some(&raw_dir)), &read),
            }
        },
    );
    let mut measured = Vec::new();
    for (variant, outcome) in variants.iter().zip(outcomes) {
        match outcome {
            Ok((profile, outputs)) => {
                report.profiles.push(profile);
                measured.push(accuracy::Measured { variant, outputs });
            }
            Err(error) => {
                let _ = std::fs::remove_dir_all(raw_dir(variant));
                fail(report, variant.label.clone(), error);
            }
        }
    }
    reveal::describe(environment, &Vec::from_iter(measured.iter().map(|it| it.variant)), report);
    report.profiles.iter_mut().for_each(check::forget_nodes_at_fault);
    if variants.iter().all(|variant| variant.place.chip.is_none()) {
        accuracy::compare_providers(environment, &measured, orders.scrutiny, report);
    }
    for (measured, profile) in measured.iter().zip(&mut report.profiles) {
        quantise::try_advice(environment, &measured.variant.workload, &mut profile.accuracy);
        profile.findings.edit(|all| renew_advice(profile.accuracy.as_ref(), all));
    }
    Ok(())
}

/// Records that a provider, target or model gave no result.
pub fn fail(report: &mut Report, subject: String, error: Error) {
    let message = format!("{subject} gave no result: {}", error.message);
    let advice = error.advice_or("`wmk doctor` shows what this machine can run.");
    report.overall.findings.push(codes::PROVIDER_FAILED.raise(message, advice));
    report.failures.push(Failure::new(subject, error));
}

/// Each variant's unprofiled sessions. A chip has none.
fn time(environment: &Environment, variants: &[Variant], orders: Orders, scratch: &Scratch) -> Result<Vec<Series>> {
    let has_rivals = variants.len() > 1;
    let shares = |(index, variant): (usize, &Variant)| {
        let mut whole = Pass::timed(orders.counts.warmup, orders.counts.iterations);
        whole.outputs_dir = has_rivals.then(|| scratch.folder(&index.to_string())).transpose()?;
        whole.plan.on_device = variant.place.plugin.manifest.can(Capability::DeviceTensors);
        if orders.run_folder.is_some() && variant.place.chip.is_none() {
            let most = profile::most_profiled_runs(environment, &variant.workload);
            whole.plan.most_iterations = whole.plan.most_iterations.min(most);
        }
        let rounds = match variant.place.device {
            _ if variant.place.chip.is_some() => 0,
            DeviceKind::Emulator => 1,
            _ if has_rivals => ROUNDS.min(orders.counts.iterations.unwrap_or(ROUNDS)),
            _ => 1,
        };
        Ok(Shares { whole, rounds })
    };
    let shares: Vec<Shares> = variants.iter().enumerate().map(shares).collect::<Result<_>>()?;
    let plan = |all: &[Series]| all.iter().zip(&shares).map(|(series, shares)| shares.next(series)).collect();
    Ok(rounds::interleave(environment, variants, plan))
}

/// How one variant's runs are shared out over rounds.
struct Shares {
    whole: Pass,
    rounds: u32,
}

impl Shares {
    /// The pass for the next round, if any runs are left.
    fn next(&self, series: &Series) -> Option<Pass> {
        match &series.sessions[..] {
            [] => (self.rounds > 0).then(|| self.opening()),
            [opening, later @ ..] => self.after(opening, later, profile::samples_ns(series).len() as u32),
        }
    }

    fn opening(&self) -> Pass {
        let mut pass = self.whole.clone();
        pass.plan.passes = self.rounds;
        pass.plan.iterations = pass.plan.iterations.map(|all| all.div_ceil(self.rounds));
        pass
    }

    /// Where the user gave no counts, the opening session's set the size of the others.
    fn after(&self, opening: &Session, later: &[Session], runs_done: u32) -> Option<Pass> {
        let runs_wanted = self.whole.plan.iterations.unwrap_or(opening.measured.samples_ns.len() as u32 * self.rounds);
        let runs_left = runs_wanted.checked_sub(runs_done).filter(|&left| left > 0)?;
        // The opening session may have filled a cache, so only a later one shows what opening costs.
        let is_slow_to_open = later.last().is_some_and(|session| session.opened.compile_ns > Some(SLOW_COMPILE_NS));
        let rounds_left = if is_slow_to_open { 1 } else { self.rounds.saturating_sub(1 + later.len() as u32).max(1) };
        let mut pass = Pass { outputs_dir: None, ..self.whole.clone() };
        pass.plan.warmup = Some(opening.measured.warmup_ns.len() as u32);
        pass.plan.iterations = Some(runs_left.div_ceil(rounds_left));
        Some(pass)
    }
}

/// Such as `qnn-npu`, `onnxruntime-cpu-decode` or `lunar-lake`.
fn raw_dir(run_folder: &Path, Variant { label, workload, place }: &Variant) -> PathBuf {
    let name = match place.chip {
        Some(_) => label.clone(),
        None => {
            let host = place.shown_host.as_ref().map(|host| format!("-{host}")).unwrap_or_default();
            let provider = place.other.as_ref().map_or(&place.plugin.manifest.name, |other| &other.names[0]);
            workload.label(&format!("{provider}-{}{host}", place.device))
        }
    };
    run_folder.join(name.replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "-"))
}

/// Profiles a variant that has been timed, if it has a `raw_dir`. Returns its outputs too.
fn finish(
    environment: &Environment,
    variant: &Variant,
    mut plain: Series,
    raw_dir: Option<&Path>,
    read: ReadRun,
) -> Result<(Profile, Vec<Tensor>)> {
    plain.failure.take().map_or(Ok(()), Err)?;
    let first = &plain.sessions.first().ok_or_else(|| Error::failed("it was interrupted"))?.measured;
    let outputs = first.outputs.clone();
    let samples = profile::samples_ns(&plain);
    let pass = Pass::timed(Some(first.warmup_ns.len() as u32), Some(samples.len() as u32));
    let profiled =
        raw_dir.map(|it| profile::run_profiled(environment, variant, &plain, pass.clone(), it, read)).transpose()?;

    // A profiled pass that beats the unprofiled one shows that the latter was slowed by something unseen.
    let was_beaten =
        profiled.as_ref().is_some_and(|it| live::is_profiled_faster(&samples, &profile::samples_ns(&it.series)));
    if was_beaten && plain.disturbance().is_some_and(|it| !it.is_disturbed) {
        let mut again = Series { repeats: plain.repeats + 1, ..Series::default() };
        let plan = Plan { on_device: !first.on_device_ns.is_empty(), ..pass.plan };
        again.run(environment, variant, &Pass { plan, ..pass }, Session::is_disturbed);
        plain = if again.sessions.is_empty() { plain } else { again };
    }
    Ok((profile::combine(variant, &plain, profiled), outputs))
}
