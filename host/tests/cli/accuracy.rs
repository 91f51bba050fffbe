//! Outputs compared by `wmk diff`, and culprits found by `--accuracy`, on real runtimes.

use serde_json::Value;
use wmk_onnx::{Attribute, Builder, ElementType, dims};
use wmk_testkit::{Sandbox, finding, items, sandbox};

const QUICK: &str = "--rounds 2 --iterations 1 --warmup 0";
/// The nodes of [`classifier`] that have a quantiser of their own.
const LAYERS: [&str; 5] = ["stem", "left", "right", "join", "head"];

/// Adds layers in float, or with quantisers as ONNX Runtime's tool writes them.
struct Layers<'a> {
    net: Builder,
    random: fastrand::Rng,
    /// None for float. Else one layer's name, and the factor by which its scale is off.
    planted: Option<(&'a str, f32)>,
}

impl Layers<'_> {
    /// Values stay within 4 of 0.
    fn quantize(&mut self, name: &str, value: String) -> String {
        let Some((planted, factor)) = self.planted else { return value };
        let scale = if name == planted { factor / 32.0 } else { 1.0 / 32.0 };
        let scale = self.net.floats(&format!("{name}.scale"), &[], &[scale]);
        let zero = self.net.constant(&format!("{name}.zero"), ElementType::U8, &[], vec![128]);
        let quantized = self.net.node("QuantizeLinear", &format!("{name}.q"), &[&value, &scale, &zero]);
        self.net.node("DequantizeLinear", &format!("{name}.dq"), &[&quantized, &scale, &zero])
    }

    /// Of 8 channels, with weights that keep the size of the values. They fit 7 bits, which no CPU's sums overflow on.
    fn conv(&mut self, name: &str, x: &str) -> String {
        let (shape, step) = ([8, 8, 3, 3], 0.2 / 63.0);
        let levels: Vec<i8> = (0..shape.iter().product()).map(|_: u64| self.random.i8(-63..=63)).collect();
        let weights = format!("{name}.weights");
        let weights = if self.planted.is_some() {
            let stored = self.net.constant(
                &weights,
                ElementType::I8,
                &shape,
                levels.iter().map(|it| it.cast_unsigned()).collect(),
            );
            let scale = self.net.floats(&format!("{weights}.scale"), &[], &[step]);
            let zero = self.net.constant(&format!("{weights}.zero"), ElementType::I8, &[], vec![0]);
            self.net.node("DequantizeLinear", &format!("{weights}.dq"), &[&stored, &scale, &zero])
        } else {
            self.net.floats(&weights, &shape, &Vec::from_iter(levels.iter().map(|&level| f32::from(level) * step)))
        };
        let y = self.net.node_with(
            "Conv",
            name,
            &[x, &weights],
            [("kernel_shape", [3, 3].into()), ("pads", [1; 4].into())],
        );
        self.quantize(name, y)
    }
}

/// A residual block between two convolutions, from `x` to `logits`.
fn classifier(planted: Option<(&str, f32)>) -> Builder {
    let mut layers = Layers { net: Builder::new("classifier"), random: fastrand::Rng::with_seed(3), planted };
    let x = layers.net.input("x", ElementType::F32, dims![1, 8, 6, 6]);
    let x = layers.quantize("x", x);
    let stem = layers.conv("stem", &x);
    let left = layers.conv("left", &stem);
    let right = layers.conv("right", &left);
    let join = layers.net.node("Add", "join", &[&stem, &right]);
    let join = layers.quantize("join", join);
    let head = layers.conv("head", &join);
    layers.net.node("Flatten", "flatten", &[&head]);
    name_output(layers.net, "logits", &[1, 288])
}

fn name_output(mut net: Builder, name: &str, shape: &[u64]) -> Builder {
    net.graph_mut().nodes.last_mut().unwrap().outputs = vec![name.to_owned()];
    net.output(name, ElementType::F32, shape.iter().map(|&size| size.into()).collect());
    net
}

fn with_classifiers(planted: (&str, f32)) -> Sandbox {
    let sandbox = sandbox!();
    classifier(None).save(sandbox.path("float.onnx")).unwrap();
    classifier(Some(planted)).save(sandbox.path("int8.onnx")).unwrap();
    sandbox
}

fn compare(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("diff {arguments} {QUICK} --format json")).exits(0).json()["comparisons"][0].take()
}

fn warnings(part: &Value) -> Vec<&str> {
    let codes =
        items(&part["findings"]).iter().filter(|it| it["severity"] == "warning").map(|it| it["code"].as_str().unwrap());
    codes.filter(|code| ["accuracy", "outputs"].iter().any(|start| code.starts_with(start))).collect()
}

fn assert_found(provider: &str, layer: &str, factor: f32) -> Value {
    let comparison =
        compare(&with_classifiers((layer, factor)), &format!("float.onnx int8.onnx --accuracy --ep {provider}"));
    let first = &comparison["accuracy"]["culprits"][0];
    let cause = if factor > 1.0 { "range_too_wide" } else { "clipping" };
    let expected = [&format!("{layer}_output_0"), layer, cause];
    assert_eq!([&first["tensor"], &first["node"], &first["cause"]], expected, "{comparison:#}");
    assert_eq!(warnings(&comparison).iter().filter(|&&code| code == "accuracy_loss").count(), 1, "{comparison:#}");
    comparison
}

#[test]
fn a_wrong_scale_is_the_first_culprit_wherever_it_is() {
    for (layer, factor) in [("stem", 0.01), ("join", 100.0), ("head", 0.01)] {
        assert_found("cpu", layer, factor);
    }
}

#[test]
fn a_wrong_scale_is_found_on_openvino() {
    assert_found("openvino:cpu", "left", 100.0);
}

#[test]
fn a_wrong_scale_is_found_on_qualcomms_emulator_with_a_caveat_and_no_time() {
    let comparison = assert_found("qnn:emulator", "right", 0.01);
    assert!(finding(&comparison, "emulated_accuracy").is_some());
    assert!(comparison["accuracy"]["culprits"][0]["time_ns"].is_null());
}

#[test]
fn a_sound_quantisation_raises_no_warning() {
    let sandbox = with_classifiers(("", 1.0));
    let comparison = compare(&sandbox, "float.onnx int8.onnx --accuracy --ep cpu --min-sqnr 20");
    assert_eq!(warnings(&comparison), [""; 0]);
    assert!(finding(&comparison, "seeded_inputs").is_some());
    let names: Vec<_> =
        items(&comparison["accuracy"]["tensors"]).iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        [vec!["x".to_owned()], LAYERS.map(|it| format!("{it}_output_0")).into(), vec!["logits".to_owned()]].concat()
    );
    assert_eq!(sandbox.temp().read_dir().unwrap().count(), 0);
}

#[test]
fn outputs_are_always_compared_and_gate_on_their_sqnr() {
    let sandbox = with_classifiers(("join", 0.01));
    let comparison = compare(&sandbox, "float.onnx int8.onnx --ep cpu");
    let accuracy = &comparison["accuracy"];
    assert!(
        accuracy["outputs"][0]["sqnr_db"].as_f64().unwrap() < 3.0 && accuracy["outputs"][0]["top1_agreement"].is_f64()
    );
    assert_eq!((warnings(&comparison), items(&accuracy["tensors"]).len()), (vec!["outputs_differ"], 0));
    let gated = sandbox.run(&format!("diff float.onnx int8.onnx --ep cpu {QUICK} --min-sqnr 20 --accuracy"));
    gated
        .exits(1)
        .prints("Accuracy against float.onnx, on 4 seeded samples")
        .prints("Recalibrate")
        .prints("The node takes");
}

#[test]
fn perf_says_when_the_cpu_has_nothing_to_be_held_against() {
    let sandbox = with_classifiers(("", 1.0));
    let report = sandbox.run("perf -m float.onnx --ep cpu --accuracy --iterations 1 --format json").exits(0).json();
    assert_eq!(
        (warnings(&report["overall"]), &report["profiles"][0]["accuracy"]),
        (vec!["accuracy_failed"], &Value::Null)
    );
}

/// Saves `samples/N.npz`, whose `x` has `rows` rows of 64, all of this value.
fn save_sample(sandbox: &Sandbox, number: usize, rows: usize, value: f32) {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, 64), }}\n");
    let length = (header.len() as u16).to_le_bytes();
    let array = [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), &value.to_le_bytes().repeat(rows * 64)].concat();
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file("x.npy", zip::write::SimpleFileOptions::default()).unwrap();
    std::io::Write::write_all(&mut archive, &array).unwrap();
    sandbox.write(format!("samples/{number}.npz"), archive.finish().unwrap().into_inner());
}

#[test]
fn every_sample_of_a_folder_counts_whatever_its_shape() {
    let sandbox = sandbox!();
    for (file, op_type) in [("a.onnx", "Abs"), ("b.onnx", "Relu")] {
        let mut net = Builder::new("signs");
        let x = net.input("x", ElementType::F32, dims!["rows", 64]);
        let y = net.node(op_type, "sign", &[&x]);
        net.output(&y, ElementType::F32, dims!["rows", 64]);
        net.save(sandbox.path(file)).unwrap();
    }
    for (number, (rows, value)) in [(1, 3.0), (10, 3.0), (1, -1.0)].into_iter().enumerate() {
        save_sample(&sandbox, number, rows, value);
    }
    let accuracy = compare(&sandbox, "a.onnx b.onnx --ep cpu --accuracy --input-data samples")["accuracy"].take();
    assert_eq!((accuracy["samples"].as_u64(), accuracy["seeded"].as_bool()), (Some(3), Some(false)));
    // Only the last sample differs: an error of 1 against a signal of 9 + 90 + 1.
    for figures in [&accuracy["outputs"][0], &accuracy["tensors"][0]] {
        assert!((figures["sqnr_db"].as_f64().unwrap() - 20.0).abs() < 1e-9, "{accuracy:#}");
    }
}

/// Multiplies by 1e6 in two steps, and divides by it again, in `element`.
fn amplifier(element: ElementType, output: &str) -> Builder {
    let mut net = Builder::new("amplifier");
    let x = net.input("x", ElementType::F32, dims![1, 64]);
    let to = |element: ElementType| [("to", Attribute::from(element.0))];
    let mut x = net.node_with("Cast", "in", &[&x], to(element));
    for (name, factor) in [("large", 1e3_f32), ("too_large", 1e3), ("back", 1e-3), ("home", 1e-3)] {
        let bytes = match element {
            ElementType::F16 => half::f16::from_f32(factor).to_le_bytes().to_vec(),
            _ => factor.to_le_bytes().to_vec(),
        };
        let factor = net.constant(&format!("{name}.factor"), element, &[], bytes);
        x = net.node("Mul", name, &[&x, &factor]);
    }
    net.node_with("Cast", "out", &[&x], to(ElementType::F32));
    name_output(net, output, &[1, 64])
}

#[test]
fn an_overflow_of_float16_is_found() {
    let sandbox = sandbox!();
    amplifier(ElementType::F32, "y").save(sandbox.path("float.onnx")).unwrap();
    amplifier(ElementType::F16, "y").save(sandbox.path("half.onnx")).unwrap();
    let in_diff = compare(&sandbox, "float.onnx half.onnx --accuracy --ep cpu");
    // The emulator runs a float32 model in float16.
    let perf = "perf -m float.onnx --ep qnn:emulator --accuracy --iterations 1 --warmup 0 --format json";
    let in_perf = sandbox.run(perf).exits(0).json()["profiles"][0].take();
    for part in [in_diff, in_perf] {
        let first = &part["accuracy"]["culprits"][0];
        assert_eq!([&first["node"], &first["cause"]], ["too_large", "fp16_overflow"], "{part:#}");
        assert!(warnings(&part).contains(&"accuracy_loss"));
    }
}

#[test]
fn outputs_that_cannot_be_paired_are_said_and_fail_the_gate() {
    let sandbox = sandbox!();
    amplifier(ElementType::F32, "y").save(sandbox.path("a.onnx")).unwrap();
    amplifier(ElementType::F32, "z").save(sandbox.path("b.onnx")).unwrap();
    classifier(None).save(sandbox.path("other.onnx")).unwrap();
    for (after, code) in [("b.onnx", "outputs_unpaired"), ("other.onnx", "accuracy_failed")] {
        let diff =
            sandbox.run(&format!("diff a.onnx {after} --ep cpu {QUICK} --min-sqnr 0 --format json")).exits(1).json();
        assert_eq!(warnings(&diff["comparisons"][0]), [code]);
    }
}
