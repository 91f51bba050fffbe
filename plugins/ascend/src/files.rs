//! Which files are Ascend's.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use rustc_hash::FxBuildHasher;
use wmk_input::sqlite::Database;
use wmk_input::{Head, Source};

use crate::{statistics, steps, task_table, trace_view};

/// What a file holds, in order of preference where two hold the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    KernelDetails,
    OpSummary,
    ProfilerDatabase,
    Statistics,
    Timeline,
    Steps,
    Communication,
    AnalysisDatabase,
    CommunicationStatistics,
    Cluster,
    Info,
}

impl Content {
    /// Its id in the manifest.
    pub fn format(self) -> &'static str {
        match self {
            Self::KernelDetails | Self::OpSummary => "tasks",
            Self::ProfilerDatabase => "profiler-db",
            Self::Statistics | Self::CommunicationStatistics => "op-statistic",
            Self::Timeline => "trace-view",
            Self::Steps | Self::Cluster | Self::Info => "step-trace",
            Self::Communication => "communication",
            Self::AnalysisDatabase => "analysis-db",
        }
    }
}

pub struct File {
    pub path: PathBuf,
    pub content: Content,
    /// A hash of its first bytes, by which two copies of a file are recognised.
    pub fingerprint: u64,
}

impl File {
    /// Goes by content. A file that has one of the vendor's names but is empty or damaged is taken too, so that
    /// the report can say what is wrong with it.
    pub fn recognise(path: &Path) -> Option<Self> {
        let head = Head::read(path).ok();
        let content = head.as_ref().and_then(|head| by_content(path, head)).or_else(|| by_name(path))?;
        let fingerprint = FxBuildHasher.hash_one(head.as_ref().map(Head::bytes));
        Some(Self { path: path.to_owned(), content, fingerprint })
    }

    /// For a file that the user chose: unpacks all of a gzipped database whose tables a probe couldn't see.
    pub fn recognise_database(path: &Path, work_folder: &Path) -> Option<Self> {
        let head = Head::read(path).ok().filter(Head::is_sqlite)?;
        let content = by_tables(&Database::open(path, work_folder).ok()?)?;
        Some(Self { path: path.to_owned(), content, fingerprint: FxBuildHasher.hash_one(Some(head.bytes())) })
    }
}

fn by_tables(database: &Database) -> Option<Content> {
    let is_analysis = database.has_table("StepTraceTime") || database.has_table("CommAnalyzerTime");
    let is_profiler = database.has_table("STRING_IDS") && database.has_table("TASK");
    is_profiler.then_some(Content::ProfilerDatabase).or(is_analysis.then_some(Content::AnalysisDatabase))
}

fn by_content(path: &Path, head: &Head) -> Option<Content> {
    if head.is_sqlite() {
        // The profiler creates tables as it goes, so in a gzipped file their list can be out of a probe's reach.
        let is_ours = ["ascend_pytorch_profiler", "msprof_"].iter().any(|start| is_named(path, start, ".db"))
            || head.bytes().windows(10).any(|text| text == b"STRING_IDS");
        let is_packed = || Source::open(path).is_ok_and(|source| source.plain_from().is_none());
        let content = Database::probe(path).ok().and_then(|database| by_tables(&database));
        return content.or_else(|| (is_ours && is_packed()).then_some(Content::ProfilerDatabase));
    }
    if head.is_json() {
        if head.contains("\"Communication Time Info\"") || head.contains("\"Communication Bandwidth Info\"") {
            return Some(Content::Communication);
        }
        let is_msprof =
            is_named(path, "msprof_", ".json") && !is_named(path, "msprof_tx", ".json") && head.contains("\"ph\"");
        if is_msprof || trace_view::is_trace(head) {
            return Some(Content::Timeline);
        }
        let is_info = head.contains("\"common_config\"") && head.contains("\"experimental_config\"");
        return (is_info || head.contains("\"rank_id\"") && is_named(path, "profiler_info", ".json"))
            .then_some(Content::Info);
    }
    // Some of a table's columns are enough here; its reader names any that it misses.
    let signs: [(Content, &[&[&str]]); 8] = [
        (Content::OpSummary, &[&["Op Name"], &["Task Duration(us)", "Task Start Time(us)"]]),
        (Content::KernelDetails, &[&["Accelerator Core"], &["Duration(us)", "Start Time(us)"]]),
        (
            Content::KernelDetails,
            &[task_table::NAME, task_table::DURATION, &["Input Shapes", "Block Dim", "Stream ID"], task_table::START],
        ),
        (Content::Statistics, &[statistics::TYPE, &["Core Type", "Ratio(%)"], &["Count", "Total Time(us)"]]),
        (Content::Statistics, &[&["Core Type"], &["Total Time(us)"]]),
        (Content::Cluster, &[steps::COMMUNICATION, &["Type"], &["Index"]]),
        (Content::Steps, &[steps::COMMUNICATION, &["Computing", "Free"]]),
        (Content::Steps, &[&["Computing"], &["Free"], &["Step", "Stage", "Overlapped"]]),
    ];
    let content = signs.into_iter().find_map(|(content, columns)| head.has_columns(columns).then_some(content))?;
    let lists_collectives = content == Content::Statistics
        && !head.has_columns(&[&["Core Type"]])
        // An `op_statistic.csv` that has lost that column has the same header.
        && (head.contains("hcom_") || head.contains("Hcom") || by_name(path) == Some(Content::CommunicationStatistics));
    Some(if lists_collectives { Content::CommunicationStatistics } else { content })
}

fn by_name(path: &Path) -> Option<Content> {
    let tables = [
        ("kernel_details", Content::KernelDetails),
        ("op_summary", Content::OpSummary),
        ("op_statistic", Content::Statistics),
        ("communication_statistic", Content::CommunicationStatistics),
        ("hccl_statistic", Content::CommunicationStatistics),
        ("step_trace_time", Content::Steps),
        ("cluster_step_trace_time", Content::Cluster),
    ];
    let table = tables.into_iter().find_map(|(name, content)| is_named(path, name, ".csv").then_some(content));
    // These names are too common to mean anything outside the vendor's folder.
    let others = [
        ("ascend_pytorch_profiler", ".db", Content::ProfilerDatabase),
        ("trace_view", ".json", Content::Timeline),
        ("analysis", ".db", Content::AnalysisDatabase),
        ("communication.", "json", Content::Communication),
    ];
    let is_in_output = path.parent().is_some_and(|folder| folder.ends_with(crate::folders::TORCH_OUTPUT));
    let mut others = others.into_iter().filter(|_| is_in_output);
    table.or_else(|| others.find_map(|(name, ending, content)| is_named(path, name, ending).then_some(content)))
}

fn is_named(path: &Path, start: &str, ending: &str) -> bool {
    let name = file_name(path);
    name.starts_with(start) && name.trim_end_matches(".gz").ends_with(ending)
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}
