//! From a trace that an NPU recorded to a profile. A layer's cost is its span, as in the device's counters.

use wmk_plugin_api::{Finding, Profile, Sink, Span, Totals};

use super::trace::{Trace, TracedLayer};
use super::{Inference, LayerSpan};
use crate::codes;

pub fn ranked_by_span() -> Finding {
    Finding::routine(
        codes::NPU_LAYER_SPANS,
        "NPU layers are ranked by their span, from first task to last; spans include waiting and may overlap",
        "Compare with the metric engine_time_ns, which sums the work itself over all tiles.",
    )
}

/// Adds an operator for each layer, and returns where each is drawn.
pub fn add_layers(trace: &Trace, run: &Inference, profile: &mut Profile, sink: &mut Sink) -> Vec<Option<LayerSpan>> {
    let add = |layer: &TracedLayer| {
        let mut operator = layer.operator();
        if layer.span.is_none() {
            operator.totals = Some(Totals::time(1, layer.total_engine_ns()));
            operator.parent = Some(run.scope);
        }
        let subject = profile.add_operator(operator);
        let (start, end) = layer.span?;
        let id = sink.span(Span::new(subject, run.track, start, end - start).in_run(0).under(run.span));
        // The layer's span is made of its tasks, so it holds them all, give or take rounding.
        Some(LayerSpan { id, start: i64::MIN, end: i64::MAX })
    };
    let spans: Vec<_> = trace.layers.iter().map(add).collect();
    profile.findings.push(match spans.iter().filter(|span| span.is_none()).count() {
        0 => ranked_by_span(),
        count => Finding::warning(
            codes::NPU_ENGINE_TIME,
            format!(
                "{count} layers have no tasks in the trace, so their time is engine time summed over tiles, not a span"
            ),
            "Capture with NPU_PRINT_PROFILING=JSON, which has each layer's span.",
        ),
    });
    if trace.may_be_simulated() {
        profile.findings.push(Finding::warning(
            codes::MAYBE_SIMULATED,
            "only the end of a trace says whether an NPU recorded it or the compiler simulated it, and that is cut \
             off; it is read as recorded",
            "Copy the whole file. A simulated schedule is ranked differently.",
        ));
    }
    spans
}
