//! Runs a model on several samples, and keeps every run's outputs. Nothing here is timed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wmk_analysis::error::Result;
use wmk_plugin_api::{Finish, Finished, Open, Opened, Ran, Request, Run, Tensor};

use super::Update;
use super::child::send;
use super::loader::Loaded;

#[derive(Serialize, Deserialize)]
pub struct TensorsTask {
    /// Its inputs are the first sample's.
    pub open: Open,
    /// All of one shape, unless `open` says otherwise. A plugin without the `run_tensors` capability can take only one.
    pub samples: Vec<Sample>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sample {
    pub inputs: Vec<Tensor>,
    pub outputs_dir: PathBuf,
}

pub(super) fn run(plugin: &Loaded, TensorsTask { open, samples }: TensorsTask) -> Result<()> {
    let _: Opened = plugin.ask(Request::Open(open))?;
    let (count, mut finish) = (samples.len(), Finish::default());
    for (index, Sample { inputs, outputs_dir }) in samples.into_iter().enumerate() {
        let mut run = Run::default();
        run.inputs = (index > 0).then_some(inputs);
        // Every plugin can write the last run's outputs as it finishes.
        let is_last = index + 1 == count;
        *(if is_last { &mut finish.outputs_dir } else { &mut run.outputs_dir }) = Some(outputs_dir);
        let Ran { outputs, .. } = plugin.ask(Request::Run(run))?;
        if !is_last {
            send(Update::Tensors(outputs));
        }
    }
    let Finished { outputs, .. } = plugin.ask(Request::Finish(finish))?;
    send(Update::Tensors(outputs));
    Ok(())
}
