//! The environment of a worker.

use std::path::{Path, PathBuf};
use std::process::Command;

use wmk_plugin_api::{Manifest, WorkerEnvironment};

use crate::store::plugins::{Plugin, catalogue};

/// A plugin's library, and the environment of a process that loads it.
#[derive(Clone, Debug)]
pub struct Launch {
    pub library: PathBuf,
    environment: WorkerEnvironment,
}

impl Launch {
    /// For a library whose manifest isn't known yet. Every first-party vendor's telemetry is off all the same.
    pub fn of_library(library: &Path) -> Self {
        let launch = Self { library: library.to_owned(), environment: WorkerEnvironment::default() };
        catalogue::all().iter().fold(launch, Self::without_telemetry)
    }

    pub fn of(plugin: &Plugin) -> Self {
        Self::of_library(&plugin.library).without_telemetry(&plugin.manifest)
    }

    fn without_telemetry(mut self, manifest: &Manifest) -> Self {
        self.environment
            .variables
            .extend(manifest.telemetry_off.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));
        self
    }

    /// Adds what the plugin has declared for its runtimes.
    pub fn with(mut self, declared: WorkerEnvironment) -> Self {
        self.environment.variables.extend(declared.variables);
        self.environment.library_paths.extend(declared.library_paths);
        self
    }

    pub(super) fn apply(&self, command: &mut Command) {
        for (name, value) in &self.environment.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let (variable, first) =
            (if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }, &self.environment.library_paths);
        let inherited = std::env::var_os(variable).unwrap_or_default();
        // An empty entry would stand for the working directory.
        let all =
            first.iter().cloned().chain(std::env::split_paths(&inherited)).filter(|it| !it.as_os_str().is_empty());
        if let (false, Ok(paths)) = (first.is_empty(), std::env::join_paths(all)) {
            command.env(variable, paths);
        }
    }
}
