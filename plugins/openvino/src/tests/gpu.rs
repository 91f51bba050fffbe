//! Rows in the forms that the GPU device gives them, in a live run's readings and in benchmark_app's counters.

use serde_json::json;
use wmk_plugin_api::{Class, DeviceKind};

use super::*;

/// A name, a type, a kernel, and the row's figure in microseconds after each of three runs.
type LayerReadings<'a> = (&'a str, &'a str, &'a str, [u32; 3]);

fn readings(rows: &[LayerReadings]) -> Capture {
    let layer = |&(name, node_type, exec_type, _): &LayerReadings| {
        let status = if exec_type == "undef" { "optimized_out" } else { "executed" };
        json!({"name": name, "node_type": node_type, "exec_type": exec_type, "status": status})
    };
    let mut lines = vec![
        json!({"wmk_openvino_readings": 1, "device": {"kind": "gpu"}, "versions": {}, "streams": 1}),
        json!({"layers": rows.iter().map(layer).collect::<Vec<_>>()}),
    ];
    lines.extend((0..3).map(|run| {
        let times: Vec<_> = rows.iter().map(|row| row.3[run]).collect();
        json!({"run": {"wall_ns": 1_000_000, "warmup": run == 0, "real_us": times, "cpu_us": times}})
    }));
    only(&[&lines.iter().map(|line| format!("{line}\n")).collect::<String>()])
}

/// The same rows in both formats. The counters have no summary, so only their kernels say that it was a GPU.
fn both_formats(rows: &[LayerReadings]) -> [Capture; 2] {
    let row = |(name, node_type, kernel, times): &LayerReadings| {
        format!("{name};EXECUTED;{node_type};{kernel};{};0\n", f64::from(times[2]) / 1e3)
    };
    let rows_text: String = rows.iter().map(row).collect();
    let counters =
        format!("layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms)\n{rows_text}Total;;;;1;1\n");
    [readings(rows), only(&[&counters])]
}

#[test]
fn an_outputs_row_with_a_layers_kernel_is_that_layer() {
    for capture in both_formats(&[
        ("boxes", "Add", "undef", [0; 3]),
        ("boxes/sink_port_0", "Result", "convolution_gpu_ref__f16", [30; 3]),
        ("mask/sink_port_0", "Result", "reorder_data_fast_b1__f32", [5; 3]),
        ("scores", "Softmax", "undef", [0; 3]),
        ("scores/sink_port_0", "Result", "softmax_gpu_ref__f16", [7; 3]),
    ]) {
        let rows: Vec<_> = capture.profile.operators.iter().map(|row| (&*row.name, &*row.op_type, row.class)).collect();
        let expected = [
            ("boxes", "Convolution", Class::Compute),
            ("mask/sink_port_0", "Result", Class::Transfer),
            ("scores", "Softmax", Class::Compute),
        ];
        assert_eq!(rows, expected);
        assert_eq!(operator(&capture, "boxes").precision.as_deref(), Some("fp16"));
    }
}

#[test]
fn a_layer_on_the_host_is_a_fallback_of_unknown_time() {
    for capture in both_formats(&[
        ("gate_decompressed_to_f32:0", "Sigmoid", "activation_ref__f16", [9; 3]),
        ("kept.out0", "NonMaxSuppressionIEInternal", "CPU", [14; 3]),
    ]) {
        let kept = operator(&capture, "kept");
        assert_eq!((kept.device, &kept.totals), (Some(DeviceKind::Cpu), &None));
        let fallbacks = &capture.profile.placement.as_ref().unwrap().fallbacks;
        let fallbacks: Vec<_> = fallbacks.iter().map(|node| (&*node.name, &*node.op_type)).collect();
        assert_eq!(fallbacks, [("kept", "NonMaxSuppression")]);
        assert_eq!(operator(&capture, "gate").device, Some(DeviceKind::Gpu));
    }
}

#[test]
fn a_row_that_the_optimiser_added_holds_single_runs_and_others_hold_means() {
    let capture = readings(&[
        ("reorder:conv_reorder_1", "Reorder", "reorder_data__f16", [900, 100, 200]),
        ("scope:conv", "Convolution", "convolution_gpu_ref__f16", [900, 500, 400]),
    ]);
    assert_eq!((time(&capture, "reorder:conv_reorder_1"), time(&capture, "scope:conv")), (300_000, 300_000));
}
