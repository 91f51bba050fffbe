//! The `wmk` plugin for the traces of PyTorch's profiler, Kineto.
//!
//! A file is streamed into a compact `recording`. `nesting` then finds the parent and the module of each host event,
//! `launches` ties each kernel to the operator that launched it, and `timeline` sends the profile. On the way,
//! `compiling`, `lost` and `streams` take out what would mislead, and `idle` finds what the GPU waited for.

mod collectives;
mod compiling;
mod explanations;
mod findings;
mod header;
mod idle;
mod interner;
mod launches;
mod lost;
mod memory;
mod modules;
mod nesting;
mod operators;
mod recording;
mod steps;
mod streams;
mod timeline;

use std::path::{Path, PathBuf};

use wmk_input::{Head, SkippedFiles, samples};
use wmk_plugin_api::{Claim, Error, Import, Imported, Plugin, Profile, Result, Sink};
use wmk_trace_event::Document;

use crate::recording::Recording;

const FORMAT: &str = "kineto";

/// Reads what `torch.profiler` exports, one profile for each file.
#[derive(Default)]
pub struct Pytorch;

impl Plugin for Pytorch {
    const MANIFEST: &str = include_str!("../plugin.json");
    const SAMPLES: &[(&str, &[u8])] = samples!["cpu.json", "gpu.json", "ranks/rank0.json", "ranks/rank1.json"];
    const SAMPLE_ANSWERS: &str = include_str!("../samples/answers.json");

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        Ok(files.iter().filter(|path| is_trace(path)).map(|path| Claim::new(FORMAT, vec![path.clone()])).collect())
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        let mut skipped = SkippedFiles::default();
        let import = |path: &PathBuf| skipped.ok_or_skip(import_file(path, request.attributes, sink));
        let profiles = request.files.iter().filter_map(import).count();
        skipped.finish(profiles)
    }
}

wmk_plugin_api::export_plugin!(Pytorch);

/// Goes by keys that only Kineto writes, since torch_npu's traces have the same categories.
fn is_trace(path: &Path) -> bool {
    let Ok(head) = Head::read(path) else { return false };
    let has = |key: &str| head.contains(&format!("\"{key}\""));
    let has_header = has("schemaVersion") && (has("deviceProperties") || has("traceEvents"));
    let has_events = has("ph") && ["External id", "Python id", "Ev Idx"].into_iter().any(has);
    // A program's own metadata can fill the head. This is how `tensorboard_trace_handler` names its files.
    let is_named = path.file_name().is_some_and(|name| name.to_string_lossy().contains(".pt.trace.json"));
    is_named || (head.is_json() && (has_header || has_events))
}

fn import_file(path: &Path, with_details: bool, sink: &mut Sink) -> Result<()> {
    let mut recording = Recording::new(with_details);
    let document = wmk_trace_event::read(path, header::KEYS, |event| recording.add(event))?;
    if !recording.has_operators() {
        return Err(why_empty(path, &document));
    }
    let mut profile = Profile::new(FORMAT, vec![path.to_owned()]);
    document.losses.report(&mut profile.health, &mut profile.findings);
    header::describe(&document.header, &recording, &mut profile);
    // The recording is dropped here, since the host analyses a profile as it arrives and can use the memory.
    timeline::send(recording, header::lists_gpus(&document.header), &mut profile, sink);
    sink.profile(profile);
    Ok(())
}

fn why_empty(path: &Path, document: &Document) -> Error {
    let path = path.display();
    match document.losses.cause() {
        Some(cause) => {
            Error::broken(format!("{path}: no operator or kernel can be read: {cause}\nExport the trace again."))
        }
        None => Error::empty(format!(
            "{path}: the trace has no operators or kernels\nRun the model inside `torch.profiler.profile`. With a \
             schedule, call `step()` often enough to get past its waiting and warm-up steps."
        )),
    }
}
