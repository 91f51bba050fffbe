//! A trace's events, kept small. The file lists them by category, so nothing can be joined until all are read.
//! An operator or a call takes about 90 bytes, a kernel 64, and a flow or another Python frame nothing.
//!
//! ```text
//! cat               name                     pid, tid        args
//! user_annotation   ProfilerStep#6           thread
//! python_function   nn.Module: Linear_4      thread
//! cpu_op            aten::addmm              thread          "External id": 9, "Input Dims": [[512], [8, 64], [64, 512]]
//! cuda_runtime      hipLaunchKernel          thread          "correlation": 802            on ROCm too
//! kernel            Cijk_Alik_Bljk_BBS_BH    device, stream  "correlation": 802, "External id": 9
//! ```

use std::collections::BTreeMap;

use wmk_plugin_api::{Class, NONE};
use wmk_trace_event::{Event, Phase, Value};

use crate::interner::Interner;
use crate::memory::Level;
use crate::modules::{MODULE_PREFIX, ModuleCall};
use crate::steps::{self, STEP_PREFIX, Step};

/// The arguments of device work that `--event` shows.
pub const DETAILS: [&str; 6] = ["grid", "block", "bytes", "registers per thread", "shared memory", "In msg nelems"];

/// In the order in which events with the same times contain each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostKind {
    /// A `record_function` range, or the profiler's own work.
    Annotation,
    Operator,
    /// A call of CUDA, HIP or Level Zero.
    RuntimeCall,
}

pub struct HostEvent {
    pub start: i64,
    pub duration: i64,
    /// What device work refers to it by: a runtime call's `correlation`, or else its `External id`. 0 for none.
    pub id: u64,
    pub signature: u32,
    pub thread: u32,
    /// Shared by a forward operator and its backward one; `NONE` outside autograd.
    pub sequence: u32,
    pub is_backward: bool,
    pub kind: HostKind,
}

/// A host event's name and inputs. The inputs are JSON, and empty where shapes weren't recorded.
pub struct Signature {
    pub name: String,
    pub dims: String,
    pub types: String,
}

/// A kernel, a copy or a fill.
pub struct DeviceEvent {
    pub start: i64,
    pub duration: i64,
    pub correlation: u64,
    pub external_id: u64,
    pub kernel: u32,
    pub stream: u32,
    /// `NONE` unless details are wanted.
    pub details: u32,
}

pub struct Kernel {
    pub name: String,
    pub is_transfer: bool,
    /// The collective that PyTorch asked for and its process group, or empty.
    pub collective: String,
    pub group: String,
}

pub struct Stream {
    pub device: String,
    pub id: String,
}

#[derive(Default)]
pub struct Recording {
    pub host: Vec<HostEvent>,
    pub device: Vec<DeviceEvent>,
    pub module_calls: Vec<ModuleCall>,
    pub steps: Vec<Step>,
    /// The steps that vLLM and SGLang mark.
    pub serving_steps: Vec<Step>,
    pub signatures: Interner<Signature>,
    pub kernels: Interner<Kernel>,
    /// Such as `Linear_4`.
    pub module_names: Interner<String>,
    pub threads: Interner<String>,
    pub streams: Interner<Stream>,
    /// The values of [`DETAILS`].
    pub details: Interner<[String; DETAILS.len()]>,
    /// The most bytes that PyTorch had allocated and reserved, by whether the device is the CPU, and by its id.
    pub memory: BTreeMap<(bool, u64), [u64; 2]>,
    /// What it had allocated over time, by the same key.
    pub memory_levels: BTreeMap<(bool, u64), Vec<Level>>,
    pub has_python_frames: bool,
    /// Events of a category that isn't known.
    pub unknown: u64,
    pub with_details: bool,
}

impl Recording {
    pub fn new(with_details: bool) -> Self {
        Self { with_details, ..Self::default() }
    }

    pub fn name_of(&self, event: &HostEvent) -> &str {
        &self.signatures[event.signature].name
    }

    /// For each signature, what its name says. That spares a search of the name for each event.
    pub fn by_name<T>(&self, read: impl Fn(&str) -> T) -> Vec<T> {
        self.signatures.values.iter().map(|signature| read(&signature.name)).collect()
    }

    pub fn has_operators(&self) -> bool {
        !self.device.is_empty() || self.host.iter().any(|event| event.kind == HostKind::Operator)
    }

    pub fn add(&mut self, event: &Event<'_>) {
        match event.phase {
            Phase::Complete => self.add_complete(event),
            Phase::Instant if event.name.unquoted() == "[memory]" => self.add_memory(event),
            // Flows only repeat what `correlation` says, and other instants mark the profiler's own start and end.
            Phase::Flow | Phase::Instant => {}
            _ => self.unknown += 1,
        }
    }

    /// The categories in capitals are those of PyTorch 1.x.
    fn add_complete(&mut self, event: &Event<'_>) {
        let name = event.name.unquoted();
        _ = match event.category.unquoted() {
            "python_function" => self.add_python_frame(event),
            "user_annotation" | "cpu_op" | "Operator" if name.starts_with(STEP_PREFIX) => self.add_step(event),
            "user_annotation" if steps::is_of_a_server(name) => self.add_serving_step(event),
            "cpu_op" | "Operator" => self.add_host(HostKind::Operator, event),
            "user_annotation" | "overhead" => self.add_host(HostKind::Annotation, event),
            "kernel" | "Kernel" => self.add_device(Class::Compute, event),
            "gpu_memcpy" | "gpu_memset" | "Memcpy" | "Memset" => self.add_device(Class::Transfer, event),
            api if api == "Runtime" || api.ends_with("_runtime") || api.ends_with("_driver") => {
                self.add_host(HostKind::RuntimeCall, event)
            }
            // These span time that other events already account for.
            "gpu_user_annotation" | "cuda_sync" | "xpu_sync" | "cuda_event" | "cuda_profiler_range" | "Trace" => None,
            _ => return self.unknown += 1,
        };
    }

    fn thread(&mut self, event: &Event<'_>) -> u32 {
        self.threads.number(&[event.process.unquoted(), event.thread.unquoted()], || event.thread.text().into_owned())
    }

    /// Only modules are kept. Other frames are most of a trace, and their names hold the user's paths.
    fn add_python_frame(&mut self, event: &Event<'_>) -> Option<()> {
        self.has_python_frames = true;
        let name = event.name.unquoted().strip_prefix(MODULE_PREFIX)?;
        let (start, duration) = event.times_or_skip()?;
        let name = self.module_names.number(&[name], || event.name.text().replacen(MODULE_PREFIX, "", 1));
        let thread = self.thread(event);
        self.module_calls.push(ModuleCall { start, end: start + duration, name, thread });
        Some(())
    }

    fn add_step(&mut self, event: &Event<'_>) -> Option<()> {
        let (start, duration) = event.times_or_skip()?;
        let number = event.name.unquoted().strip_prefix(STEP_PREFIX)?.parse().ok();
        let thread = self.thread(event);
        self.steps.push(Step { start, end: start + duration, number, thread });
        Some(())
    }

    fn add_serving_step(&mut self, event: &Event<'_>) -> Option<()> {
        self.add_host(HostKind::Annotation, event)?;
        let marker = self.host.last()?;
        self.serving_steps.push(Step { start: marker.start, end: marker.end(), number: None, thread: marker.thread });
        Some(())
    }

    fn add_host(&mut self, kind: HostKind, event: &Event<'_>) -> Option<()> {
        let (start, duration) = event.times_or_skip()?;
        let (dims, types) = (either(event.arg("Input Dims"), || event.arg("Input dims")), event.arg("Input type"));
        let signature = self.signatures.number(&[event.name.json(), dims.json(), types.json()], || Signature {
            name: event.name.text().into_owned(),
            dims: dims.json().to_owned(),
            types: types.json().to_owned(),
        });
        let id = if kind == HostKind::RuntimeCall { event.arg("correlation") } else { external_id(event) };
        let sequence = event.arg("Sequence number").count().and_then(|number| number.try_into().ok()).unwrap_or(NONE);
        let is_backward = sequence != NONE && event.arg("Fwd thread id").count().is_some_and(|thread| thread > 0);
        let (id, thread) = (id.count().unwrap_or(0), self.thread(event));
        self.host.push(HostEvent { start, duration, id, signature, thread, sequence, is_backward, kind });
        Some(())
    }

    fn add_device(&mut self, class: Class, event: &Event<'_>) -> Option<()> {
        let (start, duration) = event.times_or_skip()?;
        let (collective, group) = (event.arg("Collective name"), event.arg("Process Group Name"));
        let key = [event.name.json(), event.category.json(), collective.json(), group.json()];
        let kernel = self.kernels.number(&key, || Kernel {
            name: event.name.text().into_owned(),
            is_transfer: class == Class::Transfer,
            collective: collective.text().into_owned(),
            group: group.text().into_owned(),
        });
        let (device, stream) =
            (either(event.arg("device"), || event.process), either(event.arg("stream"), || event.thread));
        let stream = self.streams.number(&[device.unquoted(), stream.unquoted()], || Stream {
            device: device.text().into_owned(),
            id: stream.text().trim_start_matches("stream ").to_owned(),
        });
        let details = self.with_details.then(|| DETAILS.map(|key| event.arg(key).unquoted()));
        let details = details.map_or(NONE, |values| self.details.number(&values, || values.map(str::to_owned)));
        let [correlation, external_id] =
            [event.arg("correlation"), external_id(event)].map(|id| id.count().unwrap_or(0));
        self.device.push(DeviceEvent { start, duration, correlation, external_id, kernel, stream, details });
        Some(())
    }

    fn add_memory(&mut self, event: &Event<'_>) {
        let device = (event.arg("Device Type").count() == Some(0), event.arg("Device Id").count().unwrap_or(0));
        for (most, key) in self.memory.entry(device).or_default().iter_mut().zip(["Total Allocated", "Total Reserved"])
        {
            *most = event.arg(key).count().unwrap_or(0).max(*most);
        }
        if let Some((time, bytes)) = event.start().zip(event.arg("Total Allocated").count()) {
            self.memory_levels.entry(device).or_default().push(Level { time, bytes });
        }
    }
}

fn external_id<'a>(event: &Event<'a>) -> Value<'a> {
    either(event.arg("External id"), || event.arg("external id"))
}

#[inline]
fn either<'a>(first: Value<'a>, second: impl FnOnce() -> Value<'a>) -> Value<'a> {
    if first.exists() { first } else { second() }
}

impl HostEvent {
    pub fn end(&self) -> i64 {
        self.start + self.duration
    }
}

impl DeviceEvent {
    pub fn end(&self) -> i64 {
        self.start + self.duration
    }
}
