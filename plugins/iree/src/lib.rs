//! The wmk plugin for IREE's profile bundles.
//!
//! [`bundle`] and [`export`] each turn a file into a stream of [`record::Record`]s, and [`import`] makes the profile.

mod bundle;
mod clock;
mod export;
mod files;
mod function;
mod import;
mod memory;
mod record;
mod survey;
#[cfg(test)]
mod tests;
mod timeline;

use std::path::PathBuf;

use wmk_input::{SkippedFiles, samples};
use wmk_plugin_api::{Claim, Error, Import, Imported, Plugin, Result, Sink};

/// Reads `.ireeprof` bundles and their JSONL export.
#[derive(Default)]
pub struct Iree;

impl Plugin for Iree {
    const MANIFEST: &str = include_str!("../plugin.json");

    const SAMPLES: &[(&str, &[u8])] = samples![
        "cpu/layer.ireeprof" => "layer.ireeprof",
        "export/layer.ireeperf.jsonl" => "layer.ireeperf.jsonl",
    ];

    const SAMPLE_ANSWERS: &str = include_str!("../samples/answers.json");

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        Ok(files::group(files).into_iter().map(|capture| Claim::new(capture.form.id(), capture.paths)).collect())
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        let captures = files::group(&request.files);
        let is_unread = |path: &&PathBuf| !captures.iter().any(|capture| capture.paths.contains(path));
        let not_mine =
            |path: &PathBuf| Error::not_mine(format!("{}: not an IREE bundle or its export", path.display()));
        let mut skipped = SkippedFiles::default();
        skipped.extend(request.files.iter().filter(is_unread).map(not_mine));
        let mut profiles = 0;
        for capture in &captures {
            match import::import(capture, request.attributes, sink) {
                Ok(()) => profiles += 1,
                Err(error) => {
                    sink.discard();
                    skipped.add(error);
                }
            }
        }
        skipped.finish(profiles)
    }
}

wmk_plugin_api::export_plugin!(Iree);
