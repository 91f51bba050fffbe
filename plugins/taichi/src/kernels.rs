//! The kernel profiler's two tables.
//!
//! ```text
//! Kernel Profiler(count, default) @ CUDA on NVIDIA A100
//! [      %     total   count |      min       avg       max   ] Kernel name
//! [ 59.13%   0.035 s     10x |    2.365     3.530     4.617 ms] blur_c82_0_kernel_0_range_for
//! [100.00%] Total execution time:   0.060 s   number of results: 1
//!
//! Kernel Profiler(trace, default) @ X64
//! [  start.time | kernel.time ] Kernel name                 some backends add columns on the right
//! [   11.558 ms |    6.018 ms ] blur_c82_0_kernel_0_range_for
//! Number of records:  1
//! ```
//!
//! `start.time` is only the sum of the earlier kernels, so launches are sent as samples, which have no timestamps.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_input::Losses;
use wmk_plugin_api::{Device, DeviceKind, Operator, Profile, Sample, Sink, Totals};

use crate::nanos;

pub const FORMAT: &str = "kernels";

/// Every table of one file.
pub struct Tables {
    path: PathBuf,
    tables: Vec<Table>,
}

struct Table {
    device: Device,
    rows: Vec<(String, Cost)>,
    losses: Losses,
    last_line: u64,
    is_open: bool,
}

enum Cost {
    Launch(u64),
    Sum(Totals),
}

pub fn recognises(line: &str) -> bool {
    title(line).is_some() || is_header(line)
}

impl Tables {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), tables: Vec::new() }
    }

    pub fn read(&mut self, line: &str, number: u64) {
        let (line, is_inside) = (line.trim(), self.tables.last().is_some_and(|table| table.is_open));
        if let Some(device) = title(line).or_else(|| (is_header(line) && !is_inside).then(Device::default)) {
            let losses = Losses::new(&self.path);
            self.tables.push(Table { device, rows: Vec::new(), losses, last_line: number, is_open: true });
        }
        let Some(table) = self.tables.last_mut().filter(|table| table.is_open) else { return };
        table.last_line = number;
        if line.contains("Total execution time:") || line.starts_with("Number of records:") {
            table.is_open = false;
        } else if line.starts_with('[') && line.contains('|') && !is_header(line) {
            table.losses.read(1);
            match row(line) {
                Some(row) => table.rows.push(row),
                None => table.losses.skip(number, || "a kernel's row has no time, count or name".to_owned()),
            }
        }
    }

    pub fn has_any(&self) -> bool {
        !self.tables.is_empty()
    }

    /// Why rows were lost, if any were.
    pub fn cause(&self) -> Option<String> {
        self.tables.iter().find_map(|table| table.losses.cause())
    }

    /// Sends a profile for each table that has kernels, and says how many.
    pub fn send(mut self, sink: &mut Sink) -> usize {
        self.tables.retain(|table| !table.rows.is_empty());
        // The same launches printed in both modes count once, and the trace says more.
        self.tables.dedup_by(|later, earlier| {
            let is_same = later.is_trace() != earlier.is_trace() && later.calls() == earlier.calls();
            if is_same && later.is_trace() {
                std::mem::swap(later, earlier);
            }
            is_same
        });
        let count = self.tables.len();
        for (index, table) in self.tables.into_iter().enumerate() {
            let mut profile = Profile::new(FORMAT, vec![self.path.clone()]);
            profile.name = (count > 1).then(|| format!("table {}", index + 1));
            table.send(profile, sink);
        }
        count
    }
}

impl Table {
    fn is_trace(&self) -> bool {
        matches!(self.rows.first(), Some((_, Cost::Launch(_))))
    }

    fn calls(&self) -> BTreeMap<&str, u64> {
        let mut calls = BTreeMap::new();
        for (name, cost) in &self.rows {
            let sum: &mut u64 = calls.entry(&**name).or_default();
            *sum = sum.saturating_add(if let Cost::Sum(totals) = cost { totals.calls } else { 1 });
        }
        calls
    }

    /// Events go first, and the profile that they refer to last.
    fn send(mut self, mut profile: Profile, sink: &mut Sink) {
        let mut launched = BTreeMap::new();
        for (name, cost) in self.rows {
            let mut operator = Operator::new(&name, task_kind(&name));
            operator.device = self.device.kind;
            match cost {
                Cost::Sum(totals) => {
                    operator.totals = Some(totals);
                    profile.add_operator(operator);
                }
                Cost::Launch(time_ns) => {
                    let subject = *launched.entry(name).or_insert_with(|| profile.add_operator(operator));
                    sink.sample(Sample::time(subject, time_ns.cast_signed()));
                }
            }
        }
        if self.is_open {
            self.losses.cut_at(self.last_line);
        }
        self.losses.report(&mut profile.health, &mut profile.findings);
        profile.device = self.device;
        sink.profile(profile);
    }
}

/// The device that a table's title names.
fn title(line: &str) -> Option<Device> {
    let (_, place) = line.trim().strip_prefix("Kernel Profiler(")?.split_once('@')?;
    let (arch, name) = place.split_once(" on ").unwrap_or((place, place));
    let kind = if matches!(arch.trim(), "X64" | "ARM64") { DeviceKind::Cpu } else { DeviceKind::Gpu };
    Some(Device::new(kind, Some(name.trim().to_owned())))
}

fn is_header(line: &str) -> bool {
    line.trim_end().ends_with("] Kernel name")
}

fn row(line: &str) -> Option<(String, Cost)> {
    let (figures, name) = line.strip_prefix('[')?.split_once(']').filter(|(_, name)| !name.trim().is_empty())?;
    let mut columns = figures.split('|').map(|column| column.split_whitespace().collect::<Vec<_>>());
    let time = |number, unit| nanos(number, unit).map(|time| time.round() as u64);
    let cost = match (&columns.next()?[..], &columns.next()?[..]) {
        (_, [number, unit]) => Cost::Launch(time(number, unit)?),
        ([.., total, total_unit, calls], [min, mean, max, unit]) => {
            let calls: u64 = calls.strip_suffix('x')?.parse().ok()?;
            // Both figures have three decimals, and the mean's rounding grows with the count.
            let mean_is_finer = nanos("1", unit)? * (calls as f64) < nanos("1", total_unit)?;
            let time_ns = if mean_is_finer { time(mean, unit)?.checked_mul(calls)? } else { time(total, total_unit)? };
            let mut totals = Totals::time(calls, time_ns);
            (totals.min_ns, totals.max_ns) = (time(min, unit), time(max, unit));
            Cost::Sum(totals)
        }
        _ => return None,
    };
    Some((name.trim().to_owned(), cost))
}

/// `range_for` in `blur_c82_0_kernel_1_range_for`. Empty if the name doesn't say.
fn task_kind(name: &str) -> &str {
    name.rsplit_once("_kernel_").and_then(|(_, task)| task.split_once('_')).map_or("", |(_, kind)| kind)
}
