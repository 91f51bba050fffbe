//! A model with the inputs that it is fed.

use std::collections::BTreeMap;
use std::sync::Arc;

use wmk_analysis::error::Result;
use wmk_analysis::inputs::InputOptions;
use wmk_analysis::prose::word;
use wmk_analysis::report::{self, Phase};
use wmk_plugin_api::{Finding, Manifest, Quantization, Tensor};

use super::models::{self, ModelOptions};
use super::{Environment, ExecutionProvider, Variant};
use crate::store::model::Model;
use crate::store::model::inputs::{self, Inputs};
use crate::system::cleanup::Scratch;
use crate::system::console;

pub struct Workload {
    pub model: Arc<Model>,
    pub inputs: Inputs,
    pub phase: Option<Phase>,
    /// Outputs to write in place, each with the input whose buffer it shares.
    pub shared_buffers: BTreeMap<String, String>,
    /// What the user should know of how it was put together. They go into each of its profiles.
    pub findings: Vec<Finding>,
    /// Holds the inputs' files.
    _folder: Scratch,
}

/// Makes the workloads of some models for each provider or target, and each only once.
pub struct Workloads<'a> {
    environment: &'a Environment,
    models: &'a [Arc<Model>],
    source: ModelOptions,
    options: InputOptions,
    /// By the form of quantisation, where that matters.
    made: Vec<(Option<Quantization>, Vec<Arc<Workload>>)>,
}

impl<'a> Workloads<'a> {
    pub fn new(
        environment: &'a Environment,
        models: &'a [Arc<Model>],
        source: ModelOptions,
        options: InputOptions,
    ) -> Self {
        Self { environment, models, source, options, made: Vec::new() }
    }

    /// Every workload on each of `providers`.
    pub fn on<'p>(mut self, providers: &[ExecutionProvider<'p>]) -> Result<Vec<Variant<'p>>> {
        let mut variants = Vec::new();
        for provider in providers {
            variants.extend(
                self.for_plugin(&provider.plugin.manifest)?.iter().map(|workload| Variant::new(workload, provider)),
            );
        }
        Ok(variants)
    }

    /// What to run with the plugin of this manifest. Plugins that can run the same get the same.
    pub fn for_plugin(&mut self, manifest: &Manifest) -> Result<Vec<Arc<Workload>>> {
        models::check_format(self.environment, self.models, manifest)?;
        let form = self.source.precision.is_quantized().then(|| models::quantization(manifest));
        if let Some((_, made)) = self.made.iter().find(|(known, _)| *known == form) {
            return Ok(made.clone());
        }
        let models = models::for_plugin(self.environment, self.models, &self.source, &self.options, manifest)?;
        let made: Vec<_> = models.iter().map(|model| Workload::new(model, &self.options)).collect::<Result<_>>()?;
        self.made.push((form, made.clone()));
        Ok(made)
    }
}

impl Workload {
    pub fn new(model: &Arc<Model>, options: &InputOptions) -> Result<Arc<Self>> {
        let _span = tracing::info_span!("make inputs").entered();
        let folder = Scratch::new()?;
        let inputs = inputs::prepare(model, options, folder.path())?;
        inputs.notes.iter().for_each(|note| console::warn(note));
        inputs.tensors.iter().for_each(|it| tracing::debug!("input {}: {:?} {:?}", it.name, it.element_type, it.shape));
        let (shared_buffers, findings) = (BTreeMap::new(), model.findings.clone());
        Ok(Arc::new(Self { model: model.clone(), inputs, phase: None, shared_buffers, findings, _folder: folder }))
    }

    /// The label of its profile on a provider or target: that name, then its component and its phase.
    pub fn label(&self, place: &str) -> String {
        let parts = [Some(place.to_owned()), self.model.component.clone(), self.phase.as_ref().map(word)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// As a report records it.
    pub fn describe(&self) -> report::Model {
        let input = |tensor: &Tensor| report::Input {
            name: tensor.name.clone(),
            element_type: tensor.element_type,
            shape: tensor.shape.clone(),
            value: None,
        };
        report::Model {
            inputs: self.inputs.tensors.iter().map(input).collect(),
            dims: self.dims(),
            ..self.model.describe()
        }
    }

    /// The value of every dynamic dimension.
    pub fn dims(&self) -> BTreeMap<String, u64> {
        self.inputs.dimensions.iter().map(|dimension| (dimension.name.clone(), dimension.value)).collect()
    }

    /// Adds to an error from running it whatever wmk chose that may be the cause.
    pub fn explain(&self, error: wmk_analysis::error::Error) -> wmk_analysis::error::Error {
        let guessed =
            self.inputs.dimensions.iter().filter(|it| it.source == wmk_analysis::inputs::DimensionSource::Default);
        let guessed: Vec<_> = guessed.map(|it| format!("{}={}", it.name, it.value)).collect();
        match guessed.is_empty() || error.status == wmk_analysis::error::Status::Unavailable {
            true => error,
            false => error.advise(format!("wmk guessed these dimensions, which --dim sets: {}", guessed.join(", "))),
        }
    }
}
