//! The traits that a plugin's author implements.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{
    Claim, Compile, Compiled, Devices, DevicesFound, Environment, Error, Finish, Finished, Import, Imported, Inspect,
    Inspected, Open, Opened, Result, Run, Sink, Targets, TargetsFound, Tensor, WorkerEnvironment,
};

/// A vendor's plugin. Export it with [`export_plugin!`](crate::export_plugin).
///
/// Log with the `tracing` macros; the lines reach the host's log.
pub trait Plugin: Default {
    /// The JSON of its [`Manifest`](crate::Manifest), usually `include_str!("../plugin.json")`.
    const MANIFEST: &str;

    /// Small captures for `wmk conformance`, as relative path and content. Files under one folder are one capture.
    const SAMPLES: &[(&str, &[u8])] = &[];

    /// What the samples hold, as a JSON object from each capture's name to its [`SampleAnswer`](crate::SampleAnswer).
    const SAMPLE_ANSWERS: &str = "{}";

    /// Says which of `files` it reads, and which belong together. A file that can't be opened is left unclaimed.
    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>>;

    /// Reads one claim into `sink`. A capture that gives no profile is an error that says why.
    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported>;

    /// Says which devices can run a model now.
    fn devices(&self, _request: &Devices) -> Result<DevicesFound> {
        Err(reads_only())
    }

    /// Loads and compiles a model. The host opens one session in a process.
    fn open(&self, _request: &Open) -> Result<(Box<dyn Session>, Opened)> {
        Err(reads_only())
    }

    /// Says which of the manifest's targets have a compiler here.
    fn targets(&self, _request: &Targets) -> Result<TargetsFound> {
        Err(has_no_compiler())
    }

    /// Compiles a model for a target, and runs nothing.
    fn compile(&self, _request: &Compile) -> Result<Compiled> {
        Err(has_no_compiler())
    }

    /// Says what a process needs in its environment to load the runtimes.
    fn environment(&self, _request: &Environment) -> Result<WorkerEnvironment> {
        Err(Error::unsupported("this plugin needs no environment"))
    }

    /// Lists the inputs of a model in the vendor's own format.
    fn inspect(&self, _request: &Inspect) -> Result<Inspected> {
        Err(Error::unsupported("this plugin has no model format of its own"))
    }
}

fn has_no_compiler() -> Error {
    Error::unsupported("this plugin doesn't compile for named chips")
}

fn reads_only() -> Error {
    Error::unsupported("this plugin reads captures, and doesn't run models")
}

/// A model that is ready to run.
pub trait Session {
    /// Runs one inference, and returns the wall time of the runtime's call alone.
    fn run(&mut self, request: &Run) -> Result<Duration>;

    /// Feeds these to every later run. Needed with [`Capability::RunTensors`](crate::Capability::RunTensors).
    fn set_inputs(&mut self, _inputs: &[Tensor]) -> Result<()> {
        Err(Error::unsupported("this plugin takes inputs only when it opens a model"))
    }

    /// Writes the last run's outputs into `dir`, as `finish` does. Needed with
    /// [`Capability::RunTensors`](crate::Capability::RunTensors).
    fn write_outputs(&mut self, _dir: &Path) -> Result<Vec<Tensor>> {
        Err(Error::unsupported("this plugin writes outputs only when it finishes"))
    }

    /// Completes the raw files, and writes the outputs if they are wanted.
    fn finish(self: Box<Self>, request: &Finish) -> Result<Finished>;
}
