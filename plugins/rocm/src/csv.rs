//! rocprofv3's CSV files: one for each kind of record, with times in nanoseconds.
//!
//! ```text
//! "Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Kernel_Name","Correlation_Id","Start_Timestamp","End_Timestamp"
//! "KERNEL_DISPATCH","Agent 2",1,1,70,"scale(float*)",3,5000200,5000900
//!                    ^ a bare `2` in 2024            ^ also on the call that launched it
//! ```
//!
//! The counter file has a row for each dispatch and counter, so a dispatch appears many times. Files that were
//! converted from rocpd add a `Guid` column, which tells processes apart.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashMap;
use wmk_input::{Column, Row, Table, Unit};
use wmk_plugin_api::Result;

use crate::trace::{self, BAD_TIMES, Event, Kind, Name, Reading, Trace};

const START: &[&str] = &["Start_Timestamp"];
const END: &[&str] = &["End_Timestamp"];
pub const AGENT_COLUMNS: &[&[&str]] = &[&["Node_Id"], &["Agent_Type"], &["Product_Name"]];

/// Columns that `--event` shows as they are.
const DETAILS: [&str; 19] = [
    "Domain",
    "Dispatch_Id",
    "Grid_Size",
    "Grid_Size_X",
    "Grid_Size_Y",
    "Grid_Size_Z",
    "Workgroup_Size",
    "Workgroup_Size_X",
    "Workgroup_Size_Y",
    "Workgroup_Size_Z",
    "LDS_Block_Size",
    "Scratch_Size",
    "VGPR_Count",
    "Accum_VGPR_Count",
    "SGPR_Count",
    "Private_Segment_Size",
    "Group_Segment_Size",
    "Source_Agent_Id",
    "Destination_Agent_Id",
];

/// What a file lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Kernels,
    Counters,
    Copies,
    Calls,
    Memory,
}

impl Content {
    /// In the order to test for, since a counter file has the columns of a kernel file too.
    pub const ALL: [Self; 5] = [Self::Counters, Self::Kernels, Self::Copies, Self::Calls, Self::Memory];

    /// The columns that mark such a file. The first holds each row's name.
    pub fn columns(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::Kernels => &[&["Kernel_Name"], START, END],
            Self::Counters => &[&["Kernel_Name"], &["Counter_Name"], &["Counter_Value"]],
            Self::Copies => &[&["Direction"], START, END],
            Self::Calls => &[&["Function"], &["Domain"], START, END],
            Self::Memory => &[&["Operation"], &["Agent_Id"], START, END],
        }
    }
}

struct Columns {
    content: Content,
    name: Column,
    start: Column,
    end: Column,
    agent: Column,
    source_agent: Column,
    queue: Column,
    stream: Column,
    thread: Column,
    correlation: Column,
    bytes: Column,
    address: Column,
    domain: Column,
    dispatch: Column,
    counter: Column,
    value: Column,
    details: Vec<(String, Column)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Dispatch {
    id: (Option<u64>, Option<u64>),
    start: Option<i64>,
    kernel: Name,
    device: Option<Name>,
}

struct Process {
    trace: Trace,
    /// Where each dispatch's counters are among the readings.
    dispatches: FxHashMap<Dispatch, Vec<usize>>,
}

pub fn read(path: &Path, content: Content, blank: &Trace) -> Result<Vec<Trace>> {
    let table = Table::open(path, content.columns())?;
    let (columns, guid) = (Columns::new(&table, content), table.column(&["Guid"]));
    // Users choose the names of markers and of renamed kernels, and rocprofv3 writes them as they are.
    let mut table = table.with_unescaped(columns.name);
    let mut processes = BTreeMap::new();
    while let Some(row) = table.next_row()? {
        if row.is_total() {
            continue;
        }
        let new = || Process { trace: blank.clone(), dispatches: FxHashMap::default() };
        let process = processes.entry(row.raw(guid).to_owned()).or_insert_with(new);
        if content == Content::Counters {
            columns.add_counter(&row, process);
        } else if let Some(event) = columns.event(&row, &mut process.trace) {
            process.trace.events.push(event);
        }
    }
    Ok(trace::of_file(processes.into_values().map(|process| process.trace), blank, table.finish()))
}

impl Columns {
    fn new(table: &Table, content: Content) -> Self {
        Self {
            content,
            name: table.column(content.columns()[0]),
            start: table.column(START),
            end: table.column(END),
            agent: table.column(&["Agent_Id", "Destination_Agent_Id", "GPU_ID"]),
            source_agent: table.column(&["Source_Agent_Id"]),
            queue: table.column(&["Queue_Id"]),
            stream: table.column(&["Stream_Id"]),
            thread: table.column(&["Thread_Id", "TID"]),
            correlation: table.column(&["Correlation_Id"]),
            bytes: table.column(&["Allocation_Size", "Bytes", "Size"]),
            address: table.column(&["Address"]),
            domain: table.column(&["Domain"]),
            dispatch: table.column(&["Dispatch_Id"]),
            counter: table.column(&["Counter_Name"]),
            value: table.column(&["Counter_Value"]),
            details: DETAILS.iter().map(|name| (name.to_lowercase(), table.column(&[name]))).collect(),
        }
    }

    /// The row's event; without one, the row is counted as skipped.
    fn event(&self, row: &Row<'_>, trace: &mut Trace) -> Option<Event> {
        let kind = match self.content {
            Content::Kernels | Content::Counters => Kind::Kernel,
            Content::Copies => Kind::Copy,
            Content::Calls if row.raw(self.domain).starts_with("MARKER") => Kind::Marker,
            Content::Calls => Kind::Call,
            Content::Memory => Kind::Memory,
        };
        let [start, end] = [self.start, self.end].map(|column| row.timestamp(column, Unit::Nanos));
        let Some(event) = trace.event(kind, &row.text(self.name), start, end) else {
            match (start, end) {
                (None, _) => row.skip_for(self.start),
                (_, None) => row.skip_for(self.end),
                _ => row.skip(BAD_TIMES),
            }
            return None;
        };
        // A copy belongs to the GPU at either end.
        let is_download = kind == Kind::Copy && event.name.ends_with("DEVICE_TO_HOST") && self.source_agent.exists();
        Some(Event {
            device: label(trace, "Agent", row, if is_download { self.source_agent } else { self.agent }),
            queue: label(trace, "queue", row, self.queue),
            stream: label(trace, "stream", row, self.stream),
            thread: trace::thread(row.count(self.thread)),
            correlation: row.count(self.correlation).unwrap_or(0),
            bytes: row.count(self.bytes),
            address: self.address.exists().then(|| trace.intern(row.raw(self.address))),
            details: trace.details(self.details.iter().map(|(name, column)| (name, row.raw(*column)))),
            ..event
        })
    }

    fn add_counter(&self, row: &Row<'_>, Process { trace, dispatches }: &mut Process) {
        // The first versions of the file have no timestamps.
        let event = self.start.exists().then(|| self.event(row, trace));
        if matches!(event, Some(None)) {
            return;
        }
        let event = event.flatten();
        let dispatch = Dispatch {
            id: (row.count(self.dispatch), row.count(self.correlation)),
            start: event.as_ref().map(|event| event.start),
            kernel: trace.name_of(Kind::Kernel, &row.text(self.name)),
            device: label(trace, "Agent", row, self.agent),
        };
        let known = dispatches.entry(dispatch.clone()).or_insert_with(|| {
            trace.events.extend(event);
            Vec::new()
        });
        let Some(value) = row.float(self.value) else { return row.skip_for(self.value) };
        let counter = trace.intern(&row.text(self.counter));
        if let Some(&at) = known.iter().find(|&&at| trace.readings[at].counter == counter) {
            trace.readings[at].value += value;
        } else {
            known.push(trace.readings.len());
            let Dispatch { start, kernel, device, .. } = dispatch;
            trace.readings.push(Reading { counter, device, kernel: Some(kernel), time: start, value });
        }
    }
}

/// An id, spelled the same however a spreadsheet wrote the number.
pub fn label(trace: &mut Trace, word: &'static str, row: &Row<'_>, column: Column) -> Option<Name> {
    match row.count(column) {
        Some(id) => Some(trace.numbered(word, id.into())),
        None => trace.label(word, row.raw(column)),
    }
}

/// Reads `agent_info.csv`, for the devices' product names.
pub fn read_agents(path: &Path, mut trace: Trace) -> Result<Trace> {
    let mut table = Table::open(path, AGENT_COLUMNS)?;
    let (id, product) = (table.column(&["Logical_Node_Id", "Node_Id"]), table.column(&["Product_Name"]));
    while let Some(row) = table.next_row()? {
        if let Some(device) = label(&mut trace, "Agent", &row, id) {
            trace.products.insert(device, row.text(product).into_owned());
        }
    }
    trace.losses.push(table.finish());
    Ok(trace)
}
