//! The findings of a `--duration` pass.

use wmk_plugin_api::{DeviceKind, Finding, SensorQuantity};

use super::pace::Pass;
use crate::codes;
use crate::report::{Pace, Profile, Sustained};
use crate::units::{percent, significant, time};

/// An NPU that works for less of a pass than this has run none of it.
const IDLE_SHARE: f64 = 0.001;

/// The profile's pass must have been [judged](super::judge).
pub fn findings(profile: &Profile) -> Vec<Finding> {
    let Some(sustained) = &profile.sustained else { return Vec::new() };
    let mut all = Vec::from_iter(slowdown(sustained, profile).into_iter().chain(idle_npu(profile)));
    for finding in all.iter_mut().filter(|_| sustained.stand_in) {
        finding.message += " The sensors were stand-ins.";
    }
    all.extend(busy(sustained));
    all.extend(no_energy(profile));
    all
}

fn change(sustained: &Sustained) -> Option<String> {
    let (first, last) = sustained.first_ns.zip(sustained.sustained_ns)?;
    let [length, from, to] = [sustained.duration_ns.as_f64(), first, last].map(time);
    Some(format!("Over {length}, a run slowed from {from} to {to} (+{})", percent(last / first - 1.0)))
}

fn slowdown(sustained: &Sustained, profile: &Profile) -> Option<Finding> {
    let (pass, change) = (Pass::of(sustained), change(sustained)?);
    match sustained.pace? {
        Pace::Throttled => {
            let signs = pass.signs_of_throttling(profile.device.kind).join(", and ");
            Some(codes::THROTTLED.raise(
                format!("{change}, while {signs}."),
                "For work that lasts, plan on the sustained figure. Cool the device better, or draw less power: \
                 `wmk sweep --duration` compares precisions and the provider's power modes.",
            ))
        }
        Pace::Unexplained => {
            let can_show = |it: &crate::report::SensorSeries| {
                !matches!(it.quantity, SensorQuantity::Power | SensorQuantity::BusyShare | SensorQuantity::Memory)
            };
            let cause = match sustained.sensors.iter().any(can_show) {
                true => "No temperature, clock or throttle counter bears out throttling",
                false => "The machine has no temperature, clock or throttle counter to show why",
            };
            Some(codes::UNEXPLAINED_SLOWDOWN.raise(
                format!("{change}. {cause}."),
                "Run it again. If it repeats, look for a power limit, or for memory that grows with each run.",
            ))
        }
        Pace::Steady | Pace::BusyMachine => None,
    }
}

fn busy(sustained: &Sustained) -> Option<Finding> {
    let pass = Pass::of(sustained);
    let taken = |cores: f64| format!("other programs kept {} of {} cores busy", significant(cores), sustained.cores);
    let cause = match sustained.pace {
        Some(Pace::BusyMachine) => format!("{}, while {}", change(sustained)?, taken(pass.late_load()?)),
        _ => format!("During --duration, {}", taken(pass.mean_load()?)),
    };
    let message = format!("{cause}. The sustained figure is unreliable, and any energy holds their work too.");
    Some(codes::BUSY_MACHINE.raise(message, "Close other programs, and run again."))
}

fn idle_npu(profile: &Profile) -> Option<Finding> {
    let npus = profile.accelerator_use.iter().filter(|it| it.device == DeviceKind::Npu);
    let (npu, share) = npus.filter_map(|it| Some((it, it.busy_share?))).max_by(|a, b| a.1.total_cmp(&b.1))?;
    let claims_npu = profile.device.kind == Some(DeviceKind::Npu) && !profile.device.emulated;
    let message = format!(
        "The provider says that it ran on the NPU, but by its driver {} was busy for {} of the pass.",
        npu.channel,
        percent(share)
    );
    let advice = "The runtime may have fallen back to the CPU. `--profile` shows where each operator ran.";
    (claims_npu && share < IDLE_SHARE).then(|| codes::IDLE_NPU.raise(message, advice))
}

fn no_energy(profile: &Profile) -> Option<Finding> {
    let problems = profile.energy.iter().filter_map(|it| Some(format!("{}: {}", it.channel, it.problem.as_ref()?)));
    let (cause, advice) = match Vec::from_iter(problems.take(3)).join("; ") {
        _ if profile.energy.iter().any(|it| it.watts.is_some()) => return None,
        none if none.is_empty() => (
            "the machine has no energy or power sensor that wmk knows".to_owned(),
            "Virtual machines and containers seldom have one. Run on the device itself, here or with --on.",
        ),
        problems => (format!("no sensor gave a figure ({problems})"), "Mend what a sensor lacks, and run again."),
    };
    Some(codes::ENERGY_UNMEASURED.raise(format!("Energy was not measured, and is not estimated: {cause}."), advice))
}
