use super::*;
use crate::{origin, vitis_layer};

#[test]
fn an_optimisers_decorations_lead_back_to_the_source_node() {
    for (name, op_type, source) in [
        ("/a/MatMul/MatMulAddFusion", "Gemm", "/a/MatMul"),
        ("/a/MatMul/MatMulScaleFusion/", "FusedMatMul", "/a/MatMul"),
        ("/a/Mul/LayerNormFusion/_token_4", "LayerNormalization", "/a/Mul"),
        ("/a/MatMul_quant", "DynamicQuantizeMatMul", "/a/MatMul"),
        ("/a/Conv_token_12", "QLinearConv", "/a/Conv"),
        ("/a/Reshape_1_new_reshape", "Reshape", "/a/Reshape_1"),
        ("/a/cls_token_x", "Add", "/a/cls_token_x"),
    ] {
        let origin = origin(name, op_type);
        assert_eq!((&*origin.names[0], &**origin.names.last().unwrap(), origin.inserted), (name, source, false));
    }
    assert_eq!(origin("/a/Relu_output_0_nchwc", "Conv").tensors, ["/a/Relu_output_0"]);
    assert!(origin("Gelu_token_9", "Gelu").onnx_types.contains(&"Erf".to_owned()));
}

#[test]
fn only_the_runtimes_own_nodes_are_inserted() {
    assert!(origin("ReorderOutput_token_3", "ReorderOutput").inserted);
    assert!(origin("Transpose_token_7", "Transpose").inserted);
    assert!(!origin("/a/Transpose", "Transpose").inserted);
    assert!(!origin("Gelu_token_7", "Gelu").inserted);
}

#[test]
fn a_vitis_layer_is_named_by_its_first_bracket() {
    let slice = vitis_layer("subgraph_(f(x)_vaip_3_1)_strided_slice_(0_16)", "strided_slice-fix");
    assert_eq!((&*slice.name, &*slice.origin.tensors[0]), ("f(x)_vaip_3_1_strided_slice_(0_16)", "f(x)"));
    let upload = vitis_layer("subgraph_(x)_download_0_upload_0", "");
    assert_eq!((upload.role, upload.origin.inserted), (Some(wmk_plugin_api::Role::Input), true));
}

#[test]
fn names_are_the_same_whether_or_not_the_runtime_escaped_them() {
    let names = |trace: &Trace| trace.profile.operators.iter().map(|node| node.name.clone()).collect::<Vec<_>>();
    let fence = event("Node", 1, 1, 0, r#"say "hi"_fence_before"#, r#""op_name" : "Relu""#);
    let bare = [fence, node(1, 2, r#"say "hi""#, "Relu"), node(4, 2, r"dir\node", "Abs"), node(7, 1, r"c:\d", "Neg")];
    let escaped = [node(1, 2, r#"say \"hi\""#, "Relu"), node(4, 2, r"dir\\node", "Abs"), node(7, 1, r"c:\\d", "Neg")];
    assert_eq!(names(&read(file(&bare))), [r#"say "hi""#, r"dir\node", r"c:\d"]);
    assert_eq!(names(&read(file(&escaped))), names(&read(file(&bare))));
}

#[test]
fn inlined_and_recast_nodes_lead_back_to_their_source() {
    assert!(origin("_inlfunc_My_Block_fc_1", "Gemm").names.contains(&"fc_1".to_owned()));
    assert_eq!(origin("_inlfunc_My_Block_token_0_fc_1", "Gemm").names[1..], ["fc_1"]);
    assert_eq!(origin("InsertedPrecisionFreeCast_y_nchwc", "Conv").tensors.last().unwrap(), "y");
}

#[test]
fn a_nodes_precision_is_that_of_its_data() {
    for (op_type, inputs, output, precision) in [
        ("Conv", &["float16"][..], "float16", Some("fp16")),
        ("Where", &["bool", "float"], "float", Some("fp32")),
        ("MaxPool", &["uint8"], "uint8", Some("int8")),
        ("QLinearConv", &["uint8", "float"], "uint8", Some("int8")),
        ("DynamicQuantizeMatMul", &["float"], "float", Some("int8")),
        ("MatMulNBits", &["float"], "float", None),
        ("Cast", &["float16"], "float", None),
    ] {
        let list =
            |types: &[&str]| types.iter().map(|name| format!(r#"{{"{name}":[2]}}"#)).collect::<Vec<_>>().join(",");
        let (inputs, outputs) = (list(inputs), list(&[output]));
        let args =
            format!(r#""op_name" : "{op_type}","input_type_shape" : [{inputs}],"output_type_shape" : [{outputs}]"#);
        let trace = read(file(&[event("Node", 1, 1, 2, "node_kernel_time", &args)]));
        assert_eq!(trace.profile.operators[0].precision.as_deref(), precision, "{op_type}");
    }
}
