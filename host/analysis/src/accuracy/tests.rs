use std::io::Cursor;

use wmk_onnx::{Builder, ElementType as Onnx, dims};
use wmk_plugin_api::{ElementType, Severity, Tensor};

use super::*;
use crate::graph::{Shapes, Topology};
use crate::report::Culprit;

fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Calls `add` with two float tensors of `rows` rows.
fn feed(name: &str, rows: usize, expected: &[f32], found: &[f32], add: impl FnOnce(Values, Values)) {
    let tensor = |values: &[f32]| {
        Tensor::new(name, ElementType::F32, vec![rows as u64, (values.len() / rows) as u64], "".into())
    };
    add(
        Values { tensor: &tensor(expected), bytes: &mut &bytes(expected)[..] },
        Values { tensor: &tensor(found), bytes: &mut &bytes(found)[..] },
    );
}

fn output(name: &str, rows: usize, expected: &[f32], found: &[f32]) -> TensorError {
    let mut outputs = Outputs::default();
    feed(name, rows, expected, found, |expected, found| outputs.add(expected, found));
    outputs.errors().remove(0)
}

#[test]
fn figures_are_over_all_samples_and_across_element_types() {
    let mut outputs = Outputs::default();
    for (expected, found) in [(3.0, 3_i8), (-4.0, -3)] {
        let tensor = |element| Tensor::new("y", element, vec![1], "".into());
        outputs.add(
            Values { tensor: &tensor(ElementType::F32), bytes: &mut &bytes(&[expected])[..] },
            Values { tensor: &tensor(ElementType::I8), bytes: &mut &found.to_le_bytes()[..] },
        );
    }
    let (error, distance) = (outputs.errors().remove(0), outputs.distances().remove(0));
    assert!((error.sqnr_db.unwrap() - 20.0 * 5_f64.log10()).abs() < 1e-12);
    assert!((error.cosine_similarity.unwrap() - 21.0 / (5.0 * 18_f64.sqrt())).abs() < 1e-12);
    assert_eq!((distance.relative_error, distance.max_absolute_error), (Some(0.2), Some(1.0)));
}

#[test]
fn a_nan_or_another_shape_is_never_a_small_error() {
    let errors = [
        output("y", 1, &[1.0, f32::NAN], &[1.0, f32::NAN]),
        output("y", 1, &[1.0, 2.0], &[1.0, f32::NAN]),
        output("y", 1, &[0.0], &[1.0]),
        output("y", 1, &[1.0], &[1.0, 2.0]),
    ];
    assert_eq!(errors.each_ref().map(|it| it.sqnr_db), [Some(200.0), Some(-200.0), Some(-200.0), None]);
    assert_eq!(describe(&errors[1]), "1 element NaN or infinite on one side");
    assert_eq!(describe(worst(&errors).unwrap()), "its shape is [1, 2], not [1, 1]");
}

#[test]
fn outputs_with_nothing_in_them_are_blank_and_never_identical() {
    for values in [&[][..], &[f32::NAN, f32::INFINITY], &[0.0, 0.0]] {
        let error = output("y", 1, values, values);
        assert!(error.blank && error.sqnr_db.is_none(), "{error:?}");
    }
}

#[test]
fn huge_elements_that_stand_apart_hide_nothing() {
    let db = |expected: &[f32], found: &[f32]| output("y", 1, expected, found).sqnr_db.unwrap().round();
    for huge in [-1e4, -65504.0, -1e9, f32::MIN, f32::NEG_INFINITY, 1e9] {
        assert_eq!(db(&[3.0, -4.0, huge], &[-3.0, 4.0, huge]), -6.0, "{huge}");
    }
    // A mask may be clipped as far as it still hides.
    assert_eq!([-30.0, 1.0].map(|clipped| db(&[3.0, -4.0, -1e9], &[3.0, -4.0, clipped])), [200.0, 0.0]);
    // Large values with no gap below them are data.
    assert_eq!(db(&[4000.0, -1e4], &[4000.0, -9e3]), 21.0);
}

#[test]
fn noise_in_the_padding_alone_breaks_no_quantised_model_and_still_fails_the_gate() {
    let mut outputs = Outputs::default();
    outputs.set_mask(Some(TokenMask { shape: [1, 2], is_real: vec![true, false] }));
    let mut tensor = wmk_plugin_api::Tensor::default();
    tensor.element_type = wmk_plugin_api::ElementType::F32;
    tensor.shape = vec![1, 2, 2];
    let [expected, found] = [[1.0, 1.0, 1.0, 1.0], [1.1, 0.9, -1.0, 0.0]].map(|values| bytes(&values));
    outputs.add(Values { tensor: &tensor, bytes: &mut &*expected }, Values { tensor: &tensor, bytes: &mut &*found });
    let accuracy = Accuracy { outputs: outputs.errors(), quantized: true, ..Accuracy::default() };
    assert_eq!(accuracy.outputs[0].unpadded_sqnr_db.map(f64::round), Some(20.0));
    assert_eq!(judge::breakage(&accuracy), None);
    assert_eq!(Goal::Sqnr(10.0).gate("cpu", Some(&accuracy)).0, crate::report::GateStatus::Failed);
    assert!(judge::breakage(&Accuracy { quantized: false, ..accuracy }).is_some());
}

#[test]
fn top_classes_are_compared_row_by_row_and_only_for_scores() {
    // The rows are longer than a block.
    let scores = |best: [usize; 2]| Vec::from_iter((0..3000).map(|at| f32::from(at % 1500 == best[at / 1500])));
    let (expected, found) = (scores([1400, 7]), scores([1400, 8]));
    assert_eq!(output("logits", 2, &expected, &found).top1_agreement, Some(0.5));
    assert_eq!(output("sentence_embedding", 2, &expected, &found).top1_agreement, None);
}

/// `x`, then a node of each type, each with a uint8 quantiser of this scale and the zero point 128 if one is given.
fn chain(nodes: &[(&str, Option<f32>)]) -> wmk_onnx::Model {
    let mut net = Builder::new("chain");
    let mut value = net.input("x", Onnx::F32, dims![1, 4]);
    let zero = net.constant("zero", Onnx::U8, &[], vec![128]);
    for (index, &(op_type, scale)) in nodes.iter().enumerate() {
        value = net.node(op_type, &format!("n{index}"), &[&value]);
        if let Some(scale) = scale {
            let scale = net.floats(&format!("scale{index}"), &[], &[scale]);
            value = net.node("QuantizeLinear", &format!("q{index}"), &[&value, &scale, &zero]);
            value = net.node("DequantizeLinear", &format!("dq{index}"), &[&value, &scale, &zero]);
        }
    }
    net.output(&value, Onnx::F32, dims![1, 4]);
    wmk_onnx::read_from(Cursor::new(net.to_bytes())).unwrap()
}

fn paired(candidate: &[(&str, Option<f32>)]) -> Inner {
    let models = [chain(&Vec::from_iter(candidate.iter().map(|&(op_type, _)| (op_type, None)))), chain(candidate)];
    let [reference, candidate] = models.each_ref().map(Topology::new);
    Inner::new(&reference, &Shapes::new(&reference, &[], &Default::default(), None), &candidate, Fusion::Harmless)
}

/// The culprits of a chain whose tensors have these values, in rows of 8 channels.
fn culprits(nodes: &[(&str, Option<f32>)], values: &[(&[f32], &[f32])]) -> Vec<Culprit> {
    let mut inner = paired(nodes);
    for (pair, (expected, found)) in values.iter().enumerate() {
        feed("", expected.len() / 8, expected, found, |expected, found| inner.add(pair, expected, found));
    }
    inner.culprits()
}

/// Spread evenly from -1 to 1.
fn signal() -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..2048).map(|_| random.f32() * 2.0 - 1.0).collect()
}

fn quantized(values: &[f32], scale: f32) -> Vec<f32> {
    values.iter().map(|value| (value / scale).round().clamp(-128.0, 127.0) * scale).collect()
}

fn times(values: &[f32], factor: f32) -> Vec<f32> {
    values.iter().map(|value| value * factor).collect()
}

fn faults(culprits: &[Culprit]) -> Vec<(&str, Option<LossCause>)> {
    let faulty = culprits.iter().filter(|it| it.added_noise >= FAULTY_NOISE);
    faulty.map(|it| (&*it.node, it.cause.clone())).collect()
}

const FITTING: f32 = 1.0 / 127.0;

#[test]
fn a_quantised_tensor_is_read_behind_its_dequantize_and_groups_are_bounded() {
    let inner = paired(&[("Relu", Some(FITTING)), ("Tanh", None), ("Tanh", None)]);
    assert_eq!([Side::Reference, Side::Candidate].map(|side| inner.tensor(0, side)), ["n0_output_0", "dq0_output_0"]);
    // The first two have no known shape, and the last is the output.
    assert_eq!(inner.groups(5 << 20), [0..1, 1..3]);
    assert_eq!(inner.groups(1).len(), 3);
}

#[test]
fn a_bad_range_is_blamed_and_the_nodes_that_inherit_it_are_not() {
    for (scale, cause) in [(FITTING * 200.0, LossCause::RangeTooWide), (FITTING / 100.0, LossCause::Clipping)] {
        let (exact, nodes) =
            (signal(), [("Relu", Some(FITTING)), ("Tanh", Some(scale)), ("MaxPool", Some(scale)), ("Softmax", None)]);
        let (sound, broken) = (quantized(&exact, FITTING), quantized(&exact, scale));
        let found =
            culprits(&nodes, &[(&exact, &sound), (&exact, &broken), (&exact, &broken), (&exact, &times(&exact, -9.0))]);
        assert_eq!(faults(&found), [("n1", Some(cause))]);
        assert!(found[0].drop_db > 40.0 && found[0].tensor == "n1_output_0", "{found:?}");
    }
}

#[test]
fn negative_values_that_are_lost_before_a_relu_are_no_fault() {
    let exact = signal();
    let positive = Vec::from_iter(exact.iter().map(|value| value.max(0.0)));
    let stored = quantized(&positive, FITTING);
    let before = |reader, result: &[f32]| {
        culprits(&[("Add", Some(FITTING)), (reader, None)], &[(&exact, &stored), (result, &stored)])
    };
    assert_eq!(faults(&before("Relu", &positive)), []);
    assert_eq!(faults(&before("Tanh", &exact)).len(), 1);
}

#[test]
fn a_second_bad_range_is_found_behind_the_first() {
    let (exact, scales) = (signal(), [FITTING / 100.0, FITTING * 200.0]);
    let [first, second] = scales.map(|scale| quantized(&exact, scale));
    let found = culprits(&scales.map(|scale| ("Tanh", Some(scale))), &[(&exact, &first), (&exact, &second)]);
    assert_eq!(faults(&found), [("n0", Some(LossCause::Clipping)), ("n1", Some(LossCause::RangeTooWide))]);
}

#[test]
fn an_outlier_channel_is_blamed_where_it_starts_and_not_where_it_shows() {
    let (exact, scale) = (signal(), FITTING * 200.0);
    let channel_times = |values: &[f32], factor: f32| {
        Vec::from_iter(values.iter().enumerate().map(|(at, value)| if at % 8 == 5 { value * factor } else { *value }))
    };
    let wide = channel_times(&exact, 200.0);
    let coarse = quantized(&wide, scale);
    let nodes = [("Tanh", Some(scale)), ("Relu", None), ("Mul", None)];
    let found = culprits(&nodes, &[(&wide, &coarse), (&wide, &coarse), (&exact, &channel_times(&coarse, 0.005))]);
    assert_eq!(faults(&found), [("n0", Some(LossCause::OutlierChannel))]);
    assert!(found[0].message.starts_with("Channel 5 is "), "{found:?}");
}

#[test]
fn only_the_first_overflow_or_nan_is_blamed() {
    let (exact, nodes) = (signal(), [("Relu", None), ("Mul", None), ("Div", None)]);
    let (large, nans) = (times(&exact, 1e6), times(&exact, f32::NAN));
    let halved = Vec::from_iter(large.iter().map(|&value| half::f16::from_f32(value).to_f32()));
    let saturated = Vec::from_iter(large.iter().map(|value| value.clamp(-131008.0, 131008.0)));
    for (expected, found, cause) in [
        (&large, &halved, LossCause::Fp16Overflow),
        (&large, &saturated, LossCause::Fp16Overflow),
        (&exact, &nans, LossCause::NonFinite),
    ] {
        let found = culprits(&nodes, &[(&exact, &exact), (expected, found), (&exact, &nans)]);
        assert_eq!(faults(&found), [("n1", Some(cause))]);
    }
}

#[test]
fn a_mask_in_float16_and_a_rescaling_that_is_undone_are_no_faults() {
    let exact = signal();
    let masked = |mask: f32| Vec::from_iter(exact.iter().map(|&value| if value < 0.0 { mask } else { value }));
    let nodes = [("Add", None), ("Softmax", None)];
    assert_eq!(culprits(&nodes, &[(&masked(f32::MIN), &masked(f32::NEG_INFINITY)), (&exact, &exact)]), []);
    assert_eq!(culprits(&nodes, &[(&exact, &times(&exact, 3.0)), (&exact, &exact)]), []);
    let kept = culprits(&nodes, &[(&exact, &times(&exact, 3.0)), (&exact, &times(&exact, 3.0))]);
    assert!(faults(&kept) == [("n0", None)] && kept[0].message.contains("3.00 times"), "{kept:?}");
}

#[test]
fn a_quantiser_may_clip_a_mask_only_as_far_as_it_still_hides() {
    let exact = signal();
    let masked = |mask: f32| Vec::from_iter(exact.iter().map(|&value| if value < 0.0 { mask } else { value }));
    let blamed = |mask, clipped| {
        let found = culprits(&[("Add", None)], &[(&masked(mask), &masked(clipped))]);
        faults(&found).len()
    };
    assert_eq!([blamed(f32::MIN, -28.0), blamed(-1e4, -28.0), blamed(f32::MIN, -1.5)], [0, 0, 1]);
}

#[test]
fn a_mean_near_zero_is_not_blamed_for_the_noise_of_its_terms() {
    let shifted = |values: &[f32], by: f32| Vec::from_iter(values.iter().map(|value| value + by));
    let (terms, mean) = (signal(), times(&signal(), 0.01));
    let with_error = |error: f32| {
        let values = [(&terms[..], &shifted(&terms, 0.01)[..]), (&mean, &shifted(&mean, error))];
        faults(&culprits(&[("Relu", None), ("ReduceMean", None)], &values)).len()
    };
    assert_eq!([with_error(0.01), with_error(0.1)], [0, 1]);
}

fn raised(accuracy: &Accuracy) -> Vec<(String, Severity)> {
    findings::of(accuracy).into_iter().map(|it| (it.code, it.severity)).collect()
}

#[test]
fn what_outputs_may_lose_depends_on_the_number_format_and_on_real_inputs() {
    let float = Accuracy::default();
    let quantized = Accuracy { quantized: true, ..float.clone() };
    let seeded = Accuracy { seeded: true, ..quantized.clone() };
    let severity = |sqnr_db, top1_agreement, setup: &Accuracy| {
        let output = TensorError {
            sqnr_db: Some(sqnr_db),
            top1_agreement: Some(top1_agreement),
            top1_rows: Some(100),
            ..TensorError::default()
        };
        let accuracy = Accuracy { outputs: vec![output], ..setup.clone() };
        let found = raised(&accuracy);
        found.into_iter().find(|(code, _)| code == "outputs_differ").map(|(_, severity)| severity)
    };
    assert_eq!(severity(110.0, 1.0, &float), None);
    for mild in [severity(55.0, 1.0, &float), severity(16.0, 0.9, &quantized), severity(16.0, 0.0, &seeded)] {
        assert_eq!(mild, Some(Severity::Info));
    }
    for grave in [severity(16.0, 1.0, &float), severity(7.0, 1.0, &seeded), severity(16.0, 0.82, &quantized)] {
        assert_eq!(grave, Some(Severity::Warning));
    }
}

#[test]
fn outputs_that_exposing_changed_are_said() {
    let codes = |db| raised(&Accuracy { exposed_sqnr_db: Some(db), ..Accuracy::default() });
    assert_eq!([codes(30.0), codes(120.0)], [vec![("exposure_changed_outputs".to_owned(), Severity::Info)], vec![]]);
}

#[test]
fn with_no_inner_tensor_compared_the_advice_does_not_guess() {
    let output = TensorError { sqnr_db: Some(3.0), ..TensorError::default() };
    let left_out = TensorError { problem: Some("it doesn't compile".to_owned()), ..TensorError::default() };
    let accuracy = Accuracy { outputs: vec![output], tensors: vec![left_out], ..Accuracy::default() };
    assert!(findings::of(&accuracy).iter().any(|finding| finding.advice.contains("doesn't know where")));
}
