//! What `--duration` shows: speed over time, energy, and the use of the accelerator.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::{DeviceKind, SensorQuantity};

use super::{Latency, Nanos};

/// A pass that ran for as long as `--duration` asked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sustained {
    /// From the start of its first run to the end of its last.
    pub duration_ns: Nanos,
    pub runs: u64,
    /// The median latency at its start: in the windows that begin in its first fifth, but within 0.75 to 2 s.
    pub first_ns: Option<f64>,
    /// The median latency in its last third.
    pub sustained_ns: Option<f64>,
    /// Whether it slowed down for good, and why. Null if it was too short or too uneven to tell, or was emulated.
    pub pace: Option<Pace>,
    /// Whether other programs took enough of the CPU to change its times and its energy.
    pub is_disturbed: bool,
    /// The logical cores that the run could use.
    pub cores: u32,
    /// The time that a thread of its own spent reading sensors, as a share of the pass.
    pub sampling_share: f64,
    /// Whether the sensors were files under `WMK_DEVICE_TREE`, and not the machine's.
    pub stand_in: bool,
    /// About 120 at most, in order.
    pub windows: Vec<Window>,
    /// Each sensor that gave readings.
    pub sensors: Vec<SensorSeries>,
}

/// How the speed of a pass held up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    /// It ended less than 10% slower than it began.
    Steady,
    /// It slowed down, and a temperature, a clock or a throttle counter bears that out.
    Throttled,
    /// It slowed down while other programs were at work.
    BusyMachine,
    /// It slowed down, and nothing shows why.
    #[default]
    #[serde(other)]
    Unexplained,
}

/// Some consecutive runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Window {
    /// From the start of the pass.
    pub start_ns: Nanos,
    pub duration_ns: Nanos,
    pub runs: u64,
    /// Without `samples`. With over 4,096 runs, the percentiles are of that many, drawn at random.
    pub latency_ns: Latency,
    /// The cores that other programs and virtual machines kept busy. Null where the system doesn't tell.
    pub other_cores: Option<f64>,
}

/// One sensor through a pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SensorSeries {
    pub channel: String,
    /// A total stands as its rate: energy as `power`, busy time as `busy_share`, and a count as so many a second.
    pub quantity: SensorQuantity,
    /// Null for a sensor of no one device.
    pub device: Option<DeviceKind>,
    /// For a temperature, where the system begins to throttle, if it says.
    pub limit: Option<f64>,
    /// Its mean in each of `windows`, or null where it wasn't read.
    pub values: Vec<Option<f64>>,
}

/// What one sensor measured of a pass's energy. Channels may overlap, so they must never be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Energy {
    pub channel: String,
    /// What the channel measures, whichever program draws it.
    pub covers: String,
    pub scope: EnergyScope,
    /// The kind of device, where `scope` is `device`.
    pub device: Option<DeviceKind>,
    /// The mean while the model ran.
    pub watts: Option<f64>,
    /// The mean of the next two, or the one that is known.
    pub idle_watts: Option<f64>,
    /// With the model loaded, before the pass.
    pub idle_before_watts: Option<f64>,
    pub idle_after_watts: Option<f64>,
    /// The idle draw included.
    pub joules_per_run: Option<f64>,
    /// Less the idle draw, and never below 0.
    pub net_joules_per_run: Option<f64>,
    /// With `--llm`, for each token that a phase takes in or gives out.
    pub joules_per_token: Option<f64>,
    pub net_joules_per_token: Option<f64>,
    /// The standard deviation of `joules_per_run` between eighths of the pass, as a share of it.
    pub noise: Option<f64>,
    /// Why it has no figures, or why they are in doubt.
    pub problem: Option<String>,
    /// Whether the sensor was a file under `WMK_DEVICE_TREE`, and not the machine's.
    pub stand_in: bool,
}

/// How much of a machine a channel measures, the widest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EnergyScope {
    /// All of it.
    Machine,
    /// A processor, with the accelerators that are built into it.
    Package,
    /// One accelerator.
    Device,
    /// Something less, such as the CPU's cores or the memory.
    Part,
    /// The sensor doesn't say.
    #[default]
    #[serde(other)]
    Unknown,
}

/// What an accelerator's driver said of it during a pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AcceleratorUse {
    pub channel: String,
    pub device: DeviceKind,
    /// The share of the pass for which it worked, from 0 to 1.
    pub busy_share: Option<f64>,
    /// The mean.
    pub clock_mhz: Option<f64>,
    /// The most that was in use.
    pub memory_bytes: Option<u64>,
}

/// One channel's joules for a run, on two sides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EnergyChange {
    pub channel: String,
    pub covers: String,
    /// The idle draw included.
    pub before: f64,
    pub after: f64,
    /// Positive for more energy.
    pub percent: f64,
    /// The ends of the 95% interval. It holds each pass's noise, and at least an allowance for the machine's drift.
    pub low_percent: f64,
    pub high_percent: f64,
    pub verdict: EnergyVerdict,
    /// Whether either side's sensor was a stand-in.
    pub stand_in: bool,
}

/// What a change in energy shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EnergyVerdict {
    More,
    Less,
    Unchanged,
    /// Noise or other programs hide whatever change there is.
    #[default]
    #[serde(other)]
    Inconclusive,
}
