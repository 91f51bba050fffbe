//! What benchmark_app leaves in a folder: counters in up to three forms, a summary and an exec graph.

mod console;
mod counters;
mod csv;
mod exec_graph;
mod json;
mod profile;
mod summary;

use std::path::{Path, PathBuf};

use wmk_input::{Head, SkippedFiles};
use wmk_plugin_api::{Error, Result, Sink};

pub use self::console::recognises as is_console;
use self::counters::{Counters, Form};
use self::exec_graph::ExecGraph;
use self::summary::Summary;
use crate::files::{nothing_in, profile_name};

pub const FORMAT: &str = "benchmark_app";

type Reader = fn(&Path, &mut Folder) -> Result<()>;

fn reader_of(head: &Head) -> Option<Reader> {
    if json::recognises(head) {
        Some(|path, folder| json::read(path).map(|counters| folder.counters.push(counters)))
    } else if exec_graph::recognises(head) {
        Some(|path, folder| exec_graph::read(path).map(|graph| folder.graphs.push(graph)))
    } else if console::recognises(head) {
        Some(read_console)
    } else if summary::recognises(head) {
        Some(|path, folder| summary::read(path).map(|summary| folder.summaries.push(summary)))
    } else if csv::recognises(head) {
        Some(|path, folder| csv::read(path).map(|counters| folder.counters.push(counters)))
    } else {
        None
    }
}

fn read_console(path: &Path, folder: &mut Folder) -> Result<()> {
    let (counters, summary) = console::read(path)?;
    match counters {
        Some(counters) => folder.counters.push(Counters { summary: Some(summary), ..counters }),
        None => folder.summaries.push(summary),
    }
    Ok(())
}

pub fn recognises(head: &Head) -> bool {
    reader_of(head).is_some()
}

#[derive(Default)]
struct Folder {
    counters: Vec<Counters>,
    summaries: Vec<Summary>,
    graphs: Vec<ExecGraph>,
}

/// One run of benchmark_app.
struct Benchmark<'a> {
    counters: &'a Counters,
    summary: Summary,
    graph: Option<&'a ExecGraph>,
    sources: Vec<PathBuf>,
}

/// Returns how many profiles were sent.
pub fn import(files: &[&Path], skipped: &mut SkippedFiles, sink: &mut Sink) -> usize {
    let mut folder = Folder::default();
    for path in files {
        // Only a console is recognised beyond its head.
        skipped
            .ok_or_skip(Head::read(path).and_then(|head| reader_of(&head).unwrap_or(read_console)(path, &mut folder)));
    }
    folder.set_failed_runs_aside(skipped);
    folder.use_graphs_for_times();
    let benchmarks = folder.benchmarks();
    if benchmarks.is_empty() {
        let paths =
            folder.summaries.iter().map(|summary| &summary.path).chain(folder.graphs.iter().map(|graph| &graph.path));
        paths.for_each(|path| skipped.add(no_counters(path)));
    }
    let mut sent = 0;
    for benchmark in &benchmarks {
        let mut profile = profile::build(benchmark);
        if profile.operators.is_empty() {
            skipped.add(nothing_in(&benchmark.counters.path, "layer times", &benchmark.counters.losses));
            continue;
        }
        profile.name = profile_name(&benchmark.counters.path, benchmarks.len());
        sink.profile(profile);
        sent += 1;
    }
    sent
}

fn no_counters(path: &Path) -> Error {
    Error::empty(format!(
        "{}: it has no layer times\nRun benchmark_app with `-report_type detailed_counters`, and analyze its whole \
         report folder.",
        path.display()
    ))
}

impl Folder {
    fn set_failed_runs_aside(&mut self, skipped: &mut SkippedFiles) {
        self.summaries.retain(|summary| {
            let Some(error) = &summary.error else { return true };
            skipped.add(Error::empty(format!("{}: benchmark_app failed: {error}", summary.path.display())));
            false
        });
    }

    /// An exec graph has times too. They stand in where there is no report, and have the names that a console cuts.
    fn use_graphs_for_times(&mut self) {
        let from_graphs: Vec<_> = self.graphs.iter().filter_map(ExecGraph::counters).collect();
        let improves = |graph: &Counters| {
            self.counters.is_empty()
                || self.counters.iter().any(|other| other.form == Form::Console && other.repeats(graph))
        };
        let from_graphs: Vec<_> = from_graphs.into_iter().filter(improves).collect();
        self.counters.extend(from_graphs);
        self.counters.sort_by_key(|counters| counters.form);
    }

    fn benchmarks(&self) -> Vec<Benchmark<'_>> {
        // The sorted report has only the last request, which an average over several requests doesn't show.
        let has_several_requests = self.summaries.iter().any(|summary| summary.requests > Some(1));
        let mut benchmarks = Vec::<Benchmark>::new();
        for counters in &self.counters {
            let is_part = has_several_requests && counters.form == Form::Sorted && benchmarks.len() == 1;
            let known = benchmarks.iter().position(|known| is_part || counters.repeats(known.counters));
            let index = known.unwrap_or_else(|| {
                let graph = self.graphs.iter().find(|graph| graph.describes(counters));
                benchmarks.push(Benchmark { counters, summary: Summary::default(), graph, sources: Vec::new() });
                benchmarks.len() - 1
            });
            benchmarks[index].sources.push(counters.path.clone());
            counters.summary.iter().for_each(|summary| benchmarks[index].summary.fill_from(summary));
        }
        // Nothing in a summary says which counters it belongs to, so it is used only where there is no doubt.
        if let [only] = &mut benchmarks[..] {
            for summary in &self.summaries {
                if self.summaries.iter().all(|other| other.agrees_with(summary)) && only.summary.agrees_with(summary) {
                    only.summary.fill_from(summary);
                    only.sources.push(summary.path.clone());
                }
            }
        }
        for benchmark in &mut benchmarks {
            benchmark.sources.extend(benchmark.graph.map(|graph| graph.path.clone()));
            benchmark.sources.sort();
            benchmark.sources.dedup();
        }
        benchmarks
    }
}
