//! What every command works with: the data folder, the plugins, the machine, and the user's limits on using it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use wmk_analysis::error::{Error, Result};

use crate::machine::remote::wine::Wine;
use crate::machine::{Local, Machine, Remote};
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
    /// The one that work goes to, unless a place names another.
    pub machine: Box<dyn Machine>,
    /// By the name that the user gave. Each is reached when it is first needed.
    hosts: BTreeMap<String, OnceLock<Result<Remote>>>,
    wine: OnceLock<Result<Remote>>,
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
        Ok(Self::of(home, plugins, machine))
    }

    pub fn of(home: Home, plugins: Plugins, machine: Box<dyn Machine>) -> Self {
        let cache = Cache::new(&home);
        Self { cache, home, plugins, limits: Limits::default(), machine, hosts: BTreeMap::new(), wine: OnceLock::new() }
    }

    /// Makes these hosts known to [`machine_on`](Self::machine_on).
    pub fn with_hosts<'h>(mut self, hosts: impl IntoIterator<Item = &'h String>) -> Self {
        self.hosts.extend(hosts.into_iter().map(|host| (host.clone(), OnceLock::new())));
        self
    }

    pub fn machine_on(&self, host: &str) -> Result<&dyn Machine> {
        let known = self.hosts.get(host).ok_or_else(|| Error::failed(format!("{host} is not among the hosts")))?;
        reached(known, || self.connect(host))
    }

    pub fn wine(&self) -> Result<&dyn Machine> {
        let route = Wine { home: self.home.clone(), cache: self.cache.clone() };
        reached(&self.wine, || Remote::connect(Box::new(route), &self.home, &self.cache, self.limits))
    }

    pub fn connect(&self, host: &str) -> Result<Remote> {
        Remote::over_ssh(host, &self.home, &self.cache, self.limits)
    }

    /// Deletes the temporary folders and half-made downloads that killed runs left behind.
    pub fn clear_leftovers(&self) {
        let home = &self.home;
        [std::env::temp_dir(), home.cache()].iter().for_each(|folder| cleanup::sweep_scratch(folder));
        [home.runtimes(), home.models(), home.plugins()].iter().for_each(|folder| fetch::clear_abandoned(folder));
    }
}

fn reached(machine: &OnceLock<Result<Remote>>, connect: impl FnOnce() -> Result<Remote>) -> Result<&dyn Machine> {
    Ok(machine.get_or_init(connect).as_ref().map_err(Error::clone)?)
}
