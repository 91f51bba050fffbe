//! `kernel_details.csv` and `op_summary*.csv`: one row for each task, the same table under two sets of names.
//!
//! ```text
//! Step Id,Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes,aic_mac_ratio
//! 7,2,aclnnMm_MatMulCommon_MatMulV2,MatMulV2,AI_CORE,1760000000000100.125<TAB>,48.68,"""64,256;256,512""",0.824
//!                                                    ^ 19 digits, too many for an f64  ^ quoted twice
//! 7,N/A,hcom_allReduce__586_0_1,hcom_allReduce_,HCCL,1760000000000150.5,300,N/A,N/A
//! ```
//!
//! Real tables have from 8 to 48 columns, and any cell may be `N/A`.

use std::hash::Hasher;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHasher};
use wmk_input::{Column, ColumnGroup, Losses, Millionths, Row, Table, Unit};
use wmk_plugin_api::{MAX_DURATION, Result};

use crate::counters::{self, CORE_TIMES, Counter};
use crate::tasks::{NO_START, Tasks};

pub const NAME: &[&str] = &["Name", "Op Name", "Type", "OP Type"];
pub const START: &[&str] = &["Start Time(us)", "Task Start Time(us)"];
pub const DURATION: &[&str] = &["Duration(us)", "Task Duration(us)"];
/// Core times are in microseconds.
const MILLIONTHS_IN_A_NANOSECOND: u64 = 1000;

struct Columns {
    device: Column,
    name: Column,
    op_type: Column,
    core: Column,
    tensors: [Column; 6],
    start: Column,
    duration: Column,
    stream: Column,
    step: Column,
    /// The core times, then the counters.
    readings: Vec<Column>,
    /// The task's id, its block count and its wait, if anyone will look at them.
    details: Option<[Column; 3]>,
}

/// Adds a table's rows to `tasks`, which may hold its earlier slices. `after_part` may take some out again.
pub fn read(
    path: &Path,
    with_details: bool,
    tasks: &mut Tasks,
    mut after_part: impl FnMut(&mut Tasks),
) -> Result<Losses> {
    let table = Table::open(path, &[NAME, DURATION])?;
    let found: Vec<_> = table.columns().filter_map(|(name, column)| Some((Counter::new(name)?, column))).collect();
    if tasks.signatures.is_empty() {
        tasks.counters = found.iter().map(|(counter, _)| counter.clone()).collect();
        tasks.counters.sort_by(|a, b| a.metric.name.cmp(&b.metric.name));
        tasks.counters.dedup_by(|a, b| a.metric.name == b.metric.name);
    }
    let counters = tasks.counters.clone();
    let column_of = |counter: &Counter| {
        let same = found.iter().find(|(other, _)| other.metric.name == counter.metric.name);
        same.map_or_else(|| table.column(&[]), |(_, column)| *column)
    };
    let tensors =
        ["Input Shapes", "Input Data Types", "Input Formats", "Output Shapes", "Output Data Types", "Output Formats"];
    let details: [&[&str]; 3] = [&["Task ID"], &["Block Dim", "Block Num"], &["Wait Time(us)", "Task Wait Time(us)"]];
    let columns = Columns {
        device: table.column(&["Device_id"]),
        name: table.column(NAME),
        op_type: table.column(&["Type", "OP Type"]),
        core: table.column(&["Accelerator Core", "Task Type"]),
        tensors: tensors.map(|name| table.column(&[name])),
        start: table.column(START),
        duration: table.column(DURATION),
        stream: table.column(&["Stream ID"]),
        step: table.column(&["Step Id"]),
        readings: CORE_TIMES.iter().map(|names| table.column(names)).chain(counters.iter().map(column_of)).collect(),
        details: with_details.then(|| details.map(|names| table.column(names))),
    };
    let Columns { step, device, stream, name, op_type, core, .. } = columns;
    // The state says nothing, but lies between two of the others, and neighbours are compared in one piece.
    let neighbours = [step, device, stream, name, op_type, table.column(&["OP State"]), core];
    let setting_columns = neighbours.into_iter().chain(columns.tensors).collect();
    table.read_in_parallel(
        |rows| {
            let mut part = Tasks::new(counters.clone());
            let mut seen = SeenRows::new(&setting_columns);
            let mut readings = vec![Millionths::NO_NUMBER; columns.readings.len()];
            while let Some(row) = rows.next_row() {
                columns.add(&row, &mut seen, &mut readings, &mut part);
            }
            part
        },
        |part| {
            tasks.append(part);
            after_part(tasks);
            Ok(())
        },
    )
}

impl Columns {
    /// `readings` is room for those of one row.
    fn add(&self, row: &Row<'_>, seen: &mut SeenRows<'_>, readings: &mut [Millionths], tasks: &mut Tasks) {
        let start = row.timestamp(self.start, Unit::Micros).map(u64::cast_signed);
        let duration = row.nanos(self.duration, Unit::Micros).map(u64::cast_signed);
        if row.is_total() {
            return;
        }
        let Some(duration) = duration.filter(|&duration| duration <= MAX_DURATION) else {
            return row.skip_for(self.duration);
        };
        let start = match start.filter(|start| start.checked_add(duration).is_some()) {
            Some(start) => start,
            // Without start times there is no timeline, but the durations still rank.
            None if !self.start.exists() || self.start.is_rounded() => NO_START,
            None => return row.skip_for(self.start),
        };
        let Setting { signature, stream, step } = seen.setting(row, || self.setting(row, tasks));
        tasks.push(signature, start, duration, stream, step);
        row.millionths(&self.readings, readings);
        let (core_times, of_counters) = readings.split_at(CORE_TIMES.len());
        let is_inflated = |&time: &Millionths| {
            time <= Millionths::HUGE && counters::is_inflated(time.0 / MILLIONTHS_IN_A_NANOSECOND, duration)
        };
        if core_times.iter().any(is_inflated) {
            tasks.implausible.tasks += 1;
        } else {
            tasks.add_readings(signature, 0, of_counters);
        }
        if let Some([id, blocks, wait]) = self.details {
            tasks.details.push([row.count(id), row.count(blocks), row.nanos(wait, Unit::Micros)]);
        }
    }

    #[cold]
    fn setting(&self, row: &Row<'_>, tasks: &mut Tasks) -> Setting {
        let (name, op_type) = (row.text(self.name), row.text(self.op_type));
        let mut cells = [row.raw(self.device), &name, &op_type, row.raw(self.core), "", "", "", "", "", ""];
        for (cell, column) in cells[4..].iter_mut().zip(self.tensors) {
            *cell = row.raw(column);
        }
        Setting { signature: tasks.signature(&cells), stream: row.count(self.stream), step: row.count(self.step) }
    }
}

/// What a task was and where it ran.
#[derive(Clone, Copy)]
struct Setting {
    signature: u32,
    stream: Option<u64>,
    step: Option<u64>,
}

/// The settings of earlier rows, by their text as it stands. Most rows repeat one, and are spared taking it apart.
struct SeenRows<'a> {
    columns: &'a ColumnGroup,
    /// By the hash of the text, which is quicker to work out where the text lies than to copy it into a key.
    settings: FxHashMap<u64, (String, Setting)>,
}

impl<'a> SeenRows<'a> {
    fn new(columns: &'a ColumnGroup) -> Self {
        Self { columns, settings: FxHashMap::default() }
    }

    #[inline]
    fn setting(&mut self, row: &Row<'_>, mut work_out: impl FnMut() -> Setting) -> Setting {
        let pieces = || row.pieces(self.columns);
        let mut hasher = FxHasher::default();
        pieces().for_each(|piece| hasher.write(piece.as_bytes()));
        let entry = self.settings.entry(hasher.finish());
        let (text, setting) = entry.or_insert_with(|| (pieces().flat_map(|piece| [piece, "\n"]).collect(), work_out()));
        let unmatched = pieces().try_fold(text.as_str(), |rest, piece| rest.strip_prefix(piece)?.strip_prefix('\n'));
        if unmatched == Some("") { *setting } else { work_out() }
    }
}
