//! The `.rpd` database of rocmProfileData. Its tables start with `rocpd_` too, but it is an older design.
//!
//! ```text
//! rocpd_op       id, gpuId, queueId, start, end, description_id, opType_id   a copy has a type and no description
//! rocpd_api      id, tid, start, end, apiName_id, args_id                    a marker's text is in its arguments
//! rocpd_api_ops  api_id, op_id                                               which call started which operation
//! rocpd_monitor  deviceType, deviceId, monitorType, start, value             clocks and power, as text
//! ```

use rustc_hash::FxHashMap;
use wmk_input::sqlite::Database;
use wmk_plugin_api::Result;

use crate::trace::{self, BAD_TIMES, Event, Kind, Name, Reading, Trace};

const LAUNCH_DETAILS: [&str; 6] = ["gridX", "gridY", "gridZ", "workgroupX", "workgroupY", "workgroupZ"];

/// What a call asked the device to do.
#[derive(Clone, Default)]
struct Request {
    stream: Option<Name>,
    bytes: Option<u64>,
    details: Box<[(Name, Name)]>,
}

pub fn read(database: &Database, mut trace: Trace) -> Result<Trace> {
    let (mut strings, mut arguments, mut launches) = (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
    database
        .scan("rocpd_string", &["id", "string"], |row| _ = strings.insert(row.integer(0), row.text(1).into_owned()))?;
    // Later versions keep arguments, which seldom repeat, in a table of their own.
    database.scan("rocpd_ustring", &["id", "string"], |row| {
        arguments.insert(row.integer(0), row.text(1).into_owned());
    })?;
    database.scan("rocpd_api_ops", &["op_id", "api_id"], |row| _ = launches.insert(row.integer(0), row.count(1)))?;
    let string = |id| strings.get(&id).map_or("", String::as_str);
    let argument = |id| if arguments.is_empty() { string(id) } else { arguments.get(&id).map_or("", String::as_str) };
    let requests = requests(database, &mut trace)?;
    let mut losses = database.losses();

    let columns = ["id", "gpuId", "queueId", "start", "end", "description_id", "opType_id"];
    database.scan("rocpd_op", &columns, |row| {
        losses.read(1);
        let (description, op_type) = (string(row.integer(5)), string(row.integer(6)));
        let (kind, name) = match op_type {
            "Barrier" | "Marker" => (Kind::Barrier, op_type),
            _ if op_type.contains("Copy") || op_type.contains("Memcpy") || op_type.contains("Fill") => {
                (Kind::Copy, op_type)
            }
            _ => (Kind::Kernel, if description.is_empty() { op_type } else { description }),
        };
        let Some(event) = trace.event(kind, name, row.count(3), row.count(4)) else {
            return losses.skip(0, || format!("operation {}: {BAD_TIMES}", row.text(0)));
        };
        let launch = launches.get(&row.integer(0)).copied().flatten();
        let Request { stream, bytes, details } = requests.get(&launch).cloned().unwrap_or_default();
        let (device, queue) = (trace.label("GPU", &row.text(1)), trace.label("queue", &row.text(2)));
        trace.events.push(Event { device, queue, stream, bytes, details, correlation: launch.unwrap_or(0), ..event });
    })?;

    database.scan("rocpd_api", &["id", "tid", "start", "end", "apiName_id", "args_id"], |row| {
        losses.read(1);
        let (name, arguments) = (string(row.integer(4)), argument(row.integer(5)));
        let (kind, name) = if name == "UserMarker" { (Kind::Marker, arguments) } else { (Kind::Call, name) };
        let Some(event) = trace.event(kind, name, row.count(2), row.count(3)) else {
            return losses.skip(0, || format!("call {}: {BAD_TIMES}", row.text(0)));
        };
        let (thread, details) = (trace::thread(row.count(1)), trace.details([("args", arguments)]));
        trace.events.push(Event { thread, details, correlation: row.count(0).unwrap_or(0), ..event });
    })?;

    database.scan("rocpd_monitor", &["deviceType", "deviceId", "monitorType", "start", "value"], |row| {
        losses.read(1);
        let (Some(time), Some(value)) = (row.integer(3).filter(|&time| time >= 0), row.number(4)) else {
            return losses.skip(0, || "a monitor's time or value is not a number".to_owned());
        };
        // The monitor numbers devices in its own way, so they keep its spelling.
        let (counter, device) = (trace.intern(&row.text(2)), trace.label(&row.text(0), &row.text(1)));
        trace.readings.push(Reading { counter, device, kernel: None, time: Some(time), value: value.to_f64() });
    })?;
    trace.losses.push(losses);
    Ok(trace)
}

fn requests(database: &Database, trace: &mut Trace) -> Result<FxHashMap<Option<u64>, Request>> {
    let mut requests = FxHashMap::default();
    let columns: Vec<&str> = ["api_ptr_id", "stream", "size"].into_iter().chain(LAUNCH_DETAILS).collect();
    for table in ["rocpd_kernelapi", "rocpd_copyapi"] {
        database.scan(table, &columns, |row| {
            let details = trace.details(LAUNCH_DETAILS.iter().zip(3..).map(|(name, at)| (name, row.text(at))));
            requests.insert(
                row.count(0),
                Request { stream: trace.label("stream", &row.text(1)), bytes: row.count(2), details },
            );
        })?;
    }
    Ok(requests)
}
