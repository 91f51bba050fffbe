//! What a worker is to do, and the files that that involves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Devices, Open, OtherProvider, Request};

use super::{ImportTask, MeasureTask, TensorsTask};

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Answered with `Update::Reply`.
    Call(Request),
    /// Answered with one `Update::Reply`: a list of the answers of the worker's own plugin and of these others.
    CallEach(Request, Vec<PathBuf>),
    /// Answered, for each reading, with its `Update::Profile`s and then `Update::Imported`.
    Import(ImportTask),
    /// Answered with `Update::Opened`, `Update::Progress` and `Update::Measured`.
    Measure(MeasureTask),
    /// Answered with one `Update::Tensors` for each sample.
    Tensors(TensorsTask),
    /// Answered with `Update::Transcript`.
    Conformance(wmk_conformance::Process),
}

/// What a path is to a task.
#[derive(Clone, Copy)]
pub enum Role {
    /// The main file of the model, with its other files beside it.
    Model,
    /// A tensor's file, or a provider's wheel.
    Input,
    /// An empty folder to write to.
    Output,
}

impl Task {
    /// With what only the machine that runs it knows.
    pub fn settled(mut self, site: Devices, work_dir: &Path) -> Self {
        match &mut self {
            Self::Measure(MeasureTask { open, .. }) | Self::Tensors(TensorsTask { open, .. }) => {
                open.runtimes = site.runtimes;
                open.hardware = site.hardware;
                open.work_dir = work_dir.to_owned();
            }
            Self::Call(Request::Compile(request)) => {
                request.runtimes = site.runtimes;
                request.work_dir = work_dir.to_owned();
            }
            Self::Call(Request::Devices(request)) => {
                request.runtimes = site.runtimes;
                request.hardware = site.hardware;
            }
            Self::Call(Request::Inspect(request)) => request.runtimes = site.runtimes,
            Self::Call(Request::Targets(request)) => request.runtimes = site.runtimes,
            _ => {}
        }
        self
    }

    pub fn open_mut(&mut self) -> Option<&mut Open> {
        match self {
            Self::Measure(MeasureTask { open, .. }) | Self::Tensors(TensorsTask { open, .. }) => Some(open),
            _ => None,
        }
    }

    /// The library or wheel of another provider.
    pub fn library_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Call(Request::Devices(request)) => library_of(&mut request.other_provider),
            _ => library_of(&mut self.open_mut()?.other_provider),
        }
    }

    /// The user's options, any of which may name a file.
    pub fn options_mut(&mut self) -> Option<&mut BTreeMap<String, String>> {
        match self {
            Self::Call(Request::Compile(request)) => Some(&mut request.options),
            _ => self.open_mut().map(|open| &mut open.options),
        }
    }

    /// The caller's files and folders, which another machine must be given or must send back.
    pub fn paths_mut(&mut self) -> Vec<(Role, &mut PathBuf)> {
        match self {
            Self::Measure(MeasureTask { open, outputs_dir, .. }) => {
                paths_of(open).chain(outputs_dir.iter_mut().map(|folder| (Role::Output, folder))).collect()
            }
            Self::Tensors(TensorsTask { open, samples }) => {
                let of_samples = samples.iter_mut().flat_map(|sample| {
                    let inputs = sample.inputs.iter_mut().map(|input| (Role::Input, &mut input.path));
                    inputs.chain([(Role::Output, &mut sample.outputs_dir)])
                });
                paths_of(open).chain(of_samples).collect()
            }
            Self::Call(Request::Compile(request)) => {
                vec![(Role::Model, &mut request.model), (Role::Output, &mut request.raw_dir)]
            }
            Self::Call(Request::Inspect(request)) => vec![(Role::Model, &mut request.model)],
            Self::Call(Request::Devices(request)) => {
                Vec::from_iter(library_of(&mut request.other_provider).map(|wheel| (Role::Input, wheel)))
            }
            _ => Vec::new(),
        }
    }
}

fn paths_of(open: &mut Open) -> impl Iterator<Item = (Role, &mut PathBuf)> {
    let inputs = open.inputs.iter_mut().map(|input| &mut input.path);
    let inputs = inputs.chain(library_of(&mut open.other_provider)).map(|path| (Role::Input, path));
    [(Role::Model, &mut open.model), (Role::Output, &mut open.raw_dir)].into_iter().chain(inputs)
}

fn library_of(provider: &mut Option<OtherProvider>) -> Option<&mut PathBuf> {
    match provider {
        Some(OtherProvider::Library(path)) => Some(path),
        _ => None,
    }
}
