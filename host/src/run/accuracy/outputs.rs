//! Compares the outputs of two models that run as they are.

use wmk_analysis::accuracy::Outputs;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::report::Accuracy;
use wmk_plugin_api::Tensor;

use super::sessions::{self, Sides};
use crate::system::cleanup::Scratch;

/// What each side gave for the first sample.
pub struct PlainOutputs {
    pub tensors: [Vec<Tensor>; 2],
    folder: Scratch,
}

pub fn compare(sides: &Sides) -> Result<(Accuracy, PlainOutputs)> {
    let _span = tracing::info_span!("compare outputs").entered();
    let mut outputs = Outputs::default();
    let mut plain = PlainOutputs { tensors: Default::default(), folder: Scratch::new()? };
    sides.run(sides.variants.map(|variant| &*variant.workload.model.path), |sample, [expected, found]| {
        add_sample(&mut outputs, expected, found);
        for extra in found.iter().filter(|found| expected.iter().all(|it| it.name != found.name)) {
            outputs.refuse(&extra.name, "the reference has no such output".to_owned());
        }
        if sample == 0 { plain.keep([expected, found]) } else { Ok(()) }
    })?;
    let accuracy = Accuracy {
        reference: sides.variants[0].label.clone(),
        samples: sides.samples.len() as u32,
        seeded: sides.variants[0].workload.options.data.is_none(),
        outputs: outputs.errors(),
        ..Accuracy::default()
    };
    Ok((accuracy, plain))
}

/// Adds each of the `expected` outputs, against the one of its name among `found`.
pub fn add_sample(outputs: &mut Outputs, expected: &[Tensor], found: &[Tensor]) {
    for expected in expected {
        let outcome = match found.iter().find(|found| found.name == expected.name) {
            Some(found) => sessions::read(expected, found, |expected, found| outputs.add(expected, found)),
            None => Err("only the reference has it".to_owned()),
        };
        outcome.unwrap_or_else(|problem| outputs.refuse(&expected.name, problem));
    }
}

impl PlainOutputs {
    fn keep(&mut self, sides: [&[Tensor]; 2]) -> Result<()> {
        self.tensors = sides.map(<[Tensor]>::to_vec);
        for (index, tensor) in self.tensors.iter_mut().flatten().enumerate() {
            let kept = self.folder.path().join(index.to_string());
            // One that is missing has been reported as that output's problem.
            if tensor.path.exists() {
                std::fs::rename(&tensor.path, &kept).map_err(|error| Error::unwritable(&kept, error))?;
            }
            tensor.path = kept;
        }
        Ok(())
    }
}
