//! Makes the variants of one float model, by `host/python/precision.py`. Only those that are kept go into the cache.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::mend::ladder::NoiseSource;
use wmk_analysis::report::StepCode;
use wmk_analysis::units::plural;
use wmk_plugin_api::Quantization;

use super::inputs::{Inputs, config};
use super::precision::Keep;
use super::quantiser::QuantiserScript;
use super::{Model, Precision};
use crate::store::cache::{Cache, Key, Kind};
use crate::store::fetch;
use crate::store::python::{self, Python, Tool};
use crate::system::cleanup::Scratch;
use crate::system::console;

/// What a variant was asked to be.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub precision: Precision,
    pub form: Form,
    pub keep: Vec<Keep>,
    /// The positions of the samples to calibrate on. None for all.
    pub calibration: Option<Vec<usize>>,
    /// The user's own.
    pub python: Option<PathBuf>,
}

impl Recipe {
    /// Whether the provider takes 16-bit activations among 8-bit ones.
    pub fn can_widen(&self) -> bool {
        let Quantization { recipe, operands, .. } = &self.form.quantization;
        self.precision == Precision::Int8
            && recipe.is_some()
            && operands.as_ref().is_none_or(|rules| rules.mixed_widths)
    }
}

/// What the place that a variant is made for asks of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Form {
    /// The provider's form of QDQ.
    #[serde(rename = "form")]
    pub quantization: Quantization,
    /// The place is a CPU on which full 8-bit products saturate.
    pub saturates_int8: bool,
    /// The dimensions to write into the file.
    pub fixed_dims: BTreeMap<String, u64>,
}

/// One way to make the variant. Its names are those of the prepared model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Those that cost next to nothing at run time.
    pub steps: Vec<StepCode>,
    /// At 16 bits.
    pub wide_tensors: BTreeSet<String>,
    pub wide_nodes: BTreeSet<String>,
    /// At 8 bits.
    pub narrow_nodes: BTreeSet<String>,
    pub float_nodes: BTreeSet<String>,
}

/// What the script says of one plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub has_attention: bool,
    /// Each way in which the variant isn't what was asked for.
    notes: Vec<String>,
}

/// A plan's file, which lasts as long as its [`Derivation`].
#[derive(Clone)]
pub struct Trial {
    pub path: PathBuf,
    pub outcome: Outcome,
}

impl Trial {
    pub fn graph(&self) -> Result<wmk_onnx::Model> {
        super::read_graph(&self.path, &self.path.display().to_string())
    }
}

pub struct Derivation<'a> {
    pub source: Arc<Model>,
    pub recipe: Recipe,
    /// What to calibrate on.
    pub samples: Vec<Inputs>,
    tools: Tools<'a>,
    /// Stands for everything that each variant depends on.
    identity: String,
    /// The folder with the prepared model and its calibration, once something has needed them kept.
    study: OnceCell<PathBuf>,
    trials: RefCell<Vec<(Plan, Option<Trial>)>>,
    /// The trial that the script is making meanwhile.
    ordered: RefCell<Option<(Plan, PathBuf)>>,
    quantiser: RefCell<QuantiserScript>,
    usable_samples: OnceCell<Vec<Inputs>>,
    scratch: Scratch,
}

type Sieve<'a> = dyn Fn(&[Inputs]) -> Vec<Inputs> + 'a;

pub struct Tools<'a> {
    /// Picks the samples that the model can take. It is asked only if something has to be made.
    pub usable: Box<Sieve<'a>>,
    pub python: Python<'a>,
    pub cache: &'a Cache,
}

impl<'a> Derivation<'a> {
    pub fn new(source: &Arc<Model>, recipe: Recipe, samples: Vec<Inputs>, tools: Tools<'a>) -> Result<Self> {
        let calibration = samples.iter().filter(|_| recipe.precision.is_quantized());
        let depends_on = json!({
            "model": source.identity(tools.cache)?,
            "file": source.path.file_name().map(|name| name.to_string_lossy()),
            "precision": recipe.precision,
            "form": recipe.form,
            "samples": calibration.map(Inputs::identity).collect::<Result<Vec<_>>>()?,
            "scripts": python::fingerprint(Tool::Precision),
            "python": recipe.python.as_ref().map(|path| path.to_string_lossy()),
        });
        Ok(Self {
            source: source.clone(),
            recipe,
            samples,
            identity: fetch::key(depends_on.to_string()),
            study: OnceCell::new(),
            trials: RefCell::default(),
            ordered: RefCell::default(),
            quantiser: RefCell::default(),
            usable_samples: OnceCell::new(),
            scratch: tools.cache.scratch()?,
            tools,
        })
    }

    /// For what follows from this model, form and calibration, and from `more`.
    pub fn key(&self, kind: Kind, more: &impl Serialize) -> Key {
        Key::new(kind, &self.source.name, &(&self.identity, more)).made_for(&self.recipe.precision.to_string())
    }

    pub fn has_real_samples(&self) -> bool {
        self.recipe.precision.is_quantized() && self.samples.iter().any(|sample| sample.file.is_some())
    }

    /// The float model as the quantiser gets it. From here on, no plan calibrates again.
    pub fn prepared(&self) -> Result<Model> {
        self.prepared_while(|| ())
    }

    /// The same. It calls `meanwhile` only if there is a script to wait for.
    pub fn prepared_while(&self, meanwhile: impl Fn()) -> Result<Model> {
        let prepare = |folder: &Path| self.run_while::<IgnoredAny>(Some(folder), json!({}), &meanwhile).map(drop);
        let (folder, ()) = self.tools.cache.files(self.key(Kind::Calibration, &()), prepare)?;
        let path = self.study.get_or_init(|| folder).join("prepared.onnx");
        self.as_made(&path, self.source.name.clone())
    }

    /// None if a step has nothing to do. The `next` one is begun, so that it is made while this one is measured.
    pub fn trial(&self, plan: &Plan, next: Option<&Plan>) -> Result<Option<Trial>> {
        self.order(plan)?;
        self.collect()?;
        next.into_iter().try_for_each(|next| self.order(next))?;
        Ok(self.made(plan).flatten())
    }

    /// Has the script begin a trial, unless it has before. Returns without waiting for that one.
    pub fn order(&self, plan: &Plan) -> Result<()> {
        let is_ordered = self.ordered.borrow().as_ref().is_some_and(|(ordered, _)| ordered == plan);
        if !is_ordered && self.made(plan).is_none() {
            self.collect()?;
            let path = self.scratch.path().join(format!("trial-{}.onnx", self.trials.borrow().len()));
            // Trials come in numbers, and share one calibration.
            let study = self.study.get().map_or(self.scratch.path(), PathBuf::as_path);
            self.ask(Some(study), job_for(plan, &path, Check::Later))?;
            self.ordered.replace(Some((plan.clone(), path)));
        }
        Ok(())
    }

    /// Waits for the trial that was ordered, if any.
    fn collect(&self) -> Result<()> {
        if let Some((plan, path)) = self.ordered.take() {
            let outcome: Option<Outcome> = self.answer()?;
            self.trials.borrow_mut().push((plan, outcome.map(|outcome| Trial { path, outcome })));
        }
        Ok(())
    }

    fn made(&self, plan: &Plan) -> Option<Option<Trial>> {
        self.trials.borrow().iter().find(|(known, _)| known == plan).map(|(_, trial)| trial.clone())
    }

    /// The plan's file in the cache. It is made, unless the same model, form, samples and plan have made it before.
    pub fn variant(&self, plan: &Plan) -> Result<(Model, Outcome)> {
        let Self { source, recipe: Recipe { precision, .. }, .. } = self;
        let file_name = format!("{}_{precision}.onnx", source.path.file_stem().unwrap_or_default().display());
        let key = self.key(Kind::Variant, plan);
        let (folder, outcome) = self.tools.cache.files(key, |folder| self.make(plan, folder.join(&file_name)))?;
        copy_configuration(source, &folder);

        let calibration = self.samples.iter().filter(|_| precision.is_quantized());
        let seeded = (precision.is_quantized() && !self.has_real_samples()).then(|| {
            codes::SEEDED_CALIBRATION.raise(
                format!("The {precision} model was calibrated on generated inputs. It is good for speed and placement, not for accuracy."),
                "Before you judge its outputs or ship it, calibrate it on real samples with --input-data.",
            )
        });
        let adapted = outcome.notes.iter().map(|note| {
            let advice = "That keeps it right. Nodes in float run on the CPU where a chip has no fp16.";
            codes::ADAPTED_VARIANT
                .raise(format!("The {precision} model isn't quite what was asked for. {note}"), advice)
        });
        let variant = Model {
            calibrated_on: calibration.filter_map(|sample| sample.file.clone()).collect(),
            recipe: Some(self.recipe.clone().into()),
            findings: seeded.into_iter().chain(adapted).collect(),
            ..self.as_made(&folder.join(file_name), format!("{} as {precision}", source.name))?
        };
        Ok((variant, outcome))
    }

    pub fn announce(&self, variant: &Model) {
        let how = match variant.calibrated_on.len() as u64 {
            0 if self.recipe.precision.is_quantized() => ", calibrated on generated inputs".to_owned(),
            0 => String::new(),
            count => format!(", calibrated on {}", plural(count, "sample")),
        };
        console::note(&format!("{}{how}: {}", variant.name, variant.path.display()));
    }

    /// Reads a file that was made from the source.
    pub fn as_made(&self, path: &Path, name: String) -> Result<Model> {
        let source = &self.source;
        Ok(Model {
            component: source.component.clone(),
            revision: source.revision.clone(),
            derived_from: Some(source.clone()),
            fixed_dims: source.fixed_dims.clone().into_iter().chain(self.recipe.form.fixed_dims.clone()).collect(),
            ..Model::read(path, name, &[], self.tools.cache)?
        })
    }

    fn make(&self, plan: &Plan, path: PathBuf) -> Result<Outcome> {
        if let Some(trial) = self.made(plan).flatten() {
            fs::copy(&trial.path, &path).map_err(|error| Error::unwritable(&path, error))?;
            return Ok(trial.outcome);
        }
        let outcome: Option<Outcome> =
            self.run(self.study.get().map(PathBuf::as_path), job_for(plan, &path, Check::Now))?;
        outcome.ok_or_else(|| Error::failed("the quantiser made nothing"))
    }

    /// The roundings that `plan` makes, with what each adds to the outputs' noise.
    pub fn sources(&self, plan: &Plan) -> Result<Vec<NoiseSource>> {
        let rank = || self.run(self.study.get().map(PathBuf::as_path), json!({"ranked": plan}));
        self.tools.cache.answer(&self.key(Kind::Ranges, plan), rank)
    }

    fn run<T: DeserializeOwned>(&self, study: Option<&Path>, job: serde_json::Value) -> Result<T> {
        self.run_while(study, job, || ())
    }

    fn run_while<T: DeserializeOwned>(
        &self,
        study: Option<&Path>,
        job: serde_json::Value,
        meanwhile: impl Fn(),
    ) -> Result<T> {
        self.collect()?;
        self.ask(study, job)?;
        meanwhile();
        self.answer()
    }

    fn ask(&self, study: Option<&Path>, job: serde_json::Value) -> Result<()> {
        let mut quantiser = self.quantiser.borrow_mut();
        if !quantiser.is_running() {
            quantiser.start(&self.tools.python, self.tools.cache).map_err(|error| self.failed(error))?;
            if self.study.get().is_none() {
                console::note(&format!("Making {} {}", self.source.name, self.recipe.precision));
            }
        }
        quantiser.ask(&self.request(study, job))
    }

    fn answer<T: DeserializeOwned>(&self) -> Result<T> {
        self.quantiser.borrow_mut().answer().map_err(|error| self.failed(error))
    }

    fn failed(&self, error: Error) -> Error {
        error.during(format!("cannot make {} {}", self.source.name, self.recipe.precision))
    }

    fn request(&self, study: Option<&Path>, job: serde_json::Value) -> serde_json::Value {
        let Self { source, recipe: Recipe { precision, form, .. }, .. } = self;
        let usable = self.usable_samples.get_or_init(|| (self.tools.usable)(&self.samples));
        let name =
            |sample: &Inputs| sample.file.as_ref().map_or("a seeded sample".into(), |it| it.display().to_string());
        let mut request = json!(form);
        request["model"] = source.path.to_string_lossy().into();
        request["precision"] = precision.to_string().into();
        request["samples"] = json!(Vec::from_iter(usable.iter().map(|sample| &sample.tensors)));
        request["sample_names"] = usable.iter().map(name).collect();
        request["has_real_samples"] = self.has_real_samples().into();
        request["study"] = json!(study.map(Path::to_string_lossy));
        request["job"] = job;
        request
    }
}

fn job_for(plan: &Plan, output: &Path, check: Check) -> serde_json::Value {
    let mut plan = json!(plan);
    plan["output"] = output.to_string_lossy().into();
    json!({"plan": plan, "checks": matches!(check, Check::Now)})
}

/// When it is seen that a file runs. A trial is run anyway, to measure it.
#[derive(Clone, Copy)]
enum Check {
    Now,
    Later,
}

/// Done each time, so that the variant follows an edit to the source's configuration.
pub(super) fn copy_configuration(source: &Model, folder: &Path) {
    let present: BTreeMap<_, _> = config::files(&source.path).collect();
    for name in config::NAMES {
        match present.get(name).and_then(|path| fs::read(path).ok()) {
            Some(contents) => fetch::remember(&folder.join(name), &contents),
            None => drop(fs::remove_file(folder.join(name))),
        }
    }
}
