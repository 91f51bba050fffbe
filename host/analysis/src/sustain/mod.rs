//! What a `--duration` pass shows. The worker's sensors fill a [`Recording`], whose size doesn't grow with the pass.

mod energy;
mod findings;
mod meter;
mod pace;
#[cfg(test)]
mod tests;

pub use findings::findings;
pub use meter::{Meter, Tally};
pub use pace::judge;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{DeviceKind, SensorQuantity};

use crate::report::{AcceleratorUse, Energy, EnergyScope, Nanos, SensorSeries, Sustained, Window};
use crate::stats;

/// What a sensor is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Channel {
    pub name: String,
    pub covers: String,
    pub quantity: SensorQuantity,
    pub scope: EnergyScope,
    pub device: Option<DeviceKind>,
    /// The time between two readings.
    pub interval_s: f64,
    /// The temperature at which the system begins to throttle.
    pub limit: Option<f64>,
    /// Why it can't be read.
    pub problem: Option<String>,
}

impl Channel {
    pub fn is_of_energy(&self) -> bool {
        matches!(self.quantity, SensorQuantity::Energy | SensorQuantity::Power)
    }

    /// Whether its readings are a running total.
    pub fn is_total(&self) -> bool {
        matches!(self.quantity, SensorQuantity::Energy | SensorQuantity::BusyTime | SensorQuantity::ThrottleCount)
    }

    /// What the means of its tallies are of.
    fn rate(&self) -> SensorQuantity {
        match self.quantity {
            SensorQuantity::Energy => SensorQuantity::Power,
            SensorQuantity::BusyTime => SensorQuantity::BusyShare,
            other => other,
        }
    }
}

/// What one sensor read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Readings {
    pub channel: Channel,
    /// Before the runs, and after them.
    pub idle: [Tally; 2],
    pub run: Tally,
    /// The parts of `run`. Windows at the end may be missing.
    pub windows: Vec<Tally>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    pub windows: Vec<Window>,
    pub sensors: Vec<Readings>,
    pub cores: u32,
    /// How long the sensors took to read, during the runs.
    pub sampling_ns: Nanos,
    pub stand_in: bool,
}

impl Recording {
    pub fn sustained(&self) -> Sustained {
        let series = |sensor: &Readings| SensorSeries {
            channel: sensor.channel.name.clone(),
            quantity: sensor.channel.rate(),
            device: sensor.channel.device,
            limit: sensor.channel.limit,
            values: (0..self.windows.len()).map(|index| sensor.windows.get(index).and_then(Tally::mean)).collect(),
        };
        let is_sound = |sensor: &&Readings| match sensor.channel.is_of_energy() {
            true => energy::watts(sensor, self.seconds()).is_ok(),
            false => sensor.run.mean().is_some(),
        };
        Sustained {
            duration_ns: self.duration_ns(),
            runs: self.runs(),
            cores: self.cores,
            sampling_share: self.sampling_ns.share_of(self.duration_ns()).unwrap_or(0.0),
            stand_in: self.stand_in,
            windows: self.windows.clone(),
            sensors: self.sensors.iter().filter(is_sound).map(series).collect(),
            ..Sustained::default()
        }
    }

    /// The widest channels come first, and those without a figure last.
    pub fn energy(&self, tokens_per_run: Option<u64>) -> Vec<Energy> {
        let sensors = self.sensors.iter().filter(|sensor| sensor.channel.is_of_energy());
        let mut all: Vec<Energy> = sensors.map(|sensor| energy::of(sensor, self, tokens_per_run)).collect();
        all.sort_by_key(|energy| (energy.watts.is_none(), energy.scope));
        all
    }

    pub fn accelerator_use(&self) -> Vec<AcceleratorUse> {
        let mut all: Vec<AcceleratorUse> = Vec::new();
        for Readings { channel, run, .. } in self.sensors.iter().filter(|sensor| !sensor.run.has_vanished()) {
            let Some(device) = channel.device.filter(|&device| device != DeviceKind::Cpu) else { continue };
            let position = all.iter().position(|known| known.channel == channel.name).unwrap_or(all.len());
            if position == all.len() {
                all.push(AcceleratorUse { channel: channel.name.clone(), device, ..AcceleratorUse::default() });
            }
            match channel.rate() {
                SensorQuantity::BusyShare => all[position].busy_share = run.mean().map(|share| share.min(1.0)),
                SensorQuantity::Clock => all[position].clock_mhz = run.mean(),
                SensorQuantity::Memory => all[position].memory_bytes = run.highest.map(|bytes| bytes as u64),
                _ => {}
            }
        }
        all.retain(|it| it.busy_share.is_some() || it.clock_mhz.is_some() || it.memory_bytes.is_some());
        all
    }

    fn duration_ns(&self) -> Nanos {
        self.windows.iter().map(|window| window.duration_ns).sum()
    }

    fn seconds(&self) -> f64 {
        self.duration_ns().as_f64() / 1e9
    }

    fn runs(&self) -> u64 {
        stats::sum(self.windows.iter().map(|window| window.runs))
    }
}
