//! A model with the inputs that it is fed.

use std::collections::BTreeMap;
use std::sync::Arc;

use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result, Status};
use wmk_analysis::inputs::{DataOrigin, Decoder, InputOptions};
use wmk_analysis::judge::as_shipped;
use wmk_analysis::prose::word;
use wmk_analysis::report::{self, Phase};
use wmk_plugin_api::{Finding, Tensor};

use super::llm::Part;
use crate::store::model::Model;
use crate::store::model::inputs::{self, Inputs};
use crate::store::named::NamedModel;
use crate::system::cleanup::Scratch;
use crate::system::console;

pub struct Workload {
    /// The model that runs, which may be a copy whose nested nodes have names.
    pub model: Arc<Model>,
    /// What `inputs` were made from.
    pub options: InputOptions,
    pub inputs: Inputs,
    pub phase: Option<Phase>,
    /// With `phase`, the language model that it is a stage of.
    pub part: Option<Part>,
    /// Outputs to write in place, each with the input whose buffer it shares.
    pub shared_buffers: BTreeMap<String, String>,
    /// What the user should know of how it was put together. They go into each of its profiles.
    pub findings: Vec<Finding>,
    named: NamedModel,
    /// Holds the inputs' files.
    _folder: Scratch,
}

impl Workload {
    pub fn new(model: &Arc<Model>, options: &InputOptions) -> Result<Arc<Self>> {
        let mut workload = Self::of(NamedModel::of(model)?, options)?;
        workload.warn_of_inputs();
        if Decoder::find(&model.onnx.graph).is_some() {
            workload.findings.push(codes::KV_CACHE.raise(
                "The model has a KV cache, and these shapes may be neither a prefill's nor a decode step's.",
                "Add --llm, which takes each of the two at its own shapes.",
            ));
        }
        Ok(Arc::new(workload))
    }

    /// With no phase, and no findings but its model's.
    pub fn of(named: NamedModel, options: &InputOptions) -> Result<Self> {
        let _span = tracing::info_span!("make inputs").entered();
        let folder = Scratch::new()?;
        let inputs = inputs::prepare(&named.original, options, folder.path())?;
        inputs.tensors.iter().for_each(|it| tracing::debug!("input {}: {:?} {:?}", it.name, it.element_type, it.shape));
        Ok(Self {
            model: named.model.clone(),
            options: options.clone(),
            inputs,
            phase: None,
            part: None,
            shared_buffers: BTreeMap::new(),
            findings: named.model.findings.clone(),
            named,
            _folder: folder,
        })
    }

    /// The same inputs and phase, for another form of its model.
    pub fn with_model(&self, named: NamedModel) -> Result<Self> {
        Ok(Self { phase: self.phase, shared_buffers: self.shared_buffers.clone(), ..Self::of(named, &self.options)? })
    }

    /// The same for `original`, the model that its own was made from.
    pub fn with_original(&self, original: &Arc<Model>) -> Result<Self> {
        let part = self.part.as_ref().map(Part::of_originals).transpose()?;
        Ok(Self { part, ..self.with_model(NamedModel::of(original)?)? })
    }

    pub fn warn_of_inputs(&self) {
        // The user has no say in what one part of a pipeline passes to the next.
        if self.options.origin == DataOrigin::User {
            self.inputs.notes.iter().for_each(|note| console::warn_once(note));
        }
    }

    /// The label of its profile on a provider or target: that name, then its component and its phase.
    pub fn label(&self, place: &str) -> String {
        let phase = self.phase.as_ref().map(word);
        let component = self.model.component.clone().filter(|name| Some(name) != phase.as_ref());
        let parts = [Some(place.to_owned()), component, phase];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// As a report records it.
    pub fn describe(&self) -> report::Model {
        report::Model { inputs: self.describe_inputs(), dims: self.dims(), ..self.named.original.describe() }
    }

    pub fn describe_inputs(&self) -> Vec<report::Input> {
        let input = |tensor: &Tensor| report::Input {
            name: tensor.name.clone(),
            element_type: tensor.element_type,
            shape: tensor.shape.clone(),
            value: self.inputs.values.get(&tensor.name).cloned(),
        };
        self.inputs.tensors.iter().map(input).collect()
    }

    /// The value of every dynamic dimension.
    pub fn dims(&self) -> BTreeMap<String, u64> {
        self.inputs.dimensions.iter().map(|dimension| (dimension.name.clone(), dimension.value)).collect()
    }

    /// Says where the profile's fit holds only for the shapes that wmk fixed.
    pub fn note_fixed_shapes(&self, profile: &mut report::Profile) {
        as_shipped::note_fixed_shapes(profile, &self.inputs.dimensions, &self.options);
        let grows = Decoder::find(&self.model.onnx.graph).is_some_and(|decoder| decoder.grows());
        if let Some(step) = self.options.step.filter(|_| grows && self.phase == Some(Phase::Decode)) {
            as_shipped::note_growing_cache(profile, step);
        }
    }

    /// What the user should know of any time that it takes.
    pub fn findings_of_a_run(&self) -> Vec<Finding> {
        let of_values = as_shipped::work_depends_on_values(&self.model.onnx, &self.inputs.seeded);
        self.findings.iter().cloned().chain(of_values).collect()
    }

    /// Adds to an error from running it whatever wmk chose that may be the cause.
    pub fn explain(&self, error: Error) -> Error {
        if error.status == Status::Unavailable { error } else { self.inputs.with_guesses(error) }
    }
}
