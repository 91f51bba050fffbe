//! `wmk doctor --self-test`: a small generated model on every device, for the first person who has one.

use std::path::Path;

use serde::Serialize;
use wmk_analysis::accuracy::describe;
use wmk_analysis::accuracy::judge::{self, Standing};
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::report::{Profile, Report};
use wmk_analysis::units::{percent, time};
use wmk_onnx::samples::{HEAVY_NODE, conv_net};

use super::import::{self, Importer};
use super::place::PlaceOptions;
use super::rounds::Counts;
use super::runner::{self, Orders};
use super::survey::Survey;
use super::{Environment, Place, Request, Resolver, Variant, accuracy, providers};

#[derive(Serialize)]
pub struct Check {
    /// As `--ep` names it.
    pub provider: String,
    /// `runs`, `placement`, `outputs` or `times`.
    pub name: &'static str,
    pub passed: bool,
    pub detail: String,
}

/// Profiles the model on each device of `survey`, with its files under `folder`.
pub fn run(environment: &Environment, survey: &Survey, folder: &Path) -> Result<(Vec<Check>, Report)> {
    let path = folder.join("self-test.onnx");
    conv_net().save(&path).map_err(|error| Error::unwritable(&path, error))?;
    let found = survey.plugins.iter().zip(&environment.plugins.usable).flat_map(|(entry, plugin)| {
        let kinds = entry.devices.iter().flatten().filter_map(|device| device.kind);
        kinds.map(|kind| Place::of_provider(&*environment.machine, plugin, kind).label)
    });
    let places = PlaceOptions { providers: found.collect(), ..PlaceOptions::default() };
    if places.providers.is_empty() {
        let step = match environment.limits.offline {
            true => "Add --fetch, which gets the runtimes first.",
            false => "Leave out --self-test to see what is missing.",
        };
        return Err(Error::unavailable("no runtime finds a device to test").advise(step));
    }
    let request = Request { model: path, places, ..Request::default() };
    let variants = Resolver::new(environment, &|_| Ok(())).resolve_all(&request)?;
    let raw = folder.join("raw");
    let counts = Counts { warmup: Some(2), iterations: Some(8), rounds: None };
    let orders = Orders { counts, run_folder: Some(&raw), ..Orders::default() };
    let mut importer = Importer::new(environment, import::Options::default())?;
    let mut report = Report::new();
    runner::run(environment, &variants, orders, &mut importer, &mut report)?;
    wmk_analysis::rebuild(&mut report);

    let mut checks = Vec::new();
    for variant in &variants {
        let failure = report.failures.iter().find(|failure| failure.subject == variant.label);
        let mut results = vec![(
            "runs",
            failure.map_or(Ok("the model runs, and gives a profile".to_owned()), |it| Err(it.message.clone())),
        )];
        if let Some(profile) = report.profiles.iter().find(|profile| profile.label == variant.label) {
            results.extend([("placement", placement(profile)), ("times", times(profile))]);
            results.extend(same_outputs(environment, variant).map(|result| ("outputs", result)));
        }
        let check = |(name, result): (_, Result<String, String>)| Check {
            provider: variant.label.clone(),
            name,
            passed: result.is_ok(),
            detail: result.unwrap_or_else(|problem| problem),
        };
        checks.extend(results.into_iter().map(check));
    }
    Ok((checks, report))
}

fn placement(profile: &Profile) -> Result<String, String> {
    if let Some(finding) = profile.findings.iter().find(|finding| codes::CPU_FALLBACK.is(finding)) {
        return Err(finding.message.clone());
    }
    let heavy =
        profile.operators.iter().find(|row| row.graph_level || row.source_nodes.iter().any(|node| node == HEAVY_NODE));
    match heavy.map(|row| row.device.or(profile.device.kind)) {
        Some(device) if device == profile.device.kind => Ok("every node is on the device".to_owned()),
        Some(_) => Err(format!("{HEAVY_NODE} ran on another device")),
        None => Err(format!("no operator stands for {HEAVY_NODE}")),
    }
}

fn times(profile: &Profile) -> Result<String, String> {
    if let Some(finding) = profile.findings.iter().find(|finding| codes::IMPLAUSIBLE_TIMES.is(finding)) {
        return Err(finding.message.clone());
    }
    // Means on both sides, since some runtimes give only those, and one interrupted run lifts them far above a median.
    let mean_run =
        profile.budget.as_ref().zip(profile.runs.measured).map(|(it, runs)| it.total_ns.as_f64() / f64::from(runs));
    let run = mean_run.or(profile.live.as_ref().and_then(|live| live.profiled_p50_ns)).unwrap_or_default();
    match profile.operators.iter().filter_map(|row| Some(row.time_ns.as_ref()?.per_run)).reduce(|a, b| a + b) {
        None => Ok("operators have cycles, and no time to add up".to_owned()),
        Some(_) if profile.device.emulated => Ok("the runs fit wmk's own clock".to_owned()),
        // Engines may overlap, and a model this small is mostly dispatch, so only a wrong unit falls outside this.
        Some(sum) if (0.005..=2.0).contains(&(sum / run)) => {
            Ok(format!("operators take {} of a run of {}", percent(sum / run), time(run)))
        }
        Some(sum) => Err(format!("operators add up to {} in a run of {}", time(sum), time(run))),
    }
}

/// None for the CPU provider itself, or without it.
fn same_outputs(environment: &Environment, variant: &Variant) -> Option<Result<String, String>> {
    let baseline = providers::baseline(environment).filter(|baseline| baseline.label != variant.place.label)?;
    let compared = accuracy::compare_outputs(environment, &Variant::new(&variant.workload, &baseline), variant);
    Some(compared.map_err(|error| error.message).and_then(|accuracy| match judge::gravest(&accuracy) {
        _ if judge::standing(&accuracy) == Standing::Unknown => Err("they could not be compared with cpu's".to_owned()),
        Some((output, Standing::Same | Standing::Coarser)) => Ok(format!("{} against cpu", describe(output))),
        _ => Err(format!("against cpu, {}", judge::breakage(&accuracy).unwrap_or_default())),
    }))
}
