//! Which files are ROCm's, and which of them may belong together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_input::Head;
use wmk_input::sqlite::Database;
use wmk_plugin_api::{Claim, Error, Result};

use crate::{csv, legacy, legacy_json, migraphx, rocpd, stats};

/// In order of preference, where two files hold the same data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Rocpd,
    Json,
    Rpd,
    LegacyDatabase,
    LegacyCsv,
    LegacyJson,
    Csv(csv::Content),
    Stats,
    Agents,
    Migraphx,
    Analysis,
}

impl Format {
    /// Tells a file's format from its content.
    pub fn of(path: &Path) -> Result<Self> {
        let head = Head::read(path)?;
        let format = if head.is_sqlite() { Self::of_database(path, &head)? } else { Self::of_text(&head) };
        let format = format.or_else(|| head.find_later(path, Self::of_console));
        format.ok_or_else(|| Error::not_mine(format!("{}: not in any format of the rocm plugin", path.display())))
    }

    /// As [`Self::of`], but looks through the whole file before giving up.
    pub fn of_chosen(path: &Path, work_folder: &Path) -> Result<Self> {
        Self::of(path).or_else(|error| match Head::read(path)?.is_sqlite() {
            true => Self::of_tables(&Database::open(path, work_folder)?).ok_or(error),
            false => Head::find_anywhere(path, Self::of_console).ok_or(error),
        })
    }

    fn of_console(head: &Head) -> Option<Self> {
        migraphx::is_report(head).then_some(Self::Migraphx)
    }

    fn of_database(path: &Path, head: &Head) -> Result<Option<Self>> {
        match Database::probe(path) {
            Ok(database) => Ok(Self::of_tables(&database)),
            // Claimed all the same, so that the import says what is wrong with it.
            Err(_) if head.bytes().windows(6).any(|text| text == b"rocpd_") => Ok(Some(Self::Rocpd)),
            Err(error) => Err(error),
        }
    }

    fn of_tables(database: &Database) -> Option<Self> {
        let signs = [
            (Self::Rocpd, rocpd::suffixes(database).next().is_some()),
            (Self::Rpd, database.has_table("rocpd_op")),
            (Self::LegacyDatabase, legacy::is_database(database)),
            (Self::Analysis, database.has_table("compute_kernel")),
        ];
        signs.into_iter().find_map(|(format, found)| found.then_some(format))
    }

    fn of_text(head: &Head) -> Option<Self> {
        if head.contains("\"rocprofiler-sdk-tool\"") && head.is_json() {
            return Some(Self::Json);
        }
        if head.is_json() && !migraphx::is_report(head) {
            return legacy_json::is_trace(head).then_some(Self::LegacyJson);
        }
        // rocprof-compute writes the legacy table, a column for each counter, under rocprofv3's names.
        if head.has_columns(&[&["Dispatch_ID"], &["GPU_ID"], &["Kernel_Name"]])
            && !head.has_columns(&[&["Counter_Name"]])
        {
            return Some(Self::LegacyCsv);
        }
        let tables = csv::Content::ALL.map(|content| (Self::Csv(content), content.columns()));
        let others = [(Self::Stats, stats::COLUMNS), (Self::Agents, csv::AGENT_COLUMNS)];
        // A table that has lost a column is still recognised, so that its reader can name the column.
        let partial: [(Self, &[&[&str]]); 4] = [
            (Self::LegacyCsv, &[&["gpu-id", "KernelName"], &["queue-index", "BeginNs"]]),
            (Self::Csv(csv::Content::Counters), &[&["Counter_Name", "Counter_Value"], &["Dispatch_Id"]]),
            (Self::Csv(csv::Content::Kernels), &[&["Kernel_Id", "Kernel_Name"], &["Queue_Id"], &["Agent_Id"]]),
            (Self::Stats, &[&["TotalDurationNs", "Calls"], &["AverageNs"]]),
        ];
        let mut tables = [(Self::LegacyCsv, legacy::COLUMNS)].into_iter().chain(tables).chain(others).chain(partial);
        let table = tables.find_map(|(format, columns)| head.has_columns(columns).then_some(format));
        table.or_else(|| Self::of_console(head))
    }

    /// Its id in the manifest.
    pub fn id(self) -> &'static str {
        match self {
            Self::Rocpd | Self::Analysis => "rocpd",
            Self::Json => "rocprofv3-json",
            Self::Rpd => "rpd",
            Self::LegacyDatabase | Self::LegacyCsv | Self::LegacyJson => "rocprof",
            Self::Csv(_) | Self::Agents => "rocprofv3-csv",
            Self::Stats => "rocprof-stats",
            Self::Migraphx => "migraphx-perf",
        }
    }
}

/// One claim for each folder and prefix. That only keeps the processes of a large job apart, so that one is in
/// memory at a time; within a claim, content decides what is joined.
pub fn claims(files: &[PathBuf]) -> Vec<Claim> {
    let mut folders: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for path in files {
        let Ok(format) = Format::of(path) else { continue };
        folders.entry(path.parent()).or_default().entry(prefix(path)).or_default().push((format, path.clone()));
    }
    let groups = folders.into_values().flat_map(|prefixes| {
        let is_one_process = prefixes.keys().flatten().count() <= 1;
        let groups: Vec<_> = prefixes.into_values().collect();
        if is_one_process { vec![groups.concat()] } else { groups }
    });
    let claim = |mut group: Vec<(Format, PathBuf)>| {
        let best = group.iter().map(|(format, _)| *format).min().filter(|&format| format != Format::Agents)?;
        group.sort_by(|a, b| a.1.cmp(&b.1));
        Some(Claim::new(best.id(), group.into_iter().map(|(_, path)| path).collect()))
    };
    groups.filter_map(claim).collect()
}

/// What rocprofv3 put before the name of the table, such as `1234_` in `1234_kernel_trace.csv`.
fn prefix(path: &Path) -> Option<String> {
    const TABLES: [&str; 13] = [
        "kernel_",
        "memory_",
        "scratch_memory_",
        "hip_",
        "hsa_",
        "marker_",
        "rccl_",
        "rocdecode_",
        "rocjpeg_",
        "domain_",
        "counter_collection",
        "agent_info",
        "results.",
    ];
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    // These are legacy rocprof's, and belong with `NAME.csv`.
    let name = name.replace(".hip_stats.", ".").replace(".hsa_stats.", ".");
    let ends = TABLES.iter().filter_map(|table| name.rfind(table).map(|at| (at + table.len(), std::cmp::Reverse(at))));
    ends.max().map(|(_, at)| name[..at.0].to_owned())
}
