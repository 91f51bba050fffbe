//! The NPU compiler's task trace of one inference, which `NPU_PRINT_PROFILING` asks for.

mod json;
mod text;
mod trace;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use wmk_input::Head;
use wmk_plugin_api::{
    Attribute, Device, DeviceKind, Finding, Profile, Scope, ScopeKind, Sink, Span, SpanId, Timebase, Totals, Track,
    TrackKind, Value,
};

use self::trace::{Engine, Trace, TracedLayer};
use crate::files::{Failures, profile_name};
use crate::layer::Layer;
use crate::metrics;

pub const FORMAT: &str = "npu_trace";

pub fn recognises(head: &Head) -> bool {
    json::recognises(head) || text::recognises(head)
}

pub fn ranked_by_span() -> Finding {
    Finding::info(
        "npu_layer_spans",
        "NPU layers are ranked by their span, from first task to last; spans include waiting and may overlap",
        "Compare with the metric engine_time_ns, which sums the work itself over all tiles.",
    )
}

/// Returns how many profiles were sent.
pub fn import(files: &[&Path], attributes: bool, failures: &mut Failures, sink: &mut Sink) -> usize {
    let read = |path: &Path| if json::recognises(&Head::read(path)?) { json::read(path) } else { text::read(path) };
    let mut traces: Vec<_> =
        files.iter().filter_map(|path| failures.note(read(path).and_then(Trace::complete))).collect();
    traces.sort_by_key(|trace| trace.resolution_ns);
    let mut distinct = Vec::<(&Trace, Vec<PathBuf>)>::new();
    for trace in &traces {
        match distinct.iter_mut().find(|(known, _)| trace.repeats(known)) {
            Some((_, sources)) => sources.push(trace.path.clone()),
            None => distinct.push((trace, vec![trace.path.clone()])),
        }
    }
    let count = distinct.len();
    for (trace, sources) in distinct {
        let mut profile = Profile::new(FORMAT, sources);
        profile.name = profile_name(&trace.path, count);
        let layer_spans = add_layers(trace, &mut profile, sink);
        add_tasks(trace, &layer_spans, attributes, &mut profile, sink);
        metrics::declare(&mut profile);
        sink.profile(profile);
    }
    count
}

/// Returns the span of each layer.
fn add_layers(trace: &Trace, profile: &mut Profile, sink: &mut Sink) -> Vec<SpanId> {
    profile.device = Device::new(DeviceKind::Npu, None);
    profile.runs.count = Some(1);
    profile.figures.extend(trace.clock_mhz.map(|clock| (metrics::CLOCK.to_owned(), clock)));
    trace.losses.report(&mut profile.health, &mut profile.findings);

    // Layers overlap, but share one track, so that its busy time is the device's.
    let mut track = Track::new("Layers", TrackKind::Queue, Timebase::Device);
    track.resolution = trace.resolution_ns;
    let track = profile.add_track(track);
    let mut scope = Scope::new("inference", ScopeKind::Run);
    scope.overlapping = true;
    let scope = profile.add_scope(scope);
    let (start, end) = trace.extent();
    let run = sink.span(Span::new(scope, track, start, end - start).in_run(0));

    let add = |layer: &TracedLayer| {
        let named = Layer { name: layer.name.clone(), node_type: layer.layer_type.clone(), ..Layer::default() };
        let mut operator = named.operator(Some(DeviceKind::Npu));
        let engine_ns = layer.engine_ns.iter().flatten().fold(0u64, |sum, &nanos| sum.saturating_add(nanos));
        if layer.engine_ns.iter().any(Option::is_some) {
            operator.metrics.insert(metrics::ENGINE_TIME.to_owned(), engine_ns as f64);
            for (name, nanos) in
                [metrics::DPU_TIME, metrics::SHAVE_TIME, metrics::DMA_TIME].into_iter().zip(layer.engine_ns)
            {
                operator.metrics.insert(name.to_owned(), nanos.unwrap_or(0) as f64);
            }
        }
        if layer.span.is_none() {
            (operator.totals, operator.parent) = (Some(Totals::time(1, engine_ns)), Some(scope));
        }
        let subject = profile.add_operator(operator);
        layer.span.map_or(SpanId::NONE, |(start, end)| {
            sink.span(Span::new(subject, track, start, end - start).in_run(0).under(run))
        })
    };
    let spans: Vec<_> = trace.layers.iter().map(add).collect();
    profile.findings.push(match spans.iter().filter(|&&span| span == SpanId::NONE).count() {
        0 => ranked_by_span(),
        count => Finding::warning(
            "npu_engine_time",
            format!(
                "{count} layers have no tasks in the trace, so their time is engine time summed over tiles, not a span"
            ),
            "Capture with NPU_PRINT_PROFILING=JSON, which has each layer's span.",
        ),
    });
    spans
}

fn add_tasks(trace: &Trace, layer_spans: &[SpanId], attributes: bool, profile: &mut Profile, sink: &mut Sink) {
    let (mut tracks, mut scopes) = (HashMap::new(), HashMap::new());
    let key = attributes.then(|| profile.add_string("task"));
    for task in &trace.tasks {
        let scope = *scopes
            .entry(task.engine)
            .or_insert_with(|| profile.add_scope(Scope::new(task.engine.name(), ScopeKind::Task)));
        let track = *tracks.entry(&task.lane).or_insert_with(|| {
            let kind = if task.engine == Engine::Dma { TrackKind::Dma } else { TrackKind::Other };
            profile.add_track(Track::new(&task.lane, kind, Timebase::Device))
        });
        let parent = trace.layer_of(task).map_or(SpanId::NONE, |layer| layer_spans[layer]);
        let id = sink.span(Span::new(scope, track, task.start, task.end - task.start).in_run(0).under(parent));
        if let Some(key) = key {
            sink.attribute(Attribute::new(id, key, Value::Text(profile.add_string(&task.name))));
        }
    }
}
