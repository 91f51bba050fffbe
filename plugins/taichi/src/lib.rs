//! Reads what Taichi's two profilers print. This is the plugin to copy when you write your own.
//!
//! A plugin does three things: it describes itself in `plugin.json`, claims files in `probe`, and turns a claim into
//! profiles in `import`. Ranking, shares and rendering are the host's work.

mod kernels;
mod scopes;

use std::path::{Path, PathBuf};

use wmk_input::{Head, Lines, SkippedFiles, samples, strip_ansi};
use wmk_plugin_api::{Claim, Error, Import, Imported, Plugin, Result, Sink};

use crate::kernels::Tables;
use crate::scopes::Threads;

/// The plugin. It keeps nothing between calls.
#[derive(Default)]
pub struct Taichi;

impl Plugin for Taichi {
    const MANIFEST: &str = include_str!("../plugin.json");

    const SAMPLES: &[(&str, &[u8])] = samples![
        "scopes/output.txt" => "scopes.txt",
        "count/output.txt" => "count.txt",
        "trace/output.txt" => "trace.txt",
    ];

    const SAMPLE_ANSWERS: &str = include_str!("../samples/answers.json");

    /// Each file is a capture by itself, so each gets a claim of its own.
    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        Ok(files.iter().filter_map(|path| Some(Claim::new(format_of(path)?, vec![path.clone()]))).collect())
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        let mut skipped = SkippedFiles::default();
        let read = request.files.iter().filter_map(|path| skipped.ok_or_skip(import_file(path, sink))).count();
        skipped.finish(read)
    }
}

wmk_plugin_api::export_plugin!(Taichi);

/// Goes by content, since a redirected console can have any name.
fn format_of(path: &Path) -> Option<&'static str> {
    let head = Head::read(path).ok()?;
    // The program's own output may push the profile beyond the head.
    let format = format_in(&head).or_else(|| head.find_later(path, format_in));
    format.or(head.contains("[Taichi] Starting on arch=").then_some(kernels::FORMAT))
}

fn format_in(head: &Head) -> Option<&'static str> {
    head.text().lines().find_map(|line| {
        let line = strip_ansi(line);
        let scopes = scopes::recognises(&line).then_some(scopes::FORMAT);
        scopes.or(kernels::recognises(&line).then_some(kernels::FORMAT))
    })
}

/// A program may print both profilers' output, so both readers see every line.
fn import_file(path: &Path, sink: &mut Sink) -> Result<()> {
    let (mut threads, mut tables) = (Threads::new(path), Tables::new(path));
    let mut lines = Lines::open(path)?;
    while let Some(line) = lines.next_line()? {
        let text = line.plain();
        threads.read(&text, line.number);
        tables.read(&text, line.number);
    }
    let is_ours = threads.has_any() || tables.has_any();
    let cause = threads.cause().or(tables.cause());
    if threads.send(sink) + tables.send(sink) > 0 {
        return Ok(());
    }
    let path = path.display();
    Err(match cause {
        Some(cause) => Error::broken(format!("{path}: no scope or kernel can be read, since {cause}")),
        None if is_ours => Error::empty(format!(
            "{path}: the profiler recorded no scope and no kernel\nPrint it after a kernel has run, and before clearing it."
        )),
        None => Error::not_mine(format!(
            "{path} holds no Taichi profile\nCall `ti.init(kernel_profiler=True)` and \
             `ti.profiler.print_kernel_profiler_info()`, and save standard output."
        )),
    })
}

/// A time as Taichi prints it, in nanoseconds. `None` unless it is in the range that a profile allows.
fn nanos(number: &str, unit: &str) -> Option<f64> {
    let scale = match unit {
        "ns" => 1.0,
        "us" => 1e3,
        "ms" => 1e6,
        "s" => 1e9,
        "m" => 60e9,
        "h" => 3600e9,
        _ => return None,
    };
    let time = number.parse::<f64>().ok()? * scale;
    (0.0..=wmk_plugin_api::MAX_DURATION as f64).contains(&time).then_some(time)
}
