//! The far end of a link: a wmk that starts workers for another, and ends when that one is gone.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::ProgressBar;
use serde::Serialize;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::Runtime;

use super::link::{Link, files_in};
use super::messages::{FarPath, FarPlugin, GREETING, Job, News, Question, Welcome, output_folder};
use crate::machine::{Local, Machine};
use crate::store::cache::{Cache, Entry, Key, Kind};
use crate::store::fetch::Limits;
use crate::store::home::Home;
use crate::store::plugins::{Place, Plugin, Plugins};
use crate::store::{reports, runtime};
use crate::system::cleanup::{self, Scratch};
use crate::system::{console, logging, resources};
use crate::worker::{self, Ending, Role, Update};

/// How long the main thread gets to clean up by itself, once the link is lost.
const GRACE: Duration = Duration::from_secs(3);

pub fn serve() -> ExitCode {
    cleanup::on_interrupt();
    #[cfg(unix)]
    crate::system::os::survive_file_size_limit();
    let mut output = io::stdout();
    let greeted = writeln!(output, "\n{GREETING}").and_then(|()| output.flush());
    let link = Link::new(io::stdin(), output, || cleanup::abandon(GRACE));
    match Home::locate() {
        Ok(home) => {
            let server = Server { cache: Cache::new(&home), machine: Local::new(&home), home, link };
            // Losing the link is the usual way to end.
            let _ = greeted.and_then(|()| server.run());
            ExitCode::SUCCESS
        }
        Err(error) => {
            console::error(&error.to_string());
            ExitCode::from(error.status as u8)
        }
    }
}

struct Server {
    link: Link,
    home: Home,
    cache: Cache,
    machine: Local,
}

impl Server {
    fn run(&self) -> io::Result<()> {
        let machine = &self.machine;
        loop {
            match self.link.receive()? {
                Question::Hello(verbosity) => {
                    logging::start(verbosity, logging::to_console);
                    self.answer(self.welcome())
                }
                Question::Describe => self.answer(Ok(machine.describe())),
                Question::MemorySpeed => self.answer(Ok(machine.memory_gb_per_s())),
                Question::State(runtime) => self.answer(Ok(machine.state_of(&runtime))),
                Question::Fingerprint(plugin) => self.answer(machine.fingerprint(&plugin.into(), Limits::default())),
                Question::DiscardDamaged(plugin) => self.answer(Ok(machine.discard_damaged(&plugin.into()))),
                Question::Keep { key, title } => self.keep(Key::new(Kind::Copy, &title, &key)),
                Question::KeepRuntime(runtime) => self.keep_runtime(&runtime),
                Question::Start(job) => self.work(*job),
                Question::Examine(examination) => self.answer(machine.examine(None, examination)),
                Question::ListCache => self.answer(Ok(self.cache.list())),
                Question::ClearCache => self.answer(Ok(self.cache.clear())),
            }?;
        }
    }

    fn answer(&self, answer: Result<impl Serialize>) -> io::Result<()> {
        self.link.send(&answer.map_err(without_home))
    }

    fn welcome(&self) -> Result<Welcome> {
        // The shell has put a copy of wmk into the cache, and can't write the note that makes it an entry.
        if let Some(folder) = std::env::current_exe().ok().as_deref().and_then(Path::parent) {
            self.cache.adopt(folder, Kind::Copy, "wmk");
        }
        [std::env::temp_dir(), self.home.cache()].iter().for_each(|folder| cleanup::sweep_scratch(folder));
        let installed = Plugins::discover(&[], &self.home, worker::describe)?.usable.into_iter();
        let by_name = |Plugin { manifest, library, .. }| {
            (manifest.name.clone(), FarPlugin { manifest, library: far_path(&library) })
        };
        Ok(Welcome { facts: self.machine.facts().clone(), plugins: installed.map(by_name).collect() })
    }

    fn keep(&self, key: Key) -> io::Result<()> {
        let mut link_state = Ok(());
        let kept = self.cache.files(key, |folder| {
            let received = self.receive().unwrap_or_else(|error| {
                link_state = Err(error);
                Err(Error::failed("the link dropped"))
            })?;
            let moved = std::fs::remove_dir(folder).and_then(|()| std::fs::rename(files_of(&received), folder));
            moved.map_err(|error| resources::unwritable(folder, &error))
        });
        link_state?;
        self.answer(kept.map(|(folder, ())| Some(far_path(&folder))))
    }

    fn keep_runtime(&self, runtime: &Runtime) -> io::Result<()> {
        let kept = self.receive()?.and_then(|received| runtime::adopt(runtime, &files_of(&received), &self.home));
        self.answer(kept.map(|folder| Some(far_path(&folder))))
    }

    /// Asks for the files. Until they are all there, they lie in a folder that goes when wmk does.
    fn receive(&self) -> io::Result<Result<Scratch>> {
        let scratch = match self.cache.scratch() {
            Ok(scratch) => scratch,
            Err(error) => return Ok(Err(error)),
        };
        self.answer(Ok(None::<FarPath>))?;
        let unpacked = self.link.receive_files(&files_of(&scratch))?;
        Ok(unpacked.map_err(|error| resources::unwritable(&self.home.cache(), &error)).map(|()| scratch))
    }

    fn work(&self, job: Job) -> io::Result<()> {
        let outputs = job.outputs;
        let plugin = job.plugin.clone().into();
        let started = self.lay_out(job).and_then(|(job, folder, compiled)| {
            Ok((self.machine.start(&plugin, job.task, job.limits)?, folder, compiled))
        });
        let (mut worker, folder, mut compiled) = match started {
            Ok(started) => started,
            Err(error) => return self.link.send(&News::End(Err(without_home(error)), Ending::default())),
        };
        let outcome = loop {
            match worker.next() {
                Ok(Some(mut update)) => {
                    compiled
                        .take_if(|_| matches!(update, Update::Opened(_)))
                        .into_iter()
                        .for_each(Entry::keep_if_filled);
                    let written_to = update.tensors_mut().first().and_then(|tensor| tensor.path.parent()?.file_name());
                    if let Some(index) = written_to.and_then(|name| name.to_str()?.parse().ok()) {
                        self.hand_over(&folder, index)?;
                    }
                    self.link.send(&News::Update(update.into()))?;
                }
                end => break end.map(drop),
            }
        };
        let mut ending = worker.ending();
        ending.trouble = ending.trouble.or_else(|| resources::check_room(folder.path()).err()).map(without_home);
        (0..outputs).try_for_each(|index| self.hand_over(&folder, index))?;
        self.link.send(&News::End(outcome.map_err(without_home), ending))
    }

    /// Makes the job's folder, and points its task there.
    fn lay_out(&self, mut job: Job) -> Result<(Job, Scratch, Option<Entry<'_>>)> {
        let folder = self.cache.scratch()?;
        for (name, kept) in &job.links {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(&path))
                .and_then(|()| std::fs::hard_link(kept, &path).or_else(|_| std::fs::copy(kept, &path).map(drop)))
                .map_err(|error| resources::unwritable(&path, &error))?;
        }
        for (role, path) in job.task.paths_mut() {
            *path = match role {
                Role::Output => folder.folder(&path.to_string_lossy())?,
                Role::Model | Role::Input => folder.path().join(&path),
            };
        }
        let open = |(key, model): &(String, String)| self.cache.open(Key::new(Kind::Compiled, model, key)).ok();
        let compiled = job.compile_cache.as_ref().and_then(open);
        if let Some((entry, request)) = compiled.as_ref().zip(job.task.open_mut()) {
            entry.withdraw();
            request.cache_dir = Some(entry.path().to_owned());
        }
        Ok((job, folder, compiled))
    }

    /// Sends an output folder, and frees its room.
    fn hand_over(&self, job_folder: &Scratch, index: usize) -> io::Result<()> {
        let folder = job_folder.path().join(output_folder(index));
        let files = files_in(&folder);
        if !files.is_empty() {
            self.link.send(&News::Files(index))?;
            self.link.send_files(&files, &ProgressBar::hidden())?;
            let _ = std::fs::remove_dir_all(folder);
        }
        Ok(())
    }
}

impl From<FarPlugin> for Plugin {
    fn from(FarPlugin { manifest, library }: FarPlugin) -> Self {
        Self { manifest, library: library.into(), place: Place::Installed }
    }
}

fn files_of(received: &Scratch) -> PathBuf {
    received.path().join("files")
}

fn far_path(path: &Path) -> FarPath {
    path.to_string_lossy().into_owned()
}

/// Errors go into reports, and only this side knows its user's home folder.
fn without_home(mut error: Error) -> Error {
    reports::home_folder().scrub(&mut error);
    error
}
