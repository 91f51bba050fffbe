//! Saved reports as input.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Importer, RunNote};
use crate::error::{Error, Result};
use crate::report::{Profile, Report, stored_path};

impl Importer<'_> {
    /// Opens a report. What needs every event is had by reading its sources again.
    pub(super) fn reopen(&mut self, path: &Path) -> Result<Report> {
        let mut report = Report::read(path)?;
        if report.profiles.is_empty() {
            return Err(Error::failed(format!("{} is a report with no profile; run the model again", path.display())));
        }
        let asked = self.options.clone();
        report.profiles.iter_mut().for_each(|profile| follow_move(profile, path));
        let sources: Vec<_> = report.profiles.iter().filter_map(|profile| profile.source.as_ref()).collect();
        let changes_figures = sources.iter().any(|source| {
            asked.warmup.is_some_and(|warmup| source.warmup != Some(warmup))
                || asked.clock_mhz.is_some_and(|clock| source.clock_mhz != Some(clock))
        });
        let needs_events = asked.wants_trace || asked.event.is_some();
        if !changes_figures && !needs_events {
            return Ok(report);
        }

        let files: BTreeSet<PathBuf> = report.source_files().collect();
        let lacks = |what: String| {
            let option = if needs_events { "--trace and --event need" } else { "--warmup and --clock-mhz need" };
            Error::usage(format!("{option} every event, which a report doesn't keep, and {what}"))
        };
        let Some(first) = sources.first() else {
            return Err(lacks(format!("{} was made without --profile", path.display())));
        };
        if let Some(gone) = files.iter().find(|file| !file.is_file() || Report::is_at(file)) {
            let gone = gone.display();
            return Err(lacks(format!(
                "its source {gone} is gone\nanalyse the capture itself, or run the model again"
            )));
        }
        // A raw folder's own note gives each provider's warm-up.
        let is_live = report.profiles.iter().any(|profile| profile.live.is_some());
        self.options.warmup = asked.warmup.or(first.warmup.filter(|_| !is_live));
        self.options.clock_mhz = asked.clock_mhz.or(first.clock_mhz);
        let fresh = self.read(&Vec::from_iter(files));
        self.options = asked;

        let mut fresh = fresh?.profiles;
        for old in report.profiles.iter_mut().filter(|old| changes_figures && old.source.is_some()) {
            let Some(index) = fresh.iter().position(|new| is_same_source(old, new)) else {
                return Err(lacks(format!("the sources of `{}` have changed\nanalyse the capture itself", old.label)));
            };
            let new = fresh.swap_remove(index);
            *old = refreshed(std::mem::take(old), new);
        }
        Ok(report)
    }
}

/// Points a live run at the raw folder beside its report, if the two were moved or copied together.
fn follow_move(profile: &mut Profile, report: &Path) {
    let (Some(live), Some(source)) = (&mut profile.live, &mut profile.source) else { return };
    let Some(old) = live.raw_dir.clone() else { return };
    // The report may come from another operating system.
    let parts = |path: &Path| path.to_string_lossy().split(['/', '\\']).map(str::to_owned).collect::<Vec<_>>();
    let old_parts = parts(&old);
    let (Some(folder), [.., raw, run, provider]) = (report.parent(), &old_parts[..]) else { return };
    let new = folder.join(raw).join(run).join(provider);
    if RunNote::is_in(&new) {
        for file in &mut source.files {
            *file = stored_path(&parts(file).iter().skip(old_parts.len()).fold(new.clone(), |at, part| at.join(part)));
        }
        live.raw_dir = Some(stored_path(&new));
    }
}

fn is_same_source(old: &Profile, new: &Profile) -> bool {
    let pair = old.source.as_ref().zip(new.source.as_ref());
    pair.is_some_and(|(old, new)| old.name == new.name && old.files == new.files)
}

/// The new figures, with what only the live run and the model could tell.
fn refreshed(old: Profile, mut new: Profile) -> Profile {
    crate::graph::carry_over(&old, &mut new);
    match old.live {
        Some(_) => Profile {
            label: old.label,
            live: old.live,
            latency_ns: old.latency_ns,
            device: old.device,
            versions: old.versions,
            ..new
        },
        None => Profile { label: old.label, ..new },
    }
}

/// Adds a saved report to those read so far. The first one's model, machine and settings stand.
pub(super) fn merge(report: &mut Report, saved: Report) {
    if report.profiles.is_empty() {
        *report = saved;
        return;
    }
    if report.model != saved.model {
        report.model = None;
    }
    if report.machine != saved.machine {
        report.machine = None;
    }
    report.profiles.extend(saved.profiles);
    report.failures.extend(saved.failures);
    report.unread_files.extend(saved.unread_files);
    report.overall.findings.extend(saved.overall.findings);
}
