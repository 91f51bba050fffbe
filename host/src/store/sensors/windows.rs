//! The sensors among Windows's performance counters.
//!
//! ```text
//! \Energy Meter(rapl_package0_pkg)\Energy                                     a total of picowatt-hours
//! \Thermal Zone Information(\_tz.tz00)\High Precision Temperature             tenths of a kelvin
//! \Thermal Zone Information(\_tz.tz00)\% Passive Limit                        under 100 while it throttles
//! \Processor Information(_total)\% Processor Performance                      of \Processor Frequency, in MHz
//! \GPU Engine(pid_9_luid_0x0_0xd1e5_phys_0_eng_0_engtype_neural)\Running Time a total of 100 ns
//! \GPU Process Memory(pid_9_luid_0x0_0xd1e5_phys_0)\Total Committed           bytes
//! ```

use std::collections::BTreeMap;

use wmk_analysis::report::EnergyScope;
use wmk_analysis::sustain::Channel;
use wmk_plugin_api::{DeviceKind, SensorQuantity as Quantity};

use super::{Probe, channel};
use crate::system::counters::{Counter, Form};

const JOULES_IN_A_PICOWATT_HOUR: f64 = 3.6e-9;
/// Every reading asks all of the machine's meters, or all of its processes.
const METER_INTERVAL_S: f64 = 0.25;
const ADAPTER_INTERVAL_S: f64 = 1.0;

/// Gives the counter at a path, if the machine has it.
pub trait Open: Fn(&str, Form) -> Option<Counter> {}

impl<F: Fn(&str, Form) -> Option<Counter>> Open for F {}

/// `process` is the one that runs the model.
pub fn probes(open: impl Open, process: u32) -> Vec<Probe> {
    let meters = each_instance(&open, r"\Energy Meter(*)\Energy", meter, |total| total * JOULES_IN_A_PICOWATT_HOUR);
    let zone = |quantity| move |name: &str| channel(format!("thermal:{}", name.trim_start_matches('\\')), quantity);
    let path = r"\Thermal Zone Information(*)\High Precision Temperature";
    let heat = each_instance(&open, path, zone(Quantity::Temperature), |tenths| tenths / 10.0 - 273.15);
    let path = r"\Thermal Zone Information(*)\% Passive Limit";
    let limits = each_instance(&open, path, zone(Quantity::Throttling), |percent| 100.0 - percent);
    meters.into_iter().chain(heat).chain(limits).chain(cpu_clock(&open)).chain(adapters(&open, process)).collect()
}

fn instances(open: &impl Open, path: &str) -> Vec<String> {
    let all = open(path, Form::Raw).map(|mut counter| counter()).unwrap_or_default();
    // A total adds channels that overlap.
    all.into_iter().map(|(name, _)| name).filter(|name| name != "_total").collect()
}

fn each_instance(
    open: &impl Open,
    path: &str,
    channel: impl Fn(&str) -> Channel,
    convert: fn(f64) -> f64,
) -> Vec<Probe> {
    let probe = |name: String| {
        let mut counter = open(path, Form::Raw)?;
        let channel = channel(&name);
        let read = move || counter().into_iter().find(|(own, _)| *own == name).map(|(_, value)| convert(value));
        Some(Probe { channel, read: Box::new(read) })
    };
    instances(open, path).into_iter().filter_map(probe).collect()
}

/// Firmware names the channels.
fn meter(name: &str) -> Channel {
    let has = |words: &[&str]| name.split(['_', ' ']).any(|word| words.contains(&word));
    let (scope, device, covers) = match () {
        () if has(&["npu"]) => (EnergyScope::Device, Some(DeviceKind::Npu), "the NPU"),
        () if has(&["gpu", "pp1"]) => (EnergyScope::Device, Some(DeviceKind::Gpu), "the built-in GPU"),
        () if has(&["pkg", "socket"]) => (EnergyScope::Package, None, "the processor, with any built-in GPU and NPU"),
        () if has(&["pp0", "cpu", "core"]) => (EnergyScope::Part, None, "some or all of the CPU's cores"),
        () if has(&["dram", "memory"]) => (EnergyScope::Part, None, "main memory"),
        () if has(&["sys", "system"]) => (EnergyScope::Machine, None, "the whole platform, as its maker wired it"),
        () => (EnergyScope::Unknown, None, "a rail that the firmware doesn't describe"),
    };
    let usual = channel(format!("meter:{name}"), Quantity::Energy);
    Channel { scope, device, covers: covers.to_owned(), interval_s: METER_INTERVAL_S, ..usual }
}

fn highest(counter: &mut Counter, is_wanted: impl Fn(&str) -> bool) -> Option<f64> {
    counter().into_iter().filter(|(name, _)| is_wanted(name)).map(|(_, value)| value).reduce(f64::max)
}

fn cpu_clock(open: &impl Open) -> Option<Probe> {
    let nominal_mhz = highest(&mut open(r"\Processor Information(_Total)\Processor Frequency", Form::Raw)?, |_| true)?;
    let mut performance = open(r"\Processor Information(_Total)\% Processor Performance", Form::SinceLastReading)?;
    let read = move || Some(highest(&mut performance, |_| true)? / 100.0 * nominal_mhz);
    let channel = Channel { device: Some(DeviceKind::Cpu), ..channel("cpu", Quantity::Clock) };
    Some(Probe { channel, read: Box::new(read) })
}

/// What this process does on each adapter. An NPU is one whose engines only compute.
fn adapters(open: &impl Open, process: u32) -> Vec<Probe> {
    const ENGINES: &str = r"\GPU Engine(*)\Running Time";
    const MEMORY: &str = r"\GPU Process Memory(*)\Total Committed";
    let mut kinds = BTreeMap::new();
    for name in instances(open, ENGINES) {
        let adapter = name.split_once("_luid_").and_then(|(_, rest)| rest.split_once("_phys_"));
        let Some(((adapter, _), (_, engine))) = adapter.zip(name.split_once("_engtype_")) else { continue };
        let kind = kinds.entry(adapter.to_owned()).or_insert(DeviceKind::Npu);
        if !engine.starts_with("compute") && !engine.starts_with("neural") {
            *kind = DeviceKind::Gpu;
        }
    }
    let probe = |adapter: &str, kind: DeviceKind, (path, quantity, scale): (&str, Quantity, f64)| {
        let own = format!("pid_{process}_luid_{adapter}_");
        let mut counter = open(path, Form::Raw)?;
        let mut read = move || Some(highest(&mut counter, |name| name.starts_with(&own))? * scale);
        let channel =
            Channel { device: Some(kind), interval_s: ADAPTER_INTERVAL_S, ..channel(kind.to_string(), quantity) };
        read().is_some().then(|| Probe { channel, read: Box::new(read) })
    };
    let figures = [(ENGINES, Quantity::BusyTime, 1e-7), (MEMORY, Quantity::Memory, 1.0)];
    kinds.iter().flat_map(|(adapter, &kind)| figures.map(|figure| probe(adapter, kind, figure))).flatten().collect()
}
