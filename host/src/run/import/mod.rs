//! From files to profiles: finds the files, lets plugins claim them, and imports each claim in a worker.

mod claims;
mod files;
mod labels;
mod pipes;
mod saved;
mod unread;

use std::path::{Path, PathBuf};

use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::reduce::Unwanted;
use wmk_analysis::render::trace;
use wmk_analysis::report::{EventDetail, Failure, Profile, Report};
use wmk_plugin_api::{Claim, Finding, Import, Imported};

use self::files::Files;
use super::Environment;
use crate::store::plugins::{Plugin, Plugins};
use crate::store::reports::is_report;
use crate::store::run_note::RunNote;
use crate::system::cleanup::Scratch;
use crate::system::{console, os, staged};
use crate::worker::{ImportTask, Launch, Reading, Running, Task, Update, Worker};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Gives every file to this plugin.
    pub plugin: Option<String>,
    pub warmup: Option<u32>,
    pub clock_mhz: Option<f64>,
    pub event: Option<u64>,
    pub wants_trace: bool,
    pub unwanted: Unwanted,
}

/// Reads captures, and keeps what only their events could give: the trace, and the event asked for.
pub struct Importer<'a> {
    plugins: &'a Plugins,
    timeout: std::time::Duration,
    options: Options,
    trace_folder: Option<Scratch>,
    trace_parts: Vec<PathBuf>,
    profiles_read: usize,
    /// The event asked for in each profile that has it, with the profile's label.
    pub events: Vec<(String, EventDetail)>,
}

/// Reads the profile that a live run or a compiler left in a raw folder.
pub type ReadRun<'a> = &'a (dyn Fn(&Plugin, &Path) -> Result<Profile> + Sync);

/// A [`ReadRun`] for a caller that wants no trace and no single event.
pub fn plain_reader(environment: &Environment) -> impl Fn(&Plugin, &Path) -> Result<Profile> + Sync {
    |plugin, raw_dir| Importer::new(environment, Options::default())?.read_run(plugin, raw_dir)
}

/// What came of one claim.
struct Outcome {
    files: Vec<PathBuf>,
    profiles: Vec<Profile>,
    end: Result<Imported>,
}

impl<'a> Importer<'a> {
    pub fn new(environment: &'a Environment, options: Options) -> Result<Self> {
        let (plugins, timeout) = (&environment.plugins, environment.limits.timeout);
        let trace_folder = options.wants_trace.then(Scratch::new).transpose()?;
        Ok(Self {
            plugins,
            timeout,
            options,
            trace_folder,
            trace_parts: Vec::new(),
            profiles_read: 0,
            events: Vec::new(),
        })
    }

    /// Reads captures, folders and saved reports into one report, which is not yet analysed.
    ///
    /// A path that gives nothing is among the report's failures, unless none gives anything.
    pub fn read(&mut self, paths: &[PathBuf]) -> Result<Report> {
        let (paths, _spooled) = &pipes::spool(paths, self.timeout)?;
        let mut files = Files::gather(paths)?;
        tracing::info!("found {} files", files.all.len());
        let (mut report, mut saved) = (Report::new(), Vec::new());
        for path in files.take_named(is_report) {
            saved.push((self.reopen(&path)?, path));
        }
        saved::merge(&mut report, std::mem::take(&mut saved));
        let forced = self.options.plugin.as_deref().map(|name| self.plugins.require(name)).transpose()?;
        let claims = claims::settle(self.plugins, forced, &files, self.timeout)?;
        let mut errors = Vec::new();
        for (plugin, claims) in claims.by_plugin {
            for outcome in self.import(plugin, claims) {
                record(outcome, &files, &mut report, &mut errors);
            }
        }

        // Beside captures, a report in a folder is most likely the same data again.
        let mut unclaimed = claims.unclaimed;
        if report.profiles.is_empty() {
            for path in unclaimed.extract_if(.., |path| is_report(path)).collect::<Vec<_>>() {
                saved.push((self.reopen(&path)?, path));
            }
            saved::merge(&mut report, saved);
        }
        let (named, found): (Vec<_>, Vec<_>) = unclaimed.into_iter().partition(|path| files.is_named(path));
        errors.extend(named.iter().map(|path| (Some(path.clone()), unread::file(path, self.plugins, &claims.faults))));
        if report.profiles.is_empty() {
            return Err(
                first_of(errors).unwrap_or_else(|| unread::folders(paths, &found, self.plugins, &claims.faults))
            );
        }

        for (path, error) in errors {
            match path {
                Some(path) => report.failures.push(Failure::new(path.display().to_string(), error)),
                None => report.overall.findings.push(skipped(&error)),
            }
        }
        report.overall.findings.extend(claims.faults.iter().map(skipped));
        report.overall.findings.extend(unread::findings(&found, self.plugins).into_iter().chain(files.findings));
        report.unread_files.extend(found);
        report.profiles.sort_by_key(|profile| profile.rank);
        labels::make_unique(&mut report.profiles);
        Ok(report)
    }

    /// Reads the one profile that a live run left in its raw folder.
    pub fn read_run(&mut self, plugin: &Plugin, raw_dir: &Path) -> Result<Profile> {
        let files = Files::gather(&[raw_dir.to_owned()])?;
        let claims = claims::settle(self.plugins, Some(plugin), &files, self.timeout)?;
        let claims = claims.by_plugin.into_iter().flat_map(|(_, claims)| claims).collect();
        let (mut profiles, mut findings, mut failure) = (Vec::new(), Vec::new(), None);
        for outcome in self.import(plugin, claims) {
            profiles.extend(outcome.profiles);
            match outcome.end {
                Ok(imported) => findings.extend(imported.findings),
                Err(error) => failure = failure.or(Some(error.to_string())),
            }
        }
        let count = profiles.len();
        let Some(mut profile) = profiles.pop().filter(|_| count == 1) else {
            let cause = failure.unwrap_or_else(|| format!("the runtime's files hold {count} profiles, not one"));
            return Err(Error::failed(format!("reading the profiled run: {cause}")));
        };
        profile.findings.extend(findings);
        Ok(profile)
    }

    /// Writes the trace of everything read so far.
    pub fn write_trace(&self, path: &Path) -> Result<()> {
        let parts: Vec<PathBuf> = self.trace_parts.iter().filter(|part| part.exists()).cloned().collect();
        staged::write(path, |out| trace::assemble(parts.iter().map(std::fs::File::open), out))
    }

    /// One worker takes all of a plugin's claims. If it dies, the claim under way fails and a new worker goes on.
    fn import(&mut self, plugin: &Plugin, claims: Vec<Claim>) -> Vec<Outcome> {
        let _span = tracing::info_span!("read captures").entered();
        let _progress = console::progress(format!("{}: reading", plugin.manifest.name));
        for claim in &claims {
            tracing::info!(
                "{} reads {} as {}",
                plugin.manifest.name,
                wmk_analysis::prose::listed(&Vec::from_iter(claim.files.iter().map(|it| it.to_string_lossy()))),
                claim.format
            );
        }
        let mut outcomes = Vec::new();
        while outcomes.len() < claims.len() {
            let mut profiles = Vec::new();
            if let Err(error) = self.run_worker(plugin, &claims, &mut outcomes, &mut profiles) {
                // The worker may have died in the middle of a line of the trace.
                self.trace_parts.pop();
                let Some(Claim { files, .. }) = claims.get(outcomes.len()).cloned() else { break };
                let file = files.first().map(|file| file.display().to_string()).unwrap_or_default();
                let error = error.during(format!("reading {file} with `{}`", plugin.manifest.name));
                outcomes.push(Outcome { files, profiles, end: Err(error) });
            }
        }
        outcomes
    }

    fn run_worker(
        &mut self,
        plugin: &Plugin,
        claims: &[Claim],
        outcomes: &mut Vec<Outcome>,
        profiles: &mut Vec<Profile>,
    ) -> Result<()> {
        let part_name = format!("{}-{}-{}", plugin.manifest.name, self.profiles_read, outcomes.len());
        let trace_part = self.trace_folder.as_ref().map(|folder| folder.path().join(part_name));
        self.trace_parts.extend(trace_part.clone());
        let task = |work_dir: &Path| {
            let readings = claims[outcomes.len()..].iter().map(|claim| self.reading(claim, work_dir)).collect();
            let Options { event, unwanted, .. } = self.options;
            Task::Import(ImportTask { readings, event, unwanted, trace_part, earlier_profiles: self.profiles_read })
        };
        let mut worker = Worker::start_with(&Launch::of(plugin), self.timeout, task, os::use_huge_pages_for_lists)?;
        for claim in &claims[outcomes.len()..] {
            let end = loop {
                match worker.next()? {
                    Some(Update::Profile(mut reduced)) => {
                        self.profiles_read += 1;
                        reduced.profile.plugin.clone_from(&plugin.manifest.name);
                        reduced.profile.plugin_version = plugin.manifest.version.to_string();
                        self.events.extend(reduced.event.map(|event| (reduced.profile.label.clone(), event)));
                        profiles.push(reduced.profile);
                    }
                    Some(Update::Imported(end)) => break end,
                    _ => return Err(Error::failed("the worker ended before it had read everything")),
                }
            };
            outcomes.push(Outcome { files: claim.files.clone(), profiles: std::mem::take(profiles), end });
        }
        worker.next()?;
        worker.dismiss();
        Ok(())
    }

    fn reading(&self, claim: &Claim, work_dir: &Path) -> Reading {
        let note = claim.files.first().and_then(|file| RunNote::above(file));
        let mut request = Import::new(claim.clone(), work_dir.to_owned());
        request.format = request.format.filter(|format| !format.is_empty());
        request.warmup = self.options.warmup.or(note.as_ref().map(|note| note.warmup));
        request.clock_mhz = self.options.clock_mhz;
        request.attributes = self.options.wants_trace || self.options.event.is_some();
        Reading { request, provider: note.map(|note| note.provider) }
    }
}

/// An error comes with the file if the user named it, and is then a failure and not just a finding.
fn record(outcome: Outcome, files: &Files, report: &mut Report, errors: &mut Vec<(Option<PathBuf>, Error)>) {
    match outcome.end {
        Ok(imported) => {
            report.profiles.extend(outcome.profiles);
            report.overall.findings.extend(imported.findings);
        }
        Err(error) => errors.push((outcome.files.into_iter().find(|file| files.is_named(file)), error)),
    }
}

fn first_of(mut errors: Vec<(Option<PathBuf>, Error)>) -> Option<Error> {
    const SHOWN: usize = 4;
    errors.sort_by_key(|(named, _)| named.is_none());
    let mut errors = errors.into_iter().map(|(_, error)| error);
    let mut first = errors.next()?;
    for other in errors.by_ref().take(SHOWN) {
        first = first.advise(format!("also: {}", other.message));
    }
    if errors.len() > 0 {
        first = first.advise(format!("and {} more", errors.len()));
    }
    Some(first)
}

fn skipped(error: &Error) -> Finding {
    codes::SKIPPED_FILE.raise(format!("Skipped: {}", error.message), error.advice_or("Analyse it alone to see more."))
}
