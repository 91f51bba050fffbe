//! The `results.json` of legacy rocprof: Trace Event JSON, with a row of its database in each event's `args`.
//!
//! ```text
//! {"args":{"name":"GPU0"},"ph":"M","pid":6,"name":"process_name"}      also `CPU HIP API`, `COPY`, `Markers and Ranges`
//! {"ph":"X","name":"scale(float*)","pid":"6","tid":"1","ts":"100","dur":"0",          cut down to microseconds
//!  "args":{"BeginNs":"5000200","EndNs":"5000900","dev-id":"0","queue-id":"0"}}
//! ```
//!
//! As in the database, a kernel can be listed twice: as an operation of the API trace, and with a `KernelName`.

use std::path::Path;

use wmk_input::Head;
use wmk_plugin_api::Result;
use wmk_trace_event::Phase;

use crate::legacy;
use crate::trace::{self, BAD_TIMES, Event, Kind, Name, Trace};

pub fn is_trace(head: &Head) -> bool {
    ["\"ph\"", "\"BeginNs\"", "\"EndNs\""].into_iter().all(|key| head.contains(key))
}

/// An event, with what decides its kind once the processes' names are known.
struct Listed {
    event: Event,
    process: Name,
    has_kernel_name: bool,
}

pub fn read(path: &Path, mut trace: Trace) -> Result<Trace> {
    let mut listed = Vec::new();
    let document = wmk_trace_event::read(path, &[], |found| match found.phase {
        Phase::Complete => listed.extend(list(found, &mut trace)),
        // Its arrows name times, not events.
        Phase::Flow => {}
        _ => trace.unknown += 1,
    })?;
    let mut kernel_rows = Vec::new();
    for Listed { mut event, process, has_kernel_name } in listed {
        let process = document.processes.get(&*process).map_or("", String::as_str);
        let gpu = process.rsplit_once("GPU").map(|(_, id)| id.trim_start_matches(" Barriers"));
        event.device = event.device.or_else(|| trace.label("GPU", gpu?));
        event.kind = match () {
            () if has_kernel_name => Kind::Kernel,
            () if process.contains("COPY") => Kind::Copy,
            () if event.device.is_some() => legacy::kind_on_gpu(&event.name),
            () if process.contains("API") || trace::api(&event.name).is_some() => Kind::Call,
            () => Kind::Marker,
        };
        if has_kernel_name { &mut kernel_rows } else { &mut trace.events }.push(event);
    }
    if trace.events.iter().all(|event| event.kind != Kind::Kernel) {
        trace.events.append(&mut kernel_rows);
    }
    trace.losses.push(document.losses);
    Ok(trace)
}

fn list(found: &wmk_trace_event::Event<'_>, trace: &mut Trace) -> Option<Listed> {
    let (start, end) = (found.arg("BeginNs").count(), found.arg("EndNs").count());
    let Some(event) = trace.event(Kind::Kernel, legacy::without_ids(&found.name.text()), start, end) else {
        found.skip(BAD_TIMES);
        return None;
    };
    let mut label = |word, key| trace.label(word, &found.arg(key).text());
    let event = Event {
        device: label("GPU", "dev-id").or_else(|| label("GPU", "gpu-id")),
        queue: label("queue", "queue-id"),
        stream: label("stream", "stream-id"),
        thread: trace::thread(found.arg("tid").count().or(found.thread.count())),
        details: trace.details(legacy::DETAILS.into_iter().chain(["args"]).map(|key| (key, found.arg(key).text()))),
        ..event
    };
    Some(Listed {
        event,
        process: trace.intern(&found.process.text()),
        has_kernel_name: found.arg("KernelName").exists(),
    })
}
