//! A whole profile in memory, ready to be sent or merged into a provider's own.

use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::FxHashMap;
use wmk_input::Losses;
use wmk_plugin_api::{Error, Flow, NONE, Profile, Result, Sink, Span, SpanId, Subject};

use crate::event::{Category, Label, Shapes};
use crate::kernels::{self, Kernels};
use crate::nesting::{self, Runs};
use crate::recording::{Recording, variant_of};
use crate::{findings, placement, subjects};

/// The id of the format, as [`Trace::read`] puts it in the profile.
pub const FORMAT: &str = "ort-profile";

/// One of ONNX Runtime's profiles.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trace {
    /// Operators are in the order that they first ended, one for each node and set of shapes. A fused partition
    /// without kernels is a [`graph_level`](wmk_plugin_api::Operator::graph_level) operator.
    pub profile: Profile,
    /// In nanoseconds, with parents and runs. Each one's id is its position.
    pub spans: Vec<Span>,
    /// From nodes to the kernels that outlasted them.
    pub flows: Vec<Flow>,
    providers: FxHashMap<Subject, String>,
}

impl Trace {
    /// Reads a profile. One that holds no node is an error of kind `Empty`.
    pub fn read(path: &Path) -> Result<Self> {
        let (recording, losses) = crate::read::read(path)?;
        Self::assemble(path, recording, &losses)
    }

    /// The long name of the provider that ran a node or kernel, such as `CPUExecutionProvider`.
    pub fn provider(&self, subject: Subject) -> Option<&str> {
        self.providers.get(&subject).map(String::as_str)
    }

    /// Sends the events and the profile.
    pub fn send(self, sink: &mut Sink) {
        self.spans.into_iter().for_each(|span| _ = sink.span(span));
        self.flows.into_iter().for_each(|flow| sink.flow(flow));
        sink.profile(self.profile);
    }

    pub(crate) fn assemble(path: &Path, mut recording: Recording, losses: &Losses) -> Result<Self> {
        if recording.has_bare_names {
            recording.labels.values.iter_mut().for_each(restore_backslashes);
        }
        let mut spans = std::mem::take(&mut recording.spans);
        let labels = recording.variant_labels();
        let categories: Vec<_> = labels.iter().map(|label| label.category).collect();
        let runs = Runs::number(&mut spans, &categories);
        let is_end_ordered = nesting::nest(&mut spans, &labels, &categories, &runs, recording.lanes.values.len());
        let mut kernels = kernels::link(&mut spans, &labels, &runs);

        // Where a run is written before its nodes, the cut leaves the last one standing but incomplete.
        let is_last_cut = !is_end_ordered && losses.is_cut() && runs.spans.len() > 1;
        let mut whole_runs = (runs.spans.len() - usize::from(is_last_cut)) as u32;
        if !spans.iter().any(|span| categories[variant_of(span)] == Category::Node && span.run < whole_runs) {
            // Nodes without runs are worth more than runs without nodes.
            whole_runs = 0;
            spans.iter_mut().for_each(|span| span.run = NONE);
        }
        let is_left_out = |span: &Span| match categories[variant_of(span)] {
            Category::Load => false,
            Category::Call => span.run != NONE && span.run >= whole_runs,
            Category::Run | Category::Node | Category::Kernel => whole_runs > 0 && span.run >= whole_runs,
        };
        let left_out = remove(&mut spans, &mut kernels.flows, is_left_out);

        let mut profile = Profile::new(FORMAT, vec![path.to_owned()]);
        profile.runs.count = Some(whole_runs).filter(|&count| count > 0);
        profile.tracks = subjects::tracks(&recording.lanes.values);
        findings::report_losses(&mut profile, &recording, losses, left_out);
        let mut trace = Self { profile, spans, flows: std::mem::take(&mut kernels.flows), providers: <_>::default() };
        trace.name_subjects(&recording, &labels, &kernels);
        if trace.profile.operators.is_empty() {
            return Err(nothing_ran(path, &recording, losses));
        }
        let (profile, has_kernels) = (&trace.profile, categories.contains(&Category::Kernel));
        let notes = [findings::launch_times(profile, has_kernels), findings::short_runs(profile, &trace.spans)];
        trace.profile.findings.extend(notes.into_iter().flatten());
        Ok(trace)
    }

    /// Replaces each span's variant with an operator or a scope.
    fn name_subjects(&mut self, recording: &Recording, labels: &[&Label], kernels: &Kernels) {
        let Self { profile, spans, providers, .. } = self;
        let mut named: Vec<Option<Subject>> = vec![None; labels.len()];
        let mut shapeless: FxHashMap<u32, Subject> = FxHashMap::default();
        let (mut nodes, no_shapes) = (BTreeSet::new(), Shapes::default());
        let mut name = |variant: usize| {
            let (label, (label_id, shapes)) = (labels[variant], &recording.variants.values[variant]);
            let has_kernels = kernels.detailed.contains(&variant);
            let owner = kernels.owners.get(&variant).map(|&owner| labels[owner]);
            let subject = match label.category {
                Category::Node if has_kernels && kernels.asynchronous.contains(&label.provider) => {
                    profile.add_scope(subjects::scope(label))
                }
                Category::Node if recording.has_too_many_shapes(*label_id) => *shapeless
                    .entry(*label_id)
                    .or_insert_with(|| profile.add_operator(subjects::node(label, &no_shapes, has_kernels))),
                Category::Node => profile.add_operator(subjects::node(label, shapes, has_kernels)),
                Category::Kernel => profile.add_operator(subjects::kernel(label, owner)),
                _ => profile.add_scope(subjects::scope(label)),
            };
            if label.category == Category::Node {
                nodes.insert((&*label.provider, &*label.name, subjects::is_fused(label)));
            }
            let provider = &owner.unwrap_or(label).provider;
            providers.extend((!provider.is_empty()).then(|| (subject, provider.clone())));
            subject
        };
        for span in spans {
            let variant = variant_of(span);
            span.subject = *named[variant].get_or_insert_with(|| name(variant));
        }
        let is_kernel = |variant: &usize| labels[*variant].category == Category::Kernel;
        let of_kernels: BTreeSet<_> = (0..labels.len()).filter(is_kernel).filter_map(|kernel| named[kernel]).collect();
        let operators = profile.operators.iter_mut().zip((0..).map(Subject::operator));
        placement::mark_boundary(operators.filter(|(_, subject)| !of_kernels.contains(subject)).map(|(node, _)| node));
        placement::place(profile, &nodes);
        profile.findings.extend(findings::varying_shapes(shapeless.len()));
    }
}

/// A bare `\n` in such a file is a backslash and a letter, which JSON took for an escape.
fn restore_backslashes(label: &mut Label) {
    for (escape, bare) in [('\n', r"\n"), ('\t', r"\t"), ('\r', r"\r"), ('\u{8}', r"\b"), ('\u{c}', r"\f")] {
        label.name = label.name.replace(escape, bare);
    }
}

/// Removes spans and their flows, numbers the rest again, and returns how many went.
fn remove(spans: &mut Vec<Span>, flows: &mut Vec<Flow>, is_unwanted: impl Fn(&Span) -> bool) -> usize {
    let before = spans.len();
    if !spans.iter().any(&is_unwanted) {
        return 0;
    }
    spans.retain(|span| !is_unwanted(span));
    let mut new_ids = vec![SpanId::NONE; before];
    spans.iter().zip(0..).for_each(|(span, position)| new_ids[span.id.0 as usize] = SpanId(position));
    let renumber = |id: SpanId| new_ids.get(id.0 as usize).copied().unwrap_or(SpanId::NONE);
    spans.iter_mut().for_each(|span| (span.id, span.parent) = (renumber(span.id), renumber(span.parent)));
    flows.iter_mut().for_each(|flow| *flow = Flow::new(renumber(flow.from), renumber(flow.to)));
    flows.retain(|flow| flow.from != SpanId::NONE && flow.to != SpanId::NONE);
    before - spans.len()
}

fn nothing_ran(path: &Path, recording: &Recording, losses: &Losses) -> Error {
    let path = path.display();
    let invalid = (recording.invalid > 0).then(|| format!("{} events have impossible times", recording.invalid));
    match losses.cause().or(invalid) {
        Some(cause) => Error::broken(format!("{path}: no node could be read: {cause}; copy or capture it again")),
        None if recording.labels.values.is_empty() && recording.unknown > 0 => {
            Error::not_mine(format!("{path}: none of its events is one of ONNX Runtime's"))
        }
        None => Error::empty(format!("{path}: no node ran while profiling was on; run the model before ending it")),
    }
}
