//! The trace as JSON. Times are microseconds, although `displayTimeUnit` says `ns`.
//!
//! ```text
//! {"traceEvents":[
//! {"name":"process_name", "ph":"M", "pid":1, "args":{"name":"Cluster (0)"}},        names a lane, with `thread_name`
//! {"name":"stem?t_Convolution/cluster_0", "cat":"DPU", "ph":"X", "ts":2.5, "dur":6.0, "pid":1, "tid":0},
//! {"name":"stem", "cat":"Layer", "ph":"X", "ts":0.0, "dur":8.5, "pid":2, "tid":0,
//!  "args":{"Layer type":"Convolution", "DPU time":"11us 500ns"}}],                  late 2024: "DPU time:"
//! "taskStatistics":{"total duration":8.5}, "workpoint":{"freq":1850.0, "status":"OK"}}      "SIM" if the compiler simulated it
//! ```
//!
//! From 2026, tasks describe their tensors:
//!
//! ```text
//! DPU, Shave   "args":{"Input tensors":"[1x32x9x32xui8, 32x32x3x3xui8]"}             one tile's part
//! DMA          "args":{"Input tensor shape":"128 chunks of [1024000xui8]", "Output tensor shape":"[16384xui8]"}
//! ```

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use wmk_input::{Head, Lenient, Number, Unit, json};
use wmk_plugin_api::Result;

use super::trace::{Engine, Task, Trace, TracedLayer, interval};
use crate::files::in_range;
use crate::precision;

const PATTERNS: &[&str] = &["traceEvents/*", "taskStatistics/total duration", "workpoint/freq", "workpoint/status"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    name: String,
    cat: String,
    ph: String,
    ts: Lenient,
    dur: Lenient,
    pid: Lenient,
    tid: Lenient,
    args: BTreeMap<String, Value>,
}

impl Event {
    fn arg(&self, key: &str) -> Option<&str> {
        self.args.get(key).or_else(|| self.args.get(&format!("{key}:")))?.as_str()
    }
}

pub fn recognises(head: &Head) -> bool {
    let has = |text| head.contains(text);
    let has_engines = has("\"DPU\"") || has("\"DMA\"");
    (has("\"traceEvents\"") || has("\"taskStatistics\""))
        && (has("\"Layer type\"") || has("\"DPU duration\"") || (has_engines && (has("?t_") || has("\"Layers\""))))
}

pub fn read(path: &Path) -> Result<Trace> {
    let mut trace = Trace::new(path, 2);
    let (mut processes, mut threads, mut lanes) = (HashMap::new(), HashMap::new(), Vec::new());
    trace.losses = json::walk(super::names::open_with_names_escaped(path)?, PATTERNS, |item| {
        let number = || item.parse_or_skip::<Number>();
        let event = match item.pattern() {
            0 => item.parse_or_skip::<Event>(),
            1 => {
                trace.device_ns = in_range(number().and_then(|time| time.nanos(Unit::Micros)));
                None
            }
            2 => {
                trace.clock_mhz = number().map(Number::to_f64).filter(|&clock| clock > 0.0);
                None
            }
            _ => {
                trace.status = item.parse_or_skip();
                None
            }
        };
        let Some(event) = event else { return Ok(()) };
        let span = event.ts.0.zip(event.dur.0).and_then(|(start, duration)| interval(start, duration));
        let [pid, tid] = [event.pid, event.tid].map(|id| id.0.and_then(Number::to_i64).unwrap_or(0));
        let lane_name = || event.arg("name").unwrap_or_default().to_owned();
        match (&*event.ph, span, Engine::parse(&event.cat)) {
            ("M", ..) if event.name == "process_name" => _ = processes.insert(pid, lane_name()),
            ("M", ..) if event.name == "thread_name" => _ = threads.insert((pid, tid), lane_name()),
            ("M", ..) => {}
            (_, None, _) => item.skip("`ts` or `dur` is missing, negative or huge"),
            (_, Some(span), Some(engine)) => {
                lanes.push((pid, tid));
                trace.tasks.push(task(event, engine, span));
            }
            _ if event.cat == "Layer" => trace.layers.push(layer(event, span)),
            _ => item.skip("`cat` is neither a layer nor a known engine"),
        }
        Ok(())
    })?;
    for (task, (pid, tid)) in trace.tasks.iter_mut().zip(lanes) {
        let thread = threads.get(&(pid, tid)).map_or(task.engine.name(), String::as_str);
        let process = processes.get(&pid).cloned().unwrap_or_else(|| pid.to_string());
        // Several lanes of a process have the same name.
        task.lane = if thread.starts_with(&process) {
            format!("{thread} #{tid}")
        } else {
            format!("{process} {thread} #{tid}")
        };
    }
    Ok(trace)
}

fn layer(event: Event, span: Option<(i64, i64)>) -> TracedLayer {
    TracedLayer {
        layer_type: event.arg("Layer type").unwrap_or_default().to_owned(),
        engine_ns: ["DPU time", "Shave time", "DMA time", "M2I time"].map(|key| event.arg(key).and_then(duration)),
        name: event.name,
        span,
        precision: None,
    }
}

fn task(event: Event, engine: Engine, span: (i64, i64)) -> Task {
    let first_input = event.arg("Input tensors").and_then(tensor);
    let precision = first_input.and_then(|(_, element_type)| precision::of(element_type));
    // A transfer's tensors are given as bytes, whatever they hold.
    let bytes = event.arg("Output tensor shape").and_then(tensor).map(|(elements, _)| elements);
    let is_lookup = event.arg("Input tensor shape").is_some_and(|shape| shape.contains("chunks of"));
    Task { precision, bytes, is_lookup, ..Task::new(event.name, engine, String::new(), span) }
}

/// The number of elements, and their type, of the first tensor in `[1x64x8x32xf16, 64x64x3x3xf16]`.
fn tensor(list: &str) -> Option<(u64, &str)> {
    let (dims, element_type) = list.strip_prefix('[')?.split([',', ']']).next()?.rsplit_once('x')?;
    let elements = dims.split('x').try_fold(1u64, |product, size| product.checked_mul(size.parse().ok()?))?;
    Some((elements, element_type))
}

/// Reads `1ms 12us 379ns`.
fn duration(text: &str) -> Option<u64> {
    let units = [("ms", Unit::Millis), ("us", Unit::Micros), ("ns", Unit::Nanos), ("s", Unit::Seconds)];
    let part =
        |part: &str| units.iter().find_map(|&(suffix, unit)| Number::parse(part.strip_suffix(suffix)?)?.nanos(unit));
    in_range(text.split_whitespace().try_fold(0u64, |sum, text| sum.checked_add(part(text)?)))
}
