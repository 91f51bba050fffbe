//! ONNX Runtime's own profile, in which each QNN partition is one node among those that ran on the CPU.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use wmk_ort_trace::Trace;
use wmk_plugin_api::{Class, FallbackCause, NONE, Placement, Profile, Result, Scope, ScopeKind, Span, SpanId, Subject};

use crate::log::Session;
use crate::op_trace::OpTrace;
use crate::{PROVIDER, placement};

/// Both sides round their times to a microsecond.
const ROUNDING_NS: u64 = 2000;

pub struct Timeline {
    pub profile: Profile,
    pub spans: Vec<Span>,
    /// Each execution of a partition, in order.
    pub calls: Vec<Span>,
    /// For each of the profile's operators.
    on_qnn: Vec<bool>,
}

impl Timeline {
    pub fn read(path: &Path) -> Result<Self> {
        let trace = Trace::read(path)?;
        let subjects = (0..trace.profile.operators.len() as u32).map(Subject::operator);
        let on_qnn = subjects.map(|subject| trace.provider(subject) == Some(PROVIDER)).collect();
        let mut timeline = Self { profile: trace.profile, spans: trace.spans, calls: Vec::new(), on_qnn };

        let on_qnn = || timeline.spans.iter().filter(|span| timeline.is_on_qnn(span.subject));
        let ids: HashSet<_> = on_qnn().map(|span| span.id).collect();
        let mut calls: Vec<_> =
            on_qnn().filter(|span| span.run != NONE && !ids.contains(&span.parent)).copied().collect();
        calls.sort_by_key(Span::end);
        timeline.calls = calls;
        Ok(timeline)
    }

    fn is_on_qnn(&self, subject: Subject) -> bool {
        subject.as_operator().is_some_and(|index| self.on_qnn[index])
    }

    /// How much longer its calls took than the session's executions, if they can be the same ones.
    pub fn distance(&self, session: &Session, log_is_cut: bool) -> Option<u64> {
        let (calls, executions) = (self.calls.len(), session.executions.len());
        let lacks_calls = self.profile.health.truncated || self.profile.health.dropped > 0;
        if calls == 0 || (calls < executions && !lacks_calls) || (calls > executions && !log_is_cut) {
            return None;
        }
        self.calls.iter().zip(&session.executions).try_fold(0_u64, |sum, (call, execution)| {
            let outer = call.duration.unsigned_abs() + ROUNDING_NS;
            Some(sum.saturating_add(outer.checked_sub(execution.elapsed_ns().unwrap_or(0))?))
        })
    }

    /// Lists the nodes that ran on the CPU, with the provider's reasons.
    pub fn place(&mut self, trace: Option<&OpTrace>) -> Placement {
        let operators = self.profile.operators.iter_mut().zip(&self.on_qnn);
        let on_cpu = operators.filter(|(operator, on_qnn)| !**on_qnn && !operator.origin.inserted);
        let mut on_cpu: Vec<_> = on_cpu.map(|(operator, _)| (placement::of_operator(operator), operator)).collect();
        if let Some(trace) = trace {
            placement::explain(
                on_cpu.iter_mut().map(|(fallback, operator)| (fallback, &*operator.origin.names)),
                trace,
            );
        }
        let mut placement = Placement::default();
        placement.partitions = self.calls.iter().map(|call| call.subject).collect::<HashSet<_>>().len().try_into().ok();
        let mut listed = HashSet::new();
        for (fallback, operator) in on_cpu {
            operator.class = if fallback.cause == FallbackCause::Boundary { Class::Transfer } else { Class::Compute };
            // A node is there once for each set of shapes that it ran with.
            if listed.insert((fallback.name.clone(), fallback.op_type.clone())) {
                placement.fallbacks.push(fallback);
            }
        }
        placement
    }

    /// Turns the partitions into scopes, for QNN's own nodes to go in, and keeps the first `runs` runs.
    pub fn open_partitions(&mut self, runs: u32) {
        let mut scopes = HashMap::new();
        let parents: HashMap<_, _> = self.spans.iter().map(|span| (span.id, span.subject)).collect();
        for call in &mut self.calls {
            let number = scopes.len() + 1;
            call.subject = *scopes.entry(call.subject).or_insert_with(|| {
                // Its self time is spent binding tensors and, while profiling, fetching and writing the counters.
                let mut scope = Scope::new(format!("QNN partition {number}"), ScopeKind::Dispatch);
                scope.parent = parents.get(&call.parent).copied().filter(|parent| parent.as_scope().is_some());
                self.profile.add_scope(scope)
            });
        }
        let mut subjects = Vec::new();
        for (operator, on_qnn) in std::mem::take(&mut self.profile.operators).into_iter().zip(&self.on_qnn) {
            subjects.push((!on_qnn).then(|| self.profile.add_operator(operator)));
        }
        self.spans.retain_mut(|span| {
            let moved = |index: usize| subjects[index].or_else(|| scopes.get(&span.subject).copied());
            let subject = span.subject.as_operator().map_or(Some(span.subject), moved);
            span.subject = subject.unwrap_or(span.subject);
            subject.is_some() && (span.run == NONE || span.run < runs)
        });
        let kept: HashSet<_> = self.spans.iter().map(|span| span.id).collect();
        self.spans.iter_mut().filter(|span| !kept.contains(&span.parent)).for_each(|span| span.parent = SpanId::NONE);
        self.on_qnn = vec![false; self.profile.operators.len()];
    }
}
