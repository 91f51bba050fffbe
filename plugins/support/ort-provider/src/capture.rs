//! Reads ONNX Runtime's profiles. They don't say what a provider ran on, so a live run leaves a note beside its own:
//!
//! ```text
//! {"wmk_plugin": "webgpu", "provider": "WebGpuExecutionProvider", "device": {"kind": "emulator", "emulated": true}}
//! ```

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wmk_input::{Head, SkippedFiles, Source, json};
use wmk_ort_session::PROFILE_FILE;
use wmk_ort_trace::{FORMAT, Trace};
use wmk_plugin_api::{Claim, Device, Error, Import, Imported, Result, Sink};

const NOTE_FILE: &str = "ort_device.json";

#[derive(Serialize, Deserialize)]
struct Note {
    wmk_plugin: String,
    provider: String,
    device: Device,
}

pub(crate) fn write_note(raw_dir: &Path, plugin: &str, provider: &str, device: &Device) -> Result<()> {
    let path = raw_dir.join(NOTE_FILE);
    let note = Note { wmk_plugin: plugin.to_owned(), provider: provider.to_owned(), device: device.clone() };
    let written = std::fs::File::create(&path).and_then(|file| Ok(serde_json::to_writer(file, &note)?));
    written.map_err(|error| Error::failed(format!("cannot write {}: {error}", path.display())))
}

fn is_note(path: &Path) -> bool {
    path.ends_with(NOTE_FILE)
}

/// Each profile with its note. Any plugin can read them, and the one called `plugin` comes first for its own.
pub fn claim_runs(files: &[PathBuf], plugin: &str) -> Vec<Claim> {
    let claim = |note: &PathBuf| {
        let profile = Some(note.with_file_name(PROFILE_FILE)).filter(|profile| files.contains(profile))?;
        let head = Head::read(note).ok().filter(|head| head.contains("\"wmk_plugin\""))?;
        let mut claim = Claim::new(FORMAT, vec![profile, note.clone()]);
        if !head.contains(&format!("\"{plugin}\"")) {
            claim.priority = Claim::GENERIC + 1;
        }
        Some(claim)
    };
    files.iter().filter(|path| is_note(path)).filter_map(claim).collect()
}

/// Reads a claim of profiles, with a note or without.
pub fn import(request: &Import, sink: &mut Sink) -> Result<Imported> {
    let (notes, profiles): (Vec<_>, Vec<_>) = request.files.iter().cloned().partition(|path| is_note(path));
    // Without its note, an emulator's times would pass for a GPU's.
    let note: Option<Note> = notes.first().map(|path| json::read(Source::open(path)?)).transpose()?;
    let mut skipped = SkippedFiles::default();
    let traces = Trace::read_all(&profiles, &mut skipped, sink);
    let count = traces.len();
    for mut trace in traces {
        trace.leave_replays_out_of_averages(request.warmup);
        if let Some(note) = &note {
            trace.set_device(&note.provider, note.device.clone());
            trace.profile.sources.extend(notes.first().cloned());
        }
        trace.send(sink);
    }
    skipped.finish(count)
}
