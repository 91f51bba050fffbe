use wmk_plugin_api::{Class, DeviceKind, FallbackCause};

use super::*;

fn executor(start: i64, duration: i64) -> String {
    event("Session", 1, start, duration, "SequentialExecutor::Execute", "")
}

#[test]
fn control_flow_keeps_only_its_own_time_in_any_order() {
    let mut events = vec![
        node(10, 5, "before", "Neg"),
        node(20, 30, "body", "MatMul"),
        // Rounding lets a child share its parent's start, and overshoot its end.
        node(52, 11, "branch", "Relu"),
        executor(52, 10),
        node(52, 10, "if", "If"),
        executor(19, 46),
        node(18, 50, "loop", "Loop"),
        node(68, 0, "after", "Shape"),
        node(68, 1, "last", "Cast"),
        executor(9, 61),
        run(8, 64),
    ];
    let expected = [("after", 0), ("before", 5), ("body", 30), ("branch", 11), ("if", -1), ("last", 1), ("loop", 10)];
    assert_eq!(self_times(&read(file(&events))), expected);

    (events[2], events[4]) = (node(52, 8, "branch", "Relu"), node(52, 8, "if", "If"));
    let as_written = read(file(&events));
    events.reverse();
    assert_eq!(self_times(&read(file(&events))), self_times(&as_written));
    assert!(self_times(&as_written).contains(&("if", 0)));
}

#[test]
fn concurrent_runs_keep_their_own_threads_nodes() {
    let trace = read(file(&[
        node_on(CPU, 2, 30, 20, "product", "MatMul"),
        node_on(CPU, 1, 25, 40, "product", "MatMul"),
        event("Session", 1, 10, 60, "model_run", ""),
        event("Session", 2, 20, 70, "model_run", ""),
    ]));
    assert_eq!(runs_of(&trace, "product"), [1, 0]);
    assert_eq!(self_times(&trace), [("product", 60)]);
}

#[test]
fn parallel_nodes_join_a_run_by_time_and_do_not_nest() {
    let one_run = |at| [node_on(CPU, 3, at + 5, 9, "b", "Cos"), node_on(CPU, 2, at + 2, 40, "a", "Sin"), run(at, 50)];
    let trace = read(file(&[one_run(0), one_run(100)].concat()));
    assert_eq!(runs_of(&trace, "b"), [0, 1]);
    assert_eq!(self_times(&trace), [("a", 80), ("b", 18)]);
}

#[test]
fn a_run_that_stopped_early_is_pointed_out() {
    let whole = [node(1, 5, "a", "Sin"), node(7, 5, "b", "Cos"), run(0, 20)];
    assert_eq!(finding(&read(file(&whole)), "short_runs"), None);
    let trace = read(file(&[&whole[..], &[node(31, 5, "a", "Sin"), run(30, 8)]].concat()));
    assert_eq!(finding(&trace, "short_runs"), Some("1 of 2 runs called fewer nodes than the others."));
}

#[test]
fn a_partition_is_graph_level_and_the_cpus_nodes_are_fallbacks() {
    let provider = "TensorrtExecutionProvider";
    let trace = read(file(&[
        node(1, 2, "in", "QuantizeLinear"),
        node_on(provider, 1, 4, 50, &format!("{provider}_TRTKernel_7_0"), "TRTKernel_7"),
        node(55, 9, "boxes", "NonMaxSuppression"),
        node(65, 2, "out", "DequantizeLinear"),
        run(0, 70),
    ]));
    let (profile, placement) = (&trace.profile, trace.profile.placement.as_ref().unwrap());
    let operators: Vec<_> = profile.operators.iter().map(|operator| (operator.class, operator.graph_level)).collect();
    let (transfer, compute) = ((Class::Transfer, false), (Class::Compute, false));
    assert_eq!(operators, [transfer, (Class::Compute, true), compute, transfer]);
    let causes: Vec<_> = placement.fallbacks.iter().map(|fallback| fallback.cause).collect();
    assert_eq!(causes, [FallbackCause::Boundary, FallbackCause::Unknown, FallbackCause::Boundary]);
    assert_eq!((profile.device.kind, placement.partitions), (Some(DeviceKind::Gpu), Some(1)));
}

#[test]
fn gpu_nodes_without_kernels_are_said_to_be_host_times() {
    let on = |provider| read(file(&[node_on(provider, 1, 1, 5, "conv", "Conv"), run(0, 9)]));
    assert!(finding(&on("DmlExecutionProvider"), "host_times").is_some());
    assert_eq!((finding(&on(CPU), "host_times"), &on(CPU).profile.placement), (None, &None));
}
