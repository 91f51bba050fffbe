//! Runs a phase's stages on several sequences of tokens, and carries each sequence's cache from one run to the next.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use wmk_analysis::accuracy::next_tokens::Logits;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{InputOptions, Step, size_of_element};
use wmk_analysis::prose::word;
use wmk_analysis::report::Phase;
use wmk_plugin_api::{Capability, Tensor};

use super::{LanguageModel, Stage, place_of};
use crate::run::accuracy::{next_tensors, takes_any_shape};
use crate::run::feed::Pool;
use crate::run::{Environment, Place, Variant, session};
use crate::system::cleanup::Scratch;
use crate::system::{console, resources};
use crate::worker::{Sample, Task, TensorsTask};

/// One pass through a phase's stages.
pub struct Feed {
    /// Which cache it continues. The feeds of one sequence come one after another.
    pub sequence: usize,
    pub step: Step,
    /// Fewer than the step takes are padded. With none, it takes the likeliest token of the feed before.
    pub tokens: Vec<u64>,
}

pub struct Chain<'a> {
    environment: &'a Environment,
    whole: &'a LanguageModel,
    place: &'a Place<'a>,
    /// Each sequence's latest cache and states, by the names of the outputs that they were.
    caches: Vec<Pool>,
    scratch: Scratch,
    folders: usize,
}

impl<'a> Chain<'a> {
    pub fn new(
        environment: &'a Environment,
        whole: &'a LanguageModel,
        place: &'a Place,
        sequences: usize,
    ) -> Result<Self> {
        let (caches, scratch) = (vec![Pool::new(); sequences], environment.cache.scratch()?);
        Ok(Self { environment, whole, place, caches, scratch, folders: 0 })
    }

    /// Whether a feed may leave its token to the one before. They must then be in one session.
    pub fn can_pick_tokens(&self) -> bool {
        self.whole.decode.len() == 1 && self.place.plugin.manifest.can(Capability::VaryingShapes)
    }

    /// For each feed, the logits after its last tokens, of which there are at most `most_rows`.
    pub fn run(&mut self, phase: Phase, feeds: &[Feed], most_rows: usize) -> Result<Vec<Vec<Logits>>> {
        let whole = self.whole;
        let mut pools = vec![Pool::new(); feeds.len()];
        for stage in whole.stages(phase) {
            let subject = format!("{} on {}", stage.named.model.name, self.place.label);
            self.run_stage(stage, phase, feeds, &mut pools).map_err(|error| error.during(subject))?;
        }
        let name = whole.stages(phase).last().and_then(|stage| stage.logits(&whole.config)).map(|it| &it.name);
        let logits = |(feed, pool): (&Feed, &Pool)| {
            let tensor =
                name.and_then(|name| pool.get(name)).ok_or_else(|| Error::failed("the model gave no logits"))?;
            last_rows(tensor, feed, most_rows).map_err(|error| Error::unreadable(&tensor.path, error))
        };
        feeds.iter().zip(&pools).map(logits).collect()
    }

    /// `pools` has what the earlier stages made of each feed.
    fn run_stage(&mut self, stage: &Stage, phase: Phase, feeds: &[Feed], pools: &mut [Pool]) -> Result<()> {
        let carried = carried_inputs(stage);
        let place = place_of(self.environment, stage, self.place);
        let mut runs = Vec::new();
        for (feed, pool) in feeds.iter().zip(&*pools) {
            let mut tokens = feed.tokens.clone();
            tokens.resize(feed.step.new_tokens as usize, self.whole.config.pad_token.unwrap_or(0));
            let fed = carried.iter().map(|(past, _)| past).chain(pool.keys()).cloned().collect();
            let options =
                InputOptions { step: Some(feed.step), tokens, fed, batch_size: None, ..stage.options.clone() };
            runs.push(Variant::new(&Arc::new(self.whole.workload(stage, phase, &options)?), &place));
        }
        let can_go_on = place.plugin.manifest.can(Capability::RunTensors);
        let share_session = |a: &Variant, b: &Variant| can_go_on && (takes_any_shape(a) || shapes(a) == shapes(b));
        let bar =
            console::progress(format!("{} on {}: following the {}", stage.named.model.name, place.label, word(&phase)));
        let mut done = 0;
        for alike in runs.chunk_by(share_session) {
            let span = done..done + alike.len();
            let task = self.task(stage, alike, &feeds[span.clone()], &pools[span.clone()])?;
            let mut worker = place.machine.start(place.plugin, Task::Tensors(task), self.environment.limits)?;
            for index in span {
                let outputs = next_tensors(&mut *worker)?;
                self.keep(stage, outputs, feeds[index].sequence, &mut pools[index]);
                done += 1;
                console::advance(&bar, done as u64, feeds.len() as u64);
            }
            // A worker that is left before its end takes a far machine's link with it.
            worker.next()?;
        }
        Ok(())
    }

    fn task(&mut self, stage: &Stage, runs: &[Variant], feeds: &[Feed], pools: &[Pool]) -> Result<TensorsTask> {
        let carried = carried_inputs(stage);
        let mut samples = Vec::new();
        for (index, run) in runs.iter().enumerate() {
            let mut sample = Sample { outputs_dir: self.new_folder()?, ..Sample::default() };
            let goes_on = index > 0 && feeds[index - 1].sequence == feeds[index].sequence;
            for input in &run.workload.inputs.tensors {
                let renamed =
                    |it: &Tensor| Tensor::new(&input.name, it.element_type, it.shape.clone(), it.path.clone());
                match carried.iter().find(|(past, _)| *past == input.name) {
                    Some((past, present)) if goes_on => drop(sample.carried.insert(past.clone(), present.clone())),
                    Some((_, present)) => {
                        let kept = self.caches[feeds[index].sequence].get(present);
                        sample.inputs.push(kept.map_or_else(|| zeros(input), |kept| Ok(renamed(kept)))?);
                    }
                    None => sample.inputs.push(renamed(pools[index].get(&input.name).unwrap_or(input))),
                }
            }
            let logits = stage.logits(&self.whole.config).filter(|_| feeds[index].tokens.is_empty());
            sample.picked = logits.map(|logits| ("input_ids".to_owned(), logits.name.clone()));
            samples.push(sample);
        }
        let mut open = session::open_request(&runs[0]);
        open.inputs.clone_from(&samples[0].inputs);
        open.varying_shapes = runs.iter().any(|run| shapes(run) != shapes(&runs[0]));
        open.raw_dir = self.new_folder()?;
        Ok(TensorsTask { open, samples })
    }

    fn keep(&mut self, stage: &Stage, outputs: Vec<Tensor>, sequence: usize, pool: &mut Pool) {
        let presents =
            Vec::from_iter(self.whole.decode.iter().chain([stage]).flat_map(carried_inputs).map(|(_, it)| it));
        for output in outputs {
            if !presents.contains(&output.name) {
                pool.insert(stage.config.forwarded.get(&output.name).unwrap_or(&output.name).clone(), output);
            } else if let Some(earlier) = self.caches[sequence].insert(output.name.clone(), output) {
                // The run that read it has ended, and every step's cache would fill a disk.
                let _ = fs::remove_file(earlier.path);
            }
        }
    }

    fn new_folder(&mut self) -> Result<PathBuf> {
        self.folders += 1;
        self.scratch.folder(&self.folders.to_string())
    }
}

/// Each input of the cache and the states, with the output that it comes back as.
fn carried_inputs(stage: &Stage) -> Vec<(String, String)> {
    let Some(decoder) = stage.decoder() else { return Vec::new() };
    let all = decoder.cache.iter().chain(&decoder.states);
    all.filter_map(|past| Some((past.name.clone(), decoder.present(past)?.name.clone()))).collect()
}

fn shapes<'v>(run: &'v Variant) -> Vec<&'v Vec<u64>> {
    run.workload.inputs.tensors.iter().map(|tensor| &tensor.shape).collect()
}

fn zeros(tensor: &Tensor) -> Result<Tensor> {
    let bytes = tensor.shape.iter().product::<u64>() * size_of_element(tensor.element_type) as u64;
    let written = File::create(&tensor.path).and_then(|file| file.set_len(bytes));
    written.map(|()| tensor.clone()).map_err(|error| resources::unwritable(&tensor.path, &error))
}

/// Leaves out the rows of the padding. Some models give only the last row.
fn last_rows(logits: &Tensor, feed: &Feed, most: usize) -> std::io::Result<Vec<Logits>> {
    let row_bytes = logits.shape.last().map_or(1, |&width| width as usize) * size_of_element(logits.element_type);
    let rows = logits.shape.iter().rev().skip(1).product::<u64>() as usize;
    let end = rows.min(feed.tokens.len().max(1));
    let start = end.saturating_sub(most);
    let mut file = File::open(&logits.path)?;
    file.seek(SeekFrom::Start((start * row_bytes) as u64))?;
    let row = |_| {
        let mut bytes = vec![0; row_bytes];
        file.read_exact(&mut bytes).map(|()| Logits { element: logits.element_type, bytes })
    };
    (start..end).map(row).collect()
}
