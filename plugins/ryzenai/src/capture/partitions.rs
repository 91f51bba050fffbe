//! Makes room in ONNX Runtime's profile for the layers that its partitions ran.

use wmk_ort_trace::Trace;
use wmk_plugin_api::{Scope, ScopeKind, Subject};

/// The calls into the NPU.
pub(super) struct Partitions {
    /// The scope that holds the layers.
    pub scope: Subject,
    /// The time of all of a run's calls, on average.
    pub mean_ns: f64,
}

/// Turns every fused partition from an operator into a call of one scope, so that its time doesn't count twice.
/// The timer doesn't say which partition a layer is in.
pub(super) fn demote(trace: &mut Trace) -> Partitions {
    let profile = &mut trace.profile;
    let scope = profile.add_scope(Scope::new("VitisAI partition", ScopeKind::Dispatch));
    let operators = std::mem::take(&mut profile.operators).into_iter();
    let subjects: Vec<_> =
        operators.map(|operator| if operator.graph_level { scope } else { profile.add_operator(operator) }).collect();

    let mut total_ns = 0.0;
    for span in &mut trace.spans {
        span.subject = span.subject.as_operator().map_or(span.subject, |operator| subjects[operator]);
        if span.subject == scope {
            total_ns += span.duration as f64;
        }
    }
    Partitions { scope, mean_ns: total_ns / f64::from(profile.runs.count.unwrap_or(1)) }
}
