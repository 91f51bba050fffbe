//! What ran where.

use std::collections::BTreeMap;

use wmk_plugin_api::{Class, Device, DeviceKind, Fallback, FallbackCause, Profile};

use crate::report::{DeviceUse, Nanos, Operator, Placement};
use crate::stats::sum_known;

pub fn is_accelerator(device: DeviceKind) -> bool {
    matches!(device, DeviceKind::Npu | DeviceKind::Gpu | DeviceKind::Emulator)
}

/// Whether the model was meant to run on something other than the CPU.
pub fn has_accelerator(profile: &Profile) -> bool {
    profile.device.kind.is_some_and(is_accelerator)
        || profile.placement.as_ref().is_some_and(|placement| !placement.fallbacks.is_empty())
}

/// From `rows`, which are ranked. None where neither they nor the provider name a device.
pub fn placement(profile: &Profile, rows: &[Operator]) -> Option<Placement> {
    let mut devices = BTreeMap::new();
    for (row, device) in rows.iter().filter_map(|row| Some((row, row.device?))) {
        let used = entry(&mut devices, device);
        used.operators += 1;
        used.time_ns = Nanos::sum_known([used.time_ns, row.time_ns.as_ref().map(|cost| Nanos(cost.total))]);
        used.cycles = sum_known([used.cycles, row.cycles.as_ref().map(|cost| cost.total)]);
    }
    let Some(stated) = &profile.placement else {
        let fallbacks = if has_accelerator(profile) { seen_on_cpu(rows) } else { Vec::new() };
        let devices: Vec<_> = devices.into_values().collect();
        return (!devices.is_empty()).then_some(Placement { devices, fallbacks, ..Placement::default() });
    };
    let seen = devices.keys().copied().find(|&device| is_accelerator(device));
    let accelerator = profile.device.kind.filter(|&device| is_accelerator(device)).or(seen);
    if let Some((device, nodes)) = accelerator.zip(stated.accelerator_nodes) {
        entry(&mut devices, device).nodes = Some(nodes);
    }
    let mut fallbacks = stated.fallbacks.clone();
    if !fallbacks.is_empty() {
        entry(&mut devices, DeviceKind::Cpu).nodes = Some(fallbacks.len() as u64);
    } else if accelerator.is_some() {
        fallbacks = seen_on_cpu(rows);
    }
    let (partitions, limits) = (stated.partitions, stated.limits.clone());
    Some(Placement { partitions, devices: devices.into_values().collect(), fallbacks, limits, ..Placement::default() })
}

/// What a plugin said on opening or compiling a model, where there is no capture.
pub fn stated_placement(device: &Device, stated: &wmk_plugin_api::Placement) -> Option<Placement> {
    let mut profile = Profile::default();
    profile.device = device.clone();
    profile.placement = Some(stated.clone());
    placement(&profile, &[])
}

fn entry(devices: &mut BTreeMap<DeviceKind, DeviceUse>, device: DeviceKind) -> &mut DeviceUse {
    devices.entry(device).or_insert_with(|| DeviceUse { device, ..DeviceUse::default() })
}

/// For a provider that doesn't list its fallbacks.
fn seen_on_cpu(rows: &[Operator]) -> Vec<Fallback> {
    let on_cpu = rows.iter().filter(|row| row.device == Some(DeviceKind::Cpu) && row.class == Class::Compute);
    let fallback = |row: &Operator| {
        let mut fallback = Fallback::default();
        fallback.name = row.name.clone();
        fallback.op_type = row.op_type.clone();
        fallback.cause = FallbackCause::Unknown;
        fallback
    };
    on_cpu.map(fallback).collect()
}
