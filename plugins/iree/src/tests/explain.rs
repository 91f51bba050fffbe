//! The captured sample, against what `iree-profile explain` said about it.

use serde_json::Value;
use wmk_plugin_api::{DeviceKind, ScopeKind, Totals};

use super::*;

fn rows(kind: &str) -> Vec<Value> {
    let lines = include_str!("../../samples/layer.explain.jsonl").lines();
    let rows: Vec<Value> =
        lines.map(|line| serde_json::from_str(line).unwrap()).filter(|row: &Value| row["type"] == kind).collect();
    assert!(!rows.is_empty(), "{kind}");
    rows
}

fn both_forms() -> [Capture; 2] {
    [only(BUNDLE), only(EXPORT.as_bytes())]
}

#[test]
fn top_functions_and_dispatches_equal_the_peers() {
    for capture in both_forms() {
        for row in rows("explain_top_function") {
            let expected = Totals::time(row["valid"].as_u64().unwrap(), row["total_ns"].as_u64().unwrap());
            assert_eq!(capture.operator_totals(row["key"].as_str().unwrap()), expected);
        }
        let mut durations: Vec<_> =
            dispatches(&capture).iter().map(|&(_, duration, _)| Value::from(duration)).collect();
        durations.sort_by_key(|duration| std::cmp::Reverse(duration.as_i64()));
        assert_eq!(
            durations,
            rows("explain_top_dispatch").iter().map(|row| row["duration_ns"].clone()).collect::<Vec<_>>()
        );
    }
}

#[test]
fn queue_operations_and_memory_equal_the_peers() {
    let (queue, memory) = (&rows("explain_queue_operations")[0], &rows("explain_memory_pressure")[0]);
    for Capture { profile, .. } in both_forms() {
        let submitted = profile.queue_operations.unwrap();
        assert_eq!(submitted.operations.iter().map(|operation| operation.count).sum::<u64>(), queue["events"]);
        for operation in submitted.operations {
            assert_eq!(operation.count, queue[format!("{}s", operation.name)], "{}", operation.name);
        }
        for (name, count) in submitted.strategies {
            assert_eq!(count, queue[format!("strategy_{name}")], "{name}");
        }
        assert_eq!(profile.memory[0].high_water_bytes.len(), 5);
        for (name, &bytes) in &profile.memory[0].high_water_bytes {
            assert_eq!(bytes, memory[format!("{name}_high_water_bytes")], "{name}");
        }
    }
}

#[test]
fn each_submission_holds_its_dispatches_and_has_a_flow_to_the_first() {
    for capture in both_forms() {
        let (profile, events) = (&capture.profile, &capture.events);
        assert_eq!((profile.device.kind, profile.tracks[0].submissions), (Some(DeviceKind::Cpu), Some(2)));
        for span in events.spans.iter().filter(|span| span.subject.as_operator().is_some()) {
            let parent = events.span(span.parent).unwrap().subject.as_scope().unwrap();
            assert_eq!(profile.scopes[parent].kind, ScopeKind::Execute);
        }
        let launched: Vec<_> =
            events.flows.iter().map(|flow| profile.name_of(events.span(flow.to).unwrap().subject)).collect();
        assert_eq!(launched, [Some("main_dispatch_0_matmul_8x32x16_f32"); 2]);
        assert_eq!(profile.findings, []);
    }
}
