//! Runs a reference and a candidate on the same samples, one model at a time, and hands over their tensors in pairs.

use std::fs::File;
use std::io::BufReader;
use std::ops::ControlFlow;
use std::path::Path;

use wmk_analysis::accuracy::{Side, Values};
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{Capability, Tensor};

use super::samples;
use crate::run::{Environment, Variant, session};
use crate::store::model::inputs::Inputs;
use crate::system::cleanup::Scratch;
use crate::system::console;
use crate::worker::{Sample, Task, TensorsTask, Update, Worker};

/// Once this much of the reference's tensors is on disk, the candidate catches up. It then holds as much again at most.
const MOST_WAITING_BYTES: u64 = 1 << 30;
const READ_BUFFER_BYTES: usize = 1 << 16;

pub struct Sides<'a> {
    pub environment: &'a Environment,
    /// The reference, then the candidate, as in every pair here.
    pub variants: [&'a Variant<'a>; 2],
    pub samples: Vec<[Inputs; 2]>,
    _inputs: Scratch,
}

impl<'a> Sides<'a> {
    pub fn new(environment: &'a Environment, variants: [&'a Variant<'a>; 2]) -> Result<Self> {
        let scratch = Scratch::new()?;
        let samples = samples::prepare(variants.map(|variant| &*variant.workload), &scratch)?;
        Ok(Self { environment, variants, samples, _inputs: scratch })
    }

    /// Calls `each` with a sample's index and what both `models` gave for it. Those files are deleted when it returns.
    pub fn run(&self, models: [&Path; 2], mut each: impl FnMut(usize, [&[Tensor]; 2]) -> Result<()>) -> Result<()> {
        let mut done = 0;
        while done < self.samples.len() {
            let scratch = Scratch::new()?;
            let (mut waiting, mut bytes) = (Vec::new(), 0);
            self.run_side(Side::Reference, models[0], done..self.samples.len(), &scratch, |tensors| {
                bytes += tensors.iter().filter_map(|it| it.path.metadata().ok()).map(|file| file.len()).sum::<u64>();
                waiting.push(tensors);
                Ok(if bytes < MOST_WAITING_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
            let (batch, mut waiting) = (done..done + waiting.len(), waiting.into_iter());
            self.run_side(Side::Candidate, models[1], batch, &scratch, |found| {
                let expected = waiting.next().unwrap_or_default();
                each(done, [&expected, &found])?;
                for side in [Side::Reference, Side::Candidate] {
                    let _ = std::fs::remove_dir_all(scratch.path().join(folder_name(side, done)));
                }
                done += 1;
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(())
    }

    fn run_side(
        &self,
        side: Side,
        model: &Path,
        samples: std::ops::Range<usize>,
        scratch: &Scratch,
        mut each: impl FnMut(Vec<Tensor>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let _span = tracing::info_span!("accuracy sessions").entered();
        let variant = self.variants[side as usize];
        let inputs = |index: usize| &self.samples[index][side as usize];
        let takes_new_inputs = variant.provider.plugin.manifest.can(Capability::RunTensors);
        let share_session =
            |&a: &usize, &b: &usize| takes_new_inputs && samples::shapes(inputs(a)) == samples::shapes(inputs(b));
        let subject = format!("{} on {}", variant.workload.model.name, variant.label);
        let bar = console::progress(format!("{subject}: checking accuracy"));
        for indices in Vec::from_iter(samples).chunk_by(share_session) {
            let sample = |&index: &usize| {
                Ok(Sample {
                    inputs: inputs(index).tensors.clone(),
                    outputs_dir: scratch.folder(&folder_name(side, index))?,
                })
            };
            let samples = indices.iter().map(sample).collect::<Result<_>>()?;
            let (launch, mut open) = session::open_request(self.environment, variant)?;
            (open.inputs, open.dims) = (inputs(indices[0]).tensors.clone(), inputs(indices[0]).named_dims());
            (open.model, open.raw_dir) = (model.to_owned(), scratch.folder(&format!("raw-{side:?}-{}", indices[0]))?);
            let mut worker = Worker::start(&launch, self.environment.timeout, |work_dir| {
                open.work_dir = work_dir.to_owned();
                Task::Tensors(TensorsTask { open, samples })
            })?;
            for &index in indices {
                let tensors = next_tensors(&mut worker).map_err(|error| error.during(&subject))?;
                console::advance(&bar, index as u64 + 1, self.samples.len() as u64);
                if each(tensors)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

fn folder_name(side: Side, sample: usize) -> String {
    format!("{side:?}-{sample}")
}

fn next_tensors(worker: &mut Worker) -> Result<Vec<Tensor>> {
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
