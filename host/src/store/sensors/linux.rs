//! The sensors that Linux shows alike for every vendor.
//!
//! ```text
//! class/powercap/intel-rapl:0/{name,energy_uj}              package-0; µJ. AMD's processors use the same folder
//! class/power_supply/BAT0/{status,power_now}                Discharging; µW, or else current_now and voltage_now
//! class/hwmon/hwmon3/{name,energy1_input,power1_input}      µJ; µW. Also temp1_input, in m°C
//! class/thermal/thermal_zone0/{type,temp}                   m°C, as is trip_point_0_temp
//! class/thermal/cooling_device0/{type,cur_state}            0 while it holds nothing back
//! devices/system/cpu/cpu0/cpufreq/scaling_cur_freq          kHz
//! devices/system/cpu/cpu0/thermal_throttle/core_throttle_count
//! ```

use std::path::{Path, PathBuf};

use wildmatch::WildMatch;
use wmk_analysis::report::EnergyScope;
use wmk_analysis::sustain::Channel;
use wmk_plugin_api::{DeviceKind, SensorQuantity as Quantity};

use super::{Probe, Tree, channel, number, text};

/// A battery's controller averages over some seconds.
const BATTERY_INTERVAL_S: f64 = 4.0;
/// Their heat slows no model, and asking a disk for it can take milliseconds.
const BYSTANDERS: [&str; 8] = ["nvme", "drivetemp", "spd5118", "jc42", "iwlwifi*", "ath1?k*", "mt79*", "r8169*"];
/// The cooling devices that slow a chip. Others are fans and backlights.
const BRAKES: [&str; 4] = ["Processor", "*cpufreq*", "*devfreq*", "intel_powerclamp"];

/// `taken` are the folders that a manifest describes.
pub fn probes(tree: Tree, taken: &[PathBuf]) -> Vec<Probe> {
    let each = |pattern, probe: fn(Tree, &Path) -> Option<Probe>| {
        tree.matching(pattern).into_iter().filter_map(move |folder| probe(tree, &folder))
    };
    let zones: Vec<Probe> = each("class/thermal/thermal_zone*", thermal_zone).collect();
    // Batteries and thermal zones each have a twin among the monitors.
    let is_twin = |name: &str| {
        let is_zone = |zone: &Probe| zone.channel.name.replace('-', "_") == format!("thermal:{name}");
        tree.0.join("class/power_supply").join(name).exists() || zones.iter().any(is_zone)
    };
    let monitors = tree.matching("class/hwmon/*").into_iter().filter(|folder| !taken.contains(folder));
    let monitors = monitors.map(|folder| (name_in(&folder, "name"), folder)).filter(|(name, _)| !is_twin(name));
    let monitors: Vec<Probe> = monitors.flat_map(|(name, folder)| monitor(tree, &name, &folder)).collect();
    // `intel-rapl-mmio` repeats the package.
    (each("class/powercap/intel-rapl:*", rapl))
        .chain(each("class/power_supply/*", battery))
        .chain(monitors)
        .chain(zones)
        .chain([cpu_clock(tree), cpu_throttle_count(tree), brakes(tree)].into_iter().flatten())
        .collect()
}

fn name_in(folder: &Path, file: &str) -> String {
    text(&folder.join(file)).filter(|name| !name.is_empty()).unwrap_or_else(|| own_name(folder))
}

fn own_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn is_any(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(name))
}

fn rapl(tree: Tree, zone: &Path) -> Option<Probe> {
    let name = name_in(zone, "name");
    let (scope, covers) = match &*name {
        "psys" => (EnergyScope::Machine, "the whole platform, as its maker wired it"),
        "core" => (EnergyScope::Part, "the CPU's cores, which are part of the package"),
        "uncore" => (EnergyScope::Part, "the built-in GPU, which is part of the package"),
        "dram" => (EnergyScope::Part, "main memory"),
        _ if name.starts_with("package") => (EnergyScope::Package, "the processor, with any built-in GPU and NPU"),
        _ => (EnergyScope::Unknown, "a zone of the processor that its driver doesn't describe"),
    };
    let channel = Channel { scope, covers: covers.to_owned(), ..channel(format!("rapl:{name}"), Quantity::Energy) };
    tree.scaled(channel, zone.join("energy_uj"), 1e-6)
}

fn battery(tree: Tree, supply: &Path) -> Option<Probe> {
    // A mouse's battery has the scope `Device`.
    let is_battery = text(&supply.join("type")).is_none_or(|kind| kind == "Battery");
    if !is_battery || text(&supply.join("scope")).as_deref() == Some("Device") {
        return None;
    }
    let is_draining = |supply: &Path| text(&supply.join("status")).as_deref() == Some("Discharging");
    let channel = Channel {
        scope: EnergyScope::Machine,
        covers: "the whole device, with its screen".to_owned(),
        interval_s: BATTERY_INTERVAL_S,
        problem: (!is_draining(supply)).then(|| "it measures only while the device is unplugged".to_owned()),
        ..channel(format!("battery:{}", own_name(supply)), Quantity::Power)
    };
    let file = ["power_now", "current_now"].map(|name| supply.join(name)).into_iter().find(|file| file.exists())?;
    tree.probe(channel, file, move |file| {
        let supply = file.parent().filter(|supply| is_draining(supply))?;
        let volts = if file.ends_with("power_now") { 1.0 } else { number(&supply.join("voltage_now"))? * 1e-6 };
        // Some drivers give a discharge as negative.
        Some(number(file)?.abs() * 1e-6 * volts)
    })
}

fn monitor(tree: Tree, name: &str, folder: &Path) -> Vec<Probe> {
    const MOST_RAILS: u32 = 16;
    let rail = |index: u32| {
        let forms = [
            ("energy", "input", Quantity::Energy),
            ("power", "average", Quantity::Power),
            ("power", "input", Quantity::Power),
        ];
        forms.into_iter().find_map(|(kind, form, quantity)| {
            let label = text(&folder.join(format!("{kind}{index}_label"))).unwrap_or_else(|| format!("{kind}{index}"));
            let covers = format!("what the driver {name} calls {label}");
            let channel = Channel { covers, ..channel(format!("hwmon:{name}:{label}"), quantity) };
            tree.scaled(channel, folder.join(format!("{kind}{index}_{form}")), 1e-6)
        })
    };
    let heat = tree.scaled(channel(format!("hwmon:{name}"), Quantity::Temperature), folder.join("temp1_input"), 1e-3);
    (1..=MOST_RAILS).filter_map(rail).chain(heat.filter(|_| !is_any(&BYSTANDERS, name))).collect()
}

fn thermal_zone(tree: Tree, zone: &Path) -> Option<Probe> {
    let name = Some(name_in(zone, "type")).filter(|name| !is_any(&BYSTANDERS, name))?;
    let passive_trip = |kind: PathBuf| {
        text(&kind).filter(|kind| kind == "passive")?;
        // An unused trip point is 0, or below absolute zero.
        Some(number(&zone.join(own_name(&kind).replace("_type", "_temp")))? * 1e-3).filter(|&celsius| celsius > 0.0)
    };
    let limit = Tree(zone).matching("trip_point_*_type").into_iter().filter_map(passive_trip).reduce(f64::min);
    tree.scaled(Channel { limit, ..channel(format!("thermal:{name}"), Quantity::Temperature) }, zone.join("temp"), 1e-3)
}

/// A probe that joins the numbers of several files.
fn joined(channel: Channel, files: Vec<PathBuf>, scale: f64, join: fn(f64, f64) -> f64) -> Option<Probe> {
    let read = move || Some(files.iter().filter_map(|file| number(file)).reduce(join)? * scale);
    read().is_some().then(|| Probe { channel, read: Box::new(read) })
}

/// The fastest core's, since an idle one runs slowly without being throttled.
fn cpu_clock(tree: Tree) -> Option<Probe> {
    let mut files = tree.matching("devices/system/cpu/cpufreq/policy*/scaling_cur_freq");
    if files.is_empty() {
        files = tree.matching("devices/system/cpu/cpu*/cpufreq/scaling_cur_freq");
    }
    joined(Channel { device: Some(DeviceKind::Cpu), ..channel("cpu", Quantity::Clock) }, files, 1e-3, f64::max)
}

fn cpu_throttle_count(tree: Tree) -> Option<Probe> {
    let files = tree.matching("devices/system/cpu/cpu*/thermal_throttle/*_throttle_count");
    joined(channel("thermal_throttle", Quantity::ThrottleCount), files, 1.0, |a, b| a + b)
}

fn brakes(tree: Tree) -> Option<Probe> {
    let devices = tree.matching("class/thermal/cooling_device*").into_iter();
    let files = devices.filter(|it| is_any(&BRAKES, &name_in(it, "type"))).map(|it| it.join("cur_state")).collect();
    joined(channel("cooling_device", Quantity::Throttling), files, 1.0, f64::max)
}
