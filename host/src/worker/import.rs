//! Imports captures and reduces them, so that only reduced data leaves the worker.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::reduce::{self, Reduced, Trains, Unwanted};
use wmk_analysis::render::trace;
use wmk_analysis::report::Source;
use wmk_plugin_api::{Capture, Import, Imported, Request, Rule};

use super::child::send;
use super::loader::Loaded;
use super::{Update, breach};
use crate::system::threads;

/// The events kept for the timelines of a task's first profiles. Later ones get fewer, to keep the report small.
const WINDOWS: [usize; 8] = [5000, 1500, 1500, 1500, 1500, 1500, 1500, 1500];
const LATER_WINDOW: usize = 400;
const MAX_PROFILES: usize = 100_000;
/// About 10 MB. A larger capture is reduced before the next is read, so that two are never in memory together.
const MOST_RECORDS_TO_OVERLAP: usize = 200_000;

#[derive(Serialize, Deserialize)]
pub struct ImportTask {
    pub readings: Vec<Reading>,
    pub event: Option<u64>,
    pub unwanted: Unwanted,
    /// The file to append trace events to.
    pub trace_part: Option<PathBuf>,
    /// How many profiles came before this task's.
    pub earlier_profiles: usize,
}

/// One claim to import.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    pub request: Import,
    /// The provider, if the files are from a live run.
    pub provider: Option<String>,
}

pub(super) fn run(plugin: &Loaded, task: ImportTask) -> Result<()> {
    let mut profiles = task.earlier_profiles;
    for reading in &task.readings {
        let _span = tracing::info_span!("import").entered();
        send(Update::Imported(import(plugin, reading, &task, &mut profiles)));
    }
    Ok(())
}

/// Sends a reading's profiles in order, and counts them in `profiles`. Where it has many small ones, such as a
/// cluster's ranks, each is reduced while the plugin reads the next.
fn import(plugin: &Loaded, reading: &Reading, task: &ImportTask, profiles: &mut usize) -> Result<Imported> {
    let (first, span) = (*profiles, &tracing::Span::current());
    let mut sent: Result<()> = Ok(());
    let request = Request::Import(reading.request.clone());
    let imported = std::thread::scope(|scope| {
        let mut under_way = None;
        let imported = plugin.ask_for_captures(request, |mut capture, mut trains| {
            if let Some(previous) = under_way.take() {
                sent = threads::join(previous);
            }
            if sent.is_err() {
                return;
            }
            let (index, is_small) = (*profiles, records(&capture) + trains.spans() <= MOST_RECORDS_TO_OVERLAP);
            *profiles += 1;
            let mut reduce_and_send = move || {
                // The capture is freed only after the sending, while the parent reads.
                let reduced = span.in_scope(|| take(&mut capture, &mut trains, reading, task, index))?;
                send(Update::Profile(reduced.into()));
                threads::drop_aside(std::mem::take(&mut capture.profile));
                Ok(())
            };
            match is_small && index > first {
                true => under_way = Some(scope.spawn(reduce_and_send)),
                false => sent = reduce_and_send(),
            }
        });
        if let Some(last) = under_way {
            sent = threads::join(last);
        }
        imported
    })?;
    sent?;
    if *profiles == first { Err(empty(&reading.request.files)) } else { Ok(imported) }
}

fn records(Capture { events, .. }: &Capture) -> usize {
    events.spans.len() + events.samples.len() + events.attributes.len() + events.counters.len()
}

fn take(
    capture: &mut Capture,
    trains: &mut Trains,
    reading: &Reading,
    task: &ImportTask,
    index: usize,
) -> Result<Reduced> {
    if index >= MAX_PROFILES {
        return Err(Error::usage(format!(
            "the captures hold more than {MAX_PROFILES} profiles; analyse fewer at once"
        )));
    }
    if task.trace_part.is_some() {
        trains.unfold(capture);
    }
    let violations = tracing::info_span!("validate").in_scope(|| trains.settle(capture));
    if let Some(fatal) = violations.iter().find(|violation| violation.rule.is_fatal()) {
        return Err(match fatal.rule {
            Rule::NotEmpty => empty(&reading.request.files),
            _ => breach(format!("its profile is not valid: {}", fatal.detail)),
        });
    }

    let (profile, request) = (&capture.profile, &reading.request);
    let files = if profile.sources.is_empty() { &request.files } else { &profile.sources };
    let source = Source {
        format: profile.format.clone(),
        name: profile.name.clone(),
        files: files.clone(),
        warmup: request.warmup,
        clock_mhz: request.clock_mhz,
    };
    let label = reading.provider.clone().or(profile.name.clone()).unwrap_or_else(|| name_of(files));
    if let Some(part) = &task.trace_part {
        let _span = tracing::info_span!("write trace").entered();
        append_trace(part, capture, index, &label).map_err(|error| Error::unwritable(part, error))?;
    }

    let options = reduce::Options {
        warmup: request.warmup,
        live: reading.provider.is_some(),
        window: WINDOWS.get(index).copied().unwrap_or(LATER_WINDOW),
        event: task.event,
        unwanted: task.unwanted,
    };
    let mut reduced = tracing::info_span!("reduce").in_scope(|| reduce::reduce(capture, trains, &options));
    reduced.profile.label = label;
    reduced.profile.source = Some(source);
    reduced.profile.findings.extend(violations.iter().map(|violation| {
        let message =
            format!("The capture contradicts itself in {} places, such as: {}", violation.count, violation.detail);
        codes::INCONSISTENT_CAPTURE.raise(message, "Treat self times and the budget as approximate.")
    }));
    Ok(reduced)
}

fn append_trace(part: &Path, capture: &Capture, index: usize, label: &str) -> std::io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, File::options().append(true).create(true).open(part)?);
    trace::write_part(&mut out, capture, index as u32 + 1, label)?;
    out.flush()
}

/// One file's name, or that of the folder that holds them all.
fn name_of(files: &[PathBuf]) -> String {
    let shared =
        files.first().and_then(|first| first.ancestors().find(|at| files.iter().all(|file| file.starts_with(at))));
    shared.and_then(Path::file_name).map_or_else(|| "capture".to_owned(), |name| name.to_string_lossy().into_owned())
}

fn empty(files: &[PathBuf]) -> Error {
    Error::failed(format!("importing {} gave no operators, step totals or scopes", name_of(files)))
        .advise("profiling was probably off, or ended before anything ran; capture it again")
}
