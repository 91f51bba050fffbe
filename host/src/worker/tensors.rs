//! Runs a model on several samples, and keeps every run's outputs. Nothing here is timed.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wmk_analysis::accuracy::next_tokens::Logits;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::values::{Number, encode};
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

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    /// Those that are not carried.
    pub inputs: Vec<Tensor>,
    /// The inputs that are outputs of the run before, as a KV cache is, each with that output's name.
    pub carried: BTreeMap<String, String>,
    /// The input that gets the likeliest token of the run before, and the name of that run's logits.
    pub picked: Option<(String, String)>,
    pub outputs_dir: PathBuf,
}

impl Sample {
    /// Replaces the `inputs` of the run before, which gave `outputs`.
    fn update(&self, inputs: &mut [Tensor], outputs: &[Tensor]) -> Result<()> {
        let output = |name: &String| {
            let found = outputs.iter().find(|output| output.name == *name);
            found.ok_or_else(|| Error::failed(format!("the run gave no output `{name}`")))
        };
        for input in inputs {
            let carried = self.carried.get(&input.name).map(output).transpose()?;
            if let Some(new) = carried.or(self.inputs.iter().find(|given| given.name == input.name)) {
                *input = Tensor::new(&input.name, new.element_type, new.shape.clone(), new.path.clone());
            }
            if let Some((_, logits)) = self.picked.as_ref().filter(|(name, _)| *name == input.name) {
                let Tensor { element_type, path, .. } = output(logits)?;
                let bytes = fs::read(path).map_err(|error| Error::unreadable(path, error))?;
                let token = Number::Integer(Logits { element: *element_type, bytes }.best().into());
                let written = fs::write(&input.path, encode(input.element_type, [token]));
                written.map_err(|error| Error::unwritable(&input.path, error))?;
            }
        }
        Ok(())
    }
}

pub(super) fn run(plugin: &Loaded, TensorsTask { open, samples }: TensorsTask) -> Result<()> {
    let mut inputs = open.inputs.clone();
    let _: Opened = plugin.ask(Request::Open(open))?;
    let (count, mut finish) = (samples.len(), Finish::default());
    let mut earlier = Vec::new();
    for (index, sample) in samples.into_iter().enumerate() {
        let mut run = Run::default();
        if index > 0 {
            sample.update(&mut inputs, &earlier)?;
            run.inputs = Some(inputs.clone());
        }
        // Every plugin can write the last run's outputs as it finishes.
        let is_last = index + 1 == count;
        *(if is_last { &mut finish.outputs_dir } else { &mut run.outputs_dir }) = Some(sample.outputs_dir);
        let Ran { outputs, .. } = plugin.ask(Request::Run(run))?;
        if !is_last {
            earlier.clone_from(&outputs);
            send(Update::Tensors(outputs));
        }
    }
    let Finished { outputs, .. } = plugin.ask(Request::Finish(finish))?;
    send(Update::Tensors(outputs));
    Ok(())
}
