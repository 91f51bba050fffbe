//! `--precision`: an fp16 or a quantised variant of a float model, kept in the cache.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::units::{self, plural};
use wmk_plugin_api::Quantization;

use super::Model;
use super::inputs::{Inputs, config};
use crate::store::cache::{Cache, Key, Kind};
use crate::store::fetch;
use crate::store::python::{self, Python, Tool};
use crate::system::console;

/// The script holds the model as one protobuf message, which can't pass 2 GiB, and calibration adds nodes to it.
const MAX_MODEL_BYTES: u64 = 2_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// The model as it was given.
    #[default]
    Original,
    Fp16,
    Int8,
    /// 8-bit weights and 16-bit activations.
    W8a16,
}

impl Precision {
    pub fn is_quantized(self) -> bool {
        matches!(self, Self::Int8 | Self::W8a16)
    }
}

impl FromStr for Precision {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "original" | "fp32" => Ok(Self::Original),
            "fp16" => Ok(Self::Fp16),
            "int8" => Ok(Self::Int8),
            "w8a16" => Ok(Self::W8a16),
            _ => Err(format!("`{text}` is not a precision; give fp16, int8, w8a16, or fp32 for the model as it is")),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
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

/// How to derive a variant.
pub struct Derivation<'a> {
    pub precision: Precision,
    pub form: Form,
    /// What to calibrate on.
    pub samples: &'a [Inputs],
    /// Picks those of them that the model can take. It is asked only if the variant has to be made.
    pub usable: &'a dyn Fn(&[Inputs]) -> Vec<Inputs>,
    pub python: Python<'a>,
    pub cache: &'a Cache,
}

/// Everything that a variant depends on.
#[derive(Serialize)]
struct VariantKey<'a> {
    model: &'a str,
    file_name: &'a str,
    form: &'a Form,
    samples: Vec<String>,
    scripts: String,
    python: Option<&'a Path>,
}

/// What the script found, kept with the variant.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub has_attention: bool,
    /// Each way in which the variant isn't what was asked for.
    notes: Vec<String>,
}

/// Whether `model` has to be converted to be at `precision`. An error says why it can't be.
pub fn needs_conversion(model: &Model, precision: Precision) -> Result<bool> {
    if precision == Precision::Original {
        return Ok(false);
    }
    let stored = model.describe().precision;
    if stored.as_ref().is_some_and(|stored| stored.has(precision.to_string().into())) {
        console::note(&format!("{} is {precision} already, and is used as it is", model.name));
        return Ok(false);
    }
    let refusal = |why: String| Error::usage(format!("cannot make {} {precision}: {why}", model.name));
    let start_from_float = "Give --precision the fp32 ONNX model that it was made from.";
    let size = model.bytes();
    match (&model.format, stored) {
        (Some(format), _) => Err(refusal(format!("it is {}, not ONNX", format.title)).advise(start_from_float)),
        (_, Some(stored)) if stored != wmk_analysis::report::Precision::Fp(32) => {
            Err(refusal(format!("it is {stored} already")).advise(start_from_float))
        }
        _ if model.onnx.graph.nodes.iter().any(|node| node.op_type == "EPContext") => {
            Err(refusal("it is compiled already".to_owned()).advise(start_from_float))
        }
        _ if size > MAX_MODEL_BYTES => {
            Err(refusal(format!("it takes {}, and the limit is 2 GB", units::bytes(size as f64)))
                .advise("Convert it with ONNX Runtime's tools yourself, or an LLM with onnxruntime-genai's builder."))
        }
        _ => Ok(true),
    }
}

impl Derivation<'_> {
    /// Makes the variant, unless the same model, form and samples have made it before.
    pub fn derive(&self, source: &Arc<Model>) -> Result<(Model, Outcome)> {
        let precision = self.precision;
        let file_name = format!("{}_{precision}.onnx", source.path.file_stem().unwrap_or_default().display());
        let made =
            self.cache.files(self.key(source, &file_name)?, |folder| self.make(source, &folder.join(&file_name)));
        let (folder, outcome) =
            made.map_err(|error| error.during(format!("cannot make {} {precision}", source.name)))?;
        copy_configuration(source, &folder);

        let path = folder.join(file_name);
        let calibration = self.samples.iter().filter(|_| precision.is_quantized());
        let calibrated_on: Vec<_> = calibration.filter_map(|sample| sample.file.clone()).collect();
        let is_seeded = precision.is_quantized() && calibrated_on.is_empty();
        let how = match calibrated_on.len() as u64 {
            _ if is_seeded => ", calibrated on generated inputs".to_owned(),
            0 => String::new(),
            count => format!(", calibrated on {}", plural(count, "sample")),
        };
        console::note(&format!("{} as {precision}{how}: {}", source.name, path.display()));
        let seeded = is_seeded.then(|| {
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
            component: source.component.clone(),
            revision: source.revision.clone(),
            derived_from: Some(source.clone()),
            fixed_dims: source.fixed_dims.clone().into_iter().chain(self.form.fixed_dims.clone()).collect(),
            calibrated_on,
            findings: seeded.into_iter().chain(adapted).collect(),
            ..Model::read(&path, format!("{} as {precision}", source.name), &[], self.cache)?
        };
        Ok((variant, outcome))
    }

    fn key(&self, source: &Model, file_name: &str) -> Result<Key> {
        let calibration = self.samples.iter().filter(|_| self.precision.is_quantized());
        let key = VariantKey {
            model: source.identity(self.cache)?,
            file_name,
            form: &self.form,
            samples: calibration.map(Inputs::identity).collect::<Result<_>>()?,
            scripts: python::fingerprint(Tool::Precision),
            python: self.python.named,
        };
        Ok(Key::new(Kind::Variant, &source.name, &key).made_for(&self.precision.to_string()))
    }

    fn make(&self, source: &Model, path: &Path) -> Result<Outcome> {
        self.python.interpreter(Tool::Precision)?;
        console::note(&format!("Making {} {}", source.name, self.precision));
        let usable = (self.usable)(self.samples);
        let name =
            |sample: &Inputs| sample.file.as_ref().map_or("a seeded sample".into(), |it| it.display().to_string());
        let samples: Vec<_> = usable.iter().map(|sample| &sample.tensors).collect();
        let mut request = serde_json::to_value(&self.form).unwrap_or_default();
        request["model"] = source.path.to_string_lossy().into();
        request["output"] = path.to_string_lossy().into();
        request["precision"] = self.precision.to_string().into();
        request["samples"] = serde_json::to_value(samples).unwrap_or_default();
        request["sample_names"] = usable.iter().map(name).collect();
        self.python.run(Tool::Precision, &request, self.cache.scratch()?.path())
    }
}

/// Done each time, so that the variant follows an edit to the source's configuration.
fn copy_configuration(source: &Model, folder: &Path) {
    let present: BTreeMap<_, _> = config::files(&source.path).collect();
    for name in config::NAMES {
        match present.get(name).and_then(|path| fs::read(path).ok()) {
            Some(contents) => fetch::remember(&folder.join(name), &contents),
            None => drop(fs::remove_file(folder.join(name))),
        }
    }
}
