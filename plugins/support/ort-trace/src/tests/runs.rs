use wmk_plugin_api::{Class, Collector, DeviceKind, FallbackCause, Sink};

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

    events[2] = node(52, 8, "branch", "Relu");
    events[4] = node(52, 8, "if", "If");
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

#[test]
fn time_outside_the_nodes_is_placed_before_between_and_after_them() {
    let on_gpu = |at, name| node_on("DmlExecutionProvider", 1, at, 1000, name, "Conv");
    let one_run = |at, duration| [on_gpu(at + 4000, "a"), on_gpu(at + 5020, "b"), run(at, duration)];
    let trace = read(file(&[one_run(0, 90_000), one_run(100_000, 15_020)].concat()));
    let message = finding(&trace, "outside_operators").unwrap();
    for part in ["run's 15.0 ms", "4.0 ms lie before", "20 µs between", "9.0 ms after", "waiting for the device"] {
        assert!(message.contains(part), "{message}");
    }
    assert_eq!(finding(&read(file(&[node(10, 900, "a", "Sin"), run(0, 1000)])), "outside_operators"), None);
}

#[test]
fn gpu_runs_without_nodes_are_replays_and_are_left_out_of_averages() {
    let trace = |provider| {
        let with_nodes = |at, duration| [node_on(provider, 1, at + 1, duration, "conv", "Conv"), run(at, duration + 2)];
        read(file(&[with_nodes(0, 900), with_nodes(1000, 30), [run(2000, 70), run(3000, 70)]].concat()))
    };
    let mut on_gpu = trace("CUDAExecutionProvider");
    assert!(finding(&on_gpu, "graph_replay").unwrap().starts_with("2 of 4 runs called no node"));
    assert_eq!(finding(&on_gpu, "short_runs"), None);
    on_gpu.leave_replays_out_of_averages(Some(0));
    assert_eq!(on_gpu.profile.operators[0].runs, Some(2.0));

    let on_cpu = trace(CPU);
    assert!(finding(&on_cpu, "graph_replay").is_none() && finding(&on_cpu, "short_runs").is_some());
}

#[test]
fn files_of_one_run_each_are_joined_by_session() {
    let folder = tempfile::tempdir().unwrap();
    let one_run = |duration, name| file(&[node(1, duration, name, "Conv"), run(0, duration + 2)]);
    let whole = file(&[event("Session", 1, 0, 9, "session_initialization", ""), node(11, 4, "a", "Conv"), run(10, 6)]);
    let files = [
        ("run_10", one_run(7, "a")),
        ("run_2", one_run(90, "a")),
        ("other_model", one_run(3, "b")),
        ("other_process", one_run(5, "a").replace(r#""pid" :9"#, r#""pid" :8"#)),
        ("with_its_loading", whole),
        ("killed", String::new()),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let mut skipped = wmk_input::SkippedFiles::default();
    let mut collector = Collector::new(drop);
    let paths = files.map(|(name, _)| folder.path().join(name));
    let traces = Trace::read_all(&paths, &mut skipped, &mut Sink::new(&mut collector));
    let totals: Vec<_> = traces.iter().flat_map(self_times).collect();
    assert_eq!(totals, [("a", 97), ("b", 3), ("a", 5), ("a", 4)]);
    assert_eq!((traces[0].spans[0].duration, runs_of(&traces[0], "a")), (90_000, vec![0, 1]));
    assert_eq!((traces[0].profile.sources.len(), skipped.into_findings().len()), (2, 1));
}

#[test]
fn a_subgraphs_node_stays_apart_from_an_outer_one_of_the_same_name() {
    let nodes = [node(1, 5, "MatMul_0", "MatMul"), node(11, 7, "MatMul_0", "MatMul"), node(19, 1, "act", "Relu")];
    let trace = read(file(&[&nodes[..], &[node(10, 12, "If_1", "If"), run(0, 24)]].concat()));
    assert_eq!(self_times(&trace), [("If_1", 4), ("If_1/MatMul_0", 7), ("MatMul_0", 5), ("act", 1)]);
}
