//! One event, parsed in full.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use wmk_input::{Lenient, Number, Unit};

use crate::memory::Allocator;
use crate::webgpu;

/// What an event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Category {
    Run,
    Load,
    Node,
    Kernel,
    /// A call of a provider's own API, or a step of the session that this reader doesn't know.
    Call,
}

/// What all calls of one node, kernel or step have in common. A text that the event lacks is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label {
    pub category: Category,
    pub name: String,
    /// The ONNX type; a kernel inherits its node's.
    pub op_name: String,
    pub provider: String,
    /// The node that a kernel says it belongs to.
    pub node: String,
    /// A kernel's own type.
    pub layer_type: String,
    /// OpenVINO's engine or implementation.
    pub engine: String,
}

/// The shapes of a node's inputs and outputs, as JSON without white space.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Shapes {
    pub inputs: String,
    pub outputs: String,
}

/// Where an event ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lane {
    Thread {
        process: i64,
        thread: i64,
    },
    /// A GPU's stream.
    Stream(i64),
    /// WebGPU's dispatches, which have a clock of their own.
    WebGpuQueue,
    /// A row that a provider chose for drawing.
    Device(i64),
    Calls(i64),
}

pub(crate) enum Meaning {
    Timed(Box<(Label, Shapes)>, Lane),
    /// `_fence_before` and `_fence_after`, which older versions write around every node. They are not calls.
    Fence,
    /// `SequentialExecutor::Execute`, which repeats what a run or a control-flow node already says.
    Executor,
    /// One of QNN's nested timers or counters, which the `qnn` plugin reads. Its partition's node has their time.
    QnnCounter,
    /// The runtime's note that it reached its limit, with the number of events lost.
    Capped(u64),
    Unknown,
}

#[derive(Deserialize)]
pub(crate) struct Event<'a> {
    #[serde(default)]
    cat: String,
    #[serde(default)]
    name: String,
    ph: Option<String>,
    #[serde(default)]
    pid: Lenient,
    #[serde(default)]
    tid: Lenient,
    #[serde(default)]
    ts: Lenient,
    #[serde(default)]
    dur: Lenient,
    #[serde(borrow)]
    args: Option<Args<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args<'a> {
    op_name: String,
    provider: String,
    #[serde(borrow)]
    input_type_shape: Option<&'a RawValue>,
    #[serde(borrow)]
    output_type_shape: Option<&'a RawValue>,
    parent_name: Option<String>,
    parent_ort_event_name: Option<String>,
    ep: String,
    op_type: Option<String>,
    ov_node_type: Option<String>,
    ov_exec_type: String,
    qnn_event_type: Option<IgnoredAny>,
    stream: Lenient,
    dropped_event_count: Lenient,
    mem_bytes_in_use: Lenient,
    mem_in_use_peak: Lenient,
    mem_requested_in_use_delta: Lenient,
}

impl Event<'_> {
    /// The start and the duration in nanoseconds, unless either is missing, negative or not a number.
    pub fn times(&self) -> Option<(i64, i64)> {
        let nanos = |value: &Lenient| value.0?.nanos(Unit::Micros)?.try_into().ok();
        Some((nanos(&self.ts)?, nanos(&self.dur)?))
    }

    pub fn allocator(&self) -> Option<Allocator> {
        let args = self.args.as_ref()?;
        let bytes = |value: &Lenient| value.0.and_then(Number::to_u64);
        Allocator::new([&args.mem_bytes_in_use, &args.mem_in_use_peak, &args.mem_requested_in_use_delta].map(bytes))
    }

    pub fn meaning(self) -> Meaning {
        let mut args = self.args.unwrap_or_default();
        let id = |value: &Lenient| value.0.and_then(Number::to_i64);
        let (process, thread) = (id(&self.pid).unwrap_or(0), id(&self.tid).unwrap_or(0));
        let on_thread = Lane::Thread { process, thread };
        let (category, lane) = match (&*self.cat, &*self.name) {
            _ if self.ph.is_some_and(|phase| phase != "X") => return Meaning::Unknown,
            ("Session", "model_run") => (Category::Run, on_thread),
            ("Session", "profile_truncated") => {
                return Meaning::Capped(args.dropped_event_count.0.and_then(Number::to_u64).unwrap_or(0));
            }
            ("Session", name) if name.ends_with("Executor::Execute") => return Meaning::Executor,
            ("Session", name) if name.starts_with("model_loading") || name == "session_initialization" => {
                (Category::Load, on_thread)
            }
            ("Node", name) if name.ends_with("_fence_before") || name.ends_with("_fence_after") => {
                return Meaning::Fence;
            }
            ("Node", name) if name.ends_with(NODE_SUFFIX) => (Category::Node, on_thread),
            ("Kernel", _) if args.qnn_event_type.is_some() => return Meaning::QnnCounter,
            ("Api", name) if webgpu::split_name(name).is_some() => (Category::Kernel, Lane::WebGpuQueue),
            ("Kernel", _) => (Category::Kernel, id(&args.stream).map_or(Lane::Device(thread), Lane::Stream)),
            ("Session" | "Node" | "Api", _) => (Category::Call, Lane::Calls(thread)),
            _ => return Meaning::Unknown,
        };
        let name = match webgpu::split_name(&self.name).filter(|_| lane == Lane::WebGpuQueue) {
            Some([node, op_type, program]) => {
                args.parent_name = Some(node.to_owned());
                args.op_name = op_type.to_owned();
                program.to_owned()
            }
            None if category == Category::Node => node_name(self.name),
            None => self.name,
        };
        let label = Label {
            category,
            name,
            op_name: args.op_name,
            provider: if args.provider.is_empty() { args.ep } else { args.provider },
            node: node_name(args.parent_name.or(args.parent_ort_event_name).unwrap_or_default()),
            layer_type: args.ov_node_type.or(args.op_type).unwrap_or_default(),
            engine: args.ov_exec_type,
        };
        let shapes = Shapes { inputs: compact(args.input_type_shape), outputs: compact(args.output_type_shape) };
        Meaning::Timed(Box::new((label, shapes)), lane)
    }
}

const NODE_SUFFIX: &str = "_kernel_time";

fn node_name(mut name: String) -> String {
    name.truncate(name.strip_suffix(NODE_SUFFIX).unwrap_or(&name).len());
    name
}

/// A tool that takes every argument for text leaves the shapes in quotes, so those go as well.
fn compact(json: Option<&RawValue>) -> String {
    let json = json.map_or("", RawValue::get).trim_matches('"');
    json.chars().filter(|&character| !character.is_ascii_whitespace() && character != '\\').collect()
}
