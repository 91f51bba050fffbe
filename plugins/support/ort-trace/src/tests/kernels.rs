use wmk_plugin_api::{DeviceKind, ScopeKind, TimeBasis};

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
    assert_eq!(self_times(&trace), [("gemm", 400)]);
    assert_eq!((runs_of(&trace, "gemm"), trace.flows.len()), (vec![0, 1], 2));
    let gemm = &trace.profile.operators[0];
    assert_eq!((&*gemm.op_type, &*gemm.origin.names[0], gemm.device), ("Conv", "conv", Some(DeviceKind::Gpu)));
    assert!(trace.profile.scopes.iter().any(|scope| scope.name == "conv" && scope.kind == ScopeKind::Dispatch));
}
