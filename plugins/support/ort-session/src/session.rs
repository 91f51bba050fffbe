//! Opening, running and finishing a session.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ort::ErrorCode;
use ort::session::builder::SessionBuilder;
use wmk_plugin_api::{Error, ErrorKind, Finish, Finished, Open, Opened, Result, Run, Session};

use crate::options::Options;
use crate::tensors::Tensors;
use crate::{Partition, Runtime, Setup, bindings, message, placement, shapes};

/// The name of ONNX Runtime's profile in a raw folder.
pub const PROFILE_FILE: &str = "ort_profile.json";

/// A model that is ready to run.
pub struct OrtSession {
    // Outputs may belong to the session's allocator, so they are dropped first.
    tensors: Tensors,
    session: ort::session::Session,
    runtime: &'static Runtime,
    partitions: Vec<Partition>,
    profile: Option<PathBuf>,
}

impl OrtSession {
    /// Compiles the request's model on the provider of `setup`, and fails if that provider takes no node.
    ///
    /// The answer lacks only what the plugin alone knows: the device, the precision and the provider's version.
    pub fn open(runtime: &'static Runtime, request: &Open, setup: Setup) -> Result<(Self, Opened)> {
        let options = Options::new(setup, &request.options, request.unoptimized)?;
        let setup = &options.setup;
        if runtime.assignment_api.is_none() && !setup.is_cpu() && !setup.checks_own_placement {
            let (version, provider) = (runtime.version(), &setup.provider);
            let message = format!("ONNX Runtime {version} can't tell which nodes {provider} takes; use 1.24 or later");
            return Err(Error::unavailable(message));
        }
        let builder = configure(runtime, request, &options)
            .map_err(|error| Error::invalid(format!("ONNX Runtime refused an option: {}", cause(&error))))?;
        // What can't be read here is left for the runtime to judge.
        let graph = wmk_onnx::read(&request.model).ok().map(|model| model.graph);
        let fixed_model = graph.as_ref().map(|graph| shapes::fixed_model(request, graph)).transpose()?.flatten();
        let started = Instant::now();
        let builder = append_provider(runtime, builder, setup)?;
        let session =
            commit(builder, &request.model, fixed_model).map_err(|error| refusal(runtime, request, &error))?;
        let compile_time = started.elapsed();

        let mut opened = Opened::default();
        opened.load_ns = runtime.load_time.as_nanos().try_into().ok();
        opened.compile_ns = compile_time.as_nanos().try_into().ok();
        opened.versions.insert("onnxruntime".to_owned(), runtime.version().to_owned());
        opened.options = options.effective();

        let mut partitions = Vec::new();
        if let Some(api) = runtime.assignment_api.filter(|_| !setup.is_cpu()) {
            partitions = bindings::partitions(api, &session).map_err(|error| {
                Error::failed(format!("ONNX Runtime doesn't say where the nodes run: {}", cause(&error)))
            })?;
            if partitions.iter().all(|partition| partition.provider != setup.provider) {
                return Err(Error::failed(runtime.with_logged_errors(format!(
                    "{} took no node of the model, so all of it would run on the CPU; check that the provider supports \
                     the model's operators and element types, or use `--ep cpu`",
                    setup.provider
                ))));
            }
            opened.placement = Some(placement::placement(&partitions, &setup.provider, graph.as_ref()));
        }
        let tensors = Tensors::new(&session, &request.inputs)?;
        let profile = request.profile.then(|| request.raw_dir.join(PROFILE_FILE));
        Ok((Self { tensors, session, runtime, partitions, profile }, opened))
    }

    /// Which provider took which nodes. Empty wherever the answer to `open` has no placement.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    fn write_profile(&mut self, path: &Path) -> Result<()> {
        let failed = |why: String| Error::failed(format!("cannot write {}: {why}", path.display()));
        let written = self.session.end_profiling().map_err(|error| failed(cause(&error)))?;
        std::fs::rename(written, path).map_err(|error| failed(error.to_string()))
    }
}

impl Session for OrtSession {
    fn run(&mut self, _request: &Run) -> Result<Duration> {
        self.tensors.run(&mut self.session).map_err(|error| {
            let message = format!(
                "the inference failed: {}; if the inputs are the cause, set them with `--dim` or `--input-data`",
                cause(&error)
            );
            Error::failed(self.runtime.with_logged_errors(message))
        })
    }

    /// The native session is released before this returns, so the provider has flushed its own files too.
    fn finish(mut self: Box<Self>, request: &Finish) -> Result<Finished> {
        if let Some(path) = self.profile.take() {
            self.write_profile(&path)?;
        }
        let mut finished = Finished::default();
        if let Some(folder) = &request.outputs_dir {
            finished.outputs = self.tensors.write_outputs(folder)?;
        }
        Ok(finished)
    }
}

fn configure(runtime: &Runtime, request: &Open, options: &Options) -> ort::Result<SessionBuilder> {
    let mut builder = options.apply(SessionBuilder::new(&runtime.environment)?)?;
    for (name, &size) in &request.dims {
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

/// Compiles the file, or the changed copy of it, whose external data is still beside the file.
fn commit(mut builder: SessionBuilder, file: &Path, copy: Option<Vec<u8>>) -> ort::Result<ort::session::Session> {
    let Some(copy) = copy else { return builder.commit_from_file(file) };
    let folder = file.parent().unwrap_or(file).to_string_lossy();
    builder.with_config_entry("session.model_external_initializers_file_folder_path", folder)?.commit_from_memory(&copy)
}

/// Even the CPU is named, since `ort` otherwise lets the runtime pick its most efficient device.
fn append_provider(runtime: &Runtime, mut builder: SessionBuilder, setup: &Setup) -> Result<SessionBuilder> {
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
        Error::unavailable(runtime.with_logged_errors(format!("{provider} cannot start: {}", cause(&error))))
    })
}

/// Tells a model that no provider could load from a provider's failure to compile it.
fn refusal(runtime: &Runtime, request: &Open, error: &ort::Error) -> Error {
    let (model, cause) = (request.model.display(), cause(error));
    let is_unreadable = matches!(
        error.code(),
        ErrorCode::InvalidProtobuf | ErrorCode::InvalidGraph | ErrorCode::NoSuchFile | ErrorCode::NoModel
    ) || ["Load model from", "External data", "external initializer"]
        .iter()
        .any(|sign| error.message().contains(sign));
    let (kind, message) = if is_unreadable {
        let cause = cause.strip_prefix(&format!("Load model from {model} failed:")).unwrap_or(&cause).trim();
        let version = runtime.version();
        let message = format!(
            "ONNX Runtime {version} cannot load {model}: {cause}; check that the file is whole, or export it again"
        );
        (ErrorKind::Invalid, message)
    } else {
        let is_invalid = error.code() == ErrorCode::InvalidArgument;
        (if is_invalid { ErrorKind::Invalid } else { ErrorKind::Failed }, format!("cannot compile {model}: {cause}"))
    };
    Error::new(kind, runtime.with_logged_errors(message))
}

fn cause(error: &ort::Error) -> String {
    message::plain(error.message())
}
