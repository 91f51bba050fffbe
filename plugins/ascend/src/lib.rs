//! The `wmk` plugin for Huawei Ascend captures, from torch_npu's profiler or from msprof.
//!
//! All of a job's files are one claim, so that one bad rank is a finding and not a failure. They are grouped
//! into ranks (`files`, `folders`), and each rank is read and sent before the next (`job`, `rank`).

mod communication;
mod counters;
mod database;
mod early;
mod files;
mod folders;
mod fused;
mod job;
mod lanes;
mod rank;
mod shapes;
mod statistics;
mod steps;
mod task_table;
mod tasks;
mod timeline;
mod trace_view;

use std::path::PathBuf;

use wmk_input::samples;
use wmk_plugin_api::{Claim, Error, Import, Imported, Plugin, Result, Sink};

use crate::files::{Content, File};
use crate::job::Job;

/// Reads step totals, tasks and communication, one profile a rank.
#[derive(Default)]
pub struct Ascend;

impl Plugin for Ascend {
    const MANIFEST: &str = include_str!("../plugin.json");
    const SAMPLES: &[(&str, &[u8])] = samples![
        "rank_ascend_pt/profiler_info_3.json",
        "rank_ascend_pt/ASCEND_PROFILER_OUTPUT/communication.json",
        "rank_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv",
        "rank_ascend_pt/ASCEND_PROFILER_OUTPUT/op_statistic.csv",
        "rank_ascend_pt/ASCEND_PROFILER_OUTPUT/step_trace_time.csv",
        "cluster_step_trace_time.csv",
        "trace_view.json"
    ];
    const SAMPLE_ANSWERS: &str = include_str!("../samples/answers.json");

    fn probe(&self, paths: &[PathBuf]) -> Result<Vec<Claim>> {
        let files: Vec<File> = paths.iter().filter_map(|path| File::recognise(path)).collect();
        let best = files.iter().map(|file| file.content).min().filter(|&content| content != Content::Info);
        let claim = |content: Content| Claim::new(content.format(), files.into_iter().map(|file| file.path).collect());
        Ok(best.map(claim).into_iter().collect())
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        let mut job = Job::new(request);
        let mut files = Vec::new();
        for path in &request.files {
            match File::recognise(path).or_else(|| File::recognise_database(path, &request.work_dir)) {
                Some(file) => files.push(file),
                None => job.skipped.add(Error::not_mine(format!("{}: not an Ascend capture", path.display()))),
            }
        }
        let (clusters, files): (Vec<File>, _) = files.into_iter().partition(|file| file.content == Content::Cluster);
        clusters.iter().for_each(|file| job.add_cluster(&file.path));
        for files in folders::ranks(files) {
            job.send_rank(&files, sink);
        }
        job.send_cluster_ranks(sink);

        if job.profiles == 0 && job.skipped.is_empty() {
            return Err(Error::empty(
                "the Ascend capture has no tasks, steps or collectives
Profile the NPU activity too.",
            ));
        }
        job.skipped.finish(job.profiles)
    }
}

wmk_plugin_api::export_plugin!(Ascend);
