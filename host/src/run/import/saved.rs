//! Saved reports as input.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use wmk_analysis::codes::{self, Code, is_any};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::report::{Profile, Report};

use super::{Importer, RunNote, labels};

impl Importer<'_> {
    /// Opens a report. What needs every event is had by reading its sources again.
    pub(super) fn reopen(&mut self, path: &Path) -> Result<Report> {
        let mut report = crate::store::reports::read(path)?;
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
        if let Some(gone) = files.iter().find(|file| !file.is_file() || super::is_report(file)) {
            let gone = gone.display();
            return Err(lacks(format!("its source {gone} is gone"))
                .advise("analyse the capture itself, or run the model again"));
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
                return Err(
                    lacks(format!("the sources of `{}` have changed", old.label)).advise("analyse the capture itself")
                );
            };
            let new = fresh.swap_remove(index);
            *old = refreshed(std::mem::take(old), new);
        }
        Ok(report)
    }
}

/// Points a live run at the raw folder beside its report, if the two were moved or copied together.
fn follow_move(profile: &mut Profile, report: &Path) {
    let of_run = profile.live.as_mut().and_then(|live| live.raw_dir.as_mut());
    let raw_dir = of_run.or(profile.compiled.as_mut().and_then(|compiled| compiled.raw_dir.as_mut()));
    let (Some(raw_dir), Some(source)) = (raw_dir, &mut profile.source) else { return };
    // The report may come from another operating system.
    let parts = |path: &Path| path.to_string_lossy().split(['/', '\\']).map(str::to_owned).collect::<Vec<_>>();
    let old_parts = parts(raw_dir);
    let (Some(folder), [.., raw, run, provider]) = (report.parent(), &old_parts[..]) else { return };
    let new = folder.join(raw).join(run).join(provider);
    if RunNote::is_in(&new) {
        for file in &mut source.files {
            *file = parts(file).iter().skip(old_parts.len()).fold(new.clone(), |at, part| at.join(part));
        }
        *raw_dir = new;
    }
}

fn is_same_source(old: &Profile, new: &Profile) -> bool {
    let pair = old.source.as_ref().zip(new.source.as_ref());
    pair.is_some_and(|(old, new)| old.name == new.name && old.files == new.files)
}

/// The new figures, with what only the live run and the model could tell.
fn refreshed(old: Profile, mut new: Profile) -> Profile {
    wmk_analysis::graph::carry_over(&old, &mut new);
    let Profile { label, model, machine, target, phase, component, accuracy, .. } = old;
    new = Profile { label, model, machine, target, phase, component, accuracy, ..new };
    if old.live.is_some() || old.compiled.is_some() {
        // What the plugin said on opening the model is not in its files.
        let is_of_capture =
            |code: &str| wmk_analysis::codes::ALL.iter().any(|it| it.name == code) && !is_any(&OF_RUN, code);
        let kept = old
            .findings
            .into_iter()
            .filter(|it| !is_of_capture(&it.code) && new.findings.iter().all(|new| new.code != it.code));
        let kept: Vec<_> = kept.collect();
        new.findings.extend(kept);
        new.live = old.live;
        new.compiled = old.compiled;
        new.latency_ns = old.latency_ns;
        new.device = old.device;
        new.versions = old.versions;
        wmk_analysis::judge::live::account_for_profiling(&mut new);
    }
    new
}

/// The host's findings that reading a run's files again can't bring back.
const OF_RUN: [Code; 7] = [
    codes::IMPLAUSIBLE_TIMES,
    codes::KV_CACHE,
    codes::REPEATED_OPTION,
    codes::SEEDED_CALIBRATION,
    codes::SEPARATE_CACHE_BUFFERS,
    codes::UNPLACED_OPERATORS,
    codes::UNUSED_NPU,
];

/// Joins saved reports into `report`. The first one's settings stand, and so do a model and machine that all share.
pub(super) fn merge(report: &mut Report, mut saved: Vec<(Report, PathBuf)>) {
    let mut labels = BTreeSet::new();
    let labels_repeat =
        !saved.iter().flat_map(|(report, _)| &report.profiles).all(|profile| labels.insert(&profile.label));
    let models_differ = saved.windows(2).any(|pair| pair[0].0.model != pair[1].0.model);
    for (what, (saved, _)) in labels::what_differs(&saved).into_iter().zip(&mut saved) {
        let relabel = |label: &mut String| {
            *label = if labels_repeat && !what.is_empty() { format!("{label} ({what})") } else { label.clone() }
        };
        for profile in &mut saved.profiles {
            relabel(&mut profile.label);
            profile.model = profile.model.take().or(saved.model.clone().filter(|_| models_differ));
        }
        if let Some(table) = &mut saved.side_by_side {
            table.providers.iter_mut().map(|it| &mut it.label).chain(&mut table.reference).for_each(relabel);
        }
    }
    let mut saved = saved.into_iter().map(|(report, _)| report);
    let Some(first) = saved.next() else { return };
    *report = first;
    for other in saved {
        report.llm = None;
        report.fix = None;
        report.run_id = None;
        report.gates.clear();
        report.model.take_if(|_| models_differ);
        report.machine.take_if(|machine| Some(&*machine) != other.machine.as_ref());
        report.tags.retain(|key, value| other.tags.get(key) == Some(value));
        report.side_by_side = report.side_by_side.take().or(other.side_by_side);
        report.profiles.extend(other.profiles);
        other.graphs.into_iter().for_each(|graph| report.add_graph(graph));
        report.failures.extend(other.failures);
        report.unread_files.extend(other.unread_files);
        report.overall.findings.extend(other.overall.findings);
    }
}
