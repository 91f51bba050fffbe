//! The results of legacy rocprof, as CSV or as a database.
//!
//! ```text
//! "Index","KernelName","gpu-id","queue-id","tid","grd","wgr","SQ_WAVES","DispatchNs","BeginNs","EndNs","DurationNs"
//! 0,"scale(float*) [clone .kd]",2,0,70,4096,256,64,5000100,5000200,5000900,700
//!                                               ^ counters, if any were asked for
//! ```
//!
//! The database has those rows in `KERN`. With API tracing it has `OPS`, `COPY`, `HIP` and `HSA`, where `Index`
//! links a call to its work, and `OPS` lists the same kernels as `KERN`.

use std::path::Path;

use wmk_input::sqlite::Database;
use wmk_input::{Table, Unit};
use wmk_plugin_api::{Result, Totals};

use crate::csv::label;
use crate::trace::{self, BAD_TIMES, Event, Kind, Reading, Trace};

/// `queue-index` sets it apart from rocprofv3's files, whose `Kernel_Name` is the same name to the table reader.
pub const COLUMNS: &[&[&str]] = &[&["KernelName"], &["gpu-id"], &["queue-index", "grd", "BeginNs"]];

pub const DETAILS: [&str; 9] = ["grd", "wgr", "lds", "scr", "vgpr", "arch_vgpr", "accum_vgpr", "sgpr", "wave_size"];

/// Every column that isn't one of the tool's own is a counter.
fn is_counter(column: &str) -> bool {
    const OWN: &str = "index kernelname gpuid queueid queueindex pid tid grd wgr lds scr vgpr archvgpr accumvgpr sgpr \
        wavesize fbar sig obj dispatchns beginns endns completens durationns dispatchid correlationid starttimestamp \
        endtimestamp gridsize workgroupsize ldsperworkgroup scratchperworkitem kernelid";
    let key: String = column.chars().filter(char::is_ascii_alphanumeric).collect();
    !key.is_empty() && !OWN.split(' ').any(|own| own.eq_ignore_ascii_case(&key))
}

pub fn is_copy(name: &str) -> bool {
    const STARTS: [&str; 8] = [
        "MEMORY_COPY_",
        "CopyHostTo",
        "CopyDeviceTo",
        "CopyBuffer",
        "CopyImage",
        "FillBuffer",
        "hcMemcpy",
        "async-copy",
    ];
    STARTS.iter().any(|start| name.starts_with(start)) && !name.contains(['(', '<'])
}

/// The tool lists copies and barriers among a GPU's kernels.
pub fn kind_on_gpu(name: &str) -> Kind {
    match name {
        "Marker" | "<barrier packet>" => Kind::Barrier,
        _ if is_copy(name) => Kind::Copy,
        _ => Kind::Kernel,
    }
}

/// Copies traced through HSA are named `async-copy:ID:PID`.
pub fn without_ids(name: &str) -> &str {
    if name.starts_with("async-copy") { "async-copy" } else { name }
}

pub fn read_csv(path: &Path, mut trace: Trace) -> Result<Trace> {
    let mut table = Table::open(path, &COLUMNS[..2])?;
    let [name, gpu, queue, thread, duration] =
        ["KernelName", "gpu-id", "queue-id", "tid", "DurationNs"].map(|name| table.column(&[name]));
    let (begin, end) = (table.column(&["BeginNs", "Start_Timestamp"]), table.column(&["EndNs", "End_Timestamp"]));
    let details = DETAILS.map(|name| (name, table.column(&[name])));
    let counters = table.columns().filter(|(name, _)| is_counter(name));
    let counters: Vec<_> = counters.map(|(name, column)| (trace.intern(name), column)).collect();
    let has_timeline = [begin, end].iter().all(|column| column.exists() && !column.is_rounded());

    while let Some(row) = table.next_row()? {
        if row.is_total() {
            continue;
        }
        let (name, device) = (row.text(name), label(&mut trace, "GPU", &row, gpu));
        let event =
            trace.event(Kind::Kernel, &name, row.timestamp(begin, Unit::Nanos), row.timestamp(end, Unit::Nanos));
        let time = event.as_ref().map(|event| event.start);
        if let Some(event) = event {
            let event = Event {
                device: device.clone(),
                queue: label(&mut trace, "queue", &row, queue),
                thread: trace::thread(row.count(thread)),
                details: trace.details(details.map(|(name, column)| (name, row.raw(column)))),
                ..event
            };
            trace.events.push(event);
        } else if let Some(time) = row.nanos(duration, Unit::Nanos).filter(|_| !has_timeline) {
            trace.add_totals(Kind::Kernel, &name, Totals::time(1, time));
        } else if begin.exists() || duration.exists() {
            row.skip(BAD_TIMES);
            continue;
        }
        let kernel = Some(trace.name_of(Kind::Kernel, &name));
        for (counter, value) in counters.iter().filter_map(|(name, column)| Some((name.clone(), row.float(*column)?))) {
            trace.readings.push(Reading { counter, device: device.clone(), kernel: kernel.clone(), time, value });
        }
    }
    trace.losses.push(table.finish());
    Ok(trace)
}

const TRACED: [&str; 5] = ["OPS", "COPY", "HIP", "HSA", "rocTX"];

/// Early versions call the table of kernels `A`.
fn kernel_table(database: &Database) -> Option<&'static str> {
    ["KERN", "A"].into_iter().find(|table| database.columns(table).iter().any(|column| column == "KernelName"))
}

pub fn is_database(database: &Database) -> bool {
    let has_times = |table| database.columns(table).iter().any(|column| column == "BeginNs");
    kernel_table(database).is_some() || TRACED.into_iter().any(has_times)
}

pub fn read_database(database: &Database, mut trace: Trace) -> Result<Trace> {
    let mut losses = database.losses();
    for table in TRACED {
        let columns = ["Name", "BeginNs", "EndNs", "dev-id", "queue-id", "stream-id", "tid", "Index", "args"];
        database.scan(table, &columns, |row| {
            losses.read(1);
            let name = row.text(0);
            let kind = match table {
                "HIP" | "HSA" => Kind::Call,
                "rocTX" => Kind::Marker,
                "COPY" => Kind::Copy,
                _ => kind_on_gpu(&name),
            };
            let name = without_ids(&name);
            let Some(event) = trace.event(kind, name, row.count(1), row.count(2)) else {
                return losses.skip(0, || format!("a row of `{table}`: {BAD_TIMES}"));
            };
            let is_linked = table != "HSA" && name != "async-copy";
            let event = Event {
                device: trace.label("GPU", &row.text(3)),
                queue: trace.label("queue", &row.text(4)),
                stream: trace.label("stream", &row.text(5)),
                thread: trace::thread(row.count(6)),
                correlation: row.count(7).filter(|_| is_linked).unwrap_or(0),
                details: trace.details([("args", row.text(8))]),
                ..event
            };
            trace.events.push(event);
        })?;
    }
    if let Some(table) = kernel_table(database) {
        let are_listed = trace.events.iter().any(|event| event.kind == Kind::Kernel);
        let counters: Vec<String> = database.columns(table).into_iter().filter(|name| is_counter(name)).collect();
        let own = ["KernelName", "BeginNs", "EndNs", "gpu-id", "queue-id", "tid"];
        let columns: Vec<&str> = own.into_iter().chain(DETAILS).chain(counters.iter().map(String::as_str)).collect();
        database.scan(table, &columns, |row| {
            losses.read(1);
            let (name, device) = (row.text(0), trace.label("GPU", &row.text(3)));
            let event = trace.event(Kind::Kernel, &name, row.count(1), row.count(2));
            let (time, kernel) = (event.as_ref().map(|event| event.start), Some(trace.name_of(Kind::Kernel, &name)));
            for (counter, at) in counters.iter().zip(own.len() + DETAILS.len()..) {
                let Some(value) = row.number(at).map(|number| number.to_f64()) else { continue };
                let counter = trace.intern(counter);
                trace.readings.push(Reading { counter, device: device.clone(), kernel: kernel.clone(), time, value });
            }
            match event {
                _ if are_listed => {}
                None => losses.skip(0, || format!("a row of `{table}`: {BAD_TIMES}")),
                Some(event) => {
                    let queue = trace.label("queue", &row.text(4));
                    let details = trace.details(DETAILS.iter().zip(own.len()..).map(|(name, at)| (name, row.text(at))));
                    trace.events.push(Event { device, queue, thread: trace::thread(row.count(5)), details, ..event });
                }
            }
        })?;
    }
    trace.losses.push(losses);
    Ok(trace)
}
