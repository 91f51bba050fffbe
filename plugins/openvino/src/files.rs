//! Telling the formats apart, and handing each folder's files to the reader of their format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_input::Head;
use wmk_plugin_api::{Claim, Error, Finding, Import, Imported, Result, Sink};

use crate::{benchmark, npu, readings, vtune};

fn format_of(head: &Head) -> Option<&'static str> {
    if readings::recognises(head) {
        Some(readings::FORMAT)
    } else if npu::recognises(head) {
        Some(npu::FORMAT)
    } else if benchmark::recognises(head) {
        Some(benchmark::FORMAT)
    } else {
        vtune::recognises(head).then_some(vtune::FORMAT)
    }
}

fn console_format(head: &Head) -> Option<&'static str> {
    benchmark::is_console(head).then_some(benchmark::FORMAT)
}

/// One claim for each format in each folder. Whether two files hold the same data shows only once they are read.
pub fn claims(files: &[PathBuf]) -> Vec<Claim> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for path in files {
        let Ok(head) = Head::read(path) else { continue };
        if let Some(format) = format_of(&head).or_else(|| head.find_later(path, console_format)) {
            groups.entry((path.parent(), format)).or_default().push(path.clone());
        }
    }
    groups.into_iter().map(|((_, format), files)| Claim::new(format, files)).collect()
}

pub fn import(request: &Import, sink: &mut Sink) -> Result<Imported> {
    let mut failures = Failures::default();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for path in &request.files {
        let format = Head::read(path).and_then(|head| {
            format_of(&head).or_else(|| Head::find_anywhere(path, console_format)).ok_or_else(|| not_mine(path))
        });
        if let Some(format) = failures.note(format) {
            groups.entry((path.parent(), format)).or_default().push(path.as_path());
        }
    }
    let mut profiles = 0;
    for ((_, format), files) in groups {
        profiles += match format {
            benchmark::FORMAT => benchmark::import(&files, &mut failures, sink),
            npu::FORMAT => npu::import(&files, request.attributes, &mut failures, sink),
            vtune::FORMAT => vtune::import(&files, &mut failures, sink),
            _ => files.iter().filter_map(|path| failures.note(readings::import(path, request.warmup, sink))).count(),
        };
    }
    if profiles == 0 {
        return Err(failures.0.into_iter().next().unwrap_or_else(|| Error::not_mine("no files were given")));
    }
    let mut imported = Imported::default();
    let skipped =
        |error: Error| Finding::warning("skipped_file", error.message, "The other files were read without it.");
    imported.findings = failures.0.into_iter().map(skipped).collect();
    Ok(imported)
}

fn not_mine(path: &Path) -> Error {
    Error::not_mine(format!("{}: not a benchmark_app report, an NPU trace or a VTune report", path.display()))
}

/// Files that gave nothing. The first is the error if no file gives a profile; otherwise each is a finding.
#[derive(Default)]
pub struct Failures(Vec<Error>);

impl Failures {
    pub fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(error)).ok()
    }

    pub fn add(&mut self, error: Error) {
        self.0.push(error);
    }
}

/// Tells a profile from the others of its folder, where there are any.
pub fn profile_name(path: &Path, profiles: usize) -> Option<String> {
    path.file_name().filter(|_| profiles > 1).map(|name| name.to_string_lossy().into_owned())
}

/// The error for a file that was recognised, but has no usable `what`.
pub fn nothing_in(path: &Path, what: &str, losses: &wmk_input::Losses) -> Error {
    match losses.cause() {
        Some(cause) => Error::broken(format!("{}: no {what} can be read: {cause}", path.display())),
        None => Error::empty(format!("{}: it has no {what}; capture again while the model runs", path.display())),
    }
}

/// A duration that the profile can hold.
pub fn in_range(nanos: Option<u64>) -> Option<u64> {
    nanos.filter(|&nanos| nanos <= wmk_plugin_api::MAX_DURATION.cast_unsigned())
}

/// A column or field name without its case, spaces and punctuation.
pub fn key(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
