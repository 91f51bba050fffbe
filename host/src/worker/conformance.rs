//! The conformance suite's way to a plugin: a worker for each of its processes.

use std::path::Path;

use wmk_analysis::error::Result;
use wmk_conformance::{Harness, Layout, Process, Transcript};
use wmk_plugin_api::{Devices, Manifest};

use super::loader::Loaded;
use super::{Launch, Running, Task, Update, Worker};
use crate::store::fetch::Limits;
use crate::store::home::Home;
use crate::store::{hardware, runtime};

pub struct Workers<'a> {
    pub library: &'a Path,
    pub home: &'a Home,
    pub limits: Limits,
}

impl Workers<'_> {
    fn transcript(&self, process: &Process) -> Result<Option<Transcript>> {
        let task = |_: &Path| Task::Conformance(process.clone());
        let launch = Launch::of_library(self.library).with(process.environment.clone());
        let mut worker = Worker::start_with(&launch, process.timeout, task, |command| {
            command.current_dir(&process.dir).envs(process.env.iter().cloned());
        })?;
        let mut transcript = None;
        while let Some(update) = worker.next()? {
            if let Update::Transcript(sent) = update {
                transcript = Some(sent);
            }
        }
        // Files that a plugin writes as it exits count too.
        worker.wait();
        Ok(transcript)
    }
}

impl Harness for Workers<'_> {
    fn run(&self, process: &Process) -> Result<Transcript, String> {
        self.transcript(process).map_err(|error| error.to_string())?.ok_or_else(|| "the worker said nothing".to_owned())
    }

    fn machine(&self, manifest: &Manifest) -> Result<Devices, String> {
        let mut machine = Devices::default();
        machine.runtimes = runtime::ensure_all(manifest, self.home, self.limits).map_err(|error| error.to_string())?;
        machine.hardware = hardware::scan();
        Ok(machine)
    }
}

/// The worker's part.
pub(super) fn perform(library: &Path, process: &Process) -> Transcript {
    match Loaded::inspect(library) {
        Err(error) => Transcript::Refused(error.to_string()),
        Ok((_, layout @ Layout::Differs(_))) => Transcript::Loaded { layout, answers: Vec::new() },
        Ok((plugin, layout)) => Transcript::Loaded {
            layout,
            answers: process.perform(|request, transport| plugin.send(request, transport)),
        },
    }
}
