//! A profile that has been read, ready to be sent or merged into a provider's own.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use wmk_input::{Losses, SkippedFiles};
use wmk_plugin_api::{Device, DeviceKind, Error, Flow, Operator, Profile, Result, Sink, Span, Subject, TimeBasis};

use crate::assembly::Assembly;
use crate::chunks::CHUNK_BYTES;
use crate::describe::describe;
use crate::event::{Category, Label};
use crate::recording::{Recording, Tally};
use crate::run_findings::RunContents;
use crate::sessions::{self, Session};
use crate::{codes, early, findings, tracks};

/// The id of the format, as [`Trace::read`] puts it in the profile.
pub const FORMAT: &str = "ort-profile";

/// One of ONNX Runtime's profiles.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trace {
    /// Operators are in the order that they first ended, one for each node and set of shapes. A fused partition
    /// without kernels is a [`graph_level`](wmk_plugin_api::Operator::graph_level) operator.
    pub profile: Profile,
    /// In nanoseconds, with parents and runs. After [`Trace::read`], each one's id is its position.
    pub spans: Vec<Span>,
    /// From nodes to the kernels that outlasted them.
    pub flows: Vec<Flow>,
    providers: FxHashMap<Subject, String>,
    /// For each run, whether it replayed a captured GPU graph.
    replays: Vec<bool>,
}

impl Trace {
    /// Reads a profile. One that holds no node is an error of kind `Empty`.
    pub fn read(path: &Path) -> Result<Self> {
        let (recording, losses) = crate::read::read(path)?;
        Self::assemble(Session::of(path, recording, losses))
    }

    /// Reads several profiles. Those that each hold one run of the same session become one trace.
    ///
    /// Most of a lone profile's spans go to `sink` as they are read, unless a GPU took part. Its trace holds the rest,
    /// and must be the next thing sent.
    pub fn read_all(paths: &[PathBuf], skipped: &mut SkippedFiles, sink: &mut Sink) -> Vec<Self> {
        if let [path] = paths {
            return Vec::from_iter(skipped.ok_or_skip(early::read(path, CHUNK_BYTES, sink)));
        }
        let sessions = sessions::read(paths, skipped);
        sessions.into_iter().filter_map(|session| skipped.ok_or_skip(Self::assemble(session))).collect()
    }

    /// Averages each node over the runs that called nodes, and not over those that replayed a GPU graph. `warmup` is
    /// [`Import::warmup`](wmk_plugin_api::Import::warmup).
    pub fn leave_replays_out_of_averages(&mut self, warmup: Option<u32>) {
        if !self.replays.contains(&true) {
            return;
        }
        // Unless told otherwise, the host leaves out the first of three or more runs, if another has operators. It
        // always keeps the last.
        let runs = self.replays.len();
        let has_later_operators = self.spans.iter().any(|span| span.run > 0 && span.subject.as_operator().is_some());
        let left_out = warmup.map_or(usize::from(runs >= 3 && has_later_operators), |warmup| warmup as usize);
        let measured = &self.replays[left_out.min(runs - 1)..];
        let executed = measured.iter().filter(|is_replay| !**is_replay).count();
        // The host takes warm-up out of an operator's count of runs in proportion, so that is put in here.
        let covered = (executed > 0).then(|| (executed * runs) as f64 / measured.len() as f64);
        self.profile.operators.iter_mut().for_each(|operator| operator.runs = covered);
        for span in self.spans.iter().filter(|span| self.replays.get(span.run as usize) == Some(&true)) {
            // A provider's own profiler sees its kernels in every run.
            if let Some(kernel) = self.profile.operator_mut(span.subject) {
                kernel.runs = None;
            }
        }
    }

    /// The long name of the provider that ran a node or kernel, such as `CPUExecutionProvider`.
    pub fn provider(&self, subject: Subject) -> Option<&str> {
        self.providers.get(&subject).map(String::as_str)
    }

    /// Says what `provider` ran on, which the file doesn't show, and what follows for its times.
    pub fn set_device(&mut self, provider: &str, device: Device) {
        for (operator, subject) in self.profile.operators.iter_mut().zip((0..).map(Subject::operator)) {
            if self.providers.get(&subject).is_some_and(|own| own == provider) {
                operator.device = device.kind;
            }
        }
        if !self.profile.findings.iter().any(|finding| finding.code == codes::HOST_TIMES) {
            let is_timed_by_host = |operator: &Operator| operator.time_basis == TimeBasis::Host;
            let are_all = self.profile.operators.iter().filter(|it| it.device == device.kind).all(is_timed_by_host);
            let is_apart = device.kind != Some(DeviceKind::Cpu);
            self.profile.findings.extend((are_all && is_apart).then(|| findings::host_times(provider)));
        }
        self.profile.device = device;
    }

    /// Sends the events and the profile.
    pub fn send(mut self, sink: &mut Sink) {
        // The host keeps a copy, so each piece is freed once it is sent. A list can only shrink from its end.
        const PIECE_SPANS: usize = 50_000;
        self.spans.reverse();
        while !self.spans.is_empty() {
            self.spans.drain(self.spans.len().saturating_sub(PIECE_SPANS)..).rev().for_each(|span| _ = sink.span(span));
            self.spans.shrink_to_fit();
        }
        self.flows.into_iter().for_each(|flow| sink.flow(flow));
        sink.profile(self.profile);
    }

    /// Takes all the spans as one stretch.
    pub(crate) fn assemble(mut session: Session) -> Result<Self> {
        let is_cut = session.is_cut();
        let Recording { spans, variants, lanes, .. } = &mut session.recording;
        let mut assembly = Assembly::default();
        assembly.add(spans, variants, &lanes.values, is_cut);
        Self::describe(session, assembly)
    }

    /// The recording's spans are the last stretch that `assembly` took.
    pub(crate) fn describe(Session { mut recording, files }: Session, assembly: Assembly) -> Result<Self> {
        if recording.tally.has_bare_names {
            recording.variants.labels.values.iter_mut().for_each(restore_backslashes);
        }
        let Assembly { subjects, kernels, runs, left_out, .. } = assembly;
        let mut profile = Profile::new(FORMAT, files.iter().map(|(path, _)| path.clone()).collect());
        profile.runs.count = Some(runs.len() as u32).filter(|&count| count > 0);
        profile.tracks = tracks::tracks(&recording.lanes.values);
        files.iter().for_each(|(_, losses)| losses.report(&mut profile.health, &mut profile.findings));
        findings::report_losses(&mut profile, &recording.tally, left_out);
        let providers = describe(&mut profile, &subjects.used, &recording, &kernels);
        if profile.operators.is_empty() {
            return Err(nothing_ran(&files[0].0, &recording, &files[0].1));
        }
        profile.findings.extend(findings::launch_times(&profile, recording.variants.has(Category::Kernel)));
        let contents = RunContents::new(runs, &recording.variants);
        profile.findings.extend(contents.findings());
        Ok(Self { profile, spans: recording.spans, flows: kernels.flows, providers, replays: contents.replays() })
    }
}

/// A bare `\n` in such a file is a backslash and a letter, which JSON took for an escape.
fn restore_backslashes(label: &mut Label) {
    for (escape, bare) in [('\n', r"\n"), ('\t', r"\t"), ('\r', r"\r"), ('\u{8}', r"\b"), ('\u{c}', r"\f")] {
        label.name = label.name.replace(escape, bare);
    }
}

fn nothing_ran(path: &Path, recording: &Recording, losses: &Losses) -> Error {
    let path = path.display();
    let Tally { invalid, unknown, .. } = recording.tally;
    let invalid = (invalid > 0).then(|| format!("{invalid} events have impossible times"));
    match losses.cause().or(invalid) {
        Some(cause) => Error::broken(format!("{path}: no node could be read: {cause}\nCopy or capture it again.")),
        None if recording.variants.len() == 0 && unknown > 0 => {
            Error::not_mine(format!("{path}: none of its events is one of ONNX Runtime's"))
        }
        None => {
            Error::empty(format!("{path}: no node ran while profiling was on\nRun the model before you end profiling."))
        }
    }
}
