//! The task trace of one inference: as an NPU recorded it (`NPU_PRINT_PROFILING`), or as its compiler simulated it.

mod cost_model;
mod json;
mod measured;
mod names;
mod shares;
mod simulated;
mod text;
mod trace;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use wmk_input::{Head, SkippedFiles};
use wmk_plugin_api::{
    Attribute, Device, DeviceKind, Profile, Scope, ScopeKind, Sink, Span, SpanId, Subject, Timebase, Track, TrackId,
    TrackKind, Value,
};

pub use self::measured::ranked_by_span;
use self::trace::{Engine, Trace};
use crate::files::profile_name;
use crate::metrics;

pub const FORMAT: &str = "npu_trace";
/// The compiler writes its simulated schedule into the working directory, always under this name.
pub const SCHEDULE_FILE: &str = "compileTimeScheduleTrace.json";

/// The one run of a trace, and the track of its layers.
struct Inference {
    scope: Subject,
    span: SpanId,
    track: TrackId,
}

/// A layer's span, and the time within which its tasks are drawn as its children.
#[derive(Clone, Copy)]
struct LayerSpan {
    id: SpanId,
    start: i64,
    end: i64,
}

pub fn recognises(head: &Head) -> bool {
    json::recognises(head) || text::recognises(head)
}

/// Returns how many profiles were sent.
pub fn import(files: &[&Path], attributes: bool, skipped: &mut SkippedFiles, sink: &mut Sink) -> usize {
    let read = |path: &Path| if json::recognises(&Head::read(path)?) { json::read(path) } else { text::read(path) };
    let mut traces: Vec<_> =
        files.iter().filter_map(|path| skipped.ok_or_skip(read(path).and_then(Trace::complete))).collect();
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
        let run = add_inference(trace, &mut profile, sink);
        let add_layers = if trace.is_simulated() { simulated::add_layers } else { measured::add_layers };
        let layer_spans = add_layers(trace, &run, &mut profile, sink);
        add_tasks(trace, &layer_spans, attributes, &mut profile, sink);
        metrics::declare(&mut profile);
        sink.profile(profile);
    }
    count
}

fn add_inference(trace: &Trace, profile: &mut Profile, sink: &mut Sink) -> Inference {
    profile.device = Device::new(DeviceKind::Npu, None);
    profile.runs.count = Some(1);
    profile.figures.extend(trace.clock_mhz.map(|clock| (metrics::CLOCK.to_owned(), clock)));
    trace.losses.report(&mut profile.health, &mut profile.findings);

    // Layers overlap, but share one track, so that its busy time is the device's.
    let mut track = Track::new("Layers", TrackKind::Queue, Timebase::Device);
    track.resolution = trace.resolution_ns;
    let track = profile.add_track(track);
    let mut scope = Scope::new("inference", ScopeKind::Run);
    scope.overlapping = !trace.is_simulated();
    let scope = profile.add_scope(scope);
    let (start, end) = trace.extent();
    Inference { scope, span: sink.span(Span::new(scope, track, start, end - start).in_run(0)), track }
}

fn add_tasks(trace: &Trace, layers: &[Option<LayerSpan>], attributes: bool, profile: &mut Profile, sink: &mut Sink) {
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
        let layer = trace.layer_of(task).and_then(|layer| layers[layer]);
        let parent = layer.filter(|layer| layer.start <= task.start && task.end <= layer.end);
        let span = Span::new(scope, track, task.start, task.end - task.start).in_run(0);
        let id = sink.span(span.under(parent.map_or(SpanId::NONE, |layer| layer.id)));
        if let Some(key) = key {
            sink.attribute(Attribute::new(id, key, Value::Text(profile.add_string(&task.name))));
        }
    }
}
