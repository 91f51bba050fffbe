//! rocprofv3's JSON: an array of processes, each with tables of names and with records that refer to them.
//!
//! ```text
//! {"rocprofiler-sdk-tool": [{
//!   "agents": [{"id": {"handle": 51}, "logical_node_id": 2, "type": 2, "product_name": "..."}],
//!   "kernel_symbols": [{"kernel_id": 7, "formatted_kernel_name": "scale(float*)"}],
//!   "strings": {"buffer_records": [{"kind": "HIP_RUNTIME_API", "operations": ["hipMalloc"]}]},   by position
//!   "buffer_records": {"kernel_dispatch": [{"start_timestamp": 200, "end_timestamp": 900,
//!     "correlation_id": {"internal": 3}, "dispatch_info": {"kernel_id": 7, "agent_id": {"handle": 51}}}]}}]}
//! ```
//!
//! The file is read twice, names first, so that the order of its keys doesn't matter.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;
use wmk_input::json::{self, Item};
use wmk_input::{Lenient, Source};
use wmk_plugin_api::Result;

use crate::trace::{self, BAD_TIMES, Event, Kind, Name, Reading, Trace};

const GPU_AGENT: u64 = 2;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Handle {
    handle: Lenient,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Correlation {
    internal: Lenient,
    /// With `--kernel-rename`, the key of the marker that names the kernel.
    external: Lenient,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Size {
    x: Lenient,
    y: Lenient,
    z: Lenient,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DispatchInfo {
    agent_id: Handle,
    queue_id: Handle,
    kernel_id: Lenient,
    dispatch_id: Lenient,
    grid_size: Size,
    workgroup_size: Size,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Argument {
    name: String,
    value: String,
}

/// The fields of every kind of record that is read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    kind: Lenient,
    operation: Lenient,
    start_timestamp: Lenient,
    end_timestamp: Lenient,
    thread_id: Lenient,
    correlation_id: Correlation,
    stream_id: Handle,
    queue_id: Handle,
    dispatch_info: DispatchInfo,
    agent_id: Handle,
    src_agent_id: Handle,
    dst_agent_id: Handle,
    #[serde(alias = "allocation_size")]
    bytes: Lenient,
    address: Value,
    args: Vec<Argument>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CounterValue {
    counter_id: Handle,
    value: Lenient,
}

#[derive(Deserialize)]
struct CounterRecord {
    dispatch_data: Record,
    records: Vec<CounterValue>,
}

/// An entry of any table of names.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    id: Handle,
    #[serde(alias = "kernel_id")]
    key: Lenient,
    logical_node_id: Lenient,
    #[serde(rename = "type")]
    agent_type: Lenient,
    product_name: String,
    name: String,
    value: String,
    formatted_kernel_name: String,
    kernel_name: String,
    operations: Vec<String>,
}

type Id = Option<u64>;

struct Process {
    trace: Trace,
    /// Each agent's label, and whether it is a GPU.
    agents: FxHashMap<Id, (Name, bool)>,
    kernels: FxHashMap<Id, String>,
    counters: FxHashMap<Id, Name>,
    markers: FxHashMap<Id, String>,
    new_names: FxHashMap<Id, String>,
    operations: FxHashMap<Id, Vec<String>>,
    /// Dispatches from counter records, which serve where kernels weren't traced.
    counted: Vec<Event>,
}

fn whole(number: Lenient) -> Id {
    number.0?.to_u64()
}

fn text(number: Lenient) -> String {
    whole(number).map(|number| number.to_string()).unwrap_or_default()
}

pub fn read(path: &Path, blank: &Trace) -> Result<Vec<Trace>> {
    let mut processes = BTreeMap::new();
    let mut walk = |places: &[&str], visit: fn(&mut Process, &Item<'_>)| {
        let patterns: Vec<String> = places.iter().map(|place| format!("rocprofiler-sdk-tool/*/{place}")).collect();
        json::walk(Source::open(path)?, &patterns.iter().map(String::as_str).collect::<Vec<_>>(), |item| {
            let index = item.keys()[1].parse::<u64>().ok();
            visit(processes.entry(index).or_insert_with(|| Process::new(blank.clone())), item);
            Ok(())
        })
    };
    let tables = [
        "metadata/pid",
        "agents/*",
        "counters/*",
        "kernel_symbols/*",
        "strings/marker_api/*",
        "strings/correlation_id/external/*",
        "strings/buffer_records/*",
    ];
    let name_losses = walk(&tables, Process::add_name)?;
    let losses = walk(&["buffer_records/*/*", "callback_records/counter_collection/*"], Process::add_record)?;
    let mut traces = trace::of_file(processes.into_values().map(Process::finish), blank, losses);
    if name_losses.skipped() > 0 {
        traces[0].losses.push(name_losses);
    }
    Ok(traces)
}

impl Process {
    fn new(trace: Trace) -> Self {
        let (agents, kernels, counters, markers, new_names, operations, counted) = Default::default();
        Self { trace, agents, kernels, counters, markers, new_names, operations, counted }
    }

    fn add_name(&mut self, item: &Item<'_>) {
        let place: Vec<&str> = item.keys()[2..].iter().map(String::as_str).collect();
        if place == ["metadata", "pid"] {
            self.trace.name = item.parse_or_skip().and_then(whole).map(|pid| format!("process {pid}"));
            return;
        }
        let Some(entry) = item.parse_or_skip::<Entry>() else { return };
        match place[..] {
            ["agents", position] => {
                let number = whole(entry.logical_node_id).map_or_else(|| position.to_owned(), |id| id.to_string());
                let label = self.trace.intern(&format!("Agent {number}"));
                self.trace.products.insert(label.clone(), entry.product_name);
                self.agents.insert(whole(entry.id.handle), (label, whole(entry.agent_type) == Some(GPU_AGENT)));
            }
            ["counters", _] => _ = self.counters.insert(whole(entry.id.handle), self.trace.intern(&entry.name)),
            ["kernel_symbols", _] => {
                let name = Some(entry.formatted_kernel_name).filter(|name| !name.is_empty());
                self.kernels.insert(whole(entry.key), name.unwrap_or(entry.kernel_name));
            }
            [_, "marker_api", _] => _ = self.markers.insert(whole(entry.key), entry.value),
            [_, _, "external", _] => _ = self.new_names.insert(whole(entry.key), entry.value),
            [_, _, position] => _ = self.operations.insert(position.parse().ok(), entry.operations),
            _ => {}
        }
    }

    fn add_record(&mut self, item: &Item<'_>) {
        let kind = match item.keys()[3].as_str() {
            "counter_collection" => return self.add_counters(item),
            "kernel_dispatch" => Kind::Kernel,
            "memory_copy" => Kind::Copy,
            "memory_allocation" | "scratch_memory" => Kind::Memory,
            "marker_api" => Kind::Marker,
            list if list.ends_with("_api") => Kind::Call,
            _ => return self.trace.unknown += 1,
        };
        let Some(record) = item.parse_or_skip() else { return };
        match self.event(kind, &record) {
            Some(event) => self.trace.events.push(event),
            None => item.skip(BAD_TIMES),
        }
    }

    fn add_counters(&mut self, item: &Item<'_>) {
        let Some(CounterRecord { dispatch_data, records }) = item.parse_or_skip() else { return };
        let (event, info) = (self.event(Kind::Kernel, &dispatch_data), &dispatch_data.dispatch_info);
        let kernel = self.trace.name_of(Kind::Kernel, &self.kernel_name(&dispatch_data));
        let (device, time) = (self.agent(&info.agent_id).map(|agent| agent.0), event.as_ref().map(|event| event.start));
        let mut sums: BTreeMap<Name, f64> = BTreeMap::new();
        for record in records {
            let (Some(counter), Some(value)) = (self.counters.get(&whole(record.counter_id.handle)), record.value.0)
            else {
                return item.skip("a counter has no name or no value");
            };
            *sums.entry(counter.clone()).or_default() += value.to_f64();
        }
        for (counter, value) in sums {
            self.trace.readings.push(Reading {
                counter,
                device: device.clone(),
                kernel: Some(kernel.clone()),
                time,
                value,
            });
        }
        self.counted.extend(event);
    }

    fn kernel_name(&self, dispatch: &Record) -> String {
        let new_name = self.new_names.get(&whole(dispatch.correlation_id.external)).filter(|name| !name.is_empty());
        new_name.or(self.kernels.get(&whole(dispatch.dispatch_info.kernel_id))).cloned().unwrap_or_default()
    }

    fn agent(&self, agent: &Handle) -> Option<(Name, bool)> {
        self.agents.get(&whole(agent.handle)).cloned()
    }

    fn event(&mut self, kind: Kind, record: &Record) -> Option<Event> {
        let (info, correlation) = (&record.dispatch_info, whole(record.correlation_id.internal));
        let operation =
            || self.operations.get(&whole(record.kind))?.get(usize::try_from(whole(record.operation)?).ok()?);
        let name = match kind {
            Kind::Kernel => Some(&self.kernel_name(record)),
            Kind::Marker => self.markers.get(&correlation).or_else(operation),
            _ => operation(),
        };
        let name = name.map_or("", String::as_str);
        let event = self.trace.event(kind, name, whole(record.start_timestamp), whole(record.end_timestamp))?;

        // A copy belongs to the GPU at either end.
        let agents = [&info.agent_id, &record.agent_id, &record.dst_agent_id, &record.src_agent_id];
        let device = agents.into_iter().filter_map(|agent| self.agent(agent)).min_by_key(|(_, is_gpu)| !is_gpu);
        let sizes = [("grid_size", &info.grid_size), ("workgroup_size", &info.workgroup_size)].into_iter();
        let sizes = sizes.flat_map(|(name, size)| {
            [('x', size.x), ('y', size.y), ('z', size.z)].map(|(axis, value)| (format!("{name}_{axis}"), text(value)))
        });
        let id = std::iter::once_with(|| ("dispatch_id".to_owned(), text(info.dispatch_id)));
        let arguments = record.args.iter().map(|argument| (argument.name.clone(), argument.value.clone()));
        Some(Event {
            device: device.map(|(label, _)| label),
            queue: self.trace.label("queue", &text(Lenient(info.queue_id.handle.0.or(record.queue_id.handle.0)))),
            stream: self.trace.label("stream", &text(record.stream_id.handle)),
            thread: trace::thread(whole(record.thread_id)),
            correlation: correlation.unwrap_or(0),
            bytes: whole(record.bytes),
            address: (!record.address.is_null()).then(|| {
                let address = record.address.get("handle").unwrap_or(&record.address);
                self.trace.intern(address.to_string().trim_matches('"'))
            }),
            details: self.trace.details(id.chain(sizes).chain(arguments)),
            ..event
        })
    }

    fn finish(mut self) -> Trace {
        if self.trace.events.iter().all(|event| event.kind != Kind::Kernel) {
            self.trace.events.append(&mut self.counted);
        }
        self.trace
    }
}
