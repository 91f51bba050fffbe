//! `wmk fix`: tries remedies on a model until it is whole and right at every place, or none is left.

mod account;
mod costs;
mod cut;
mod drafts;
mod joint;
pub mod llm;
mod search;
mod standing;
mod tuning;
mod wishes;

use std::sync::Arc;

use wmk_analysis::accuracy::Goal;
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::{self, Topology};
use wmk_analysis::inputs::{Decoder, InputOptions};
use wmk_analysis::report::{Accuracy, FixStep, Precision};
use wmk_plugin_api::{Capability, DeviceKind};

pub use self::joint::Joint;
use self::search::Search;
use self::standing::Checked;
pub use self::standing::what_is_left;
use self::tuning::Tuned;
pub use self::tuning::try_again;
pub use super::compile::kept as keep_compiled;
use super::models::ModelOptions;
use super::variants::Demands;
use super::{Environment, Place, Variant, Workload, providers};
use crate::store::model::Model;
use crate::store::named::NamedModel;

/// What every model of a request is fixed for.
pub struct Fixer<'a> {
    pub environment: &'a Environment,
    pub places: &'a [Place<'a>],
    pub source: &'a ModelOptions,
    pub goals: &'a [Goal],
    /// `--pad-to`
    pub pad_to: Option<u64>,
}

/// What became of one model.
#[derive(Default)]
pub struct Fixed {
    /// One, or the parts that it was cut into, in the order that they run.
    pub files: Vec<File>,
    pub steps: Vec<FixStep>,
    /// How the parts join, if it was cut.
    pub joint: Option<Joint>,
}

/// A model to save.
pub struct File {
    pub model: Arc<Model>,
    /// What it is checked with. None for a part that is meant for the CPU.
    pub inputs: Option<InputOptions>,
    /// Only an emulator or the device can show that it is right.
    pub needs_emulator: bool,
    pub tuned: Option<Tuned>,
    /// How its draft stood when it was last checked.
    checked: Option<Checked>,
    /// Inputs that would have to be constants.
    pub varying_operands: Vec<String>,
}

impl File {
    fn replace(&mut self, model: Arc<Model>, tuned: Tuned) {
        self.model = model;
        self.tuned = Some(tuned);
    }

    fn for_cpu(model: &Arc<Model>) -> Self {
        Self {
            model: model.clone(),
            inputs: None,
            needs_emulator: false,
            tuned: None,
            checked: None,
            varying_operands: Vec::new(),
        }
    }
}

impl<'a> Fixer<'a> {
    /// Refuses what no remedy can be tried on, before any work is done.
    pub fn accept(&self, models: &[Arc<Model>]) -> Result<()> {
        let is_opaque =
            |model: &&Arc<Model>| model.format.is_some() || graph::is_precompiled(&Topology::new(&model.onnx));
        if let Some(model) = models.iter().find(is_opaque) {
            return Err(Error::usage(format!("{} has no ONNX nodes to edit: it is compiled or converted", model.name))
                .advise("Give the ONNX model that it was made from."));
        }
        if self.source.precision == crate::store::model::Precision::Int4 {
            return Err(Error::usage("`wmk fix` makes int4 only of a language model")
                .advise("Add --llm. `wmk check --precision int4` prints the path of any other model's file."));
        }
        let demands = |place| Demands::of(place, self.source.precision);
        if let Some(other) = self.places.iter().find(|place| demands(place) != demands(&self.places[0])) {
            let first = &self.places[0].label;
            return Err(Error::usage(format!(
                "{first} and {} take different forms of {}",
                other.label, self.source.precision
            ))
            .advise("One file can't suit both. Run `wmk fix` once for each."));
        }
        Ok(())
    }

    /// Its files' names begin with `stem`.
    pub fn fix(&self, model: &Arc<Model>, inputs: &InputOptions, stem: &str) -> Result<Fixed> {
        if self.source.precision.is_quantized() && inputs.is_seeded() && !self.goals.is_empty() {
            return Err(Error::usage(format!(
                "{}: generated inputs can't show a quantised model's accuracy",
                self.goals[0].flag()
            ))
            .advise("Give real samples with --input-data: images, sound, lines of text or arrays."));
        }
        let folds = self.tunes(model, inputs).then(|| tuning::folds(self, model, inputs)).transpose()?;
        let mut fixed = Search::begin(self, model, inputs, stem)?.run()?;
        for (file, folds) in fixed.files.iter_mut().zip(folds.into_iter().cycle()) {
            if let Some((model, tuned)) = tuning::tune(self, folds, None, file)? {
                file.replace(model, tuned);
            }
            let on_cpu = file.tuned.as_ref().and_then(|tuned| tuned.report.held_out.clone());
            try_again(self, file, &Vec::from_iter(&on_cpu))?;
        }
        Ok(fixed)
    }

    /// Whether `model` is quantised on real samples, once its remedies have been found.
    fn tunes(&self, model: &Model, inputs: &InputOptions) -> bool {
        let is_float = model.describe().precision.is_none_or(|precision| precision == Precision::Fp(32));
        self.source.precision.is_quantized() && is_float && !inputs.is_seeded()
    }

    /// A CPU takes any model whole.
    fn has_only_cpus(&self) -> bool {
        self.places.iter().all(|place| place.device == DeviceKind::Cpu)
    }

    /// How `file` did on held-out samples, if there are goals and its only place is the very CPU that it did so on.
    pub fn last_word_on<'f>(&self, file: &'f File) -> Option<&'f Accuracy> {
        let is_baseline = |place: &Place| providers::baseline(self.environment).is_some_and(|cpu| place.is_same(&cpu));
        let is_alone = matches!(self.places, [place] if is_baseline(place) && place.options.is_empty());
        file.tuned.as_ref()?.report.held_out.as_ref().filter(|_| is_alone && !self.goals.is_empty())
    }

    /// For a part, which is not cut again.
    fn fix_uncut(&self, model: &Arc<Model>, inputs: &InputOptions, stem: &str) -> Result<Fixed> {
        Search::begin(self, model, inputs, stem)?.without_cutting().run()
    }

    /// The file at each place.
    pub fn variants(&self, model: &Arc<Model>, inputs: &InputOptions) -> Result<Vec<Variant<'a>>> {
        let mut workload = Workload::of(NamedModel::of(model)?, inputs)?;
        workload.warn_of_inputs();
        if Decoder::find(&model.onnx.graph).is_some() {
            workload.findings.push(codes::KV_CACHE.raise(
                "The model has a KV cache, which grows with each token. The saved file takes it at one length only.",
                "Save one file for each length that you need, or export the decoder with a cache of fixed capacity.",
            ));
        }
        let workload = Arc::new(workload);
        Ok(self.places.iter().map(|place| Variant::new(&workload, place)).collect())
    }
}

pub fn can_keep_compiled(place: &Place) -> bool {
    place.chip.is_some() && place.plugin.manifest.can(Capability::KeepCompiled)
}
