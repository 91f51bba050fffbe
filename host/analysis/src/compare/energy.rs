//! Energy on two sides, and across the settings of a sweep. Only a channel is ever held against itself.

use wmk_plugin_api::{Device, DeviceKind, Finding};

use super::interval::Estimate;
use crate::report::{Comparison, Energy, EnergyChange, EnergyScope, EnergyVerdict, Outcome, Profile, Setting, Sweep};
use crate::{codes, sustain};

/// A setting beats another only if it is behind by less than these on every count.
const LEVEL: f64 = 0.03;
const LEVEL_DB: f64 = 0.1;
/// It must also be ahead on one: in energy beyond the noise, or by at least these.
const CLEARLY_FASTER: f64 = 0.06;
const CLEARLY_TRUER_DB: f64 = 1.0;

/// Each channel that has a sound figure on both sides, and sees the work of both.
pub fn changes(sides: [&Profile; 2]) -> Vec<EnergyChange> {
    let is_disturbed = sides.iter().flat_map(|side| &side.sustained).any(|it| it.is_disturbed);
    let change = |before: &Energy| {
        let [before, after] = sides.map(|side| figure(&side.energy, &before.channel, &side.device));
        let (before, after) = before.zip(after)?;
        let estimate = Estimate::apart([noisy(before, 1)?, noisy(after, 1)?]);
        let [percent, low_percent, high_percent] = estimate.changes().map(|change| change * 100.0);
        let verdict = match estimate.outcome() {
            _ if is_disturbed => EnergyVerdict::Inconclusive,
            Outcome::Slower => EnergyVerdict::More,
            Outcome::Faster => EnergyVerdict::Less,
            Outcome::Unchanged => EnergyVerdict::Unchanged,
            _ => EnergyVerdict::Inconclusive,
        };
        Some(EnergyChange {
            channel: before.channel.clone(),
            covers: before.covers.clone(),
            before: estimate.before,
            after: estimate.after,
            percent,
            low_percent,
            high_percent,
            verdict,
            stand_in: before.stand_in || after.stand_in,
        })
    };
    sides[0].energy.iter().filter_map(change).collect()
}

/// What each side's pass found, and why no energy is compared, if none is.
pub fn findings(comparison: &Comparison, sides: [&Profile; 2]) -> Vec<Finding> {
    let of_side = |(profile, name): (&Profile, &String)| {
        let found = sustain::findings(profile).into_iter().filter(|it| !codes::ENERGY_UNMEASURED.is(it));
        Vec::from_iter(
            found.map(|it| Finding::new(it.severity, &it.code, format!("{name}: {}", it.message), it.advice)),
        )
    };
    let names = [&comparison.before.name, &comparison.after.name];
    let mut all: Vec<Finding> = sides.into_iter().zip(names).flat_map(of_side).collect();
    if comparison.energy.is_empty() && sides.iter().any(|side| side.sustained.is_some()) {
        let of_sensors = sides.into_iter().flat_map(sustain::findings).find(|it| codes::ENERGY_UNMEASURED.is(it));
        all.push(of_sensors.unwrap_or_else(|| {
            let message = "Energy is not compared: no channel has a sound figure for the work of both sides.";
            codes::ENERGY_UNMEASURED.raise(message, "Measure both with --duration, on the same machine.")
        }));
    }
    all
}

/// An NPU's own channel would make any run on the CPU look free.
fn figure<'a>(all: &'a [Energy], channel: &str, device: &Device) -> Option<&'a Energy> {
    let energy = all.iter().find(|it| it.channel == channel && it.problem.is_none() && !device.emulated)?;
    (energy.scope != EnergyScope::Device || energy.device == device.kind).then_some(energy)
}

/// The joules of one of a run's `samples`, and their noise.
fn noisy(energy: &Energy, samples: u64) -> Option<(f64, f64)> {
    let joules = energy.joules_per_run.filter(|&joules| joules > 0.0)?;
    Some((joules / samples.max(1) as f64, energy.noise.unwrap_or(0.0)))
}

/// Ranks a sweep's settings by energy, and finds those that no other beats. Their latencies must be filled in.
pub fn conclude(sweep: &mut Sweep) {
    let has_pass = |it: &Setting| it.sustained.is_some() && it.latency_ns.is_some();
    let measured: Vec<&Setting> = sweep.settings.iter().filter(|it| has_pass(it)).collect();
    let channel = widest_channel(&measured);
    if channel.is_none() && !measured.is_empty() && !codes::ENERGY_UNMEASURED.is_in(&sweep.findings) {
        sweep.findings.push(codes::ENERGY_UNMEASURED.raise(
            "Energy ranks nothing: no channel has a sound figure for the work of every setting.",
            "Sweep one kind of device at a time, or unplug a laptop, whose battery then covers them all.",
        ));
    }
    let energy_of =
        |it: &Setting| noisy(figure(&it.energy, channel.as_ref()?, &it.device)?, it.batch_size.unwrap_or(1));
    let energies: Vec<_> = sweep.settings.iter().map(energy_of).collect();
    for (setting, energy) in sweep.settings.iter_mut().zip(&energies) {
        setting.joules_per_sample = energy.map(|(joules, _)| joules);
    }
    let settings = &sweep.settings;
    let competes = |index: usize| has_pass(&settings[index]) && settings[index].broken.is_none();
    let mut rivals: Vec<(usize, (f64, f64))> =
        (0..settings.len()).filter(|&it| competes(it)).filter_map(|it| Some((it, energies[it]?))).collect();
    rivals.sort_by(|a, b| a.1.0.total_cmp(&b.1.0));
    let level = rivals.iter().filter(|(_, own)| !takes_less(rivals[0].1, *own));
    sweep.best_energy = level.map(|&(index, _)| index).collect();
    let is_beaten = |&(index, own): &(usize, _)| {
        rivals.iter().any(|&(other, energy)| beats((&settings[other], energy), (&settings[index], own)))
    };
    sweep.frontier = rivals.iter().filter(|it| !is_beaten(it)).map(|&(index, _)| index).collect();
    sweep.energy_channel = channel;
}

/// The widest channel that sees the work of every setting. Of several GPUs, it is the one that drew most.
fn widest_channel(settings: &[&Setting]) -> Option<String> {
    let first = settings.first()?;
    let is_one_kind = settings.iter().all(|it| it.device.kind == first.device.kind);
    let has_gpu = settings.iter().any(|it| it.device.kind == Some(DeviceKind::Gpu));
    let rank = |energy: &Energy| match energy.scope {
        EnergyScope::Machine => Some(0),
        EnergyScope::Package if !has_gpu => Some(1),
        EnergyScope::Device => Some(2),
        // A GPU may be a card, outside the package.
        EnergyScope::Package | EnergyScope::Unknown => is_one_kind.then_some(3),
        EnergyScope::Part => None,
    };
    let is_common = |it: &&Energy| settings.iter().all(|own| figure(&own.energy, &it.channel, &own.device).is_some());
    let drawn = |it: &Energy| it.net_joules_per_run.or(it.joules_per_run).unwrap_or(0.0);
    let ranked = first.energy.iter().filter(is_common).filter_map(|it| Some((rank(it)?, it)));
    ranked.min_by(|a, b| a.0.cmp(&b.0).then(drawn(b.1).total_cmp(&drawn(a.1)))).map(|(_, it)| it.channel.clone())
}

fn takes_less(own: (f64, f64), other: (f64, f64)) -> bool {
    Estimate::apart([own, other]).outcome() == Outcome::Slower
}

fn beats((own, own_energy): (&Setting, (f64, f64)), (other, other_energy): (&Setting, (f64, f64))) -> bool {
    let Some((time, other_time)) = own.latency_ns.as_ref().zip(other.latency_ns.as_ref()) else { return false };
    // The model as it was given has no SQNR, being the reference.
    let [db, other_db] = [own, other].map(|it| it.sqnr_db.unwrap_or(crate::report::IDENTICAL_DB));
    let is_level = time.p50 <= other_time.p50 * (1.0 + LEVEL)
        && own_energy.0 <= other_energy.0 * (1.0 + LEVEL)
        && db >= other_db - LEVEL_DB;
    let is_faster = time.p50 * (1.0 + CLEARLY_FASTER) < other_time.p50
        && time.high.zip(other_time.low).is_some_and(|(high, low)| high < low);
    is_level && (is_faster || takes_less(own_energy, other_energy) || db >= other_db + CLEARLY_TRUER_DB)
}
