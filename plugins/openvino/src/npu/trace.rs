//! What both forms of the trace hold: tasks on engines, and the layers that they belong to.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use wmk_input::{Losses, Number, Unit};
use wmk_plugin_api::{DeviceKind, Operator, Result};

use super::SCHEDULE_FILE;
use crate::files::{in_range, nothing_in};
use crate::layer::Layer;
use crate::metrics;

/// The compiler cuts a layer's name at 255 bytes, less any part of a character. Its tasks keep the whole name.
const CUT_NAME_BYTES: usize = 252;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Engine {
    Dpu,
    Shave,
    Dma,
    M2i,
}

impl Engine {
    pub fn parse(name: &str) -> Option<Self> {
        match name {
            "DPU" => Some(Self::Dpu),
            "Shave" | "SW" | "UPA" => Some(Self::Shave),
            "DMA" => Some(Self::Dma),
            "M2I" => Some(Self::M2i),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        ["DPU", "Shave", "DMA", "M2I"][self as usize]
    }
}

pub struct Task {
    /// `<layer>?t_<type>/<details>`, in which the type may be missing.
    pub name: String,
    pub engine: Engine,
    pub lane: String,
    pub start: i64,
    pub end: i64,
    /// The element type of its first input.
    pub precision: Option<&'static str>,
    /// The size of a transfer.
    pub bytes: Option<u64>,
    /// A transfer that gathers rows from a table.
    pub is_lookup: bool,
}

impl Task {
    pub fn new(name: String, engine: Engine, lane: String, (start, end): (i64, i64)) -> Self {
        Self { name, engine, lane, start, end, precision: None, bytes: None, is_lookup: false }
    }

    /// What follows the layer's name.
    fn details(&self) -> &str {
        self.name.rsplit_once('?').map_or("", |(_, details)| details)
    }

    /// It loads a Shave kernel's code ahead of time, and does none of the layer's work.
    pub fn is_prefetch(&self) -> bool {
        self.details().contains("/prefetch")
    }

    /// It moves an activation that doesn't fit in the NPU's own memory to main memory, or back.
    pub fn is_spill(&self) -> bool {
        self.engine == Engine::Dma && self.details().contains("/spill_")
    }

    fn layer(&self) -> &str {
        self.name.rsplit_once('?').map_or(&self.name, |(layer, _)| layer)
    }

    fn layer_type(&self) -> &str {
        self.name.rsplit_once("?t_").and_then(|(_, rest)| rest.split('/').next()).unwrap_or_default()
    }

    /// A variant is a part of another task, whose time would count twice.
    fn is_variant(&self) -> bool {
        self.name.rsplit_once("/variant_").is_some_and(|(_, number)| number.parse::<u32>().is_ok())
    }
}

#[derive(Default)]
pub struct TracedLayer {
    pub name: String,
    pub layer_type: String,
    /// Its start and end.
    pub span: Option<(i64, i64)>,
    /// Indexed by [`Engine`].
    pub engine_ns: [Option<u64>; 4],
    /// The precision of its longest computing task.
    pub precision: Option<&'static str>,
}

impl TracedLayer {
    /// The NPU's own work of fetching task lists and setting barriers, such as `fetch_dma`. It belongs to no node.
    pub fn is_housekeeping(&self) -> bool {
        matches!(&*self.layer_type, "" | "<Unknown>") && self.name.split('_').any(|word| word == "dma")
    }

    pub fn total_engine_ns(&self) -> u64 {
        self.engine_ns.iter().flatten().fold(0, |sum, &nanos| sum.saturating_add(nanos))
    }

    /// The layer as an operator with its engine times, and without its cost.
    pub fn operator(&self) -> Operator {
        let layer = Layer { name: self.name.clone(), node_type: self.layer_type.clone(), ..Layer::default() };
        let mut operator = layer.operator(Some(DeviceKind::Npu));
        operator.precision = self.precision.filter(|_| layer.computes_in_input_type()).map(str::to_owned);
        if self.engine_ns.iter().any(Option::is_some) {
            operator.metrics.insert(metrics::ENGINE_TIME.to_owned(), self.total_engine_ns() as f64);
            let engines = [metrics::DPU_TIME, metrics::SHAVE_TIME, metrics::DMA_TIME].into_iter().zip(self.engine_ns);
            operator.metrics.extend(engines.map(|(name, nanos)| (name.to_owned(), nanos.unwrap_or(0) as f64)));
        }
        operator
    }
}

#[derive(Default)]
pub struct Trace {
    pub path: PathBuf,
    pub layers: Vec<TracedLayer>,
    pub tasks: Vec<Task>,
    pub device_ns: Option<u64>,
    pub clock_mhz: Option<f64>,
    /// `SIM` in a simulated schedule. It comes last in the file, and older traces have none.
    pub status: Option<String>,
    /// How far rounding may move the end of a span.
    pub resolution_ns: u64,
    pub losses: Losses,
    by_name: HashMap<String, usize>,
}

/// A start and a duration in microseconds, as a start and an end in nanoseconds.
pub fn interval(start: Number, duration: Number) -> Option<(i64, i64)> {
    let start = in_range(start.nanos(Unit::Micros))?;
    let end = in_range(start.checked_add(duration.nanos(Unit::Micros)?))?;
    Some((start.cast_signed(), end.cast_signed()))
}

impl Trace {
    pub fn new(path: &Path, resolution_ns: u64) -> Self {
        Self { path: path.to_owned(), resolution_ns, losses: Losses::new(path), ..Self::default() }
    }

    /// Rebuilds from the tasks what the file doesn't say of a layer: its span, its engine times, or the whole layer.
    pub fn complete(mut self) -> Result<Self> {
        self.tasks.retain(|task| !task.is_variant());
        self.drop_layers_with_cut_names();
        self.by_name = self.layers.iter().enumerate().map(|(index, layer)| (layer.name.clone(), index)).collect();
        let given: Vec<_> =
            self.layers.iter().map(|layer| (layer.span.is_some(), layer.engine_ns != [None; 4])).collect();
        for task in &self.tasks {
            let index = *self.by_name.entry(task.layer().to_owned()).or_insert(self.layers.len());
            if index == self.layers.len() {
                self.layers.push(TracedLayer { name: task.layer().to_owned(), ..TracedLayer::default() });
            }
            let (layer, (has_span, has_engines)) =
                (&mut self.layers[index], given.get(index).copied().unwrap_or_default());
            if layer.layer_type.is_empty() {
                task.layer_type().clone_into(&mut layer.layer_type);
            }
            // The compiler fuses a whole attention block under the name and type of its last product.
            if task.details().contains("/attention_pattern/") {
                "ScaledDotProductAttention".clone_into(&mut layer.layer_type);
            }
            if !has_span {
                let (start, end) = layer.span.unwrap_or((task.start, task.end));
                layer.span = Some((start.min(task.start), end.max(task.end)));
            }
            if !has_engines {
                let sum = layer.engine_ns[task.engine as usize].get_or_insert(0);
                *sum = sum.saturating_add(task.end.abs_diff(task.start));
            }
        }
        if self.layers.is_empty() {
            return Err(nothing_in(&self.path, "tasks or layers", &self.losses));
        }
        if self.is_simulated() && self.tasks.is_empty() {
            return Err(nothing_in(&self.path, "simulated tasks", &self.losses));
        }
        self.find_precisions();
        Ok(self)
    }

    /// One such node gives several layers, none of which its tasks name. The tasks give it again, whole.
    fn drop_layers_with_cut_names(&mut self) {
        let long_names: BTreeSet<_> =
            self.tasks.iter().map(Task::layer).filter(|name| name.len() > CUT_NAME_BYTES).collect();
        self.layers.retain(|layer| {
            let start = layer.name.trim_end_matches(char::REPLACEMENT_CHARACTER);
            let whole = long_names.range(start..).next().filter(|whole| whole.starts_with(start));
            start.len() < CUT_NAME_BYTES || whole.is_none_or(|whole| *whole == layer.name)
        });
    }

    fn find_precisions(&mut self) {
        // A change of layout on the way in can outlast the layer's own task, and may be in another precision.
        let mut tasks: Vec<_> = self.tasks.iter().filter(|task| task.precision.is_some()).collect();
        tasks.sort_by_key(|task| (!task.details().contains("/reorder_"), task.end - task.start));
        for task in tasks {
            self.layers[self.by_name[task.layer()]].precision = task.precision;
        }
    }

    /// Where the status is cut off, the file's name tells, and so does housekeeping, which an NPU doesn't time.
    pub fn is_simulated(&self) -> bool {
        match &self.status {
            Some(status) => status == "SIM",
            None => {
                self.path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCHEDULE_FILE))
                    || (self.losses.is_cut() && self.layers.iter().any(TracedLayer::is_housekeeping))
            }
        }
    }

    /// Whether the status is lost from a trace in the compiler's current form, the one that describes its tensors.
    pub fn may_be_simulated(&self) -> bool {
        let has_tensors = self.tasks.iter().any(|task| task.bytes.is_some() || task.precision.is_some());
        self.status.is_none() && self.losses.is_cut() && has_tensors
    }

    pub fn layer_of(&self, task: &Task) -> Option<usize> {
        self.by_name.get(task.layer()).copied()
    }

    /// The start and end of the inference on the device.
    pub fn extent(&self) -> (i64, i64) {
        let spans = || self.layers.iter().filter_map(|layer| layer.span);
        let start = spans().map(|(start, _)| start).min().unwrap_or(0);
        let stated_end = start + self.device_ns.unwrap_or(0).cast_signed();
        let end = spans().map(|(_, end)| end).max().unwrap_or(stated_end);
        // A simulated layer's cost comes from its tasks, so the run must hold those, whatever the layers say.
        let tasks = if self.is_simulated() { &self.tasks[..] } else { &[] };
        tasks.iter().fold((start, end), |(start, end), task| (start.min(task.start), end.max(task.end)))
    }

    /// Whether this is the same inference as `other`, in another form or at another verbosity.
    pub fn repeats(&self, other: &Self) -> bool {
        let slack = self.resolution_ns.max(other.resolution_ns);
        let is_repeat = |layer: &TracedLayer| {
            let theirs = other.by_name.get(&layer.name).and_then(|&index| other.layers[index].span);
            layer.span.zip(theirs).is_some_and(|(a, b)| a.0.abs_diff(b.0) <= slack && a.1.abs_diff(b.1) <= slack)
        };
        self.is_simulated() == other.is_simulated()
            && self.layers.len() == other.layers.len()
            && self.layers.iter().all(is_repeat)
    }
}
