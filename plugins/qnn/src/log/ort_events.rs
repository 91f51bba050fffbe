//! QNN's events inside ONNX Runtime's own profile (onnxruntime-qnn pull request 767). They are the CSV's rows:
//!
//! ```text
//! {"cat": "Kernel", "dur": 2700, "name": "RPC (execute) time",             a timer's time is the event's duration
//!  "args": {"qnn_event_type": "BACKEND", "qnn_timing_source": "BACKEND", "unit": "US", "level": "ROOT"}}
//! {"cat": "Kernel", "dur": 0, "name": "conv1:OpId_17 (cycles)",            any other figure is in `value`
//!  "args": {"qnn_event_type": "NODE", "unit": "CYCLES", "level": "SUB-EVENT", "value": "700000"}}
//! ```

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde::Deserialize;
use wmk_input::limits::HEAD_BYTES;
use wmk_input::{Head, Lenient, Losses, Source, json};
use wmk_plugin_api::Result;

use super::Log;
use super::event::{Event, Level, Measure, Message};
use super::recorder::Recorder;
use crate::PROVIDER;

pub const ORT_EVENTS_FORMAT: &str = "ort-events";
const MARK: &str = "\"qnn_event_type\"";

#[derive(Deserialize)]
struct KernelEvent {
    name: String,
    #[serde(default)]
    dur: Lenient,
    args: Args,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args {
    qnn_event_type: String,
    qnn_event_identifier: Option<String>,
    qnn_timing_source: String,
    unit: String,
    level: String,
    value: Lenient,
}

/// Whether an ONNX Runtime profile holds QNN's events. They come last, unless a tool has sorted the file.
pub fn has_ort_events(path: &Path, head: &Head) -> bool {
    let ends_with_them = || {
        let (mut file, mut tail) = (File::open(path).ok()?, Vec::new());
        file.seek(SeekFrom::End(-(HEAD_BYTES as i64))).and_then(|_| file.read_to_end(&mut tail)).ok()?;
        String::from_utf8_lossy(&tail).contains(MARK).then_some(())
    };
    match head.contains(PROVIDER) {
        true => Head::find_anywhere(path, |piece| piece.contains(MARK).then_some(())).is_some(),
        false => ends_with_them().is_some(),
    }
}

pub fn read_ort_events(path: &Path) -> Result<Log> {
    let (mut recorder, mut losses) = (Recorder::default(), Losses::new(path));
    let events = if Head::read(path)?.contains("\"traceEvents\"") { "traceEvents/*" } else { "*" };
    // The reader of ONNX Runtime's own events reports what is wrong with the file as a whole.
    let _ = json::walk(Source::open(path)?, &[events], |item| {
        if item.text().contains(MARK) && item.parse().ok().and_then(|event| record(&event, &mut recorder)).is_none() {
            losses.skip(0, || "one of QNN's events has no level, time or count".to_owned());
        }
        Ok(())
    })?;
    let (sessions, unknown) = recorder.finish();
    Ok(Log { path: path.to_owned(), format: ORT_EVENTS_FORMAT, sessions, versions: <_>::default(), losses, unknown })
}

fn record(KernelEvent { name, dur, args }: &KernelEvent, recorder: &mut Recorder) -> Option<()> {
    // The provider's own timer around a call adds nothing to the partition's node.
    if args.qnn_timing_source == "HOST" {
        return Some(());
    }
    let measure = Measure::parse(&args.unit);
    let event = Event {
        message: Message::parse(&args.qnn_event_type),
        level: Level::parse(&args.level)?,
        from_net_run: false,
        measure,
        value: measure.value(args.value.0.or(dur.0.filter(|_| measure.is_time()))),
        identifier: args.qnn_event_identifier.as_deref().unwrap_or(name),
        sources: "",
    };
    recorder.record(&event).ok()
}
