//! From what the user names to models on this machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::onnx_element;
use wmk_analysis::prose::listed;
use wmk_onnx::{Dim, Value};
use wmk_plugin_api::{Inspect, Inspected, Manifest, ModelFormat, ModelInput, Request};

use super::Environment;
use crate::store::model::precision::Keep;
use crate::store::model::{Model, Precision, Search};
use crate::store::python::Python;

/// How to get a model, beyond its name.
#[derive(Clone, Debug, Default)]
pub struct ModelOptions {
    /// Export a checkpoint without asking.
    pub export: bool,
    /// Export it with onnxruntime-genai's builder.
    pub wants_genai: bool,
    pub precision: Precision,
    pub keep: Vec<Keep>,
    /// The variant's accuracy will be judged, so some samples are kept out of its calibration.
    pub is_judged: bool,
    /// For a repository that is named without one.
    pub revision: Option<String>,
    /// The user's own Python, for exports, variants and samples.
    pub python: Option<PathBuf>,
}

/// The model that `spec` names, or each component of a pipeline, as it was given.
pub fn open(environment: &Environment, spec: &Path, options: &ModelOptions) -> Result<Vec<Arc<Model>>> {
    let _span = tracing::info_span!("open model").entered();
    let formats = environment.plugins.known_manifests().flat_map(|manifest| manifest.model_formats.clone());
    let models = search(environment, options, &formats.collect::<Vec<_>>()).open(spec)?;
    let finish = |mut model: Model| {
        if let Some(format) = &model.format {
            model.onnx.graph.inputs = inspect(environment, &model, format)?;
        }
        tracing::info!("model {}: {} nodes, in {}", model.name, model.onnx.graph.nodes.len(), model.path.display());
        Ok(Arc::new(model))
    };
    models.into_iter().map(finish).collect()
}

/// For a command that takes one model, and no pipeline.
pub fn open_one(environment: &Environment, spec: &Path, options: &ModelOptions) -> Result<Arc<Model>> {
    match &open(environment, spec, options)?[..] {
        [model] => Ok(model.clone()),
        components => {
            let names: Vec<_> = components.iter().map(|model| &model.name).collect();
            Err(Error::usage(format!("{} is a pipeline, and this command takes one model", spec.display()))
                .advise(format!("Name one: {}", listed(&names))))
        }
    }
}

/// Refuses a model in another plugin's own format.
pub fn check_format(environment: &Environment, models: &[Arc<Model>], manifest: &Manifest) -> Result<()> {
    let Some((model, format)) = own_format(models).filter(|(_, format)| !reads(manifest, format)) else {
        return Ok(());
    };
    let (provider, owner) = (provider_name(manifest), provider_name(owner(environment, format)?));
    Err(Error::unavailable(format!(
        "{provider} can't load {}: it is {}, which only {owner} reads",
        model.name, format.title
    ))
    .advise(format!("Use `wmk perf --ep {owner}`, or `wmk check` with one of its targets, or give the ONNX model that it was converted from.")))
}

/// The only provider that can run `models`, if they are in its own format.
pub fn only_provider<'a>(environment: &'a Environment, models: &[Arc<Model>]) -> Option<&'a str> {
    owner(environment, own_format(models)?.1).ok().map(provider_name)
}

fn own_format(models: &[Arc<Model>]) -> Option<(&Model, &ModelFormat)> {
    models.iter().find_map(|model| Some((&**model, model.format.as_ref()?)))
}

pub(super) fn search<'a>(
    environment: &'a Environment,
    options: &'a ModelOptions,
    formats: &'a [ModelFormat],
) -> Search<'a> {
    Search {
        home: &environment.home,
        cache: &environment.cache,
        formats,
        revision: options.revision.as_deref(),
        export: options.export,
        wants_genai: options.wants_genai,
        python: options.python.as_deref(),
        offline: environment.limits.offline,
        timeout: environment.limits.timeout,
    }
}

/// `named` is the user's own.
pub(super) fn python<'a>(environment: &'a Environment, named: Option<&'a Path>) -> Python<'a> {
    let limits = environment.limits;
    Python { home: &environment.home, named, offline: limits.offline, timeout: limits.timeout }
}

fn reads(manifest: &Manifest, format: &ModelFormat) -> bool {
    manifest.model_formats.iter().any(|own| own.extension == format.extension)
}

/// The plugin whose own format it is, whether or not it is installed.
fn owner<'a>(environment: &'a Environment, format: &ModelFormat) -> Result<&'a Manifest> {
    let owner = environment.plugins.known_manifests().find(|manifest| reads(manifest, format));
    owner.ok_or_else(|| Error::unavailable(format!("no plugin reads {}", format.title)))
}

fn provider_name(manifest: &Manifest) -> &str {
    manifest.provider.as_ref().map_or(&manifest.name, |provider| &provider.name)
}

/// Asks the format's plugin for the model's inputs.
fn inspect(environment: &Environment, model: &Model, format: &ModelFormat) -> Result<Vec<Value>> {
    let failed = |error: Error| error.during(format!("cannot read {} as {}", model.name, format.title));
    let plugin = environment.plugins.require(&owner(environment, format)?.name).map_err(failed)?;
    model.check_weights()?;
    let mut request = Inspect::default();
    request.model.clone_from(&model.path);
    let inspected: Inspected =
        environment.machine.ask(plugin, &Request::Inspect(request), environment.limits).map_err(failed)?;
    Ok(inspected.inputs.into_iter().map(as_value).collect())
}

fn as_value(input: ModelInput) -> Value {
    let mut value = Value::default();
    value.name = input.name;
    value.element = onnx_element(input.element_type);
    value.shape =
        input.shape.map(|shape| shape.into_iter().map(|size| size.map_or(Dim::Unknown, Dim::Fixed)).collect());
    value
}
