//! `--precision`: an fp16 or a quantised variant of a float model, kept in `models/.variants` in the data folder.

use std::fmt;
use std::fs::{self, File};
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::units::{self, plural};
use wmk_plugin_api::{Quantization, Tensor};

use super::{CONFIG_FILES, Model};
use crate::store::fetch::{self, Staging};
use crate::store::python::{self, Python, Tool};
use crate::system::cleanup::Scratch;
use crate::system::{console, machine};

/// The script holds the model as one protobuf message, which can't pass 2 GiB, and calibration adds nodes to it.
const MAX_MODEL_BYTES: u64 = 2_000_000_000;
/// Below this the noise is a tenth of the signal's power, and an output's largest values start to change places.
const POOR_SQNR_DB: f64 = 10.0;
const OUTCOME_FILE: &str = "outcome.json";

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

/// How to derive a variant.
pub struct Derivation<'a> {
    pub precision: Precision,
    /// The provider's form of QDQ.
    pub form: &'a Quantization,
    /// The inputs of each run to calibrate on.
    pub samples: &'a [Vec<Tensor>],
    /// Whether wmk generated them.
    pub is_seeded: bool,
    pub python: Python<'a>,
}

/// What the script found, kept beside the variant.
#[derive(Serialize, Deserialize)]
struct Outcome {
    sqnr_db: Option<f64>,
    has_attention: bool,
}

/// Whether `model` has to be converted to be at `precision`. An error says why it can't be.
pub fn needs_conversion(model: &Model, precision: Precision) -> Result<bool> {
    if precision == Precision::Original {
        return Ok(false);
    }
    let stored = model.describe().precision;
    if stored == Some(precision.to_string()) {
        console::note(&format!("{} is {precision} already, and is used as it is", model.name));
        return Ok(false);
    }
    let refusal = |why: String| Error::usage(format!("cannot make {} {precision}: {why}", model.name));
    let start_from_float = "Give --precision the fp32 ONNX model that it was made from.";
    let size: u64 = model.files().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum();
    match (&model.format, stored) {
        (Some(format), _) => Err(refusal(format!("it is {}, not ONNX", format.title)).advise(start_from_float)),
        (_, Some(stored)) if stored != "fp32" => {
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
    pub fn derive(&self, source: &Arc<Model>) -> Result<Model> {
        let (precision, home) = (self.precision, self.python.home);
        let folder = home.models().join(".variants").join(self.key(source)?);
        let stem = source.path.file_stem().unwrap_or_default().to_string_lossy();
        let path = folder.join(format!("{stem}_{precision}.onnx"));
        let failed = |error: Error| error.during(format!("cannot make {} {precision}", source.name));
        let outcome = Outcome::beside(&path).map_or_else(|| self.make(source, &path).map_err(failed), Ok)?;
        copy_configuration(source, &folder);
        self.tell(source, &path, &outcome);
        let seeded = (self.is_seeded && self.precision.is_quantized()).then(|| {
            codes::SEEDED_CALIBRATION.raise(
                format!("The {precision} model was calibrated on generated inputs. It is good for speed and placement, not for accuracy."),
                "Before you judge its outputs or ship it, calibrate it on real samples with --input-data.",
            )
        });
        Ok(Model {
            component: source.component.clone(),
            revision: source.revision.clone(),
            derived_from: Some(source.clone()),
            findings: seeded.into_iter().collect(),
            ..Model::read(&path, format!("{} as {precision}", source.name), &[], home)?
        })
    }

    /// Stands for everything that the variant depends on.
    fn key(&self, source: &Model) -> Result<String> {
        let (tools, cache) = (python::fingerprint(Tool::Precision), self.python.home.cache());
        let mut text = format!("{tools} {:?} {} {:?}", self.python.named, self.precision, source.path.file_stem());
        for path in source.files() {
            text += &fetch::cached_sha256(&path, &cache).map_err(|error| Error::unreadable(&path, error))?;
        }
        if self.precision.is_quantized() {
            text += &format!("{:?}", self.form);
            for Tensor { shape, path, .. } in self.samples.iter().flatten() {
                let digest =
                    File::open(path).and_then(fetch::sha256).map_err(|error| Error::unreadable(path, error))?;
                text += &format!("{shape:?}{digest}");
            }
        }
        Ok(fetch::key(text))
    }

    fn make(&self, source: &Model, path: &Path) -> Result<Outcome> {
        let (folder, unwritable) = (path.parent().unwrap_or(path), |error| Error::unwritable(path, error));
        let entry = folder.file_name().unwrap_or_default().to_string_lossy();
        let staging = Staging::begin(&self.python.home.models(), &format!("variant-{entry}")).map_err(unwritable)?;
        if let Some(outcome) = Outcome::beside(path) {
            return Ok(outcome);
        }
        self.python.interpreter(Tool::Precision)?;
        console::note(&format!("Making {} {}", source.name, self.precision));
        let scratch = Scratch::within(&staging.path(""), "")?;
        let output = scratch.folder("variant")?;
        let request = serde_json::json!({
            "model": source.path.to_string_lossy(),
            "output": output.join(path.file_name().unwrap_or_default()).to_string_lossy(),
            "precision": self.precision.to_string(),
            "form": self.form,
            "saturates_int8": machine::saturates_int8(),
            "samples": serde_json::to_value(self.samples).unwrap_or_default(),
        });
        let outcome: Outcome = self.python.run(Tool::Precision, &request, scratch.path())?;
        fs::write(output.join(OUTCOME_FILE), serde_json::to_vec(&outcome).unwrap_or_default()).map_err(unwritable)?;
        // The user may have moved the model away, and left its folder.
        let _ = fs::remove_dir_all(folder);
        fs::create_dir_all(folder.parent().unwrap_or(folder)).map_err(unwritable)?;
        fs::rename(output, folder).map_err(unwritable)?;
        Ok(outcome)
    }

    fn tell(&self, source: &Model, path: &Path, outcome: &Outcome) {
        let how = match (self.precision.is_quantized(), self.is_seeded) {
            (false, _) => String::new(),
            (true, true) => ", calibrated on generated inputs".to_owned(),
            (true, false) => format!(", calibrated on {}", plural(self.samples.len() as u64, "sample")),
        };
        console::note(&format!("{} as {}{how}: {}", source.name, self.precision, path.display()));
        if let Some(sqnr_db) = outcome.sqnr_db.filter(|&sqnr_db| sqnr_db < POOR_SQNR_DB) {
            let next = match (self.precision, outcome.has_attention) {
                (Precision::Int8, _) if machine::saturates_int8() => {
                    "This CPU has no VNNI, so saturation may be the cause; --accuracy says how to tell. If not, try \
                     --precision w8a16."
                }
                (Precision::Int8, true) => "A transformer usually needs --precision w8a16.",
                _ => "--accuracy finds the nodes that lose it.",
            };
            console::warn(&format!(
                "its worst output has an SQNR of only {sqnr_db:.1} dB, on the CPU and the first sample\n{next}"
            ));
        }
    }
}

impl Outcome {
    fn beside(variant: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(variant.with_file_name(OUTCOME_FILE)).ok()?).ok().filter(|_| variant.is_file())
    }
}

/// Done each time, so that the variant follows an edit to the source's configuration.
fn copy_configuration(source: &Model, folder: &Path) {
    let beside = source.path.parent().unwrap_or(&source.path);
    let above = beside.parent().filter(|_| beside.ends_with("onnx"));
    for name in CONFIG_FILES {
        match [beside].into_iter().chain(above).find_map(|folder| fs::read(folder.join(name)).ok()) {
            Some(contents) => fetch::remember(&folder.join(name), &contents),
            None => drop(fs::remove_file(folder.join(name))),
        }
    }
}
