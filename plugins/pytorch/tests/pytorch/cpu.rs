use std::path::Path;

use wmk_plugin_api::{Class, MatMul, Role};

use super::*;

#[test]
fn each_product_has_its_module_dimensions_and_precision() {
    let capture = analyze(CPU).unwrap();
    let products = of_type(&capture, "aten::addmm");
    let found: Vec<_> = products.iter().map(|it| (it.module.as_deref().unwrap(), it.matmul.clone().unwrap())).collect();
    let expected = [
        ("Sequential/Block.0/Linear.0", MatMul::new(1, 64, 256, 128)),
        ("Sequential/Block.0/Linear.1", MatMul::new(1, 64, 128, 256)),
        ("Sequential/Block.1/Linear.0", MatMul::new(1, 64, 4096, 128)),
        ("Sequential/Block.1/Linear.1", MatMul::new(1, 64, 128, 4096)),
    ];
    assert_eq!(found, expected);
    assert!(products.iter().all(|product| product.precision.as_deref() == Some("fp32")));
    assert!(of_type(&capture, "aten::linear").iter().all(|wrapper| wrapper.matmul.is_none()));
    assert_eq!((capture.profile.runs.count, capture.profile.runs.first_is_warm), (Some(2), true));
}

#[test]
fn each_rank_is_a_profile_and_their_collectives_pair_up() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/ranks");
    let [first, second] = testing::analyze::<Pytorch>(&[&folder], &folder).unwrap().try_into().unwrap();
    for (capture, rank) in [(&first, 0), (&second, 1)] {
        let ids: Vec<_> = capture.profile.collectives.iter().map(|collective| &collective.id).collect();
        assert_eq!(ids, ["step2/allReduce#1@", "step3/allReduce#1@"]);
        assert_eq!(
            (capture.profile.rank, of_type(capture, "gloo:all_reduce")[0].class),
            (Some(rank), Class::Communication)
        );
    }
}

#[test]
fn a_backward_operator_is_in_the_module_of_its_forward_one() {
    let capture = trace(&[
        ("python_function", "nn.Module: Linear_0", 0.0, 20.0, ""),
        ("cpu_op", "aten::addmm", 1.0, 10.0, r#""Sequence number": 7, "Fwd thread id": 0"#),
        ("cpu_op", "AddmmBackward0", 30.0, 10.0, r#""Sequence number": 7, "Fwd thread id": 1"#),
        ("cpu_op", "aten::mm", 31.0, 5.0, ""),
        ("cpu_op", "aten::add_", 50.0, 5.0, ""),
    ]);
    assert_eq!(
        ["aten::mm", "aten::add_"].map(|name| of_type(&capture, name)[0].module.as_deref()),
        [Some("Linear"), None]
    );
}

#[test]
fn an_operator_that_rounding_pushed_out_of_its_parent_is_still_inside() {
    let capture = trace(&[("Operator", "aten::linear", 10.0, 20.0, ""), ("Operator", "aten::addmm", 15.0, 16.0, "")]);
    assert_eq!(Vec::from_iter(capture.self_costs().iter().map(|cost| cost.time_ns)), [4_000, 16_000]);
}

#[test]
fn an_empty_last_step_is_no_run_and_time_between_operators_is_explained() {
    let capture = trace(&[
        ("user_annotation", "ProfilerStep#0", 0.0, 100.0, ""),
        ("cpu_op", "aten::linear", 10.0, 30.0, ""),
        ("cpu_op", "aten::addmm", 15.0, 20.0, ""),
        ("user_annotation", "ProfilerStep#1", 101.0, 2.0, ""),
    ]);
    assert_eq!((capture.profile.runs.count, capture.profile.runs.first_is_warm), (Some(1), false));
    assert!(capture.profile.findings[0].message.starts_with("70% of the steps' time lies between operators"));
}

#[test]
fn lists_of_tensors_are_unfolded_and_a_copy_between_types_is_a_cast() {
    let capture = trace(&[
        (
            "cpu_op",
            "aten::cat",
            0.0,
            1.0,
            r#""Input Dims": [[[8, 4], [8, 2]], []], "Input type": ["TensorList", "Scalar"]"#,
        ),
        (
            "cpu_op",
            "aten::copy_",
            2.0,
            1.0,
            r#""Input Dims": [[8], [8], []], "Input type": ["c10::Half", "float", "Scalar"]"#,
        ),
    ]);
    assert!(of_type(&capture, "aten::cat")[0].inputs.iter().map(|shape| &shape.dims).eq([&[8, 4], &[8, 2]]));
    assert_eq!(of_type(&capture, "aten::copy_")[0].role, Some(Role::Cast));
}
