//! One link to a far wmk, and the copies that are made over it.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::units;
use wmk_plugin_api::{MANIFEST_FILE, Manifest};

use super::link::{Files, Link, files_in};
use super::messages::{FarPath, FarPlugin, Question, Welcome};
use super::peer::Process;
use super::{Build, Route};
use crate::machine::Facts;
use crate::store::cache::Cache;
use crate::store::fetch::{self, Limits};
use crate::store::home::Home;
use crate::store::plugins::{Plugin, library_name_on};
use crate::store::releases;
use crate::store::runtime::{self, State};
use crate::system::{console, logging};

pub struct Connection {
    // Declared before `_process`, since closing the link is what ends that.
    pub link: Link,
    _process: Process,
    /// False once the link has failed, or was left in the middle of an answer.
    pub is_sound: bool,
    pub facts: Facts,
    /// How messages name the machine.
    name: String,
    build: Build,
    installed: BTreeMap<String, FarPlugin>,
    /// The plugins that are ready there, by name.
    ready: HashMap<String, FarPlugin>,
    home: Home,
    cache: Cache,
}

impl Connection {
    pub fn open(route: &dyn Route, home: &Home, cache: &Cache, limits: Limits) -> Result<Self> {
        let (peer, build) = route.open(limits.timeout)?;
        let (link, process) = peer.link();
        let welcome = link.send(&Question::Hello(logging::verbosity())).and_then(|()| link.receive::<Result<_>>());
        let Welcome { facts, plugins } = welcome.map_err(lost)??;
        Ok(Self {
            link,
            _process: process,
            is_sound: true,
            facts,
            name: route.name(),
            build,
            installed: plugins,
            ready: HashMap::new(),
            home: home.clone(),
            cache: cache.clone(),
        })
    }

    /// Does one exchange over the link.
    pub fn exchange<T>(&mut self, step: impl FnOnce(&Link) -> io::Result<T>) -> Result<T> {
        step(&self.link).inspect_err(|_| self.is_sound = false).map_err(lost)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, question: &Question) -> Result<T> {
        self.exchange(|link| link.send(question).and_then(|()| link.receive()))?
    }

    /// The far folder that holds `files`. They are copied only if it doesn't have the same contents under these names.
    pub fn keep(&mut self, title: &str, files: &Files) -> Result<FarPath> {
        let contents = files.iter().map(|(name, path)| Ok(format!("{name}\0{}\0", self.digest(path)?)));
        let key = fetch::key(contents.collect::<Result<String>>()?);
        self.copy(&Question::Keep { key, title: title.to_owned() }, title, files)
    }

    /// As [`keep`](Self::keep), for one file, whatever its name.
    pub fn keep_file(&mut self, title: &str, path: &Path) -> Result<FarPath> {
        Ok(self.keep(title, &vec![("file".to_owned(), path.to_owned())])? + "/file")
    }

    pub fn digest(&self, path: &Path) -> Result<String> {
        self.cache.digest(path).map_err(|error| Error::unreadable(path, error))
    }

    fn copy(&mut self, offer: &Question, title: &str, files: &Files) -> Result<FarPath> {
        if let Some(folder) = self.ask(offer)? {
            return Ok(folder);
        }
        let bytes = files.iter().filter_map(|(_, path)| path.metadata().ok()).map(|file| file.len()).sum();
        console::note(&format!(
            "Copying {title} ({}) to {}:{}",
            units::bytes(bytes as f64),
            self.name,
            self.facts.home
        ));
        let progress = fetch::progress(Some(bytes));
        let kept: Result<Option<FarPath>> =
            self.exchange(|link| link.send_files(files, &progress).and_then(|()| link.receive()))?;
        kept.and_then(|folder| folder.ok_or_else(|| Error::failed("it was not kept")))
            .map_err(|error| error.during(format!("copying {title}")))
    }

    /// The plugin as the far machine has it. It is put there if need be.
    pub fn plugin(&mut self, plugin: &Plugin) -> Result<FarPlugin> {
        let name = &plugin.manifest.name;
        if let Some(ready) = self.ready.get(name) {
            return Ok(ready.clone());
        }
        let installed = self.installed.get(name).cloned();
        let ready = match (installed, self.files_of(plugin)) {
            (Some(installed), _) if self.build == Build::Installed => installed,
            (Some(installed), Err(_)) => installed,
            (_, files) => {
                let folder = self.keep(&format!("the {name} plugin"), &files?)?;
                let library = format!("{folder}/{}", library_name_on(name, &self.facts.platform));
                FarPlugin { manifest: plugin.manifest.clone(), library }
            }
        };
        self.ready.insert(name.clone(), ready.clone());
        Ok(ready)
    }

    /// Its build for the far machine.
    fn files_of(&self, Plugin { manifest, library, .. }: &Plugin) -> Result<Files> {
        let platform = &self.facts.platform;
        if self.build == Build::Release || *platform != wmk_plugin_api::platform() {
            return Ok(files_in(&releases::plugin(platform, manifest, &self.cache)?));
        }
        Ok(match library.parent().filter(|folder| folder.join(MANIFEST_FILE).is_file()) {
            Some(folder) => files_in(folder),
            None => vec![(library_name_on(&manifest.name, platform), library.clone())],
        })
    }

    /// Fetches here each runtime that the far machine lacks, since that may have neither pip nor a network.
    pub fn provide_runtimes(&mut self, manifest: &Manifest, limits: Limits) -> Result<()> {
        for pinned in &manifest.runtimes {
            if let State::Fetchable { .. } = self.ask(&Question::State(pinned.clone()))? {
                let folder = runtime::pinned(pinned, &self.facts.platform, &self.home, limits)?;
                self.copy(&Question::KeepRuntime(pinned.clone()), &runtime::title(pinned), &files_in(&folder))?;
            }
        }
        Ok(())
    }
}

fn lost(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::InvalidData => {
            Error::unavailable(format!("its wmk answered what this one can't read ({error})"))
                .advise("Both must be of one release. Build the archives again, or install the same release there.")
        }
        _ => Error::failed(format!("the link to it dropped: {error}"))
            .advise("Whatever ran there stops by itself. Check the connection and the device, and run it again."),
    }
}
