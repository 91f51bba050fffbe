//! Holds one candidate after another against the same reference, which runs only once.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::report::Accuracy;
use wmk_plugin_api::Tensor;

use super::sessions::Sampler;
use super::{outputs, samples};
use crate::run::{Environment, Variant, Workload, providers};
use crate::store::fetch;
use crate::store::model::inputs::Inputs;
use crate::system::cleanup::Scratch;

pub struct Scorer<'a> {
    environment: &'a Environment,
    /// The float model, on the CPU.
    reference: Variant<'a>,
    pub samples: Vec<Inputs>,
    /// Stands for the samples, and for how candidates are run.
    pub identity: String,
    /// Runs each candidate's nodes as they are written, in float.
    simulates: bool,
    /// The reference's outputs for each sample.
    expected: OnceCell<Vec<Vec<Tensor>>>,
    scratch: Scratch,
}

impl<'a> Scorer<'a> {
    /// `suits_cpu` says that the candidates are made for a CPU on which 8-bit products saturate.
    pub fn new(
        environment: &'a Environment,
        reference: &Arc<Workload>,
        samples: Vec<Inputs>,
        suits_cpu: bool,
    ) -> Result<Self> {
        let cpu = providers::require_baseline(environment)?;
        let simulates = cpu.machine.facts().saturates_int8 && !suits_cpu;
        let identities = samples.iter().map(Inputs::identity).collect::<Result<String>>()?;
        Ok(Self {
            environment,
            reference: Variant::new(reference, &cpu),
            samples,
            identity: fetch::key(format!("{identities} {simulates} {}", env!("CARGO_PKG_VERSION"))),
            simulates,
            expected: OnceCell::new(),
            scratch: Scratch::new()?,
        })
    }

    /// `candidate` is a quantised copy of the reference.
    pub fn score(&self, candidate: &Path) -> Result<Accuracy> {
        let expected = self.expected()?;
        let mut tally = outputs::tally_for(self.environment, &self.reference.workload);
        let sampler = Sampler {
            model: candidate,
            unoptimized: self.simulates,
            ..Sampler::new(self.environment, &self.reference)
        };
        sampler.each(&Vec::from_iter(&self.samples), |index, found| {
            tally.set_mask(samples::token_mask(&self.samples[index]));
            outputs::add_sample(&mut tally, &expected[index], found);
        })?;
        Ok(Accuracy {
            reference: format!("the float model on {}", self.reference.place.label),
            samples: self.samples.len() as u32,
            quantized: true,
            ..outputs::described([&self.reference; 2], &tally)
        })
    }

    /// For a caller that has to wait for its first candidate anyway.
    pub fn run_reference(&self) -> Result<()> {
        self.expected().map(drop)
    }

    /// As [`Self::run_reference`], on half of the cores, beside other work. A failure shows when a score needs it.
    pub fn run_reference_aside(&self) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut reference = self.reference.clone();
        reference.place.options.insert("threads".to_owned(), cores.div_ceil(2).to_string());
        _ = self.expected_from(&reference);
    }

    fn expected(&self) -> Result<&[Vec<Tensor>]> {
        self.expected_from(&self.reference)
    }

    fn expected_from(&self, reference: &Variant) -> Result<&[Vec<Tensor>]> {
        if let Some(known) = self.expected.get() {
            return Ok(known);
        }
        let mut all = Vec::new();
        Sampler::new(self.environment, reference).each(&Vec::from_iter(&self.samples), |sample, tensors| {
            let keep = |(index, tensor): (usize, &Tensor)| {
                let mut kept = tensor.clone();
                kept.path = self.scratch.path().join(format!("{sample}-{index}"));
                std::fs::rename(&tensor.path, &kept.path).map_err(|error| Error::unwritable(&kept.path, error))?;
                Ok(kept)
            };
            all.push(tensors.iter().enumerate().map(keep).collect::<Result<Vec<_>>>());
        })?;
        let all = all.into_iter().collect::<Result<_>>()?;
        Ok(self.expected.get_or_init(|| all))
    }
}
