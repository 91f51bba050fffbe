//! What benchmark_app says about a run as a whole: in `benchmark_report.csv` or `.json`, and on the console.
//!
//! ```text
//! Configuration setup                 in JSON: "configuration_setup": {"target device": "CPU"}
//! target device;CPU
//! Execution results
//! latency (ms);6.31                   the median, unless `-latency_percentile` asked for another
//! avg latency;6.30
//! error;<why it failed>               only in a failed run
//! ```
//!
//! It also repeats the command line, which may hold a user's name and is not read.

use std::path::{Path, PathBuf};

use wmk_input::{Head, Lines, Losses, Number, Source, Unit, json};
use wmk_plugin_api::{DeviceKind, Result};

use crate::files::{in_range, key};
use crate::live::devices::kind_of;

/// A report prints milliseconds to two decimals.
const ROUNDING_NS: u64 = 10_000;

#[derive(Default)]
pub struct Summary {
    pub path: PathBuf,
    pub device: Option<DeviceKind>,
    pub version: Option<String>,
    pub requests: Option<u64>,
    pub streams: Option<u64>,
    /// With `-api sync` one request runs at a time, however many there are.
    pub is_sync: bool,
    pub iterations: Option<u64>,
    pub read_ns: Option<u64>,
    pub compile_ns: Option<u64>,
    pub mean_ns: Option<u64>,
    /// The latency at `percentile`, although C++'s JSON always calls it the median.
    percentile_ns: Option<u64>,
    /// From `-latency_percentile`, whose default is 50.
    percentile: Option<u64>,
    pub min_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub error: Option<String>,
    /// What could not be read of each JSON summary. The fields there stay unknown.
    pub losses: Vec<Losses>,
}

pub fn recognises(head: &Head) -> bool {
    let is_section =
        |line: &str| line.len() < 64 && matches!(&*key(line), "commandlineparameters" | "configurationsetup");
    let has = |name: &str| head.contains(name);
    head.text().lines().take(200).any(is_section) || (has("\"cmd_options\"") && has("\"execution_results\""))
}

pub fn read(path: &Path) -> Result<Summary> {
    let mut summary = Summary::new(path);
    if Head::read(path)?.contains("\"execution_results\"") {
        let losses = json::walk(Source::open(path)?, &["configuration_setup/*", "execution_results/*"], |item| {
            let value = item.parse::<String>().unwrap_or_else(|_| item.text().to_owned());
            summary.take(item.keys().last().map_or("", String::as_str), &value);
            Ok(())
        })?;
        summary.losses.extend(losses.cause().is_some().then_some(losses));
        return Ok(summary);
    }
    let mut lines = Lines::open(path)?;
    while let Some(line) = lines.next_line()? {
        let Some(at) = line.text.find([';', ',', '\t', '|']).filter(|_| !line.text.starts_with(['-', '\''])) else {
            continue;
        };
        let delimiter = char::from(line.text.as_bytes()[at]);
        summary.take(&line.text[..at], line.text[at..].trim().trim_matches(delimiter).trim().trim_matches('"'));
    }
    Ok(summary)
}

impl Summary {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), ..Self::default() }
    }

    /// Takes a field under the name that the report or the console, from Python or from C++, gives it.
    fn take(&mut self, name: &str, value: &str) {
        // The console names its unit, and turns to microseconds for a quick model.
        let (digits, unit) = value.split_once(' ').unwrap_or((value, "ms"));
        let (number, unit) = (Number::parse(digits), if unit == "us" { Unit::Micros } else { Unit::Millis });
        let (count, nanos) = (number.and_then(Number::to_u64), in_range(number.and_then(|time| time.nanos(unit))));
        match &*key(name) {
            "targetdevice" | "executiondevices" => self.device = only_device(value),
            "numberofparallelinferrequests" | "nireq" => self.requests = count,
            "totalnumberofiterations" | "iterationsnum" | "count" => self.iterations = count,
            "readmodeltimems" | "readnetworktimems" | "readmodeltime" | "readmodel" => self.read_ns = nanos,
            "compilemodeltimems" | "loadnetworktimems" | "loadmodeltime" | "compilemodel" => self.compile_ns = nanos,
            "avglatency" | "averagelatencyms" | "latencyavg" | "average" => self.mean_ns = nanos,
            "latencyms" | "medianlatencyms" | "latencymedian" | "median" => self.percentile_ns = nanos,
            "minlatency" | "minlatencyms" | "latencymin" | "min" => self.min_ns = nanos,
            "maxlatency" | "maxlatencyms" | "latencymax" | "max" => self.max_ns = nanos,
            "percentileboundary" => self.percentile = count,
            "numberofcpustreams" | "numberofgpustreams" | "numberofnpustreams" | "cpustreamsnum" | "gpustreamsnum"
            | "npustreamsnum" | "numstreams" => self.streams = count,
            "api" => self.is_sync = value == "sync",
            "error" => self.error = Some(value.to_owned()),
            // `latency (99 percentile) (ms)` in a report, and `99 percentile` on the console.
            other => {
                let number = other.trim_start_matches("latency").trim_end_matches("ms").strip_suffix("percentile");
                if let Some(percentile) = number.and_then(|number| number.parse().ok()) {
                    (self.percentile, self.percentile_ns) = (Some(percentile), nanos);
                }
            }
        }
    }

    /// A percentile of the latency, and its value.
    pub fn percentile(&self) -> Option<(u64, u64)> {
        Some((self.percentile.unwrap_or(50), self.percentile_ns?))
    }

    pub fn take_console_line(&mut self, text: &str) {
        if let Some(error) = text.strip_prefix("[ ERROR ]") {
            self.error.get_or_insert_with(|| error.trim().to_owned());
        } else if let Some(version) = text.strip_prefix("Build ..") {
            self.version.get_or_insert_with(|| version.trim_start_matches(['.', ' ']).to_owned());
        } else if let Some((_, how)) = text.split_once("Start inference ") {
            // It goes on: `asynchronously, 4 inference requests using 1 streams for CPU, limits: 100 iterations`.
            let count_before = |words| how.split_once(words)?.0.rsplit(' ').next()?.parse().ok();
            self.is_sync = how.starts_with("sync");
            self.requests = count_before(" inference requests");
            self.streams = count_before(" streams").or(self.streams);
        } else if let Some((name, value)) = text.split_once(':').or_else(|| text.split_once(" took "))
            // With several input shapes, the latencies of each follow those of the whole run.
            && self.max_ns.is_none()
        {
            self.take(name, value.trim());
        }
    }

    /// Whether both may describe the same run.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.percentile_ns.zip(other.percentile_ns).is_none_or(|(own, theirs)| own.abs_diff(theirs) <= ROUNDING_NS)
    }

    pub fn fill_from(&mut self, other: &Self) {
        self.device = self.device.or(other.device);
        self.version = self.version.take().or_else(|| other.version.clone());
        self.iterations = self.iterations.or(other.iterations);
        self.read_ns = self.read_ns.or(other.read_ns);
        self.compile_ns = self.compile_ns.or(other.compile_ns);
        self.mean_ns = self.mean_ns.or(other.mean_ns);
        if self.percentile_ns.is_none() {
            (self.percentile, self.percentile_ns) = (other.percentile, other.percentile_ns);
        }
        self.requests = self.requests.or(other.requests);
        self.streams = self.streams.or(other.streams);
        self.losses.extend(other.losses.iter().cloned());
        self.is_sync |= other.is_sync;
        self.min_ns = self.min_ns.or(other.min_ns);
        self.max_ns = self.max_ns.or(other.max_ns);
    }
}

/// `GPU.1` and `['CPU']` name a kind of device; `AUTO` and `HETERO:GPU,CPU` don't.
fn only_device(names: &str) -> Option<DeviceKind> {
    let mut kinds = names.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).map(kind_of);
    let first = kinds.next()??;
    kinds.all(|kind| kind == Some(first)).then_some(first)
}
