use wmk_plugin_api::{Class, DeviceKind, ScopeKind, Subject, TimeBasis};

use super::*;

#[test]
fn openvino_layers_take_their_time_from_the_fused_node() {
    let partition = "OpenVINOExecutionProvider_OpenVINO-EP-subgraph_1_0";
    let layer = |start, duration, name: &str, kind: &str| {
        let args = format!(r#""ov_node_type" : "{kind}","parent_ort_event_name" : "{partition}_kernel_time""#);
        event("Kernel", 48, start, duration, &format!("OV::{name}"), &args)
    };
    let one_run = |at| {
        let fused = node_on("OpenVINOExecutionProvider", 1, at + 2, 90, partition, "OpenVINO-EP-subgraph_1");
        [fused, layer(at + 2, 60, "conv", "Convolution"), layer(at + 62, 20, "pool", "Pooling"), run(at, 95)]
    };
    let trace = read(file(&[one_run(0), one_run(100)].concat()));
    assert_eq!(self_times(&trace), [(partition, 20), ("conv", 120), ("pool", 40)]);
    assert_eq!(runs_of(&trace, "pool"), [0, 1]);
    let conv = &trace.profile.operators[1];
    assert_eq!((&*conv.op_type, conv.time_basis), ("Convolution", TimeBasis::Averaged));
    assert!(trace.profile.operators.iter().all(|operator| !operator.graph_level));
}

#[test]
fn vitis_layers_at_the_end_of_the_file_find_their_partition_by_time() {
    let partition = "VitisAIExecutionProvider_vitis_ai_ep_1_0";
    let fused = |at| node_on("VitisAIExecutionProvider", 1, at, 50, partition, "vitis_ai_ep_1");
    let layer = |at| event("Kernel", 0, at, 45, "subgraph_(/a/Conv)_fix", "");
    let trace = read(file(&[fused(1), run(0, 60), fused(101), run(100, 60), layer(103), layer(3)]));
    assert_eq!(self_times(&trace), [("/a/Conv", 90), (partition, 10)]);
    assert_eq!((runs_of(&trace, "/a/Conv"), trace.profile.device.kind), (vec![1, 0], Some(DeviceKind::Npu)));
}

#[test]
fn a_cuda_node_is_only_the_launch_of_a_kernel_that_may_run_much_later() {
    let args = r#""op_name" : "Conv","parent_name" : "conv_kernel_time","stream" : "7""#;
    let one_run = |at, kernel_at| {
        let launch = node_on("CUDAExecutionProvider", 1, at + 1, 5, "conv", "Conv");
        [launch, event("Kernel", -1, kernel_at, 200, "gemm", args), run(at, 10)]
    };
    let trace = read(file(&[one_run(0, 30), one_run(20, 230)].concat()));
    assert_eq!(self_times(&trace), [("conv", 400)]);
    assert_eq!((runs_of(&trace, "conv"), trace.flows.len()), (vec![0, 0, 1, 1], 2));
    let conv = &trace.profile.operators[0];
    assert_eq!((&*conv.op_type, conv.implementation.as_deref()), ("Conv", Some("gemm")));
    assert_eq!((conv.device, conv.time_basis), (Some(DeviceKind::Gpu), TimeBasis::Measured));
    assert!(trace.profile.scopes.iter().any(|scope| scope.name == "conv" && scope.kind == ScopeKind::Dispatch));
}

#[test]
fn nodes_that_share_a_kernel_stay_apart_and_their_launches_are_never_the_work() {
    // Older versions name only the node's type.
    for names_its_node in [true, false] {
        let launch = |at, name: &str, op_type| node_on("CUDAExecutionProvider", 1, at, 40, name, op_type);
        let kernel = |at, duration, name, node: &str| {
            let parent =
                if names_its_node { format!(r#""parent_name" : "{node}_kernel_time","#) } else { String::new() };
            event("Kernel", -1, at, duration, name, &format!(r#"{parent}"op_name" : "Conv","stream" : "7""#))
        };
        let trace = read(file(&[
            launch(1, "first", "Conv"),
            kernel(10, 4, "fprop", "first"),
            launch(50, "view", "Reshape"),
            launch(100, "second", "Conv"),
            kernel(110, 2, "pad", "second"),
            kernel(115, 9, "fprop", "second"),
            run(0, 150),
        ]));
        assert_eq!(self_times(&trace), [("first", 4), ("second", 11)]);
        assert_eq!(trace.profile.operators[1].implementation.as_deref(), Some("pad + fprop"));
    }
}

#[test]
fn a_collective_is_communication_by_its_nodes_type_or_its_kernels_name() {
    let kernel = |at, name| event("Kernel", -1, at, 5, name, r#""parent_name" : "mm_kernel_time","stream" : "7""#);
    let launch = node_on("CUDAExecutionProvider", 1, 1, 20, "mm", "DistributedMatMul");
    let kernels = [kernel(2, "gemm"), kernel(9, "ncclDevKernel_AllReduce_Sum_f16_RING_LL")];
    let trace = read(file(&[&[launch], &kernels[..], &[node(30, 5, "sum", "AllReduce"), run(0, 40)]].concat()));
    let classes: Vec<_> = trace.profile.operators.iter().map(|operator| operator.class).collect();
    assert_eq!(classes, [Class::Compute, Class::Communication, Class::Communication]);
}

fn webgpu(start: i64, name: &str, op_type: &str) -> String {
    node_on("WebGpuExecutionProvider", 1, start, 5, name, op_type)
}

#[test]
fn webgpu_dispatches_find_their_runs_by_order_and_move_to_the_hosts_clock() {
    let one_run = |at| [webgpu(at + 1, "a&b", "Conv"), webgpu(at + 10, "act", "Relu"), run(at, 400)];
    let on_gpu = |at: i64| {
        let dispatch = |start: i64, duration, name| event("Api", -1, at + start, duration, name, "");
        [dispatch(0, 20, "a&b&Conv&Im2Col"), dispatch(20, 300, "a&b&Conv&MatMul"), dispatch(320, 7, "act&Relu&Unary")]
    };
    // The third run replays a captured graph.
    let runs = [&one_run(1000)[..], &one_run(1500), &[run(2000, 400)], &on_gpu(0), &on_gpu(500), &on_gpu(1000)];
    let mut trace = read(file(&runs.concat()));
    assert_eq!(self_times(&trace), [("a&b", 960), ("act", 21)]);
    let relus = trace.spans.iter().filter(|span| span.subject == Subject::operator(1));
    assert_eq!(relus.map(|span| (span.run, span.start / 1000)).collect::<Vec<_>>(), [(0, 1321), (1, 1821), (2, 2321)]);
    trace.leave_replays_out_of_averages(None);
    assert_eq!((trace.profile.operators[0].runs, finding(&trace, "host_times")), (None, None));
}

#[test]
fn the_dispatches_of_a_lone_webgpu_node_are_shared_among_its_calls() {
    let mut events = vec![webgpu(101, "mm", "MatMul"), run(100, 50), webgpu(201, "mm", "MatMul"), run(200, 50)];
    events.extend([0, 10, 100, 110].map(|at| event("Api", -1, at, 10, "mm&MatMul&Packed", "")));
    assert_eq!(runs_of(&read(file(&events)), "mm"), [0, 1, 0, 0, 1, 1]);
}

#[test]
fn webgpu_dispatches_move_back_from_an_earlier_sessions_clock_and_stay_on_the_hosts() {
    let start = |at| {
        let events = [webgpu(101, "mm", "MatMul"), run(100, 50), event("Api", -1, at, 10, "mm&MatMul&Packed", "")];
        read(file(&events)).spans[2].start / 1000
    };
    assert_eq!([start(2_700_000), start(120)], [101, 120]);
}
