use serde_json::json;
use wmk_plugin_api::{Capture, Role};

use crate::{CONV, NPU, execution, has_finding, merged, one, operator};

/// A capture whose op trace gives these nodes their types and sources.
fn traced(nodes: &[(&str, &str, &[&str])]) -> Capture {
    let mapping = |(name, op_type, sources): &(&str, &str, &[&str])| {
        let sources: Vec<_> = sources.iter().map(|name| json!({"name": name, "type": "OP"})).collect();
        json!({"dst_name": name, "dst_qnn_op_type": op_type, "sources": sources})
    };
    let trace = json!({"subgraph_traces": [{"op_mappings": nodes.iter().map(mapping).collect::<Vec<_>>()}]});
    let rows: Vec<_> = nodes.iter().map(|(name, ..)| format!("{name}:OpId_9 (cycles)")).collect();
    merged(&[&execution(&rows), &trace.to_string()])
}

#[test]
fn without_a_trace_only_names_that_no_fusion_takes_give_a_type() {
    let capture = one(NPU);
    let types: Vec<_> = capture.profile.operators.iter().map(|operator| &*operator.op_type).collect();
    assert_eq!(types, ["Input", "Quantize", "Transpose", "Conv2d", "", "Output"]);
    assert!(has_finding(&capture, "types_from_names"));
    assert_eq!(operator(&capture, CONV).origin.names, [CONV, "/stem/Conv_token_1", "/stem/Conv"]);
    let transpose = operator(&capture, "Transpose_token_9_2");
    assert!(transpose.origin.inserted && transpose.role == Some(Role::Layout));
}

#[test]
fn a_fused_node_stands_for_all_its_sources_under_their_first_names() {
    let dense = ["gemm_input_reshape", "fc/MatMul/MatMulAddFusion", "gemm_output_reshape"];
    let capture = traced(&[
        ("act/Div_2", "Gelu", &["act/Div", "act/Erf", "act/Mul_1"]),
        ("fc/MatMul/MatMulAddFusion_2", "FullyConnected", &dense),
        ("gemm_output_reshape_2", "Reshape", &dense),
        ("conv_bn_token_1", "Conv2d", &["DequantizeLinear_token_4", "conv_bn_token_1"]),
    ]);
    let origin = |name| &operator(&capture, name).origin;
    assert_eq!(origin("act/Div_2").nodes, ["act/Div", "act/Erf", "act/Mul_1"]);
    assert_eq!(origin("fc/MatMul/MatMulAddFusion_2").nodes, ["fc/MatMul/MatMulAddFusion", "fc/MatMul"]);
    assert_eq!(origin("fc/MatMul/MatMulAddFusion_2").onnx_types, ["Gemm", "MatMul"]);
    assert!(origin("gemm_output_reshape_2").inserted);
    assert_eq!(origin("conv_bn_token_1").nodes, ["conv_bn_token_1", "conv_bn"]);
    assert!(!has_finding(&capture, "types_from_names"));
}

#[test]
fn conversions_that_the_provider_puts_around_a_node_are_inserted() {
    let capture =
        traced(&[("idsCast", "Cast", &["lookup"]), ("lookup", "Gather", &["lookup"]), ("own", "Cast", &["own"])]);
    let inserted: Vec<_> = capture.profile.operators.iter().map(|operator| operator.origin.inserted).collect();
    assert_eq!(inserted, [true, false, false]);
}

#[test]
fn a_node_that_the_backend_added_without_a_name_goes_by_its_id() {
    let capture = one(&execution(&["OpId_60 (cycles)"]));
    let unnamed = operator(&capture, "OpId_60");
    assert!(unnamed.op_type == "Unnamed" && unnamed.origin.inserted);
}
