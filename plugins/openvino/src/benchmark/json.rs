//! The counters report and the sorted report, as written with `-json_stats`.
//!
//! ```text
//! {"report_type": "detailed",                   or "average" or "sorted", with one block under "avg_performance"
//!  "detailed_performance": [{"nodes": [         one block for each infer request
//!    {"name": "stem", "node_type": "Convolution", "status": "Status.EXECUTED",
//!     "real_time": "0.412", "cpu_time": "0.412", "exec_type": "jit_avx2_f32"}]}]}    milliseconds; numbers from C++
//! ```

use std::path::Path;

use serde::Deserialize;
use wmk_input::{Head, Lenient, Number, Source, Unit, json};
use wmk_plugin_api::{Error, Result};

use super::counters::{Counters, Form, LayerTimes};
use crate::files::in_range;
use crate::layer::{Layer, LayerStatus};

const PATTERNS: &[&str] = &["report_type", "detailed_performance/*/nodes/*", "avg_performance/nodes/*"];

#[derive(Deserialize)]
struct Node {
    name: String,
    #[serde(default)]
    node_type: String,
    #[serde(default)]
    exec_type: String,
    #[serde(default)]
    status: String,
    real_time: Number,
    #[serde(default)]
    cpu_time: Lenient,
}

pub fn recognises(head: &Head) -> bool {
    (head.contains("\"detailed_performance\"") || head.contains("\"avg_performance\"")) && head.is_json()
}

pub fn read(path: &Path) -> Result<Counters> {
    let (mut report_type, mut block_key) = (String::new(), None);
    let mut blocks = Vec::<Vec<LayerTimes>>::new();
    let losses = json::walk(Source::open(path)?, PATTERNS, |item| {
        if item.pattern() == 0 {
            report_type = item.parse_or_skip().unwrap_or_default();
            return Ok(());
        }
        if block_key.as_ref() != item.keys().get(1) {
            block_key = item.keys().get(1).cloned();
            blocks.push(Vec::new());
        }
        let (Some(node), Some(block)) = (item.parse_or_skip::<Node>(), blocks.last_mut()) else { return Ok(()) };
        let Node { name, node_type, exec_type, status, real_time, cpu_time } = node;
        let layer = Layer { name, node_type, exec_type, status: LayerStatus::parse(&status).unwrap_or_default() };
        let cpu_ns = in_range(cpu_time.0.and_then(|time| time.nanos(Unit::Millis)));
        match in_range(real_time.nanos(Unit::Millis)) {
            Some(real_ns) => block.push(LayerTimes { layer, real_ns, cpu_ns }),
            None => item.skip("`real_time` is negative or huge"),
        }
        Ok(())
    })?;
    // Even the smallest model has an input and an output.
    if report_type == "average" && blocks.iter().flatten().count() == 1 && losses.cause().is_none() {
        return Err(Error::needs_conversion(format!(
            "{}: Python's benchmark_app writes only the first layer into an average report in JSON\nRun it with \
             `-report_type detailed_counters`, or without `-json_stats`.",
            path.display()
        )));
    }
    Counters::new(path, if report_type == "sorted" { Form::Sorted } else { Form::Report }, blocks, losses)
}
