//! Runs models on samples, one model at a time, and hands over their tensors: of one model, or of two in pairs.

use std::fs::File;
use std::io::BufReader;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use wmk_analysis::accuracy::Values;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{Capability, DeviceKind, Tensor};

use super::samples;
use crate::run::{Environment, Variant, session};
use crate::store::model::inputs::Inputs;
use crate::system::cleanup::Scratch;
use crate::system::console;
use crate::worker::{Running, Sample, Task, TensorsTask, Update};

/// Once this much of the reference's tensors is on disk, the candidate catches up. It then holds as much again at most.
const MOST_WAITING_BYTES: u64 = 1 << 30;
/// However long they take.
const FEWEST_IN_HASTE: usize = 4;
const READ_BUFFER_BYTES: usize = 1 << 16;

/// The candidate takes no more samples once it has run for this long, and has done this many.
#[derive(Clone, Copy)]
pub struct Patience {
    pub time: Duration,
    pub fewest: usize,
}

pub struct Sides<'a> {
    pub environment: &'a Environment,
    /// The reference, then the candidate, as in every pair here.
    pub variants: [&'a Variant<'a>; 2],
    pub samples: Vec<[Inputs; 2]>,
    /// For each step of a session.
    pub timeout: Duration,
    /// Runs both graphs node for node as written.
    pub unoptimized: bool,
    /// Without it, the candidate takes every sample.
    pub patience: Option<Patience>,
    _inputs: Option<Scratch>,
}

impl<'a> Sides<'a> {
    pub fn new(environment: &'a Environment, variants: [&'a Variant<'a>; 2]) -> Result<Self> {
        let scratch = Scratch::new()?;
        let samples = samples::all(environment, variants, &scratch)?;
        let timeout = environment.limits.timeout;
        Ok(Self { environment, variants, samples, timeout, unoptimized: false, patience: None, _inputs: Some(scratch) })
    }

    pub fn on_timed_sample(
        environment: &'a Environment,
        variants: [&'a Variant<'a>; 2],
        timeout: Duration,
    ) -> Result<Self> {
        Ok(Self {
            environment,
            variants,
            samples: samples::timed(variants)?,
            timeout,
            unoptimized: false,
            patience: None,
            _inputs: None,
        })
    }

    /// Calls `each` with a sample's index and what both `models` gave for it. Those files are deleted when it returns.
    pub fn run(&self, models: [&Path; 2], mut each: impl FnMut(usize, [&[Tensor]; 2]) -> Result<()>) -> Result<()> {
        let [reference, candidate] = [0, 1].map(|side| Sampler {
            model: models[side],
            timeout: self.timeout,
            unoptimized: self.unoptimized,
            ..Sampler::new(self.environment, self.variants[side])
        });
        let mut done = 0;
        let started = Instant::now();
        let has_time = |done: usize| {
            self.patience.is_none_or(|it| done < it.fewest.max(FEWEST_IN_HASTE) || started.elapsed() < it.time)
        };
        while done < self.samples.len() && has_time(done) {
            let left = |side: usize| Vec::from_iter(self.samples[done..].iter().map(|pair| &pair[side]));
            let (mut waiting, mut bytes) = (Vec::new(), 0);
            reference.run(&left(0), |given| {
                bytes += given.tensors.iter().filter_map(|it| it.path.metadata().ok()).map(|it| it.len()).sum::<u64>();
                waiting.push(given);
                Ok(if bytes < MOST_WAITING_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
            let (batch, mut waiting) = (left(1)[..waiting.len()].to_vec(), waiting.into_iter());
            candidate.run(&batch, |found| {
                let expected = waiting.next().ok_or_else(|| Error::failed("the worker gave too many results"))?;
                each(done, [&expected.tensors, &found.tensors])?;
                done += 1;
                Ok(if has_time(done) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
        }
        Ok(())
    }
}

/// One model on one provider.
pub struct Sampler<'a> {
    pub environment: &'a Environment,
    pub variant: &'a Variant<'a>,
    /// The variant's model, or an edited copy.
    pub model: &'a Path,
    /// Runs the graph node for node as written.
    pub unoptimized: bool,
    pub timeout: Duration,
}

/// The outputs of one run. Their files last as long as this does.
struct Given {
    tensors: Vec<Tensor>,
    folder: PathBuf,
    /// Holds the folders of all the samples.
    _scratch: Rc<Scratch>,
}

impl Drop for Given {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

impl<'a> Sampler<'a> {
    pub fn new(environment: &'a Environment, variant: &'a Variant<'a>) -> Self {
        let model = &variant.workload.model.path;
        Self { environment, variant, model, unoptimized: false, timeout: environment.limits.timeout }
    }

    /// Calls `each` with a sample's index and its outputs.
    pub fn each(&self, samples: &[&Inputs], mut each: impl FnMut(usize, &[Tensor])) -> Result<()> {
        let mut indices = 0..;
        self.run(samples, |given| {
            indices.next().into_iter().for_each(|index| each(index, &given.tensors));
            Ok(ControlFlow::Continue(()))
        })
    }

    fn run(&self, samples: &[&Inputs], mut each: impl FnMut(Given) -> Result<ControlFlow<()>>) -> Result<()> {
        let _span = tracing::info_span!("accuracy sessions").entered();
        let variant = self.variant;
        let takes_new_inputs = variant.place.plugin.manifest.can(Capability::RunTensors);
        let share_session = |a: &&Inputs, b: &&Inputs| {
            takes_new_inputs && (takes_any_shape(variant) || samples::shapes(a) == samples::shapes(b))
        };
        let subject = format!("{} on {}", variant.workload.model.name, variant.label);
        let bar = console::progress(format!("{subject}: checking accuracy"));
        let scratch = Rc::new(Scratch::new()?);
        let mut done = 0;
        for alike in samples.chunk_by(share_session) {
            let folders = (done..done + alike.len()).map(|index| scratch.folder(&index.to_string()));
            let folders = folders.collect::<Result<Vec<_>>>()?;
            let raw_dir = scratch.folder(&format!("raw-{done}"))?;
            let next = |worker: &mut dyn Running| next_tensors(worker).map_err(|error| error.during(&subject));
            // A damaged runtime shows by the first sample, before anything has been handed over.
            let (mut first, mut worker) = variant.place.machine.with_repair(variant.place.plugin, || {
                let mut worker = self.start(alike, &folders, &raw_dir)?;
                Ok((Some(next(&mut *worker)?), worker))
            })?;
            for folder in folders {
                let tensors = first.take().map_or_else(|| next(&mut *worker), Ok)?;
                done += 1;
                console::advance(&bar, done as u64, samples.len() as u64);
                if each(Given { tensors, folder, _scratch: scratch.clone() })?.is_break() {
                    return Ok(());
                }
            }
            // A worker that is left before its end takes a far machine's link with it.
            worker.next()?;
        }
        Ok(())
    }

    /// One session for `samples`, each of which gets its outputs in one of `folders`.
    fn start(&self, samples: &[&Inputs], folders: &[PathBuf], raw_dir: &Path) -> Result<Box<dyn Running + 'a>> {
        let mut open = session::open_request(self.variant);
        open.inputs.clone_from(&samples[0].tensors);
        open.dims = samples[0].named_dims();
        open.varying_shapes = samples.iter().any(|sample| samples::shapes(sample) != samples::shapes(samples[0]));
        open.model = self.model.to_owned();
        open.unoptimized = self.unoptimized;
        open.raw_dir = raw_dir.to_owned();
        let sample = |(inputs, folder): (&&Inputs, &PathBuf)| Sample {
            inputs: inputs.tensors.clone(),
            outputs_dir: folder.clone(),
            ..Sample::default()
        };
        let samples = samples.iter().zip(folders).map(sample).collect();
        let place = &self.variant.place;
        let limits = self.environment.limits.with_timeout(self.timeout);
        place.machine.start(place.plugin, Task::Tensors(TensorsTask { open, samples }), limits)
    }
}

/// Whether one session can run samples of different shapes. An accelerator compiles for each.
pub fn takes_any_shape(Variant { place, workload, .. }: &Variant) -> bool {
    let is_able = place.plugin.manifest.can(Capability::VaryingShapes) && place.device == DeviceKind::Cpu;
    is_able && workload.shared_buffers.is_empty()
}

pub fn next_tensors(worker: &mut dyn Running) -> Result<Vec<Tensor>> {
    loop {
        match worker.next()? {
            Some(Update::Tensors(tensors)) => return Ok(tensors),
            Some(_) => {}
            None => return Err(Error::failed("the worker ended without results")),
        }
    }
}

/// Opens the files of two tensors for `compare`. Fails with why they can't be compared.
pub fn read(expected: &Tensor, found: &Tensor, compare: impl FnOnce(Values, Values)) -> Result<(), String> {
    let open = |tensor: &Tensor| match File::open(&tensor.path) {
        Ok(file) => Ok(BufReader::with_capacity(READ_BUFFER_BYTES, file)),
        Err(error) => Err(format!("it could not be read: {error}")),
    };
    compare(
        Values { tensor: expected, bytes: &mut open(expected)? },
        Values { tensor: found, bytes: &mut open(found)? },
    );
    Ok(())
}
