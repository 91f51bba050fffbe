//! Telling the formats apart, and handing each folder's files to the reader of their format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_input::{Head, SkippedFiles};
use wmk_plugin_api::{Claim, Error, Import, Imported, Result, Sink};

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
    let mut skipped = SkippedFiles::default();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for path in &request.files {
        let format = Head::read(path).and_then(|head| {
            format_of(&head).or_else(|| Head::find_anywhere(path, console_format)).ok_or_else(|| not_mine(path))
        });
        if let Some(format) = skipped.ok_or_skip(format) {
            groups.entry((path.parent(), format)).or_default().push(path.as_path());
        }
    }
    let mut profiles = 0;
    for ((_, format), files) in groups {
        profiles += match format {
            benchmark::FORMAT => benchmark::import(&files, &mut skipped, sink),
            npu::FORMAT => npu::import(&files, request.attributes, &mut skipped, sink),
            vtune::FORMAT => vtune::import(&files, &mut skipped, sink),
            _ => {
                files.iter().filter_map(|path| skipped.ok_or_skip(readings::import(path, request.warmup, sink))).count()
            }
        };
    }
    skipped.finish(profiles)
}

fn not_mine(path: &Path) -> Error {
    Error::not_mine(format!("{}: not a benchmark_app report, an NPU trace or a VTune report", path.display()))
}

/// Tells a profile from the others of its folder, where there are any.
pub fn profile_name(path: &Path, profiles: usize) -> Option<String> {
    path.file_name().filter(|_| profiles > 1).map(|name| name.to_string_lossy().into_owned())
}

/// The error for a file that was recognised, but has no usable `what`.
pub fn nothing_in(path: &Path, what: &str, losses: &wmk_input::Losses) -> Error {
    match losses.cause() {
        Some(cause) => Error::broken(format!("{}: no {what} can be read: {cause}", path.display())),
        None => Error::empty(format!("{}: it has no {what}\nCapture again while the model runs.", path.display())),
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
