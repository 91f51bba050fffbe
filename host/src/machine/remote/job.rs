//! A task on a far machine: its files go there, and what it writes comes home.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::MutexGuard;

use wmk_analysis::error::{Error, Result};

use super::connection::Connection;
use super::messages::{FarPlugin, Job, News, Question, output_folder};
use crate::store::fetch::Limits;
use crate::store::model;
use crate::system::resources;
use crate::worker::{Ending, Role, Running, Task, Update};

pub struct FarWorker<'a> {
    /// None once the task has ended.
    connection: Option<MutexGuard<'a, Connection>>,
    /// The folders here that its output folders stand for.
    outputs: Vec<PathBuf>,
    /// How messages name the machine.
    machine: String,
    ending: Ending,
}

impl<'a> FarWorker<'a> {
    pub fn start(
        mut connection: MutexGuard<'a, Connection>,
        machine: String,
        plugin: FarPlugin,
        task: Task,
        limits: Limits,
    ) -> Result<Self> {
        let mut job = Job { plugin, task, limits, links: BTreeMap::new(), outputs: 0, compile_cache: None };
        let outputs = stage(&mut connection, &mut job)?;
        connection.exchange(|link| link.send(&Question::Start(job.into())))?;
        Ok(Self { connection: Some(connection), outputs, machine, ending: Ending::default() })
    }

    fn receive(&mut self) -> Result<Option<Update>> {
        let Some(connection) = &mut self.connection else { return Ok(None) };
        let mut last_folder = None;
        loop {
            match connection.exchange(|link| link.receive())? {
                News::Files(index) => {
                    let folder = self.outputs.get(index).ok_or_else(|| stray("files that nothing asked for"))?;
                    let unpacked = connection.exchange(|link| link.receive_files(folder))?;
                    unpacked.map_err(|error| match error.raw_os_error() {
                        Some(_) => resources::unwritable(folder, &error),
                        None => stray(&format!("a folder that was refused, as {error}")),
                    })?;
                    last_folder = Some(folder);
                }
                News::Update(mut update) => {
                    for tensor in update.tensors_mut() {
                        let name = plain_name(&tensor.path).zip(last_folder);
                        let (name, folder) = name.ok_or_else(|| stray("a tensor without its file"))?;
                        tensor.path = folder.join(name);
                    }
                    return Ok(Some(*update));
                }
                News::End(outcome, ending) => {
                    self.connection = None;
                    self.ending = ending;
                    return outcome.map(|()| None);
                }
            }
        }
    }
}

impl Running for FarWorker<'_> {
    fn next(&mut self) -> Result<Option<Update>> {
        self.receive().map_err(|error| error.during(&self.machine))
    }

    fn ending(&self) -> Ending {
        self.ending.clone()
    }
}

/// Closing the link is how a task is stopped.
impl Drop for FarWorker<'_> {
    fn drop(&mut self) {
        if let Some(connection) = &mut self.connection {
            connection.is_sound = false;
        }
    }
}

/// Copies what the task reads, and gives it the far paths. Returns the folders here that it was to write to.
fn stage(connection: &mut Connection, job: &mut Job) -> Result<Vec<PathBuf>> {
    let mut outputs = Vec::new();
    let mut inputs = Vec::new();
    let mut model_name = String::new();
    for (role, path) in job.task.paths_mut() {
        match role {
            Role::Output => outputs.push(std::mem::replace(path, output_folder(outputs.len()))),
            Role::Input => inputs.push((connection.digest(path)?, path)),
            Role::Model => {
                model_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                for (name, file) in model::files_of(path, &job.plugin.manifest.model_formats)? {
                    job.links.insert(format!("model/{name}"), connection.keep_file(&name, &file)?);
                }
                *path = format!("model/{model_name}").into();
            }
        }
    }
    // A thousand samples are one copy, and not a thousand.
    let distinct: BTreeMap<_, _> = inputs.iter().map(|(digest, path)| (digest.clone(), path.to_path_buf())).collect();
    if !distinct.is_empty() {
        let folder = connection.keep(&format!("the inputs of {model_name}"), &distinct.into_iter().collect())?;
        inputs.into_iter().for_each(|(digest, path)| *path = format!("{folder}/{digest}").into());
    }
    for value in job.task.options_mut().into_iter().flat_map(BTreeMap::values_mut) {
        let file = PathBuf::from(&value);
        if let Some(name) = plain_name(&file).filter(|_| file.is_file()) {
            *value = format!("{}/{name}", connection.keep(name, &vec![(name.to_owned(), file.clone())])?);
        }
    }
    let local_entry = job.task.open_mut().and_then(|open| open.cache_dir.take());
    job.compile_cache = local_entry.and_then(|entry| Some((plain_name(&entry)?.to_owned(), model_name)));
    job.outputs = outputs.len();
    Ok(outputs)
}

/// The last part of a path of either system, if that can only name a file in a folder.
fn plain_name(path: &Path) -> Option<&str> {
    let name = path.to_str()?.rsplit(['/', '\\']).next()?;
    (!name.trim_matches('.').is_empty() && !name.contains(':')).then_some(name)
}

fn stray(what: &str) -> Error {
    Error::failed(format!("it sent {what}")).advise("Nothing was written outside wmk's own folder.")
}
