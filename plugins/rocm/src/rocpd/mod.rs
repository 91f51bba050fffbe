//! The rocpd database, which rocprofv3 writes by default since ROCm 7.
//!
//! ```text
//! version 3   rocpd_kernel_dispatch_<uuid>   kernel_id, event_id, start, end, pid, tid, agent_id, queue_id, stream_id
//! version 4   rocpd_kernel_dispatch_<uuid>   kernel_id, event_id, start_id, end_id, track_id
//!             rocpd_timestamp_<uuid>         id, value
//!             rocpd_track_<uuid>             id, pid, tid, agent_id, queue_id, stream_id
//! ```
//!
//! Copies, allocations and regions (API calls and markers) follow the same pattern. The reader asks for the
//! columns of both versions and uses those that exist. A merged file has a set of tables for each capture, or one
//! set whose rows differ in `guid`; ids count only within a capture.

mod catalog;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wmk_input::Losses;
use wmk_input::sqlite::{Database, Record};
use wmk_plugin_api::Result;

use self::catalog::{Catalog, Place, Values};
use crate::trace::{self, BAD_TIMES, Event, Kind, Reading, Trace};

const DISPATCH_DETAILS: &[&str] = &[
    "dispatch_id",
    "grid_size_x",
    "grid_size_y",
    "grid_size_z",
    "workgroup_size_x",
    "workgroup_size_y",
    "workgroup_size_z",
    "private_segment_size",
    "group_segment_size",
];

/// Each table of events, with the columns that follow [`SHARED`] and [`Place::COLUMNS`]. The first names the event.
const TABLES: [(&str, Kind, &[&str]); 4] = [
    ("kernel_dispatch", Kind::Kernel, &["kernel_id", "region_name_id"]),
    ("memory_copy", Kind::Copy, &["name_id", "size", "src_agent_id", "dst_agent_id"]),
    ("memory_allocate", Kind::Memory, &["type", "size", "address"]),
    ("region", Kind::Call, &["name_id"]),
];
const SHARED: [&str; 6] = ["start", "start_id", "end", "end_id", "event_id", "track_id"];
const OWN: usize = SHARED.len() + Place::COLUMNS.len();

/// The endings of the table names, one for each capture.
pub fn suffixes(database: &Database) -> impl Iterator<Item = &str> {
    database.tables().iter().filter_map(|table| table.strip_prefix("rocpd_kernel_dispatch"))
}

pub fn read(database: &Database, blank: &Trace) -> Result<Vec<Trace>> {
    let (mut traces, mut losses) = (Vec::new(), database.losses());
    for suffix in suffixes(database) {
        let all = Capture { database, suffix, guid: None };
        let (mut guids, mut blank) = (BTreeSet::new(), blank.clone());
        for (table, ..) in TABLES {
            all.scan(table, &["guid"], |row| {
                if !guids.contains(&*row.text(0)) {
                    guids.insert(row.text(0).into_owned());
                }
            })?;
        }
        all.scan("metadata", &["tag", "value"], |row| {
            if row.text(0) == "schema_version" {
                blank.versions.insert("rocpd schema".to_owned(), row.text(1).into_owned());
            }
        })?;
        for guid in &guids {
            let capture = Capture { guid: (guids.len() > 1).then_some(guid), ..all };
            traces.extend(capture.read(blank.clone(), &mut losses)?);
        }
    }
    Ok(trace::of_file(traces, blank, losses))
}

/// The rows of one capture.
struct Capture<'a> {
    database: &'a Database,
    suffix: &'a str,
    /// Set where the tables hold other captures too.
    guid: Option<&'a str>,
}

impl Capture<'_> {
    fn scan(&self, table: &str, columns: &[&str], mut visit: impl FnMut(&Record<'_>)) -> Result<()> {
        self.scan_all(table, columns, |row, is_own| {
            if is_own {
                visit(row);
            }
        })
    }

    fn scan_all(&self, table: &str, columns: &[&str], mut visit: impl FnMut(&Record<'_>, bool)) -> Result<()> {
        self.database.scan(&format!("rocpd_{table}{}", self.suffix), &[columns, &["guid"]].concat(), |row| {
            visit(row, self.guid.is_none_or(|guid| row.text(columns.len()) == guid));
        })
    }

    /// A table by its ids. Strings are unique in their table, so another capture's row serves where this one has none.
    fn by_id<T>(
        &self,
        table: &str,
        columns: &[&str],
        mut read: impl FnMut(&Record<'_>) -> T,
    ) -> Result<FxHashMap<Option<i64>, T>> {
        let mut rows = FxHashMap::default();
        self.scan_all(table, &[columns, &["id"]].concat(), |row, is_own| {
            let id = row.integer(columns.len());
            if id.is_some() && (is_own || !rows.contains_key(&id)) {
                rows.insert(id, read(row));
            }
        })?;
        Ok(rows)
    }

    fn read(&self, mut blank: Trace, losses: &mut Losses) -> Result<Vec<Trace>> {
        let catalog = Catalog::read(self, &mut blank)?;
        blank.products.extend(catalog.agents.values().map(|agent| (agent.label.clone(), agent.product.clone())));
        blank.units.extend(catalog.counters.values().map(|counter| (counter.name.clone(), counter.unit.clone())));
        let mut processes = BTreeMap::new();
        for (table, kind, own) in TABLES {
            let details = if kind == Kind::Kernel { DISPATCH_DETAILS } else { &[] };
            self.scan(table, &[&SHARED, Place::COLUMNS.as_slice(), own, details].concat(), |row| {
                losses.read(1);
                let place =
                    catalog.tracks.get(&row.integer(5)).copied().unwrap_or_else(|| Place::read(row, SHARED.len()));
                let trace = processes.entry(place.process).or_insert_with(|| blank.clone());
                if add_event(&catalog, kind, row, place, trace).is_none() {
                    losses.skip(0, || format!("a row of `rocpd_{table}`: {BAD_TIMES}"));
                }
            })?;
        }
        self.scan("sample", &["timestamp", "timestamp_id", "event_id", "track_id", "id"], |row| {
            losses.read(1);
            let place = catalog.tracks.get(&row.integer(3)).copied().unwrap_or_default();
            let process = Some(place.process).filter(|id| processes.contains_key(id));
            let Some(trace) = process.or(processes.keys().next().copied()).and_then(|id| processes.get_mut(&id)) else {
                return;
            };
            if add_sample(&catalog, row, place, trace).is_none() {
                losses.skip(0, || format!("a row of `rocpd_sample`: {BAD_TIMES}"));
            }
        })?;
        let named = processes.into_iter().map(|(id, mut trace)| {
            trace.name = catalog.processes.get(&id).copied().flatten().map(|pid| format!("process {pid}"));
            trace
        });
        Ok(named.collect())
    }
}

fn add_event(catalog: &Catalog, kind: Kind, row: &Record<'_>, place: Place, trace: &mut Trace) -> Option<()> {
    let (id, link) = (row.integer(4), catalog.links.get(&row.integer(4)));
    let memory_name;
    let (kind, name) = match (kind, link) {
        // `--kernel-rename` names a kernel after the marker around its launch.
        (Kind::Kernel, _) if !catalog.string(row.integer(OWN + 1)).is_empty() => {
            (kind, catalog.string(row.integer(OWN + 1)))
        }
        (Kind::Kernel, _) => (kind, catalog.kernels.get(&row.integer(OWN)).map_or("", String::as_str)),
        (Kind::Memory, _) => {
            memory_name = row.text(OWN);
            (kind, &*memory_name)
        }
        (Kind::Call, Some(link)) if link.is_marker => {
            (Kind::Marker, link.message.as_deref().map_or(catalog.string(row.integer(OWN)), String::as_str))
        }
        _ => (kind, catalog.string(row.integer(OWN))),
    };
    let mut event = Event {
        device: catalog.device(place.agent, trace),
        queue: place.queue.map(|id| trace.numbered("queue", id.into())),
        stream: place.stream.map(|id| trace.numbered("stream", id.into())),
        thread: catalog.thread(place),
        correlation: link.map_or(0, |link| link.stack),
        details: catalog.arguments.get(&id).cloned().unwrap_or_default().into(),
        ..trace.event(kind, name, catalog.time(row, 0), catalog.time(row, 2))?
    };
    match kind {
        Kind::Kernel => {
            event.details =
                trace.details(DISPATCH_DETAILS.iter().zip(OWN + 2..).map(|(name, at)| (name, row.text(at))));
            // Streamed counters are drawn sample by sample, so their sum is only the kernel's metric.
            let time = Some(event.start).filter(|_| !catalog.streamed_events.contains(&id));
            if let Some(values) = catalog.values.get(&id) {
                add_readings(catalog, values, time, Some(&event), trace);
            }
        }
        Kind::Copy => {
            let (source, destination) = (row.integer(OWN + 2), row.integer(OWN + 3));
            let is_gpu = |agent| catalog.agents.get(&agent).is_some_and(|agent| agent.is_gpu);
            event.device =
                catalog.device(if is_gpu(source) && !is_gpu(destination) { source } else { destination }, trace);
            event.bytes = row.count(OWN + 1);
        }
        Kind::Memory => (event.bytes, event.address) = (row.count(OWN + 1), Some(trace.intern(&row.text(OWN + 2)))),
        _ => {}
    }
    trace.events.push(event);
    Some(())
}

/// A sample is the readings of some counters, or an instant marker. Any other, such as a call stack, is unknown.
fn add_sample(catalog: &Catalog, row: &Record<'_>, place: Place, trace: &mut Trace) -> Option<()> {
    let (time, event) = (catalog.time(row, 0), row.integer(2));
    let start = i64::try_from(time?).ok()?;
    let values = match catalog.streamed_events.contains(&event) {
        true => catalog.streamed.get(&row.integer(4)),
        false => catalog.values.get(&event),
    };
    match (values, catalog.links.get(&event)) {
        (Some(values), _) => add_readings(catalog, values, Some(start), None, trace),
        (None, Some(link)) if link.is_marker => {
            let marker =
                trace.event(Kind::Marker, link.message.as_deref().map_or("mark", String::as_str), time, time)?;
            trace.events.push(Event { thread: catalog.thread(place), ..marker });
        }
        _ => trace.unknown += 1,
    }
    Some(())
}

fn add_readings(catalog: &Catalog, values: &Values, time: Option<i64>, dispatch: Option<&Event>, trace: &mut Trace) {
    let first = trace.readings.len();
    for (counter, value) in values {
        let Some(counter) = catalog.counters.get(counter) else { continue };
        let device = dispatch.map_or_else(|| catalog.device(counter.agent, trace), |event| event.device.clone());
        // Each instance of a counter can have an id of its own.
        match trace.readings[first..].iter_mut().find(|known| known.counter == counter.name && known.device == device) {
            Some(known) => known.value += value,
            None => trace.readings.push(Reading {
                counter: counter.name.clone(),
                device,
                kernel: dispatch.map(|event| event.name.clone()),
                time,
                value: *value,
            }),
        }
    }
}
