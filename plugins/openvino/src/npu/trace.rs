//! What both forms of the trace hold: tasks on engines, and the layers that they belong to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use wmk_input::{Losses, Number, Unit};
use wmk_plugin_api::Result;

use crate::files::{in_range, nothing_in};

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
}

impl Task {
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
}

pub struct Trace {
    pub path: PathBuf,
    pub layers: Vec<TracedLayer>,
    pub tasks: Vec<Task>,
    pub device_ns: Option<u64>,
    pub clock_mhz: Option<f64>,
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
        let (layers, tasks, device_ns, clock_mhz, by_name) = Default::default();
        Self {
            path: path.to_owned(),
            layers,
            tasks,
            device_ns,
            clock_mhz,
            resolution_ns,
            losses: Losses::new(path),
            by_name,
        }
    }

    /// Rebuilds from the tasks what the file doesn't say of a layer: its span, its engine times, or the whole layer.
    pub fn complete(mut self) -> Result<Self> {
        self.tasks.retain(|task| !task.is_variant());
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
        Ok(self)
    }

    pub fn layer_of(&self, task: &Task) -> Option<usize> {
        self.by_name.get(task.layer()).copied()
    }

    /// The start and end of the inference on the device.
    pub fn extent(&self) -> (i64, i64) {
        let spans = || self.layers.iter().filter_map(|layer| layer.span);
        let start = spans().map(|(start, _)| start).min().unwrap_or(0);
        let stated_end = start + self.device_ns.unwrap_or(0).cast_signed();
        (start, spans().map(|(_, end)| end).max().unwrap_or(stated_end))
    }

    /// Whether this is the same inference as `other`, in another form or at another verbosity.
    pub fn repeats(&self, other: &Self) -> bool {
        let slack = self.resolution_ns.max(other.resolution_ns);
        let is_repeat = |layer: &TracedLayer| {
            let theirs = other.by_name.get(&layer.name).and_then(|&index| other.layers[index].span);
            layer.span.zip(theirs).is_some_and(|(a, b)| a.0.abs_diff(b.0) <= slack && a.1.abs_diff(b.1) <= slack)
        };
        self.layers.len() == other.layers.len() && self.layers.iter().all(is_repeat)
    }
}
