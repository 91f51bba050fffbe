//! `--duration`: a pass of its own, after the others, whose heat would otherwise slow them.

use std::time::Duration;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::report::{Profile, Report, Sweep};
use wmk_analysis::{codes, render, sustain};
use wmk_plugin_api::{Capability, Sensor};

use super::session::{self, Pass};
use super::sweep::Candidate;
use super::{Environment, Variant, runner};
use crate::system::{cleanup, threads};
use crate::worker::Sustain;

/// Runs each variant that has a profile in `report`. One that fails keeps what it had.
pub fn add_to_report(environment: &Environment, variants: &[Variant], duration: Duration, report: &mut Report) {
    let with_variant = |profile: &Profile| variants.iter().find(|variant| variant.label == profile.label);
    let work: Vec<_> = report.profiles.iter_mut().filter_map(|it| Some((with_variant(it)?, it))).collect();
    let failures = threads::map_in_lanes(
        work,
        |(variant, _)| variant.place.hardware(),
        |(variant, profile)| Some((variant.label.clone(), add_to(environment, variant, duration, profile).err()?)),
    );
    for (label, error) in failures.into_iter().flatten() {
        runner::fail(report, format!("{label} with --duration"), error);
    }
}

/// Runs each setting that has run its rounds, in turn, until the user interrupts.
pub fn add_to_sweep(environment: &Environment, candidates: &[Candidate], duration: Duration, sweep: &mut Sweep) {
    for Candidate { index, variant, .. } in
        candidates.iter().filter(|it| it.is_main).take_while(|_| !cleanup::is_interrupted())
    {
        let label = render::sweep::label(sweep, &sweep.settings[*index]);
        let setting = &mut sweep.settings[*index];
        if setting.failure.is_some() || setting.device.emulated {
            continue;
        }
        let mut profile = Profile { device: setting.device.clone(), ..Profile::default() };
        if let Err(error) = add_to(environment, variant, duration, &mut profile) {
            setting.failure = Some(error.to_string()).filter(|_| !cleanup::is_interrupted());
            continue;
        }
        profile.sustained.iter_mut().for_each(|it| sustain::judge(it, &profile.device));
        for mut finding in sustain::findings(&profile) {
            if !codes::ENERGY_UNMEASURED.is(&finding) {
                finding.message = format!("{label}: {}", finding.message);
            }
            sweep.findings.extend((!sweep.findings.contains(&finding)).then_some(finding));
        }
        setting.batch_size = variant.workload.describe().batch_size();
        setting.sustained = profile.sustained;
        setting.energy = profile.energy;
        setting.accelerator_use = profile.accelerator_use;
    }
}

pub fn add_to(environment: &Environment, variant: &Variant, duration: Duration, profile: &mut Profile) -> Result<()> {
    let mut pass = Pass::timed(profile.live.as_ref().map(|live| live.warmup), Some(0));
    pass.plan.watches_load = false;
    pass.sustain = Some(Sustain { duration, sensors: declared_sensors(environment) });
    let recording = session::run(environment, variant, &pass)?.measured.recording.ok_or_else(|| {
        Error::failed("the wmk on that machine doesn't know --duration").advise("Install this version there.")
    })?;
    let workload = &variant.workload;
    let batch = workload.describe().batch_size().unwrap_or(1);
    let step = workload.options.step.filter(|_| workload.phase.is_some());
    profile.sustained = Some(recording.sustained());
    profile.energy = recording.energy(step.map(|step| step.new_tokens.saturating_mul(batch)));
    for energy in profile.energy.iter_mut().filter(|_| profile.device.emulated) {
        energy.problem.get_or_insert_with(|| "software played the device, so this is the emulator's energy".to_owned());
    }
    profile.accelerator_use = recording.accelerator_use();
    Ok(())
}

/// Sensors are the machine's, so every manifest's count, whichever plugin runs.
fn declared_sensors(environment: &Environment) -> Vec<Sensor> {
    let manifests = environment.plugins.known_manifests().filter(|manifest| manifest.can(Capability::Sensors));
    let mut sensors: Vec<Sensor> = Vec::new();
    for sensor in manifests.flat_map(|manifest| &manifest.sensors) {
        match sensor.defect() {
            Some(defect) => tracing::warn!("the sensor `{}` is left out: {defect}", sensor.channel),
            None if sensors.contains(sensor) => {}
            None => sensors.push(sensor.clone()),
        }
    }
    sensors
}
