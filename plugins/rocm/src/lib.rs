//! The `wmk` plugin for AMD ROCm captures.
//!
//! Each format's reader gives a `Trace` for each process. Traces of one process are joined (`join`), and then
//! become a profile (`timeline`). MIGraphX's report has no timeline, and goes straight to a profile.

mod csv;
mod files;
mod join;
mod json;
mod legacy;
mod legacy_json;
mod memory;
mod migraphx;
mod rocpd;
mod rpd;
mod stats;
mod timeline;
mod trace;

use std::path::{Path, PathBuf};

use wmk_input::sqlite::Database;
use wmk_input::{SkippedFiles, samples};
use wmk_plugin_api::{Claim, Error, Import, Imported, Plugin, Result, Sink};

use crate::files::Format;
use crate::trace::Trace;

/// Reads what rocprofv3, rocprof, rocmProfileData and MIGraphX write.
#[derive(Default)]
pub struct Rocm;

impl Plugin for Rocm {
    const MANIFEST: &str = include_str!("../plugin.json");
    const SAMPLES: &[(&str, &[u8])] = samples![
        "rocprofv3/70_hip_api_trace.csv",
        "rocprofv3/70_kernel_trace.csv",
        "rocprofv3/70_memory_allocation_trace.csv",
        "rocprofv3/70_memory_copy_trace.csv",
        "rocprofv3.json",
        "rocprof/results.csv",
        "rocprof/results.stats.csv",
        "rocprof.json",
        "migraphx.txt"
    ];
    const SAMPLE_ANSWERS: &str = include_str!("../samples/answers.json");

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        Ok(files::claims(files))
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        let mut files: Vec<_> =
            request.files.iter().map(|path| (Format::of_chosen(path, &request.work_dir), path)).collect();
        files.sort_by_key(|(format, _)| format.as_ref().ok().copied());
        // Tables of API calls alone were never meant to hold kernels, so their absence is no fault there.
        let is_of_calls = |format| matches!(format, Format::Csv(csv::Content::Calls) | Format::Agents | Format::Stats);
        let expects_kernels = !files.iter().filter_map(|(format, _)| format.as_ref().ok().copied()).all(is_of_calls);
        let (mut traces, mut skipped, mut profiles) = (Vec::new(), SkippedFiles::default(), 0);
        for (format, path) in files {
            let outcome = format.and_then(|format| match format {
                Format::Migraphx => migraphx::read(path).map(|reports| {
                    profiles += reports.len();
                    reports.into_iter().for_each(|report| sink.profile(report));
                }),
                _ => read(format, path, request).map(|read| read.into_iter().for_each(|t| join::add(&mut traces, t))),
            });
            skipped.extend(outcome.err());
        }
        for trace in traces {
            if trace.is_empty() || expects_kernels && trace.is_host_only() {
                skipped.add(trace.why_empty());
            } else {
                timeline::send(trace, sink);
                profiles += 1;
            }
        }
        skipped.finish(profiles)
    }
}

fn read(format: Format, path: &Path, request: &Import) -> Result<Vec<Trace>> {
    let blank = Trace::new(format, path, request.attributes);
    let database = || Database::open(path, &request.work_dir);
    match format {
        Format::Rocpd => rocpd::read(&database()?, &blank),
        Format::Json => json::read(path, &blank),
        Format::Rpd => rpd::read(&database()?, blank).map(|trace| vec![trace]),
        Format::LegacyDatabase => legacy::read_database(&database()?, blank).map(|trace| vec![trace]),
        Format::LegacyCsv => legacy::read_csv(path, blank).map(|trace| vec![trace]),
        Format::LegacyJson => legacy_json::read(path, blank).map(|trace| vec![trace]),
        Format::Csv(table) => csv::read(path, table, &blank),
        Format::Stats => stats::read(path, blank).map(|trace| vec![trace]),
        Format::Agents => csv::read_agents(path, blank).map(|trace| vec![trace]),
        Format::Analysis | Format::Migraphx => Err(Error::needs_conversion(format!(
            "{}: this is an analysis by rocprof-compute, not a trace\nCapture one with `rocprofv3 --kernel-trace -- PROGRAM`.",
            path.display()
        ))),
    }
}

wmk_plugin_api::export_plugin!(Rocm);
