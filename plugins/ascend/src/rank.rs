//! One rank's files as a profile.
//!
//! Operators, steps and communication each come from the best file that can be read, so that data in two forms
//! counts once, and a damaged file gives way to the next.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use wmk_input::sqlite::Database;
use wmk_input::{Lenient, Losses, SkippedFiles, Source, codes, json};
use wmk_plugin_api::{Class, Device, DeviceKind, Error, Finding, Import, Profile, Result, Sink, Step, Totals};

use crate::communication::{self, Communication};
use crate::early::Early;
use crate::files::Content;
use crate::folders::Member;
use crate::statistics::{self, Statistic};
use crate::steps::{self, StepRow};
use crate::tasks::{self, Tasks};
use crate::{database, task_table, trace_view};

/// One rank's rows of a cluster's table.
pub struct ClusterRank {
    pub source: PathBuf,
    pub rank: u32,
    pub steps: Vec<Step>,
    pub losses: Option<Losses>,
}

/// `profiler_info_<rank>.json`. A device's id is not its rank, so this is where the rank comes from.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    rank_id: Lenient,
    torch_npu_version: Option<String>,
    cann_version: Option<String>,
}

#[derive(Default)]
pub struct Rank {
    /// What all its devices share.
    profile: Profile,
    format: Option<Content>,
    tasks: Tasks,
    early: Early,
    statistics: Vec<Statistic>,
    /// Collectives by type, which `statistics` lacks and `tasks` has.
    communication_totals: Vec<Statistic>,
    steps: Vec<StepRow>,
    communication: Communication,
    losses: Vec<Losses>,
}

pub fn has_time(steps: &[StepRow]) -> bool {
    steps.iter().any(|row| steps::length(&row.step) > 0)
}

pub fn usable(has_time: bool, path: &Path, losses: &Losses) -> Result<()> {
    match losses.cause() {
        _ if has_time => Ok(()),
        Some(cause) => Err(Error::broken(format!("{}: no row can be used: {cause}", path.display()))),
        None if losses.records() == 0 => {
            Err(Error::empty(format!("{}: it has no rows\nCheck that work on the NPU was profiled.", path.display())))
        }
        None => Err(Error::empty(format!(
            "{}: its times total zero\nCheck that work on the NPU was profiled.",
            path.display()
        ))),
    }
}

impl Rank {
    /// A table's first tasks may go to `sink` as they are read.
    pub fn of(files: &[Member], request: &Import, early: Early, skipped: &mut SkippedFiles, sink: &mut Sink) -> Self {
        let mut rank = Self { early, ..Self::default() };
        rank.profile.sources = files.iter().map(|member| member.file.path.clone()).collect();
        let mut is_sliced = false;
        for member in files.iter().filter(|member| !member.is_copy) {
            let continues = is_sliced && member.slice.is_some() && rank.format == Some(member.file.content);
            let had_operators = rank.has_operators();
            skipped.extend(rank.read(member, continues, request, sink).err());
            is_sliced |= member.slice.is_some() && !had_operators && rank.has_operators();
        }
        if is_sliced {
            rank.note_missing_slices(files);
        }
        rank
    }

    fn has_operators(&self) -> bool {
        self.tasks.rows > 0 || !self.statistics.is_empty()
    }

    /// Reads the file, unless a better one has given the same. `continues` marks a table's further slices.
    fn read(&mut self, member: &Member, continues: bool, request: &Import, sink: &mut Sink) -> Result<()> {
        let (path, content) = (member.file.path.as_path(), member.file.content);
        let database = || Database::open(path, &request.work_dir);
        let (needs_steps, needs_collectives) = (self.steps.is_empty(), self.communication.collectives.is_empty());
        match content {
            Content::KernelDetails | Content::OpSummary if continues => {
                let send_some = |tasks: &mut Tasks| self.early.send_some(tasks, sink);
                self.losses.push(task_table::read(path, request.attributes, &mut self.tasks, send_some)?);
            }
            Content::KernelDetails | Content::OpSummary if !self.has_operators() => {
                let mut tasks = Tasks::default();
                let send_some = |tasks: &mut Tasks| self.early.send_some(tasks, sink);
                let losses = task_table::read(path, request.attributes, &mut tasks, send_some);
                let kept = losses.and_then(|losses| self.set_tasks(path, (tasks, losses)));
                kept.inspect_err(|_| self.early.take_back(sink))?;
            }
            Content::ProfilerDatabase if !self.has_operators() => {
                let database = database()?;
                self.profile.rank = database::rank(&database)?;
                self.set_tasks(path, database::read_tasks(&database, request.attributes)?)?;
            }
            Content::Timeline if continues => {
                self.losses.push(trace_view::read(path, request.attributes, &mut self.tasks)?)
            }
            Content::Timeline if !self.has_operators() => {
                let mut tasks = Tasks::default();
                let losses = trace_view::read(path, request.attributes, &mut tasks)?;
                self.set_tasks(path, (tasks, losses))?;
            }
            Content::Statistics if !self.has_operators() => {
                let (statistics, losses) = statistics::read(path)?;
                usable(statistics.iter().any(|row| row.time_ns() > 0), path, &losses)?;
                self.statistics = statistics;
                self.losses.push(losses);
            }
            Content::CommunicationStatistics if self.tasks.rows == 0 => {
                let (totals, losses) = statistics::read(path)?;
                // Beside other data, a table with no rows only says that nothing was exchanged.
                usable(self.format.is_some() || totals.iter().any(|row| row.time_ns() > 0), path, &losses)?;
                self.communication_totals = totals;
                self.communication_totals.iter_mut().for_each(|row| row.operator.class = Class::Communication);
                self.losses.push(losses);
            }
            Content::Steps if needs_steps => self.set_steps(path, steps::read_csv(path)?)?,
            Content::Communication if needs_collectives => self.set_communication(communication::read_json(path)?),
            Content::AnalysisDatabase if needs_steps || needs_collectives => {
                let database = database()?;
                if needs_collectives {
                    self.set_communication(communication::read_database(&database)?);
                }
                if needs_steps {
                    self.set_steps(path, steps::read_database(&database)?)?;
                }
            }
            Content::Info => self.set_info(json::read(Source::open(path)?)?),
            _ => {}
        }
        self.format.get_or_insert(content);
        Ok(())
    }

    fn set_tasks(&mut self, path: &Path, (tasks, losses): (Tasks, Losses)) -> Result<()> {
        usable(tasks.has_time, path, &losses)?;
        self.tasks = tasks;
        self.losses.push(losses);
        Ok(())
    }

    fn set_steps(&mut self, path: &Path, (steps, losses): (Vec<StepRow>, Losses)) -> Result<()> {
        usable(has_time(&steps), path, &losses)?;
        self.steps = steps;
        self.losses.push(losses);
        Ok(())
    }

    fn set_communication(&mut self, (communication, losses): (Communication, Losses)) {
        self.communication = communication;
        self.losses.push(losses);
    }

    fn set_info(&mut self, info: Info) {
        self.profile.rank = info.rank_id.0.and_then(|id| id.to_u64()?.try_into().ok()).or(self.profile.rank);
        let versions = [("torch_npu", info.torch_npu_version), ("CANN", info.cann_version)];
        self.profile
            .versions
            .extend(versions.into_iter().filter_map(|(name, version)| Some((name.to_owned(), version?))));
    }

    fn note_missing_slices(&mut self, files: &[Member]) {
        let slices = files.iter().filter(|member| Some(member.file.content) == self.format);
        let slices: BTreeSet<u64> = slices.filter_map(|member| member.slice).collect();
        if let Some((missing, _)) = (0..).zip(slices).find(|(expected, found)| expected != found) {
            self.profile.health.truncated = true;
            let message = format!("slice {missing} of the task table is missing, so its tasks are left out");
            self.profile.findings.push(Finding::warning(codes::TRUNCATED, message, "Give wmk the whole folder."));
        }
    }

    /// Whether a cluster file's rank is this one: by its steps if this has any, else by its number.
    pub fn is_listed_as(&self, listed: &ClusterRank) -> bool {
        let is_close = |a: u64, b: u64| a.abs_diff(b) <= 1_000;
        let is_same = |(own, other): (&StepRow, &Step)| {
            is_close(own.step.computing_ns, other.computing_ns) && is_close(own.step.free_ns, other.free_ns)
        };
        if self.steps.is_empty() {
            return self.profile.rank == Some(listed.rank);
        }
        self.profile.rank.is_none_or(|rank| rank == listed.rank) && self.steps.iter().zip(&listed.steps).all(is_same)
    }

    pub fn take_from_cluster(&mut self, listed: ClusterRank) {
        self.profile.rank = Some(listed.rank);
        self.profile.sources.push(listed.source);
        self.losses.extend(listed.losses);
        if self.steps.is_empty() {
            self.steps = listed.steps.into_iter().map(|step| StepRow { owner: None, step }).collect();
        }
    }

    /// One device, or each of those that msprof has put in one file.
    fn devices(&self) -> Vec<Option<u32>> {
        let devices = self.tasks.signatures.iter().map(|signature| tasks::device(signature));
        let devices = devices.chain(self.statistics.iter().chain(&self.communication_totals).map(|row| row.device));
        let mut devices: BTreeSet<u32> = devices.flatten().collect();
        if devices.is_empty() {
            devices.extend(self.steps.iter().filter_map(|row| row.owner));
        }
        let is_split = devices.len() > 1 && self.profile.rank.is_none();
        if is_split { devices.into_iter().map(Some).collect() } else { vec![devices.first().copied()] }
    }

    /// Sends a profile for each device, and returns how many. If the tasks that have been sent turn out not to be the
    /// first, they are taken back, and it gets them from `read_again`.
    pub fn send(mut self, sink: &mut Sink, read_again: impl FnOnce(&mut Sink) -> Self) -> usize {
        let devices = self.devices();
        let is_on = |device: Option<u32>, own: Option<u32>| devices.len() == 1 || own.or(devices[0]) == device;
        if !self.early.can_go_on(&self.tasks, |own| is_on(devices[0], own)) {
            self.early.take_back(sink);
            self.tasks = read_again(sink).tasks;
        }
        self.tasks.sort(self.tasks.list.len());

        let mut sent = 0;
        for (index, &device) in devices.iter().enumerate() {
            let is_wanted = |own: Option<u32>| is_on(device, own);
            let mut profile = self.describe(device, is_wanted);
            let mut timeline = std::mem::take(&mut self.early.timeline);
            timeline.add_operators(&self.tasks, is_wanted);
            timeline.send(&self.tasks, self.tasks.list.len(), sink);
            timeline.finish(&self.tasks, &mut profile);
            if index + 1 == devices.len() {
                // The host analyses a profile as it arrives, and can use the memory.
                self.tasks = Tasks::default();
            }
            if !profile.operators.is_empty() || !profile.steps.is_empty() {
                sink.profile(profile);
                sent += 1;
            }
        }
        sent
    }

    /// All of a device's profile but its tasks. The first device gets what belongs to no single one.
    fn describe(&mut self, device: Option<u32>, is_wanted: impl Fn(Option<u32>) -> bool) -> Profile {
        let mut profile = self.profile.clone();
        self.format.unwrap_or(Content::Cluster).format().clone_into(&mut profile.format);
        profile.device = Device::new(DeviceKind::Npu, None);
        profile.name = profile.rank.map(|rank| format!("rank {rank}")).or(device.map(|id| format!("device {id}")));
        for losses in std::mem::take(&mut self.losses) {
            losses.report(&mut profile.health, &mut profile.findings);
        }
        let Communication { collectives, links } = std::mem::take(&mut self.communication);
        profile.collectives = collectives;
        profile.links = links.into_values().collect();
        profile.steps = self.steps.iter().filter(|row| is_wanted(row.owner)).map(|row| row.step.clone()).collect();
        let marked: BTreeSet<_> = profile.steps.iter().filter_map(|step| step.name.as_ref()).collect();
        // The profiler's own schedule has had its warm-up steps, so none is left out unasked.
        profile.runs.count = (!marked.is_empty()).then_some(marked.len() as u32);
        profile.runs.first_is_warm = true;
        let statistics: Vec<_> = self.statistics.iter().filter(|row| is_wanted(row.device)).collect();
        profile.operators = statistics.iter().map(|row| row.operator.clone()).collect();
        profile.whole = statistics::whole(&statistics);

        // Beside steps, collectives alone would pass for all of the rank's operators.
        if !self.has_operators() && profile.steps.is_empty() {
            for collective in &profile.collectives {
                let name = collective.id.rsplit('/').next().and_then(|name| name.split('@').next());
                let mut operator = tasks::operator(name.unwrap_or_default(), "", "COMMUNICATION");
                operator.totals = Some(Totals::time(1, collective.elapsed_ns));
                profile.operators.push(operator);
            }
        }
        if !self.statistics.is_empty() || profile.steps.is_empty() && profile.collectives.is_empty() {
            for row in self.communication_totals.iter().filter(|row| is_wanted(row.device)) {
                profile.operators.push(row.operator.clone());
                if let Some(whole) = profile.whole.as_mut().and_then(|whole| whole.time_ns.as_mut()) {
                    *whole = whole.saturating_add(row.time_ns());
                }
            }
        }
        profile
    }
}
