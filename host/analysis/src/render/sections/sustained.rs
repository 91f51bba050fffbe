//! What `--duration` adds: speed over time, the accelerator's use, and energy.

use wmk_plugin_api::SensorQuantity;

use super::cell;
use super::comparison::signed_percent;
use crate::prose::word;
use crate::render::document::{Column, Document, Table};
use crate::report::{AcceleratorUse, Energy, EnergyChange, Pace, Profile, Sustained};
use crate::units::{bytes, joules, percent, plural, significant, time, watts};

pub const STAND_IN: &str = "Stand-in sensors: files under WMK_DEVICE_TREE were read, and not the machine.";
const MOST_MARKS: usize = 40;

pub fn section(document: &mut Document, profile: &Profile) {
    let Some(sustained) = &profile.sustained else { return };
    document.heading(format!("Sustained for {}", sustained.duration_ns));
    if sustained.stand_in {
        document.banner(STAND_IN);
    }
    document.fact("Latency", speed_phrases(sustained, profile.device.emulated));
    document.fact("Over time", over_time(sustained));
    document.fact("Hottest", hottest(sustained));
    profile.accelerator_use.iter().for_each(|it| document.fact("In use", use_phrases(it)));
    energy_table(document, &profile.energy);
}

fn speed_phrases(sustained: &Sustained, is_emulated: bool) -> Vec<String> {
    let pace = match sustained.pace {
        Some(Pace::Unexplained) => "an unexplained slowdown".to_owned(),
        Some(pace) => word(&pace).replace('_', " "),
        None if is_emulated => "emulated".to_owned(),
        None => "too short or uneven to judge".to_owned(),
    };
    let figures = [(sustained.first_ns, "at first"), (sustained.sustained_ns, "sustained")];
    let figures = figures.into_iter().filter_map(|(ns, when)| Some(format!("{} {when}", time(ns?))));
    figures.chain([plural(sustained.runs, "run"), pace]).collect()
}

/// Bars from 0 to the slowest window.
fn over_time(sustained: &Sustained) -> Vec<String> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let medians: Vec<f64> = sustained.windows.iter().filter_map(|window| window.latency_ns.p50).collect();
    let Some(slowest) = medians.iter().copied().reduce(f64::max).filter(|_| medians.len() > 1) else {
        return Vec::new();
    };
    let bar = |stretch: &[f64]| {
        let share = stretch.iter().sum::<f64>() / stretch.len() as f64 / slowest;
        BARS[((share * 8.0).round() as usize).clamp(1, 8) - 1]
    };
    vec![medians.chunks(medians.len().div_ceil(MOST_MARKS)).map(bar).collect(), format!("up to {}", time(slowest))]
}

fn hottest(sustained: &Sustained) -> Option<String> {
    let temperatures = sustained.sensors.iter().filter(|it| it.quantity == SensorQuantity::Temperature);
    let readings = temperatures.flat_map(|it| it.values.iter().flatten().map(move |value| (value, &it.channel)));
    readings.max_by(|a, b| a.0.total_cmp(b.0)).map(|(celsius, channel)| format!("{celsius:.0} °C, at {channel}"))
}

fn use_phrases(it: &AcceleratorUse) -> impl Iterator<Item = String> {
    let phrases = [
        Some(it.channel.clone()),
        it.busy_share.map(|share| format!("{} busy", percent(share))),
        it.clock_mhz.map(|mhz| format!("{} MHz", significant(mhz))),
        it.memory_bytes.map(|size| format!("{} of memory", bytes(size as f64))),
    ];
    phrases.into_iter().flatten()
}

fn energy_table(document: &mut Document, all: &[Energy]) {
    let numbers = ["Power", "Idle", "A run", "Less idle", "A token", "Less idle", "Noise"].map(Column::number);
    let mut table = Table::new([Column::name("Energy of")].into_iter().chain(numbers));
    for it in all.iter().filter(|it| it.watts.is_some()) {
        let power = [it.watts, it.idle_watts].map(|figure| cell(figure, watts));
        let energy = [it.joules_per_run, it.net_joules_per_run, it.joules_per_token, it.net_joules_per_token];
        let energy = energy.map(|figure| cell(figure, joules));
        let noise = cell(it.noise, |share| format!("±{}", percent(share)));
        table.row([it.channel.clone()].into_iter().chain(power).chain(energy).chain([noise]));
    }
    let has_several = table.rows.len() > 1;
    document.table(table);
    for it in all {
        let problem = cell(it.problem.as_ref(), |problem| match it.watts {
            Some(_) => format!(" In doubt: {problem}."),
            None => format!(" No figure: {problem}."),
        });
        document.note(format!("{} covers {}.{problem}", it.channel, it.covers));
    }
    if has_several {
        document.note("Channels may overlap, so don't add them.");
    }
}

/// `whose` opens each line.
pub fn energy_changes(document: &mut Document, whose: Option<String>, changes: &[EnergyChange]) {
    for it in changes {
        let stand_in = if it.stand_in { ", a stand-in" } else { "" };
        let phrases = [
            format!("{} → {} a run", joules(it.before), joules(it.after)),
            signed_percent(it.percent),
            format!("95% interval {} to {}", signed_percent(it.low_percent), signed_percent(it.high_percent)),
            word(&it.verdict),
            format!("by {}{stand_in}, which covers {}", it.channel, it.covers),
        ];
        document.fact("Energy", whose.clone().into_iter().chain(phrases));
    }
}
