//! What `perf` leaves on disk: the report, the one before it, and the raw folders of both.
//!
//! ```text
//! profiling_report.json  profiling_report.prev.json  raw/<run>/<plugin>-<device>/
//! ```

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::report::{Report, write_json};

use super::run_note::RunNote;
use crate::system::cleanup::{self, Scratch};
use crate::system::staged::{self, Staged};

pub const DEFAULT_REPORT: &str = "artifacts/profiling_report.json";
pub const DEFAULT_CHECK_REPORT: &str = "artifacts/check_report.json";
pub const DEFAULT_FIX_REPORT: &str = "artifacts/fix_report.json";
/// Locked while a run fills its raw folder. One that is there and unlocked marks a run that was killed.
const UNFINISHED: &str = ".unfinished";
/// A lock that is held under Wine can't be seen from Linux, so an unlocked marker must also be this old.
const YOUNGEST_ABANDONED: Duration = Duration::from_secs(3600);

/// Where the report that `path` replaced is kept.
pub fn previous(path: &Path) -> PathBuf {
    match path.extension() {
        Some(extension) => path.with_extension(format!("prev.{}", extension.to_string_lossy())),
        None => path.with_extension("prev"),
    }
}

/// Whether a run has vendors' files to keep beside its report.
#[derive(Clone, Copy, PartialEq)]
pub enum RawFiles {
    Kept,
    None,
}

/// The files of one run. Dropped before [`Artifacts::publish`], it leaves everything as it was.
pub struct Artifacts {
    report: PathBuf,
    // The lock comes first, since Windows can't delete an open file's folder.
    raw: Option<(File, Scratch)>,
}

impl Artifacts {
    pub fn begin(report: &Path, started: u64, raw_files: RawFiles) -> Result<Self> {
        staged::check_writable(report)?;
        let mut artifacts = Self { report: report.to_owned(), raw: None };
        if raw_files == RawFiles::Kept {
            let _turn = artifacts.take_turn();
            let run = match staged::is_special(report) {
                true => Scratch::new()?,
                false => Scratch::for_results(&artifacts.raw_root(), &format!("{started}-"))?,
            };
            let marker = run.path().join(UNFINISHED);
            let lock = File::create(&marker).map_err(|error| Error::unwritable(&marker, error))?;
            // Where files can't be locked, no other run can lock this one either, and so none prunes it.
            let _ = lock.try_lock();
            artifacts.raw = Some((lock, run));
        }
        Ok(artifacts)
    }

    pub fn report(&self) -> &Path {
        &self.report
    }

    /// The folder for the raw folders of the run's variants, if it keeps any.
    pub fn run_folder(&self) -> Option<&Path> {
        self.raw.as_ref().map(|(_, run)| run.path())
    }

    /// Puts the report in place. There is no moment without a whole report there.
    pub fn publish(self, report: &Report) -> Result<()> {
        let _span = tracing::info_span!("write report").entered();
        let new = Staged::write(&self.report, |out| write_json(report, out))?.sync()?;
        if staged::is_special(&self.report) {
            return new.commit();
        }
        let _turn = self.take_turn();
        let (previous, raw_root) = (previous(&self.report), self.raw_root());
        let copy = |mut current| Staged::write(&previous, |out| io::copy(&mut current, out).map(drop));
        let kept = File::open(&self.report).ok().map(copy).transpose()?;
        let mut outdated = if kept.is_some() { runs_of(&previous) } else { Vec::new() };
        if !outdated.is_empty() {
            // A run that was killed between the two renames below left both files the same.
            let still_used = runs_of(&self.report);
            outdated.retain(|run| !still_used.contains(run));
        }

        let mut raw = self.raw;
        let marker = raw.as_ref().map(|(_, run)| run.path().join(UNFINISHED));
        cleanup::uninterrupted(|leftovers| {
            kept.map_or(Ok(()), Staged::commit)?;
            let _ = marker.map(fs::remove_file);
            new.commit()?;
            if let Some((_, run)) = &mut raw {
                run.keep(leftovers);
            }
            Ok::<_, Error>(())
        })?;
        prune(&raw_root, &outdated);
        Ok(())
    }

    fn folder(&self) -> &Path {
        self.report.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn raw_root(&self) -> PathBuf {
        self.folder().join("raw")
    }

    /// Keeps two runs in one folder from replacing or pruning at once. Windows can't lock a folder; there each step
    /// is still whole, and at worst a raw folder is left over.
    fn take_turn(&self) -> Option<File> {
        File::open(self.folder()).ok().filter(|folder| folder.lock().is_ok())
    }
}

/// The names of the run folders that a report refers to.
fn runs_of(report: &Path) -> Vec<PathBuf> {
    let raw_dirs = Report::raw_dirs_in(&super::reports::read_text(report).unwrap_or_default());
    raw_dirs.iter().filter_map(|folder| Some(folder.parent()?.file_name()?.into())).collect()
}

/// Deletes only what wmk made: the runs in `outdated`, and those that were killed.
fn prune(raw_root: &Path, outdated: &[PathBuf]) {
    let age = |marker: &File| marker.metadata().and_then(|it| it.modified()).ok()?.elapsed().ok();
    let is_old = |marker: &File| age(marker).is_some_and(|age| age > YOUNGEST_ABANDONED);
    for entry in raw_root.read_dir().into_iter().flatten().flatten() {
        let run = entry.path();
        let is_ours =
            || run.read_dir().into_iter().flatten().flatten().any(|provider| RunNote::is_in(&provider.path()));
        let was_killed =
            File::open(run.join(UNFINISHED)).is_ok_and(|marker| is_old(&marker) && marker.try_lock().is_ok());
        if was_killed || outdated.contains(&entry.file_name().into()) && is_ours() {
            let _ = fs::remove_dir_all(run);
        }
    }
}
