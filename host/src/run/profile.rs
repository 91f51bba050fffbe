//! Puts a variant's profile together, from its unprofiled sessions and its profiled one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::judge::live;
use wmk_analysis::reduce::stated_placement;
use wmk_analysis::report::{Live, Nanos, Operator, Profile, Runs};
use wmk_analysis::{graph, onnx_ops, stats};
use wmk_plugin_api::DeviceKind;

use super::import::ReadRun;
use super::rounds::Series;
use super::session::{Pass, Session};
use super::{Environment, Place, Variant, Workload, reveal};

/// With no count given, a profiled run stops at about this many calls of operators, which keeps raw files near 30 MB.
const PROFILED_CALLS: u64 = 60_000;

/// What a profiled session gave.
pub struct Profiled {
    pub profile: Profile,
    pub series: Series,
    pub raw_dir: std::path::PathBuf,
}

/// How many runs keep a profile near [`PROFILED_CALLS`]. Only a run shows how often a loop turns.
pub fn most_profiled_runs(environment: &Environment, workload: &Arc<Workload>) -> u32 {
    let topology = graph::Topology::new(&workload.model.onnx);
    let has_loop = topology.nodes.iter().any(|node| onnx_ops::LOOPS.contains(&node.op_type()));
    let (nodes, fewest) = match has_loop {
        true => (reveal::shapes(environment, workload, &topology).0.executed_nodes(), 3),
        false => (topology.nodes.len() as u64, 20),
    };
    (PROFILED_CALLS / nodes.max(1)).max(fewest) as u32
}

/// Profiles a variant with the counts of `pass`, and reads the vendor's files like any other capture.
pub fn run_profiled(
    environment: &Environment,
    variant: &Variant,
    plain: &Series,
    pass: Pass,
    raw_dir: &Path,
    read: ReadRun,
) -> Result<Profiled> {
    let mut series = Series::default();
    // Once the unprofiled passes have stayed disturbed, a quiet profiled one would save nothing.
    let may_repeat = !plain.sessions.iter().any(Session::is_disturbed);
    series.run(environment, variant, &Pass { raw_dir: Some(raw_dir.to_owned()), ..pass }, |it| {
        may_repeat && it.is_disturbed()
    });
    series.failure.take().map_or(Ok(()), Err)?;
    let profile = read(variant.place.plugin, raw_dir)?;
    check_profile(&profile, &variant.place)?;
    Ok(Profiled { profile, series, raw_dir: raw_dir.to_owned() })
}

pub fn samples_ns(series: &Series) -> Vec<u64> {
    series.sessions.iter().flat_map(|session| &session.measured.samples_ns).copied().collect()
}

/// `plain` has at least one session.
pub fn combine(variant: &Variant, plain: &Series, profiled: Option<Profiled>) -> Profile {
    let Session { opened, measured, .. } = &plain.sessions[0];
    let samples = samples_ns(plain);
    let mut live = unprofiled(variant, plain);
    let mut findings = [&opened.findings[..], &variant.workload.findings_of_a_run(), &variant.place.findings].concat();
    findings.extend(live::check_clock(&measured.samples_ns, measured.wall_ns, opened.requests_in_flight.unwrap_or(1)));
    let mut profile = match profiled {
        Some(Profiled { profile, series, raw_dir }) => {
            let mut with_profiling = samples_ns(&series);
            live.disturbance = live::worst(live.disturbance.iter().chain(&series.disturbance()));
            if let Some(it) = live.disturbance.as_mut().filter(|_| live::is_profiled_faster(&samples, &with_profiling))
            {
                it.is_disturbed = true;
                it.profiled_was_faster = true;
            }
            live.profiled_p50_ns = stats::median(&mut with_profiling);
            live.raw_dir = Some(raw_dir);
            for session in series.sessions {
                live.profiling_options = session.opened.options;
                findings.extend(session.opened.findings);
            }
            live.profiling_options.retain(|key, value| opened.options.get(key) != Some(value));
            profile
        }
        None => Profile {
            runs: Runs { measured: Some(samples.len() as u32), warmup: Some(live.warmup), cold: false },
            placement: opened.placement.as_ref().and_then(|stated| stated_placement(&opened.device, stated)),
            ..Profile::default()
        },
    };
    if let (Some(placement), Some(stated)) = (&mut profile.placement, &opened.placement) {
        // A trace shows where nodes ran. Only the session knew the device's limits, and each node's step.
        placement.limits = stated.limits.clone().or(placement.limits.take());
        let by_name: HashMap<_, _> = stated.fallbacks.iter().map(|fallback| (&fallback.name, fallback)).collect();
        for fallback in &mut placement.fallbacks {
            if let Some(known) = by_name.get(&fallback.name) {
                fallback.step.clone_from(&known.step);
                fallback.refused_type = known.refused_type;
            }
        }
    }
    variant.sign(&mut profile);
    profile.versions.extend(opened.versions.clone());
    profile.device = opened.device.clone();
    profile.latency_ns = stats::latency(samples);
    profile.live = Some(live);
    live::account_for_profiling(&mut profile);
    findings.extend(live::check_totals(&profile));
    variant.workload.note_fixed_shapes(&mut profile);
    // Both sessions and the capture may each raise the same finding.
    let in_capture: Vec<String> = profile.findings.iter().map(|finding| finding.code.clone()).collect();
    for finding in findings.into_iter().filter(|finding| !in_capture.contains(&finding.code)) {
        if !profile.findings.contains(&finding) {
            profile.findings.push(finding);
        }
    }
    profile
}

fn unprofiled(variant: &Variant, plain: &Series) -> Live {
    let Session { opened, measured, .. } = &plain.sessions[0];
    let busy_ns: f64 = plain.sessions.iter().map(|it| it.interval_ns() * it.measured.samples_ns.len() as f64).sum();
    let throughput_per_s = stats::ratio(samples_ns(plain).len() as f64 * 1e9, busy_ns);
    let batch_size = variant.workload.describe().batch_size();
    let provider = variant.place.provider();
    let on_device = plain.sessions.iter().flat_map(|session| &session.measured.on_device_ns);
    Live {
        provider: variant.place.label.clone(),
        load_ns: opened.load_ns.map(Nanos),
        compile_ns: opened.compile_ns.map(Nanos),
        compile_cached: opened.compile_cached,
        first_run_ns: Nanos(measured.warmup_ns.first().or(measured.samples_ns.first()).copied().unwrap_or_default()),
        warmup: measured.warmup_ns.len() as u32,
        throughput_per_s,
        samples_per_s: throughput_per_s.zip(batch_size).map(|(runs, batch)| runs * batch as f64),
        requests_in_flight: opened.requests_in_flight.filter(|&count| count > 1),
        on_device_latency_ns: stats::latency(on_device.copied().collect()),
        disturbance: plain.disturbance(),
        flush_denormals_option: provider.and_then(|provider| provider.flush_denormals.clone()),
        peak_memory_bytes: plain.sessions.iter().filter_map(|session| session.measured.peak_memory_bytes).max(),
        precision: opened.precision.clone().map(Into::into),
        options: opened.options.clone(),
        ..Live::default()
    }
}

/// What ran where is read from the trace, whatever the plugin said when it opened the model.
fn check_profile(profile: &Profile, place: &Place) -> Result<()> {
    let has_cost =
        |operator: &Operator| [&operator.time_ns, &operator.cycles].into_iter().flatten().any(|cost| cost.total > 0);
    if !profile.operators.iter().any(has_cost) {
        return Err(Error::failed("reading the profiled run: every operator's counter is zero")
            .advise("profiling was off in the runtime, or the model is too small for its timer; check --ep-options"));
    }
    if place.device != DeviceKind::Cpu
        && profile.operators.iter().all(|operator| operator.device == Some(DeviceKind::Cpu))
    {
        return Err(Error::failed(format!(
            "the {} took no node: the profile shows every operator on the CPU",
            place.device
        )));
    }
    Ok(())
}
