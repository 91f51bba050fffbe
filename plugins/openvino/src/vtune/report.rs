//! The tasks of a report, and the names of their columns, which the text and CSV forms share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_input::{Losses, Number, Unit};
use wmk_plugin_api::DeviceKind;

use crate::files::{in_range, key};

pub struct Columns {
    pub name: &'static [&'static str],
    pub time: &'static [&'static str],
    pub count: &'static [&'static str],
}

/// Work on a device.
pub const COMPUTING: Columns = Columns {
    name: &[
        "Computing Task",
        "Computing Task (NPU)",
        "Computing Task (GPU)",
        "Source Computing Task",
        "Source Computing Task (GPU)",
    ],
    time: &["Computing Task:Total Time", "Computing Task Time", "Total Time", "Computing Task:Total Time (s)"],
    count: &["Computing Task:Instance Count", "Computing Task Count", "Instance Count"],
};

/// In a GPU offload analysis, `Total Time` includes allocation, transfers and waiting. This column is the kernel alone.
pub const EXECUTION_TIME: &[&str] =
    &["Execution Time", "Computing Task:Execution Time", "Total Time by Device Operation Type:Execution"];

/// API calls and ITT tasks on the host.
pub const HOST: Columns = Columns { name: &["Task Type", "Host Task"], time: &["Task Time"], count: &["Task Count"] };

/// A summary prints seconds to three decimals.
const ROUNDING_NS: u64 = 500_000;

#[derive(Default)]
pub struct Task {
    pub name: String,
    pub time_ns: u64,
    /// The total, where `time_ns` is the execution alone.
    pub offload_ns: Option<u64>,
    /// Zero where the report doesn't count them.
    pub calls: u64,
    pub device: Option<DeviceKind>,
    pub percentages: BTreeMap<String, f64>,
}

impl Task {
    /// A task whose cost is its execution time if the report gives one, and else its total.
    pub fn new(name: String, total_ns: u64, execution_ns: Option<u64>, calls: Option<u64>) -> Self {
        let (time_ns, offload_ns) = (execution_ns.unwrap_or(total_ns), execution_ns.map(|_| total_ns));
        Self { name, time_ns, offload_ns, calls: calls.unwrap_or(0), ..Self::default() }
    }
}

#[derive(Default)]
pub struct Report {
    pub sources: Vec<PathBuf>,
    pub is_text: bool,
    pub computing: Vec<Task>,
    pub host: Vec<Task>,
    pub device: Option<DeviceKind>,
    pub device_name: Option<String>,
    pub ddr_bytes: Option<f64>,
    /// The title of each column of percentages, by its metric's name.
    pub percentages: BTreeMap<String, String>,
    pub losses: Losses,
}

impl Report {
    pub fn new(path: &Path) -> Self {
        Self { sources: vec![path.to_owned()], losses: Losses::new(path), ..Self::default() }
    }

    fn times_by_name(&self) -> BTreeMap<&str, u64> {
        let mut times = BTreeMap::<_, u64>::new();
        let tasks = if self.computing.is_empty() { &self.host } else { &self.computing };
        for task in tasks.iter().filter(|task| !task.name.starts_with('[')) {
            let sum = times.entry(task.name.as_str()).or_default();
            *sum = sum.saturating_add(task.time_ns);
        }
        times
    }

    /// Whether `other` has each of these tasks with the same time.
    pub fn repeats(&self, other: &Self) -> bool {
        let slack = if self.is_text == other.is_text { 0 } else { ROUNDING_NS };
        let theirs = other.times_by_name();
        self.times_by_name().iter().all(|(name, own)| theirs.get(name).is_some_and(|time| time.abs_diff(*own) <= slack))
    }

    /// Takes from a second report of the same collection what this one lacks.
    pub fn absorb(&mut self, other: Self) {
        self.sources.extend(other.sources);
        self.device = self.device.or(other.device);
        self.device_name = self.device_name.take().or(other.device_name);
        self.ddr_bytes = self.ddr_bytes.or(other.ddr_bytes);
        if self.host.is_empty() {
            self.host = other.host;
        }
    }
}

/// The device that a table's columns speak of.
pub fn device_of<'a>(titles: impl Iterator<Item = &'a str>) -> Option<DeviceKind> {
    titles.map(key).find_map(|title| {
        let is_of_gpu = ["gpu", "xve", "euarray", "simdwidth", "worksize"].iter().any(|word| title.contains(word));
        if title.ends_with("tasknpu") { Some(DeviceKind::Npu) } else { is_of_gpu.then_some(DeviceKind::Gpu) }
    })
}

/// Reads `110.736s`, `5.2ms`, `12usec`, and bare seconds.
pub fn duration(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &text[number.len()..] {
        "" | "s" => Unit::Seconds,
        "ms" | "msec" => Unit::Millis,
        "us" | "usec" => Unit::Micros,
        "ns" | "nsec" => Unit::Nanos,
        _ => return None,
    };
    in_range(Number::parse(number.trim())?.nanos(unit))
}
