//! This machine, and the user's limits on using it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{Capability, Devices, Request};

use crate::store::cache::Cache;
use crate::store::home::Home;
use crate::store::plugins::{Plugin, Plugins, install};
use crate::store::{fetch, hardware, runtime};
use crate::system::cleanup;
use crate::worker::{self, Launch};

pub struct Environment {
    pub home: Home,
    pub plugins: Plugins,
    /// Download nothing.
    pub offline: bool,
    /// How long a plugin may spend on one step.
    pub timeout: Duration,
    pub cache: Cache,
    hardware: OnceLock<Vec<String>>,
    launches: Mutex<HashMap<String, Launch>>,
}

impl Environment {
    /// Finds the plugins.
    pub fn new(plugin_dirs: &[PathBuf]) -> Result<Self> {
        let home = Home::locate()?;
        install::recover(&home);
        let plugins = Plugins::discover(plugin_dirs, &home, worker::describe)?;
        plugins.usable.iter().for_each(|it| {
            tracing::info!("plugin {} {}: {}", it.manifest.name, it.manifest.version, it.library.display())
        });
        plugins.broken.iter().for_each(|broken| tracing::info!("{}", broken.reason));
        let (hardware, launches) = Default::default();
        Ok(Self {
            cache: Cache::new(&home),
            home,
            plugins,
            offline: false,
            timeout: worker::DEFAULT_TIMEOUT,
            hardware,
            launches,
        })
    }

    /// Deletes the temporary folders and half-made downloads that killed runs left behind.
    pub fn clear_leftovers(&self) {
        let home = &self.home;
        [std::env::temp_dir(), home.cache()].iter().for_each(|folder| cleanup::sweep_scratch(folder));
        [home.runtimes(), home.models(), home.plugins()].iter().for_each(|folder| fetch::clear_abandoned(folder));
    }

    /// The ids of this machine's devices.
    pub fn hardware(&self) -> &[String] {
        self.hardware.get_or_init(hardware::scan)
    }

    /// Fetches a plugin's runtimes if need be. Returns how to start a worker that loads them, and what to tell it of
    /// the machine.
    pub fn prepare(&self, plugin: &Plugin) -> Result<(Launch, Devices)> {
        let mut machine = Devices::default();
        machine.runtimes = runtime::ensure_all(&plugin.manifest, &self.home, self.offline)?;
        machine.hardware = self.hardware().to_vec();
        let launches = || self.launches.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(launch) = launches().get(&plugin.manifest.name) {
            return Ok((launch.clone(), machine));
        }
        machine.runtimes.iter().for_each(|(name, folder)| tracing::info!("runtime {name}: {}", folder.display()));
        let mut launch = Launch::of(plugin);
        if plugin.manifest.can(Capability::Environment) {
            let declared = worker::call(&launch, Request::Environment(machine.clone().into()), self.timeout)?;
            tracing::debug!("the workers of {} get {declared:?}", plugin.manifest.name);
            launch = launch.with(declared);
        }
        launches().insert(plugin.manifest.name.clone(), launch.clone());
        Ok((launch, machine))
    }

    /// Does `step`, which loads the plugin's runtimes. If it fails and one of those is damaged, it fetches that again
    /// and tries once more.
    pub fn with_sound_runtimes<T>(&self, plugin: &Plugin, mut step: impl FnMut() -> Result<T>) -> Result<T> {
        let may_be_damage =
            |error: &Error| error.status != wmk_analysis::error::Status::Usage && !cleanup::is_interrupted();
        match step() {
            Err(error) if may_be_damage(&error) && runtime::discard_damaged(&plugin.manifest, &self.home, true) => {
                step()
            }
            outcome => outcome,
        }
    }
}
