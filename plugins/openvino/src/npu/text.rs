//! The trace as text, in microseconds. Padding is only a least width, so fields are found by their labels.
//!
//! ```text
//! Task(DPU): stem?t_Convolution/cluster_0   Time(us): 6.00   Start(us): 2.50
//! Task(SW): probs?t_Softmax/tile_0   Time(us): 4.89   Cycles:0(822)   Start(us): 9.00
//! Layer: stem   Type: Convolution   DPU: 11.50 SW: 0.00 DMA: 2.00   Start: 0.00          no span: tasks give that
//! Total time: 18.39us, Real: 13.89us                                                     engine time, device time
//! ```

use std::path::Path;

use wmk_input::{Head, Lines, Number, Unit};
use wmk_plugin_api::Result;

use super::trace::{Engine, Task, Trace, TracedLayer, interval};
use crate::files::in_range;

pub fn recognises(head: &Head) -> bool {
    let has = |text| head.contains(text);
    (has("Task(") && has("Time(us):") && has("Start(us):")) || (has("Layer:") && has("DPU:") && has("DMA:"))
}

pub fn read(path: &Path) -> Result<Trace> {
    let mut trace = Trace::new(path, 20);
    let mut lines = Lines::open(path)?.lossy();
    let mut last_line = 0;
    while let Some(line) = lines.next_line()? {
        last_line = line.number;
        let plain = line.plain();
        let text = plain.trim();
        let is_read = if text.starts_with("Total time:") {
            trace.device_ns = nanos_after(text, "Real:");
            continue;
        } else if line.unterminated {
            // Only the total may end the file, and any other last line may have lost digits.
            continue;
        } else if let Some(rest) = text.strip_prefix("Task(") {
            task(rest).map(|task| trace.tasks.push(task)).is_some()
        } else if let Some(rest) = text.strip_prefix("Layer:") {
            layer(rest).map(|layer| trace.layers.push(layer)).is_some()
        } else {
            continue;
        };
        trace.losses.read(1);
        if !is_read {
            trace.losses.skip(line.number, || "a field is missing, negative or huge".to_owned());
        }
    }
    if trace.device_ns.is_none() {
        trace.losses.cut_at(last_line);
    }
    Ok(trace)
}

fn number_after(text: &str, label: &str) -> Option<Number> {
    Number::parse(text.rsplit_once(label)?.1.split_whitespace().next()?.trim_end_matches("us"))
}

fn nanos_after(text: &str, label: &str) -> Option<u64> {
    in_range(number_after(text, label)?.nanos(Unit::Micros))
}

fn task(text: &str) -> Option<Task> {
    let (engine, rest) = text.split_once("):")?;
    let engine = Engine::parse(engine)?;
    let name = rest.rsplit_once("Time(us):")?.0.trim();
    let span = interval(number_after(rest, "Start(us):")?, number_after(rest, "Time(us):")?)?;
    let cluster = name.rsplit_once("/cluster_").and_then(|(_, number)| number.parse::<u8>().ok());
    let lane = match cluster {
        Some(cluster) if engine != Engine::Dma => format!("Cluster ({cluster}) {}", engine.name()),
        _ => engine.name().to_owned(),
    };
    Some(Task::new(name.to_owned(), engine, lane, span))
}

fn layer(text: &str) -> Option<TracedLayer> {
    let start = text.rsplit_once("DPU:")?.0;
    let (name, layer_type) = start.rsplit_once("Type:").unwrap_or((start, ""));
    let shave_ns = nanos_after(text, "SW:").or_else(|| nanos_after(text, "Shave:"));
    Some(TracedLayer {
        name: name.trim().to_owned(),
        layer_type: layer_type.trim().to_owned(),
        engine_ns: [Some(nanos_after(text, "DPU:")?), Some(shave_ns?), Some(nanos_after(text, "DMA:")?), None],
        ..TracedLayer::default()
    })
}
