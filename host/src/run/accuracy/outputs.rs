//! Compares the outputs of two models that run as they are.

use std::sync::Arc;

use wmk_analysis::accuracy::{self, Outputs, Parts};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::Topology;
use wmk_analysis::report::Accuracy;
use wmk_plugin_api::Tensor;

use super::samples;
use super::sessions::{self, Sides};
use crate::run::{Environment, Variant, Workload, reveal};
use crate::system::cleanup::Scratch;

/// What each side gave for the first sample.
pub struct PlainOutputs {
    pub tensors: [Vec<Tensor>; 2],
    folder: Scratch,
}

pub fn compare(sides: &Sides) -> Result<(Accuracy, PlainOutputs)> {
    let _span = tracing::info_span!("compare outputs").entered();
    let reference = &sides.variants[0].workload;
    let mut outputs = tally_for(sides.environment, reference);
    let mut plain = PlainOutputs { tensors: Default::default(), folder: Scratch::new()? };
    let mut compared = 0;
    sides.run(sides.variants.map(|variant| &*variant.workload.model.path), |sample, [expected, found]| {
        outputs.set_mask(samples::token_mask(&sides.samples[sample][0]));
        add_sample(&mut outputs, expected, found);
        compared += 1;
        let is_expected = |name: &str| expected.iter().any(|it| it.name == name);
        for extra in found.iter().filter(|found| !is_expected(&found.name)) {
            outputs.refuse(&extra.name, "the reference has no such output".to_owned());
        }
        // A map is handed over as `NAME.keys` and `NAME.values`.
        let is_handed_over = |name: &str| is_expected(name) || is_expected(&format!("{name}.keys"));
        for declared in reference.model.onnx.graph.outputs.iter().filter(|output| !is_handed_over(&output.name)) {
            outputs.refuse(&declared.name, "the runtime's plugin doesn't hand it over".to_owned());
        }
        if sample == 0 { plain.keep([expected, found]) } else { Ok(()) }
    })?;
    let accuracy = Accuracy {
        samples: compared,
        on_calibration_samples: sides.samples.iter().any(|[sample, _]| samples::is_calibration(sides.variants, sample)),
        ..described(sides.variants, &outputs)
    };
    Ok((accuracy, plain))
}

/// Ready for outputs like those of `reference`.
pub fn tally_for(environment: &Environment, reference: &Arc<Workload>) -> Outputs {
    let topology = Topology::new(&reference.model.onnx);
    Outputs::new(Parts::new(&topology, || reveal::shapes(environment, reference, &topology).0))
}

/// The figures of one sample, with what the judge needs to know of both sides.
pub fn described(variants: [&Variant; 2], outputs: &Outputs) -> Accuracy {
    Accuracy {
        reference: variants[0].label.clone(),
        samples: 1,
        seeded: variants[0].workload.options.is_seeded(),
        quantized: variants.iter().any(|variant| accuracy::is_quantized(&variant.workload.model.onnx)),
        outputs: outputs.errors(),
        ..Accuracy::default()
    }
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
