//! Running and finishing a session.

use std::path::{Path, PathBuf};
use std::time::Duration;

use wmk_plugin_api::{Error, Finish, Finished, Open, Opened, Result, Run, Session, Tensor};

use crate::message::cause;
use crate::on_device::OnDevice;
use crate::tensors::Tensors;
use crate::{CompiledModel, Partition, Runtime, Setup};

/// The name of ONNX Runtime's profile in a raw folder.
pub const PROFILE_FILE: &str = "ort_profile.json";

/// A model that is ready to run.
pub struct OrtSession {
    // Outputs may belong to the session's allocator, so they are dropped first.
    tensors: Tensors,
    /// Made by the first run that wants it.
    on_device: Option<OnDevice>,
    session: ort::session::Session,
    runtime: &'static Runtime,
    setup: Setup,
    partitions: Vec<Partition>,
    profile: Option<PathBuf>,
}

impl OrtSession {
    /// Compiles the request's model on the provider of `setup`, and fails if that provider takes no node.
    ///
    /// The answer lacks only what the plugin alone knows: the device, the precision and the provider's version.
    pub fn open(runtime: &'static Runtime, request: &Open, setup: Setup) -> Result<(Self, Opened)> {
        let CompiledModel { opened, session, runtime, setup, partitions } =
            CompiledModel::new(runtime, request, setup)?;
        if opened.placement.as_ref().is_some_and(|placement| placement.partitions == Some(0)) {
            let cause = format!("{} took no node of the model, so all of it would run on the CPU", setup.provider);
            let step =
                "Check that the provider supports the model's operators and element types, or use `wmk perf --ep cpu`.";
            return Err(Error::failed(format!("{}\n{step}", runtime.with_logged_errors(cause))));
        }
        let tensors = Tensors::new(&session, &request.inputs, &request.shared_buffers)?;
        let profile = request.profile.then(|| request.raw_dir.join(PROFILE_FILE));
        Ok((Self { tensors, on_device: None, session, runtime, setup, partitions, profile }, opened))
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
    fn run(&mut self, request: &Run) -> Result<Duration> {
        if request.on_device && self.on_device.is_none() {
            self.on_device = Some(OnDevice::new(self.runtime, &self.setup, &self.session, &self.tensors)?);
        }
        let elapsed = match self.on_device.as_mut().filter(|_| request.on_device) {
            Some(on_device) => on_device.run(&mut self.session),
            None => self.tensors.run(&mut self.session),
        };
        elapsed.map_err(|error| {
            let cause = self.runtime.with_logged_errors(format!("the inference failed: {}", cause(&error)));
            Error::failed(format!("{cause}\nIf the inputs are the cause, set them with `--dim` or `--input-data`."))
        })
    }

    fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        self.on_device = None;
        self.tensors.set_inputs(inputs)
    }

    fn write_outputs(&mut self, dir: &Path) -> Result<Vec<Tensor>> {
        self.tensors.write_outputs(dir)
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
