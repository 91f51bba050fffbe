//! benchmark_app's console output, with the counters of `-pc` or `-pcsort`.
//!
//! ```text
//! [ INFO ] Performance counts for 0-th infer request
//! /encoder/layer.0...  Status.EXECUTED  layerType: MVN  execType: jit_f32  realTime (ms): 0.016  cpuTime (ms): 0.016
//! subgraph0: pool1     EXECUTED  layerType: Pooling  realTime: 105  cpu: 5  execType: pooling_gpu   before 2022: in us
//! conv1Status.EXECUTEDlayerType: ConvolutionrealTime: 0:00:00.000226cpu: 0:00:00.000226             Python 2022.1
//! Total time:     3.443 milliseconds
//! [ INFO ]    Median:        4.17 ms
//! ```
//!
//! Long names are cut and end in `...`. Fields may touch, so they are found by their labels.

use std::path::Path;

use wmk_input::{Head, Lines, Number, Unit};
use wmk_plugin_api::Result;

use super::counters::{Counters, Form, LayerTimes};
use super::summary::Summary;
use crate::files::in_range;
use crate::layer::{Layer, LayerStatus};

const LABELS: &[&str] =
    &["layerType:", "execType:", "realTime (ms):", "realTime:", "cpuTime (ms):", "cpu:", "proportion:"];

pub fn recognises(head: &Head) -> bool {
    (head.contains("layerType:") && head.contains("realTime"))
        || (head.contains("[Step 1/11]") && head.contains("[Step 2/11]"))
}

/// The counters, if it has any, and what else it says about the run.
pub fn read(path: &Path) -> Result<(Option<Counters>, Summary)> {
    let mut lines = Lines::open(path)?;
    let mut losses = lines.losses();
    let mut summary = Summary::new(path);
    let mut blocks = vec![Vec::new()];
    let (mut awaited_total, mut last_row) = (None, None);
    while let Some(line) = lines.next_line()? {
        let plain = line.plain();
        let text = plain.trim().trim_start_matches("[ INFO ]").trim_start();
        if text.contains(LABELS[0]) {
            losses.read(1);
            last_row = Some(line.number);
            awaited_total = awaited_total.and(Some(line.number));
            match (row(text), blocks.last_mut()) {
                // A time at the very end of the file may have lost digits.
                (Some(row), Some(block)) if row.cpu_ns.is_some() || !line.unterminated => block.push(row),
                _ if line.unterminated => losses.cut_at(line.number),
                _ => losses.skip(line.number, || "the row has no status or no valid realTime".to_owned()),
            }
        } else if text.starts_with("Performance counts") {
            blocks.push(Vec::new());
            awaited_total = Some(line.number);
        } else if text.starts_with("Total time") {
            blocks.push(Vec::new());
            awaited_total = None;
        } else if line.unterminated && !text.is_empty() && last_row == Some(line.number - 1) {
            // The start of one more row, in an excerpt that has no heading.
            losses.cut_at(line.number);
        } else {
            summary.take_console_line(text);
        }
    }
    if let Some(line) = awaited_total.or(lines.losses().is_cut().then_some(0)) {
        losses.cut_at(line);
    }
    let counters = (losses.records() > 0).then(|| Counters::new(path, Form::Console, blocks, losses));
    Ok((counters.transpose()?, summary))
}

fn row(text: &str) -> Option<LayerTimes> {
    let (start, fields) = text.split_at(text.rfind(LABELS[0])?);
    let field = |label: &str| {
        let value = &fields[fields.find(label)? + label.len()..];
        Some(value[..LABELS.iter().filter_map(|next| value.find(next)).min().unwrap_or(value.len())].trim())
    };
    let time = |millis: &str, older: &str| {
        in_range(
            field(millis).map_or_else(|| older_time(field(older)?), |text| Number::parse(text)?.nanos(Unit::Millis)),
        )
    };
    let (name, status) = LayerStatus::split_from(start.trim_end())?;
    let layer = Layer {
        name: name.trim_end().to_owned(),
        node_type: field("layerType:")?.to_owned(),
        exec_type: field("execType:").unwrap_or_default().to_owned(),
        status,
    };
    Some(LayerTimes { layer, real_ns: time("realTime (ms):", "realTime:")?, cpu_ns: time("cpuTime (ms):", "cpu:") })
}

/// Microseconds, or Python's `hours:minutes:seconds`.
fn older_time(text: &str) -> Option<u64> {
    let Some((clock, seconds)) = text.rsplit_once(':') else { return Number::parse(text)?.nanos(Unit::Micros) };
    let (hours, minutes) = clock.split_once(':')?;
    let minutes = u64::from(hours.parse::<u16>().ok()?) * 60 + u64::from(minutes.parse::<u8>().ok()?);
    Number::parse(seconds)?.nanos(Unit::Seconds)?.checked_add(minutes * 60_000_000_000)
}
