//! What every command works with: the data folder, the plugins, the machine, and the user's limits on using it.

use std::path::PathBuf;

use wmk_analysis::error::Result;

use crate::machine::{Local, Machine};
use crate::store::cache::Cache;
use crate::store::fetch::{self, Limits};
use crate::store::home::Home;
use crate::store::plugins::{Plugins, install};
use crate::system::cleanup;
use crate::worker;

pub struct Environment {
    pub home: Home,
    pub plugins: Plugins,
    pub limits: Limits,
    pub cache: Cache,
    pub machine: Box<dyn Machine>,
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
        let machine = Box::new(Local::new(&home));
        Ok(Self { cache: Cache::new(&home), home, plugins, limits: Limits::default(), machine })
    }

    /// Deletes the temporary folders and half-made downloads that killed runs left behind.
    pub fn clear_leftovers(&self) {
        let home = &self.home;
        [std::env::temp_dir(), home.cache()].iter().for_each(|folder| cleanup::sweep_scratch(folder));
        [home.runtimes(), home.models(), home.plugins()].iter().for_each(|folder| fetch::clear_abandoned(folder));
    }
}
