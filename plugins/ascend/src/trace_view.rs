//! The timeline that torch_npu (`trace_view.json`) and msprof (`msprof_*.json`) write as Trace Event JSON.
//!
//! ```text
//! process           name                            args
//! Python            ProfilerStep#50
//! Ascend Hardware   aclnnMm_MatMulCommon_MatMulV2   "Task Type": "AI_CORE", "Task Id": 11053      `tid` is the stream
//! Ascend Hardware   Notify Wait                     "Task Type": "Notify Wait"                    no operator
//! HCCL              hcom_allReduce__868_0_1                                       later versions say `Communication`
//! ```
//!
//! It gives the tasks of `kernel_details.csv`, without their shapes and counters. The file is read twice, since the
//! processes are named after their events.

use std::collections::BTreeMap;
use std::path::Path;

use wmk_input::{Head, Losses};
use wmk_plugin_api::Result;
use wmk_trace_event::{Event, Phase};

use crate::steps::StepStarts;
use crate::tasks::Tasks;

const HARDWARE: &str = "Ascend Hardware";

/// Parts of the task types that are operators. The others are copies, and waits and signals between streams.
const OPERATOR_TYPES: [&str; 7] = ["AI_CORE", "AI_VECTOR_CORE", "AI_CPU", "AIV", "MIX_", "DSA_", "KERNEL_"];

/// A process's id has its device's id in these bits.
const DEVICE_BITS: u64 = 0x1F;

pub fn is_trace(head: &Head) -> bool {
    let has = |text: &str| head.contains(&format!("\"{text}\""));
    // torch_npu's operators come first. They are like PyTorch's own, but in a bare array and without its ids.
    let is_torch_npu =
        head.is_json_array() && has("cpu_op") && has("Fwd thread id") && !has("External id") && !has("Ev Idx");
    has("ph") && (has(HARDWARE) || has("Task Type") || has("torch_to_npu") || is_torch_npu)
}

/// Adds the file's tasks to `tasks`, which may hold those of its earlier slices.
pub fn read(path: &Path, with_details: bool, tasks: &mut Tasks) -> Result<Losses> {
    let mut steps = StepStarts::default();
    let outline = wmk_trace_event::read(path, &[], |event| {
        let number = event.name.unquoted().strip_prefix("ProfilerStep#").and_then(|number| number.parse().ok());
        if let Some((number, (start, _))) = number.and_then(|number| Some((number, event.times_or_skip()?))) {
            steps.add(start, number);
        }
    })?;
    let processes = outline.processes;
    let has_several_devices = processes.values().filter(|name| name.contains(HARDWARE)).count() > 1;
    let lists_collectives = processes.values().any(|name| is_communication(name));

    let document = wmk_trace_event::read(path, &[], |event| {
        let Some(core) = core(event, &processes, lists_collectives) else { return };
        let Some((start, duration)) = event.times_or_skip() else { return };
        let device = event.process.count().filter(|_| has_several_devices).map(|id| (id & DEVICE_BITS).to_string());
        let name = event.name.text();
        let signature =
            tasks.signature(&[&device.unwrap_or_default(), &name, op_type(&name), core, "", "", "", "", "", ""]);
        let stream = event.thread.count().filter(|_| !name.starts_with("hcom_"));
        tasks.push(signature, start, duration, stream, steps.at(start));
        tasks.details.extend(with_details.then(|| [event.arg("Task Id").count(), None, None]));
    })?;
    Ok(document.losses)
}

fn is_communication(process: &str) -> bool {
    process.ends_with("HCCL") || process.ends_with("Communication")
}

/// The kind of core that an event ran on, if it is an operator or a collective.
fn core<'a>(event: &Event<'a>, processes: &BTreeMap<String, String>, lists_collectives: bool) -> Option<&'a str> {
    let (process, task_type) = (processes.get(event.process.unquoted()), event.arg("Task Type").unquoted());
    // A file that is cut off may have lost the names of its processes.
    let is_hardware = process.map_or(!task_type.is_empty(), |name| name.contains(HARDWARE));
    if event.phase != Phase::Complete {
        None
    } else if event.name.unquoted().starts_with("hcom_") {
        let is_listed_here = process.is_some_and(|name| is_communication(name)) || (is_hardware && !lists_collectives);
        is_listed_here.then_some("COMMUNICATION")
    } else {
        let is_operator = task_type.is_empty() || OPERATOR_TYPES.iter().any(|part| task_type.contains(part));
        (is_hardware && is_operator).then_some(task_type)
    }
}

/// An operator of the aclnn library is named `API_KERNEL_TYPE`. Other names don't say.
fn op_type(name: &str) -> &str {
    name.strip_prefix("aclnn").and_then(|name| name.rsplit_once('_')).map_or("", |(_, op_type)| op_type)
}
