//! From a stream of records to a profile.
//!
//! Device dispatches take precedence over host spans, and their ticks can be converted only once the last clock sample
//! is known. So the first pass sends host spans, on the chance that there is nothing better, and a capture with device
//! dispatches is read a second time.

use std::ops::ControlFlow;
use std::path::Path;

use wmk_input::Losses;
use wmk_plugin_api::{DeviceKind, Error, Finding, Profile, Result, Sink};

use crate::files::CaptureFiles;
use crate::record::Clock;
use crate::survey::Survey;
use crate::timeline::Timeline;

const NO_CLOCK_FIT: &str = "no_clock_fit";
const NO_QUEUE_EVENTS: &str = "no_queue_events";

pub fn import(capture: &CaptureFiles, attributes: bool, sink: &mut Sink) -> Result<()> {
    let (form, path) = (capture.form, &capture.paths[0]);
    let mut survey = Survey::default();
    let mut timeline = Timeline::on_host(attributes);
    let losses = form.read(
        path,
        #[inline(always)]
        |record| {
            survey.add(&record);
            if !survey.has_device_dispatches {
                timeline.add(&record, sink);
            }
            ControlFlow::Continue(())
        },
    )?;
    if survey.has_device_dispatches {
        sink.discard();
        timeline = Timeline::on_device(&survey, attributes);
        let _counted_in_the_first_pass = form.read(
            path,
            #[inline(always)]
            |record| {
                timeline.add(&record, sink);
                ControlFlow::Continue(())
            },
        )?;
    }

    let clock = if survey.has_device_dispatches { Clock::Device } else { Clock::Host };
    let mut profile = timeline.finish(&survey, sink);
    if clock == Clock::Host {
        profile.health.invalid += survey.invalid_device_dispatches;
    }
    if profile.operators.is_empty() {
        return Err(no_dispatches(path, &survey, &losses, profile.health.invalid));
    }
    profile.format = form.id().to_owned();
    profile.sources = capture.paths.clone();
    losses.report(&mut profile.health, &mut profile.findings);
    survey.report(&mut profile);
    name_device(&survey, clock, &mut profile);
    add_hints(&mut profile);
    sink.profile(profile);
    Ok(())
}

fn no_dispatches(path: &Path, survey: &Survey, losses: &Losses, invalid: u64) -> Error {
    let path = path.display();
    if let Some(cause) = losses.cause() {
        return Error::broken(format!("{path}: no dispatch can be read: {cause}\nCopy or capture it again."));
    }
    let invalid = (invalid > 0).then(|| format!("{invalid} events have invalid times"));
    let cause = survey.failure.clone().or(invalid).map(|cause| format!(" ({cause})")).unwrap_or_default();
    Error::empty(format!(
        "{path}: it has no timed dispatch{cause}\nAdd `host-execution` (CPU) or `dispatch-events` (Vulkan, AMDGPU) to \
         --device_profiling_mode, with `executable-metadata` for names."
    ))
}

/// Vulkan may be software on a CPU, and a capture doesn't say, so its kind stays unknown.
fn name_device(survey: &Survey, clock: Clock, profile: &mut Profile) {
    let driver = survey.driver.as_deref();
    let kind = match (driver, clock) {
        (Some("amdgpu" | "hip" | "cuda" | "metal"), _) => Some(DeviceKind::Gpu),
        (Some("vulkan"), _) | (_, Clock::Device) => None,
        (_, Clock::Host) => Some(DeviceKind::Cpu),
    };
    profile.device.kind = kind;
    profile.device.name = survey.driver.clone();
    profile.operators.iter_mut().for_each(|operator| operator.device = kind);
}

fn add_hints(profile: &mut Profile) {
    for fit in &profile.clock_fits {
        if let Some(problem) = &fit.problem {
            profile.findings.push(Finding::warning(
                NO_CLOCK_FIT,
                format!("the ticks of {} can't be turned into time, and are shown as cycles: {problem}", fit.device),
                "Let the profiling session end normally: it takes a clock sample at its start and at each flush.",
            ));
        }
    }
    if profile.queue_operations.is_none() {
        profile.findings.push(Finding::routine(
            NO_QUEUE_EVENTS,
            "the capture has no queue events, so submissions and their dependencies are not shown",
            "Add `queue-events` to --device_profiling_mode.",
        ));
    }
}
