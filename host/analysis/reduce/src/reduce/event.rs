//! One event whole.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde_json::json;
use wmk_plugin_api::{CounterSample, SpanId, Value};

use super::costs::run_number;
use super::view::{Placed, View};
use crate::report::{EventDetail, LinkedEvent};

/// The span or counter sample with this id.
pub fn detail(view: &View, id: u64) -> Option<EventDetail> {
    let place = usize::try_from(id).ok()?;
    match place.checked_sub(view.span_count) {
        None => Some(of_span(view, view.span(place))),
        Some(place) => view.counter_samples().get(place).map(|sample| of_counter(view, id, sample)),
    }
}

fn of_span(view: &View, placed: Placed) -> EventDetail {
    let (span, track) = (placed.span, view.track(placed.span.track));
    let kind = match view.operator(span.subject) {
        Some(operator) => json!(operator.class),
        None => json!(view.scope_kind(span.subject)),
    };
    EventDetail {
        id: placed.id as u64,
        name: view.name(span.subject).to_owned(),
        kind: kind.as_str().unwrap_or_default().to_owned(),
        track: track.name.clone(),
        timebase: track.timebase,
        timestamp: span.start,
        start: view.since_origin(span.track, span.start),
        duration: span.duration.unsigned_abs(),
        self_duration: if span.is_echo() { 0 } else { placed.own() },
        run: run_number(span.run),
        arguments: arguments(view, placed),
        linked: linked(view, placed),
    }
}

/// What is known of its operator, then the span's own attributes.
fn arguments(view: &View, placed: Placed) -> BTreeMap<String, serde_json::Value> {
    let mut arguments = BTreeMap::new();
    if let Some(operator) = view.operator(placed.span.subject) {
        if !operator.op_type.is_empty() {
            arguments.insert("op_type".to_owned(), json!(operator.op_type));
        }
        for (key, shapes) in [("inputs", &operator.inputs), ("outputs", &operator.outputs)] {
            if !shapes.is_empty() {
                arguments.insert(key.to_owned(), shapes.iter().map(|shape| json!(shape.dims)).collect());
            }
        }
    }
    let strings = &view.profile.strings;
    for attribute in view.events.attributes.iter().filter(|attribute| attribute.span == placed.span.id) {
        let value = match attribute.value() {
            Some(Value::Text(text)) => json!(strings[text.0 as usize]),
            Some(Value::Signed(number)) => json!(number),
            Some(Value::Unsigned(number)) => json!(number),
            Some(Value::Float(number)) => json!(number),
            _ => serde_json::Value::Null,
        };
        arguments.insert(strings[attribute.key.0 as usize].clone(), value);
    }
    arguments
}

fn linked(view: &View, placed: Placed) -> Vec<LinkedEvent> {
    let mut relations = FxHashMap::<SpanId, Vec<&str>>::default();
    relations.insert(placed.span.parent, vec!["parent"]);
    for flow in &view.events.flows {
        if flow.to == placed.span.id {
            relations.entry(flow.from).or_default().push("launched_by");
        } else if flow.from == placed.span.id {
            relations.entry(flow.to).or_default().push("launches");
        }
    }
    let mut linked = Vec::new();
    for Placed { id, span, .. } in view.spans() {
        linked.extend(relations.get(&span.id).into_iter().flatten().map(|&relation| LinkedEvent {
            relation: relation.to_owned(),
            id: id as u64,
            name: view.name(span.subject).to_owned(),
            track: view.track(span.track).name.clone(),
            start: view.since_origin(span.track, span.start),
            duration: span.duration.unsigned_abs(),
        }));
    }
    linked
}

fn of_counter(view: &View, id: u64, sample: &CounterSample) -> EventDetail {
    let track = view.track(sample.track);
    let unit = track.unit.as_ref().map(|unit| ("unit".to_owned(), json!(unit)));
    EventDetail {
        id,
        name: track.name.clone(),
        kind: "counter".to_owned(),
        track: track.name.clone(),
        timebase: track.timebase,
        timestamp: sample.time,
        start: view.since_origin(sample.track, sample.time),
        arguments: [("value".to_owned(), json!(sample.value))].into_iter().chain(unit).collect(),
        ..EventDetail::default()
    }
}
