//! Compiling a model on a provider, which is all that `wmk check` needs and the first step of a session.

use std::collections::BTreeMap;
use std::time::Instant;

use ort::ErrorCode;
use ort::session::builder::SessionBuilder;
use wmk_onnx::Graph;
use wmk_plugin_api::{Error, ErrorKind, Open, Opened, Result};

use crate::message::cause;
use crate::model_file::{self, ModelCopy};
use crate::options::Options;
use crate::{Partition, Runtime, Setup, bindings, placement};

/// A model that the runtime has compiled, and that has no inputs yet.
pub struct CompiledModel {
    /// Lacks only what the plugin alone knows: the device, the precision and the provider's version.
    pub opened: Opened,
    pub(crate) session: ort::session::Session,
    pub(crate) runtime: &'static Runtime,
    /// With the user's options.
    pub(crate) setup: Setup,
    pub(crate) partitions: Vec<Partition>,
}

impl CompiledModel {
    /// Compiles the request's model on the provider of `setup`, which may take no node. No input's file is read.
    ///
    /// A failure of the compiler, as opposed to a bad model, option or runtime, is an error of kind `Failed`.
    pub fn new(runtime: &'static Runtime, request: &Open, setup: Setup) -> Result<Self> {
        let options = Options::new(setup, &request.options, request.unoptimized, |key| runtime.names_option(key))?;
        let setup = &options.setup;
        if runtime.assignment_api.is_none() && !setup.is_cpu() && !setup.checks_own_placement {
            let (version, provider) = (runtime.version(), &setup.provider);
            let message = format!("ONNX Runtime {version} can't tell which nodes {provider} takes\nUse 1.24 or later.");
            return Err(Error::unavailable(message));
        }
        // What can't be read here is left for the runtime to judge.
        let model = wmk_onnx::read(&request.model).ok();
        let graph = model.as_ref().map(|model| &model.graph);
        let overrides = model_file::dimension_overrides(request, graph);
        let copy = model.as_ref().map(|model| model_file::copy(request, model, &overrides)).transpose()?.flatten();
        let builder = configure(runtime, request, &options, &overrides)
            .map_err(|error| Error::invalid(format!("ONNX Runtime refused an option: {}", cause(&error))))?;

        let started = Instant::now();
        let builder = append_provider(runtime, builder, setup)?;
        let session = commit(builder, request, copy).map_err(|error| failure(runtime, request, &error))?;
        let mut opened = Opened::default();
        opened.compile_ns = started.elapsed().as_nanos().try_into().ok();
        opened.load_ns = runtime.load_time.as_nanos().try_into().ok();
        opened.versions.insert("onnxruntime".to_owned(), runtime.version().to_owned());
        opened.options = options.effective();
        opened.findings = options.findings.clone();

        let mut compiled = Self { opened, session, runtime, setup: setup.clone(), partitions: Vec::new() };
        if !setup.is_cpu() {
            compiled.find_placement(graph)?;
        }
        Ok(compiled)
    }

    fn find_placement(&mut self, graph: Option<&Graph>) -> Result<()> {
        let Some(api) = self.runtime.assignment_api else { return Ok(()) };
        self.partitions = bindings::partitions(api, &self.session).map_err(|error| {
            Error::failed(format!("ONNX Runtime doesn't say where the nodes run: {}", cause(&error)))
        })?;
        let mut placement = placement::placement(&self.partitions, &self.setup.provider, graph);
        // The runtime logs this only where nodes are on two providers.
        let is_shared = || self.runtime.logged().iter().any(|line| line.starts_with("Some nodes were not assigned"));
        let has_fused = placement.accelerator_nodes > placement.partitions.map(u64::from);
        if self.setup.may_go_unlisted && !has_fused && (placement.fallbacks.is_empty() || is_shared()) {
            placement.partitions = None;
            placement.accelerator_nodes = None;
        }
        self.opened.placement = Some(placement);
        Ok(())
    }
}

fn configure(
    runtime: &Runtime,
    request: &Open,
    options: &Options,
    dimensions: &BTreeMap<String, u64>,
) -> ort::Result<SessionBuilder> {
    let mut builder = options.apply(SessionBuilder::new(&runtime.environment)?)?;
    for (name, &size) in dimensions {
        builder = builder.with_dimension_override(name, size.cast_signed())?;
    }
    if !options.setup.is_cpu() {
        builder = builder.with_config_entry("session.record_ep_graph_assignment_info", "1")?;
    }
    if request.profile {
        builder = builder.with_profiling(request.raw_dir.join("ort_profile"))?;
    }
    Ok(builder)
}

fn commit(mut builder: SessionBuilder, request: &Open, copy: Option<ModelCopy>) -> ort::Result<ort::session::Session> {
    let Some(copy) = copy else { return builder.commit_from_file(&request.model) };
    let folder = copy.data_folder.to_string_lossy();
    let mut builder = builder.with_config_entry("session.model_external_initializers_file_folder_path", folder)?;
    if copy.is_precompiled {
        // The runtime looks for a context binary beside this path.
        builder = builder.with_config_entry("ep.context_file_path", request.model.to_string_lossy())?;
    }
    builder.commit_from_memory(&copy.bytes)
}

/// Even the CPU is named, since `ort` otherwise lets the runtime pick its most efficient device.
pub(crate) fn append_provider(runtime: &Runtime, mut builder: SessionBuilder, setup: &Setup) -> Result<SessionBuilder> {
    let provider = &setup.provider;
    let appended = match setup.device {
        Some(kind) => {
            let (_, device) = runtime.offered(provider).find(|(offered, _)| *offered == kind).ok_or_else(|| {
                Error::unavailable(runtime.with_logged_errors(format!(
                    "{provider} of ONNX Runtime {} finds no {kind} device",
                    runtime.version()
                )))
            })?;
            // `ort` drops every option whose key lacks this prefix.
            let options =
                setup.provider_options.iter().map(|(key, value)| (format!("{provider}.{key}"), value.clone()));
            builder.with_devices([device], Some(&options.collect::<Vec<_>>())).map_err(ort::Error::from)
        }
        None => bindings::append_built_in(&mut builder, provider, setup.provider_options.iter()).map(|()| builder),
    };
    appended.map_err(|error| {
        let cause = runtime.with_logged_errors(format!("{provider} cannot start: {}", cause(&error)));
        Error::unavailable(format!(
            "{cause}\nCheck the device's driver, and that the libraries it needs are on the library path."
        ))
    })
}

/// Tells a model that no provider could load from a provider's failure to compile it.
fn failure(runtime: &Runtime, request: &Open, error: &ort::Error) -> Error {
    let (model, cause) = (request.model.display(), cause(error));
    if cause.contains("com.ryzenai") {
        return Error::unavailable(format!(
            "{model} has AMD's own operators, of the domain com.ryzenai, which this provider lacks\nIt needs \
             RyzenAILightExecutionProvider and that provider's library of operators, from AMD's Ryzen AI Software. Run \
             it with AMD's build of onnxruntime-genai, or give wmk the model that it was converted from."
        ));
    }
    let is_unreadable = matches!(
        error.code(),
        ErrorCode::InvalidProtobuf | ErrorCode::InvalidGraph | ErrorCode::NoSuchFile | ErrorCode::NoModel
    ) || ["Load model from", "External data", "external initializer"]
        .iter()
        .any(|sign| error.message().contains(sign));
    let (kind, message, step) = if is_unreadable {
        let cause = cause.strip_prefix(&format!("Load model from {model} failed:")).unwrap_or(&cause).trim();
        let version = runtime.version();
        let message = format!("ONNX Runtime {version} cannot load {model}: {cause}");
        (ErrorKind::Invalid, message, "\nCheck that the file is whole, or export it again.")
    } else {
        let is_invalid = error.code() == ErrorCode::InvalidArgument;
        let kind = if is_invalid { ErrorKind::Invalid } else { ErrorKind::Failed };
        (kind, format!("cannot compile {model}: {cause}"), "")
    };
    Error::new(kind, runtime.with_logged_errors(message) + step)
}
