//! The rocpd tables that events refer to by id.

use rustc_hash::{FxHashMap, FxHashSet};
use wmk_input::sqlite::Record;
use wmk_plugin_api::Result;

use super::Capture;
use crate::trace::{self, Name, Trace};

type Id = Option<i64>;

/// Counters, each with its value.
pub type Values = Vec<(Id, f64)>;

/// Where an event ran, as ids. Version 3 has them in each event's row, and version 4 in a track that it names.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub process: Id,
    pub thread: Id,
    pub agent: Id,
    pub queue: Id,
    pub stream: Id,
}

impl Place {
    pub const COLUMNS: [&str; 5] = ["pid", "tid", "agent_id", "queue_id", "stream_id"];

    pub fn read(row: &Record<'_>, first: usize) -> Self {
        let [process, thread, agent, queue, stream] = std::array::from_fn(|at| row.integer(first + at));
        Self { process, thread, agent, queue, stream }
    }
}

pub struct Agent {
    pub label: Name,
    pub product: String,
    pub is_gpu: bool,
}

pub struct Counter {
    pub name: Name,
    pub unit: String,
    pub agent: Id,
}

/// A row of `rocpd_event`, which every call, dispatch, copy and sample has.
pub struct Link {
    /// A call and its work share this. The column named `correlation_id` is 0 throughout.
    pub stack: u64,
    pub is_marker: bool,
    /// A marker's own text; its region is named after the ROCTx function.
    pub message: Option<Name>,
}

pub struct Catalog {
    pub strings: FxHashMap<Id, String>,
    pub kernels: FxHashMap<Id, String>,
    pub processes: FxHashMap<Id, Option<u64>>,
    pub threads: FxHashMap<Id, Option<u64>>,
    pub agents: FxHashMap<Id, Agent>,
    pub counters: FxHashMap<Id, Counter>,
    pub tracks: FxHashMap<Id, Place>,
    pub timestamps: FxHashMap<Id, Option<u64>>,
    pub links: FxHashMap<Id, Link>,
    /// Each counter's value for an event, summed over the hardware's instances and over any samples.
    pub values: FxHashMap<Id, Values>,
    /// The same for each sample, where counters were streamed. Such samples share their dispatch's event.
    pub streamed: FxHashMap<Id, Values>,
    pub streamed_events: FxHashSet<Id>,
    pub arguments: FxHashMap<Id, Vec<(Name, Name)>>,
}

impl Catalog {
    /// Leaves `rocpd_info_node` and all but the id of `rocpd_info_process` alone: they hold the host's name and
    /// the environment.
    pub fn read(capture: &Capture<'_>, names: &mut Trace) -> Result<Self> {
        let strings = capture.by_id("string", &["string"], |row| row.text(0).into_owned())?;
        let categories = capture.by_id("info_category", &["name"], |row| row.text(0).into_owned())?;
        let links = capture.by_id("event", &["stack_id", "category_id", "extdata"], |row| {
            let category = if categories.is_empty() { &strings } else { &categories }.get(&row.integer(1));
            let is_marker = category.is_some_and(|name| name.to_ascii_uppercase().contains("MARKER"));
            let extra = is_marker.then(|| serde_json::from_str::<serde_json::Value>(&row.text(2)).ok()).flatten();
            let message = extra.and_then(|extra| Some(names.intern(extra.get("message")?.as_str()?)));
            Link { stack: row.count(0).unwrap_or(0), is_marker, message }
        })?;
        let agents = capture.by_id("info_agent", &["type", "logical_index", "product_name", "id"], |row| Agent {
            label: names.intern(&format!("Agent {}", row.integer(1).or(row.integer(3)).unwrap_or(0))),
            product: row.text(2).into_owned(),
            is_gpu: row.text(0) == "GPU",
        })?;
        let counters = capture.by_id("info_pmc", &["name", "units", "agent_id"], |row| Counter {
            name: names.intern(&row.text(0)),
            unit: row.text(1).into_owned(),
            agent: row.integer(2),
        })?;

        let (mut values, mut streamed, mut streamed_events) =
            (FxHashMap::default(), FxHashMap::default(), FxHashSet::default());
        capture.scan("pmc_event", &["event_id", "pmc_id", "value", "sample_id"], |row| {
            let (event @ Some(_), Some(value)) = (row.integer(0), row.number(2)) else { return };
            add_value(values.entry(event).or_default(), row.integer(1), value.to_f64());
            if let sample @ Some(_) = row.integer(3) {
                add_value(streamed.entry(sample).or_default(), row.integer(1), value.to_f64());
                streamed_events.insert(event);
            }
        })?;
        let mut arguments: FxHashMap<Id, Vec<_>> = FxHashMap::default();
        if names.wants_details {
            capture.scan("arg", &["event_id", "name", "value"], |row| {
                arguments.entry(row.integer(0)).or_default().extend(names.details([(row.text(1), row.text(2))]));
            })?;
        }
        Ok(Self {
            kernels: capture.by_id("info_kernel_symbol", &["display_name", "kernel_name"], |row| {
                row.text(usize::from(row.text(0).is_empty())).into_owned()
            })?,
            processes: capture.by_id("info_process", &["pid"], |row| row.count(0))?,
            threads: capture.by_id("info_thread", &["tid"], |row| row.count(0))?,
            tracks: capture.by_id("track", &Place::COLUMNS, |row| Place::read(row, 0))?,
            timestamps: capture.by_id("timestamp", &["value"], |row| row.count(0))?,
            strings,
            agents,
            counters,
            links,
            values,
            streamed,
            streamed_events,
            arguments,
        })
    }

    pub fn string(&self, id: Id) -> &str {
        self.strings.get(&id).map_or("", String::as_str)
    }

    /// A time that stands in the row at `column` (version 3), or whose id stands in the next one (version 4).
    pub fn time(&self, row: &Record<'_>, column: usize) -> Option<u64> {
        row.count(column).or_else(|| *self.timestamps.get(&row.integer(column + 1))?)
    }

    pub fn thread(&self, place: Place) -> Option<u32> {
        trace::thread(self.threads.get(&place.thread).copied().unwrap_or(place.thread.map(i64::unsigned_abs)))
    }

    pub fn device(&self, agent: Id, trace: &mut Trace) -> Option<Name> {
        self.agents.get(&agent).map(|agent| agent.label.clone()).or_else(|| trace.label("Agent", &agent?.to_string()))
    }
}

fn add_value(sums: &mut Values, counter: Id, value: f64) {
    match sums.iter_mut().rev().find(|(known, _)| *known == counter) {
        Some((_, sum)) => *sum += value,
        None => sums.push((counter, value)),
    }
}
