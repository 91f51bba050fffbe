//! Measures the settings of a sweep, or asks a compiler's simulator for them.

use std::time::Instant;

use wmk_analysis::accuracy::goal::Agreement;
use wmk_analysis::accuracy::{Goal, describe as describe_error, judge};
use wmk_analysis::codes;
use wmk_analysis::compare::sweep::review;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::prose::listed;
use wmk_analysis::report::{Fit, Nanos, Profile, Report, Setting, Sweep};
use wmk_plugin_api::{Device, FallbackCause, Finding};

use super::import;
use super::rounds::{self, Counts, Series};
use super::session::{Pass, Session};
use super::{Environment, Variant, Workload, accuracy, check, llm, providers};
use crate::system::cleanup::{self, Scratch};

/// What plugins call an option that their runtime ignores.
const UNKNOWN_OPTION: &str = "unknown_option";

/// A setting that can run, with its index in the sweep.
pub struct Candidate<'a> {
    pub index: usize,
    pub variant: Variant<'a>,
    /// It can be the best only if it meets these.
    pub goals: Vec<Goal>,
    /// A language model's setting has a candidate for each stage of each phase. The last describes it, and is judged.
    pub is_main: bool,
}

pub fn measure(environment: &Environment, candidates: &[Candidate], counts: Counts, sweep: &mut Sweep) -> Result<()> {
    let variants: Vec<Variant> = candidates.iter().map(|candidate| candidate.variant.clone()).collect();
    // One try of each sizes its rounds, gives its compile time, and is all that the emulator gets.
    let tried = rounds::interleave(environment, &variants, |all| {
        all.iter().map(|it| it.sessions.is_empty().then(Pass::trial)).collect()
    });
    for (candidate, series) in candidates.iter().zip(&tried) {
        let setting = &mut sweep.settings[candidate.index];
        setting.provider = Some(candidate.variant.place.label.clone());
        setting.machine = Some(candidate.variant.place.machine.describe());
        setting.failure = setting.failure.take().or(series.failure.as_ref().map(Error::to_string));
        if let Some(session) = series.sessions.first() {
            describe(setting, session);
            warn_of_open_shapes(sweep, &candidate.variant, &session.opened.device);
            let Variant { workload, place, .. } = &candidate.variant;
            add_findings(
                sweep,
                [&session.opened.findings[..], &workload.findings_of_a_run(), &place.findings].concat(),
            );
        }
    }
    variants.iter().take(1).try_for_each(|variant| refuse_ignored_keys(sweep, &variant.workload))?;
    for (candidate, _) in candidates.iter().zip(&tried).filter(|(it, series)| it.is_main && !series.sessions.is_empty())
    {
        judge_outputs(environment, &candidate.variant, &candidate.goals, &mut sweep.settings[candidate.index]);
    }

    let started = Instant::now();
    let all = rounds::interleave(environment, &variants, |all| {
        record(candidates, all, sweep);
        let done = all.iter().map(|series| series.sessions.len()).max().unwrap_or(0);
        let is_unsettled = counts.rounds.is_none() && review(&mut sweep.settings, started.elapsed().as_secs_f64());
        let goes_on = is_unsettled || counts.rounds.is_some_and(|wanted| done < wanted as usize);
        let next = |(candidate, tried): (&Candidate, &Series)| {
            let setting = &sweep.settings[candidate.index];
            let run_ns = tried
                .sessions
                .first()
                .filter(|_| goes_on && !setting.stopped_early && !setting.device.emulated)?
                .median_ns();
            Some(counts.short_pass(run_ns))
        };
        candidates.iter().zip(&tried).map(next).collect()
    });
    record(candidates, &all, sweep);

    let is_busy = all
        .iter()
        .any(|series| series.sessions.iter().filter(|it| it.is_disturbed()).count() * 4 > series.sessions.len());
    let message = "The machine was busy during the rounds. That fell on all settings alike, but it makes their times too \
                   high, and favours those that use fewer cores.";
    sweep
        .findings
        .extend(is_busy.then(|| codes::BUSY_MACHINE.raise(message, "Close other programs, and sweep again.")));
    let message = "Emulated settings show placement and output error. Their times say nothing, and rank nothing.";
    let is_emulated = sweep.settings.iter().any(|setting| setting.device.emulated);
    sweep.findings.extend(is_emulated.then(|| codes::EMULATED.raise(message, "Measure speed on the device itself.")));
    Ok(())
}

fn describe(setting: &mut Setting, Session { opened, measured, .. }: &Session) {
    setting.device = opened.device.clone();
    setting.peak_memory_bytes = measured.peak_memory_bytes;
    setting.compile_ns = opened.compile_ns.map(Nanos);
    setting.compile_cached = opened.compile_cached;
    let fallbacks =
        opened.placement.as_ref().map(|it| it.fallbacks.iter().filter(|node| node.cause != FallbackCause::Boundary));
    setting.fallbacks = fallbacks.map(|nodes| nodes.count() as u64);
}

/// Holds a setting's outputs against those of the model as it was given, on the CPU.
fn judge_outputs(environment: &Environment, variant: &Variant, goals: &[Goal], setting: &mut Setting) {
    let reference = accuracy::reference_for(environment, variant).transpose().filter(|_| !cleanup::is_interrupted());
    let compared = reference.map(|it| it.and_then(|(_, it)| accuracy::compare_outputs(environment, &it, variant)));
    match compared {
        Some(Ok(accuracy)) => {
            setting.sqnr_db = judge::gravest(&accuracy).and_then(|(output, _)| output.sqnr_db);
            // A detector that finds other boxes, or a number of them, gives outputs of another shape.
            let unpaired = accuracy.outputs.iter().find(|output| output.problem.is_some() && !output.blank);
            let unpaired = unpaired.filter(|output| output.problem.as_deref().is_some_and(|it| it.contains("shape")));
            let of_shape =
                unpaired.map(|output| format!("the output `{}` differs: {}", output.name, describe_error(output)));
            let miss = goals.iter().find_map(|goal| goal.judge(&accuracy).err());
            setting.agreement = Agreement::of(&accuracy).map(|agreement| agreement.share);
            setting.broken = judge::breakage(&accuracy).or(of_shape).or(miss);
        }
        Some(Err(error)) if !goals.is_empty() => {
            setting.broken = Some(format!("its outputs were not compared: {error}"))
        }
        Some(Err(error)) => tracing::warn!("the outputs of {} were not compared: {error}", variant.label),
        None => {}
    }
}

/// A key that is no dimension goes to the provider. If that ignores it too, every value would measure the same thing.
fn refuse_ignored_keys(sweep: &Sweep, workload: &Workload) -> Result<()> {
    let is_ignored = |key: &&String| {
        let sign = format!("no option `{key}`");
        sweep.findings.iter().any(|finding| finding.code == UNKNOWN_OPTION && finding.message.contains(&sign))
    };
    // One provider may know what another doesn't.
    let Some(key) = sweep.varied.iter().find(is_ignored).filter(|_| !sweep.varied.iter().any(|key| key == "ep")) else {
        return Ok(());
    };
    let dimensions = Vec::from_iter(workload.dims().into_keys());
    let error =
        Error::usage(format!("--vary {key}: that is neither a dimension of the model nor an option of the provider"));
    Err(match &dimensions[..] {
        [] => error.advise("Check its spelling. The model has no dynamic dimension."),
        names => error.advise(format!("Check its spelling. The model's dynamic dimensions: {}", listed(names))),
    })
}

fn record(candidates: &[Candidate], all: &[Series], sweep: &mut Sweep) {
    for (candidate, series) in candidates.iter().zip(all) {
        let setting = &mut sweep.settings[candidate.index];
        let batch = candidate.variant.workload.describe().batch_size().unwrap_or(1).max(1) as f64;
        // Where runs follow one another, the median resists an outlier better than the mean interval does.
        let interval =
            |it: &Session| if it.opened.requests_in_flight > Some(1) { it.interval_ns() } else { it.median_ns() };
        setting.rounds_ns = series.medians_ns();
        setting.sample_rounds_ns = series.sessions.iter().map(|session| interval(session) / batch).collect();
        setting.failure = setting.failure.take().or(series.failure.as_ref().map(Error::to_string));
    }
    llm::sweep::add_up(candidates, &Vec::from_iter(all.iter().map(Series::medians_ns)), sweep);
}

/// Says once that an NPU takes the model only at sizes that wmk chose.
fn warn_of_open_shapes(sweep: &mut Sweep, variant: &Variant, device: &Device) {
    let mut profile = Profile { device: device.clone(), ..Profile::default() };
    variant.workload.note_fixed_shapes(&mut profile);
    if !profile.caveats.is_empty() && !sweep.findings.iter().any(|finding| codes::NEEDS_FIXED_SHAPES.is(finding)) {
        sweep.findings.extend(profile.findings);
    }
}

fn add_findings(sweep: &mut Sweep, findings: Vec<Finding>) {
    for finding in findings {
        if !sweep.findings.contains(&finding) {
            sweep.findings.push(finding);
        }
    }
}

/// Compiles each candidate once: a simulator's estimate repeats exactly.
pub fn estimate(environment: &Environment, candidates: &[Candidate], sweep: &mut Sweep) -> Result<()> {
    let scratch = Scratch::new()?;
    let read = import::plain_reader(environment);
    let mut estimates = vec![Vec::new(); candidates.len()];
    for (position, candidate) in candidates.iter().enumerate().take_while(|_| !cleanup::is_interrupted()) {
        let Candidate { index, variant, goals, is_main } = candidate;
        let setting = &mut sweep.settings[*index];
        setting.provider = Some(variant.place.label.clone());
        let profile = match check::profile(environment, variant, &scratch.folder(&position.to_string())?, &read) {
            Ok(profile) => profile,
            Err(error) => {
                setting.failure = Some(error.to_string()).filter(|_| !cleanup::is_interrupted());
                continue;
            }
        };
        let compiled = profile.compiled.clone().unwrap_or_default();
        let batch = variant.workload.describe().batch_size().unwrap_or(1).max(1);
        setting.device = profile.device.clone();
        setting.fit = setting.fit.max(Some(compiled.fit));
        setting.failure = setting.failure.take().or(compiled.refusal);
        setting.compile_ns = compiled.compile_ns;
        setting.compile_cached = compiled.cached;
        let fallbacks = (compiled.fit != Fit::Refused).then(|| profile.unplanned_fallbacks().len() as u64);
        setting.fallbacks = setting.fallbacks.max(fallbacks);
        estimates[position].extend(profile.typical_latency_ns());
        setting.rounds_ns.clone_from(&estimates[position]);
        setting.sample_rounds_ns = setting.rounds_ns.iter().map(|ns| ns / batch as f64).collect();
        let mut report = Report { profiles: vec![profile], ..Report::new() };
        wmk_analysis::rebuild(&mut report);
        add_findings(
            sweep,
            report
                .profiles
                .remove(0)
                .findings
                .into_iter()
                .filter(|it| codes::SIMULATED.is(it) || it.code == UNKNOWN_OPTION)
                .collect(),
        );
        if compiled.fit != Fit::Refused {
            warn_of_open_shapes(sweep, variant, &sweep.settings[*index].device.clone());
        }
        refuse_ignored_keys(sweep, &variant.workload)?;
        // No simulator computes anything, so the variant is judged on the CPU.
        if let Some(cpu) =
            providers::baseline(environment).filter(|_| *is_main && variant.workload.model.derived_from.is_some())
        {
            judge_outputs(environment, &Variant::new(&variant.workload, &cpu), goals, &mut sweep.settings[*index]);
        }
    }
    llm::sweep::add_up(candidates, &estimates, sweep);
    Ok(())
}
