//! A machine on which another wmk starts the workers: one behind ssh, or Windows under Wine.
//!
//! `server.rs` is that other wmk. It runs each task on its own [`Local`](super::Local), so both kinds measure alike.

mod connection;
mod job;
mod link;
mod messages;
mod peer;
mod server;
mod ssh;
#[cfg(test)]
mod tests;
pub mod wine;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use serde::de::DeserializeOwned;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::report;
use wmk_plugin_api::{MANIFEST_FILE, Runtime};

use self::connection::Connection;
use self::job::FarWorker;
use self::link::files_in;
pub use self::messages::ARGUMENT;
use self::messages::{FarPlugin, Question};
use self::peer::Peer;
pub use self::server::serve;
use self::ssh::Ssh;
pub use self::ssh::shown_host;
use super::{Examination, Facts, Machine};
use crate::store::cache::{Cache, Listed};
use crate::store::fetch::Limits;
use crate::store::home::Home;
use crate::store::model;
use crate::store::plugins::Plugin;
use crate::store::runtime::State;
use crate::system::threads::lock;
use crate::worker::{Running, Task};

/// A way to start wmk somewhere else.
pub trait Route: Send + Sync {
    /// As a report names it. None if it shares this machine's hardware.
    fn host(&self) -> Option<String>;

    /// Returns once the far wmk has greeted.
    fn open(&self, timeout: Duration) -> Result<(Peer, Build)>;

    /// What plays the system there, where that isn't the real one.
    fn stand_in(&self) -> Option<String> {
        None
    }

    fn name(&self) -> String {
        self.host().or_else(|| self.stand_in()).unwrap_or_default()
    }
}

/// Which wmk runs there. Its plugins must be of the same build.
#[derive(Clone, Copy, PartialEq)]
pub enum Build {
    Own,
    Release,
    Installed,
}

pub struct Remote {
    route: Box<dyn Route>,
    /// It runs one task at a time, as a machine that is being timed must anyway.
    connection: Mutex<Connection>,
    facts: Facts,
    /// For a report whose link has dropped since its last result.
    first_description: report::Machine,
    home: Home,
    cache: Cache,
    limits: Limits,
}

impl Remote {
    pub fn connect(route: Box<dyn Route>, home: &Home, cache: &Cache, limits: Limits) -> Result<Self> {
        let _span = tracing::info_span!("connect").entered();
        let named = |error: Error| error.during(route.name());
        let mut connection = Connection::open(&*route, home, cache, limits).map_err(named)?;
        let first_description = connection.ask(&Question::Describe).map_err(named)?;
        let facts = Facts { host: route.host(), ..connection.facts.clone() };
        Ok(Self {
            route,
            connection: Mutex::new(connection),
            facts,
            first_description,
            home: home.clone(),
            cache: cache.clone(),
            limits,
        })
    }

    pub fn over_ssh(host: &str, home: &Home, cache: &Cache, limits: Limits) -> Result<Self> {
        Self::connect(Box::new(Ssh::new(host, cache)?), home, cache, limits)
    }

    pub fn list_cache(&self) -> Result<Vec<Listed>> {
        self.ask(&Question::ListCache)
    }

    pub fn clear_cache(&self) -> Result<Vec<Listed>> {
        self.ask(&Question::ClearCache)
    }

    /// Does `step` on a sound connection, and names the machine in its error.
    fn with<'a, T>(&'a self, step: impl FnOnce(MutexGuard<'a, Connection>) -> Result<T>) -> Result<T> {
        let mut connection = lock(&self.connection);
        let reopened = match connection.is_sound {
            true => Ok(()),
            false => Connection::open(&*self.route, &self.home, &self.cache, self.limits).map(|new| *connection = new),
        };
        reopened.and_then(|()| step(connection)).map_err(|error| error.during(self.route.name()))
    }

    fn ask<T: DeserializeOwned>(&self, question: &Question) -> Result<T> {
        self.with(|mut connection| connection.ask(question))
    }

    /// The plugin there, with its runtimes.
    fn provide(&self, plugin: &Plugin, limits: Limits) -> Result<FarPlugin> {
        self.with(|mut connection| {
            let far = connection.plugin(plugin)?;
            connection.provide_runtimes(&far.manifest, limits).map(|()| far)
        })
    }
}

impl Machine for Remote {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn describe(&self) -> report::Machine {
        let mut machine = self.ask(&Question::Describe).unwrap_or_else(|_| self.first_description.clone());
        machine.host = self.route.host();
        machine.os_version = self.route.stand_in().or(machine.os_version);
        machine
    }

    fn memory_gb_per_s(&self) -> Option<f64> {
        self.ask(&Question::MemorySpeed).ok()?
    }

    fn state_of(&self, runtime: &Runtime) -> State {
        self.ask(&Question::State(runtime.clone())).unwrap_or_else(|error: Error| State::Missing(error.to_string()))
    }

    fn fingerprint(&self, plugin: &Plugin, limits: Limits) -> Result<String> {
        let theirs: String = self.ask(&Question::Fingerprint(self.provide(plugin, limits)?))?;
        Ok(format!("{} {theirs}", self.route.name()))
    }

    fn discard_damaged(&self, plugin: &Plugin) -> bool {
        let mut connection = lock(&self.connection);
        // After a dropped link, the runtime isn't the suspect.
        connection.is_sound
            && connection.plugin(plugin).and_then(|far| connection.ask(&Question::DiscardDamaged(far))) == Ok(true)
    }

    fn start(&self, plugin: &Plugin, task: Task, limits: Limits) -> Result<Box<dyn Running + '_>> {
        let far = self.provide(plugin, limits)?;
        Ok(Box::new(self.with(|connection| FarWorker::start(connection, self.route.name(), far, task, limits))?))
    }

    fn examine(&self, plugin: Option<&Plugin>, mut examination: Examination) -> Result<wmk_conformance::Report> {
        self.with(|mut connection| {
            let Examination { library, manifest, captures, models, .. } = &mut examination;
            let known = manifest.as_deref().and_then(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok());
            let known = plugin.map(|plugin| plugin.manifest.clone()).or(known);
            *library = match plugin {
                Some(plugin) => connection.plugin(plugin)?.library.into(),
                None => {
                    let beside = manifest.iter().map(|path| (MANIFEST_FILE.to_owned(), path.clone()));
                    keep_with(&mut connection, library, beside.chain([(name_of(library), library.clone())]).collect())?
                }
            };
            *manifest =
                Some(format!("{}{MANIFEST_FILE}", library.to_string_lossy().trim_end_matches(is_of_name)).into());
            for capture in captures {
                let inside = files_in(capture).into_iter().map(|(name, path)| (name_of(capture) + "/" + &name, path));
                let files = if capture.is_dir() { inside.collect() } else { vec![(name_of(capture), capture.clone())] };
                *capture = keep_with(&mut connection, capture, files)?;
            }
            for path in models {
                let formats = known.as_ref().map_or(&[][..], |manifest| &manifest.model_formats);
                *path = keep_with(&mut connection, path, model::files_of(path, formats)?)?;
            }
            if let Some(manifest) = known.filter(|_| examination.live) {
                connection.provide_runtimes(&manifest, examination.limits)?;
            }
            connection.ask(&Question::Examine(examination))
        })
    }
}

/// Keeps `files` there, and returns the far path of `main`, which is among them.
fn keep_with(connection: &mut Connection, main: &Path, files: link::Files) -> Result<PathBuf> {
    let name = name_of(main);
    Ok(format!("{}/{name}", connection.keep(&name, &files)?).into())
}

fn name_of(path: &Path) -> String {
    path.file_name().map_or("capture".into(), |name| name.to_string_lossy().into_owned())
}

fn is_of_name(letter: char) -> bool {
    !matches!(letter, '/' | '\\')
}
