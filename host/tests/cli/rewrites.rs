//! Each rewrite of `wmk fix` against the node that it replaces, at seeded shapes and settings, in ONNX Runtime.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use wmk_analysis::accuracy::range::{Escape, Hazard};
use wmk_analysis::graph::{Observed, Shapes, Topology};
use wmk_analysis::mend::{self, Mend, Subject};
use wmk_analysis::report::{Cause, CauseCode, Profile};
use wmk_onnx::{Attribute, Builder, Dim, ElementType, Value};
use wmk_testkit::{items, sandbox};

const SEEDS: u64 = 6;
const AS_WRITTEN: &str = "--ep cpu --ep-options optimization=none --iterations 1 --warmup 0 --format json";

/// One model of many cases that share nothing, so that one run compares them all.
struct Cases {
    net: Builder,
    random: Rng,
    /// The nodes that must be rewritten.
    subjects: Vec<String>,
    serial: u32,
}

type Settings<'a> = &'a [(&'a str, Attribute)];

fn list(values: &[impl Copy + TryInto<i64>]) -> Attribute {
    Attribute::Ints(values.iter().filter_map(|&value| value.try_into().ok()).collect())
}

impl Cases {
    fn name(&mut self, stem: &str) -> String {
        self.serial += 1;
        format!("{stem}_{}", self.serial)
    }

    fn dims(&mut self, rank: usize) -> Vec<u64> {
        (0..rank).map(|_| self.random.u64(1..=4)).collect()
    }

    fn input(&mut self, dims: &[u64]) -> String {
        let name = self.name("x");
        self.net.input(&name, ElementType::F32, dims.iter().map(|&size| Dim::Fixed(size)).collect())
    }

    fn any(&mut self, rank: usize) -> String {
        let dims = self.dims(rank);
        self.input(&dims)
    }

    fn ints(&mut self, values: &[i64]) -> String {
        let name = self.name("ints");
        self.net.ints(&name, &[values.len() as u64], values)
    }

    fn int(&mut self, value: i64) -> String {
        let name = self.name("int");
        self.net.ints(&name, &[], &[value])
    }

    fn float(&mut self, value: f32) -> String {
        let name = self.name("float");
        self.net.floats(&name, &[], &[value])
    }

    fn flag(&mut self) -> Attribute {
        i32::from(self.random.bool()).into()
    }

    fn axis(&mut self, rank: usize) -> Attribute {
        self.random.i32(-(rank as i32)..rank as i32).into()
    }

    /// A node that only prepares an input.
    fn helper(&mut self, op_type: &str, inputs: &[&str], settings: Settings) -> String {
        let name = self.name(op_type);
        self.net.node_with(op_type, &name, inputs, settings.to_vec())
    }

    fn cast(&mut self, x: &str, to: ElementType) -> String {
        self.helper("Cast", &[x], &[("to", to.0.into())])
    }

    /// Small whole numbers, with ties among them.
    fn whole(&mut self, dims: &[u64], element: ElementType) -> String {
        let (x, factor) = (self.input(dims), self.float(4.0));
        let scaled = self.helper("Mul", &[&x, &factor], &[]);
        let rounded = self.helper("Round", &[&scaled], &[]);
        self.cast(&rounded, element)
    }

    fn case(&mut self, op_type: &str, inputs: &[&str], settings: Settings) -> String {
        let result = self.helper(op_type, inputs, settings);
        self.subjects.push(format!("{op_type}_{}", self.serial));
        let mut output = Value::default();
        output.name = self.cast(&result, ElementType::F32);
        output.element = ElementType::F32;
        self.net.graph_mut().outputs.push(output);
        result
    }
}

/// Builds the cases for each seed, applies what `remedy` offers, and holds every output to the original's.
fn assert_holds(opset: i64, build: impl Fn(&mut Cases), remedy: impl Fn(&Subject, &[String]) -> Mend) {
    let mut cases = Cases { net: Builder::new("cases"), random: Rng::new(), subjects: Vec::new(), serial: 0 };
    cases.net.opset("", opset);
    for seed in 0..SEEDS {
        cases.random.seed(seed);
        build(&mut cases);
    }
    let sandbox = sandbox!();
    let [before, after] = ["before.onnx", "after.onnx"].map(|name| sandbox.path(name));
    cases.net.save(&before).unwrap();
    let mut report = sandbox.run(&format!("perf -m before.onnx --profile {AS_WRITTEN}")).exits(0).json();
    let profile: Profile = serde_json::from_value(report["profiles"][0].take()).unwrap();
    let model = wmk_onnx::read(&before).unwrap();
    let topology = Topology::new(&model);
    let observed = Observed::of(&topology, &profile.operators, |_| true);
    let shapes = Shapes::new(&topology, &[], &BTreeMap::new(), Some(&observed));
    let mend = remedy(&Subject::new(&model, &topology, &shapes), &cases.subjects);
    let rewritten = BTreeSet::from_iter(&mend.nodes);
    assert_eq!(Vec::from_iter(cases.subjects.iter().filter(|name| !rewritten.contains(name))), [""; 0]);
    wmk_onnx::save(&before, &mend.edit, &after, u64::MAX).unwrap();

    let diff = sandbox.run(&format!("diff before.onnx after.onnx --rounds 2 {AS_WRITTEN}")).exits(0).json();
    let outputs = items(&diff["comparisons"][0]["accuracy"]["outputs"]);
    assert_eq!(outputs.len(), model.graph.outputs.len());
    let is_close = |output: &&serde_json::Value| output["sqnr_db"].as_f64() > Some(80.0) || output["blank"] == true;
    let maker = |output: &serde_json::Value| {
        let cast = &topology.nodes[topology.producing(output["name"].as_str().unwrap())[0]];
        let node = topology.nodes[topology.values[cast.input(0).unwrap()].producer.unwrap()].onnx;
        format!("{} {:?}: {}", node.name, node.attributes, output["sqnr_db"])
    };
    assert_eq!(Vec::from_iter(outputs.iter().filter(|output| !is_close(output)).map(maker)), [""; 0]);
    assert!(outputs.iter().filter(|output| output["blank"] == true).count() * 10 <= outputs.len());
}

/// The offer at this position, for a cause whose roots are the cases.
fn offer(code: CauseCode, position: usize) -> impl Fn(&Subject, &[String]) -> Mend {
    move |subject, roots| {
        let cause = Cause { code: code.clone(), roots: roots.to_vec(), ..Cause::default() };
        mend::for_cause(subject, &Profile::default(), &cause).swap_remove(position)
    }
}

#[test]
fn formulas_hold() {
    let build = |it: &mut Cases| {
        let x = it.input(&[3, 17]);
        let (unit, one) = (it.helper("Tanh", &[&x], &[]), it.float(1.1));
        let size = it.helper("Abs", &[&x], &[]);
        let above_one = it.helper("Add", &[&size, &one], &[]);
        for op_type in ["Acos", "Asin", "Atanh"] {
            it.case(op_type, &[&unit], &[]);
        }
        for op in ["Asinh", "Cosh", "Erf", "Sinh", "Softsign", "Max", "Mean", "Sum", "Dropout"] {
            it.case(op, &[&x], &[]);
        }
        it.case("Acosh", &[&above_one], &[]);
        let [low, high] = [it.random.f32() * 0.4, 0.4 + it.random.f32()];
        it.case("Celu", &[&x], &[("alpha", high.into())]);
        it.case("Shrink", &[&x], &[("lambd", low.into()), ("bias", high.into())]);
        let [least, greatest] = [it.float(-low), it.float(high)];
        it.case("Clip", &[&x, &least, &greatest], &[]);
        let small = it.float(0.37);
        it.case("Mod", &[&x, &small], &[("fmod", 1.into())]);
        let three = it.int(3);
        it.case("Pow", &[&x, &three], &[]);
        let whole = it.whole(&[3, 17], ElementType::I32);
        for op_type in ["Neg", "BitwiseNot"] {
            it.case(op_type, &[&whole], &[]);
        }
        let rounded = it.whole(&[3, 17], ElementType::F32);
        it.case("Cast", &[&rounded], &[("to", ElementType::I64.0.into())]);
        let infinite = it.helper("Div", &[&x, &rounded], &[]);
        let detects_negative = it.flag();
        it.case("IsInf", &[&infinite], &[("detect_negative", detects_negative)]);
    };
    assert_holds(18, build, offer(CauseCode::UnsupportedOperator, 0));
}

#[test]
fn any_einsum_of_two_operands_holds() {
    let build = |it: &mut Cases| {
        for _ in 0..12 {
            let sizes = it.dims(5);
            let mut letters = |least: usize| {
                let mut all = vec![0, 1, 2, 3, 4];
                it.random.shuffle(&mut all);
                all.split_off(it.random.usize(0..=5 - least))
            };
            let (first, second, mut result) = (letters(1), letters(1), letters(0));
            result.retain(|letter| first.contains(letter) || second.contains(letter));
            let text = |letters: &[usize]| String::from_iter(letters.iter().map(|&it| char::from(b'a' + it as u8)));
            let equation = format!("{},{}->{}", text(&first), text(&second), text(&result));
            let [a, b] = [first, second].map(|own| it.input(&Vec::from_iter(own.iter().map(|&letter| sizes[letter]))));
            it.case("Einsum", &[&a, &b], &[("equation", (&*equation).into())]);
        }
        let [a, b] = [it.input(&[2, 3, 4, 5]), it.input(&[2, 3, 5, 2])];
        it.case("Einsum", &[&a, &b], &[("equation", "...ij,...jk".into())]);
    };
    assert_holds(17, build, offer(CauseCode::UnsupportedOperator, 0));
}

#[test]
fn reductions_and_places_hold() {
    let build = |it: &mut Cases| {
        let dims = it.dims(3).into_iter().map(|size| size + 1).collect::<Vec<_>>();
        let (x, ties) = (it.input(&dims), it.whole(&dims, ElementType::F32));
        let positive = it.helper("Exp", &[&x], &[]);
        for op_type in ["ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceProd", "ReduceSumSquare"] {
            let axes = [vec![0], vec![-1], vec![0, 2], vec![1, 2]][it.random.usize(..4)].clone();
            let (axes, keeps) = (it.ints(&axes), it.flag());
            it.case(op_type, &[&positive, &axes], &[("keepdims", keeps)]);
        }
        for op_type in ["ArgMax", "ArgMin"] {
            let settings = [("axis", it.axis(3)), ("keepdims", it.flag()), ("select_last_index", 1.into())];
            it.case(op_type, &[&ties], &settings);
        }
        let axis = it.axis(3);
        it.case("Hardmax", &[&ties], &[("axis", axis)]);
        let along = it.random.i64(-3..3);
        let (along, exclusive) = (it.int(along), it.flag());
        it.case("CumSum", &[&x, &along], &[("reverse", 1.into()), ("exclusive", exclusive)]);
        let diagonal = it.random.i64(-1..=1);
        let (diagonal, upper) = (it.int(diagonal), it.flag());
        it.case("Trilu", &[&x, &diagonal], &[("upper", upper)]);
        for mode in ["constant", "edge", "wrap"] {
            let pads = [(); 2].map(|()| it.random.i64(1..=2));
            let (pads, axes) = (it.ints(&pads), it.ints(&[-2]));
            it.case("Pad", &[&x, &pads, "", &axes], &[("mode", mode.into())]);
        }
        let row = it.input(&[2]);
        let start = it.helper("ArgMax", &[&row], &[]);
        let (length, long) = (it.ints(&[3]), it.input(&[6, 2]));
        let end = it.helper("Add", &[&start, &length], &[]);
        it.case("Slice", &[&long, &start, &end], &[]);
    };
    assert_holds(19, build, offer(CauseCode::UnsupportedOperator, 0));
}

#[test]
fn norms_pools_and_products_hold() {
    let build = |it: &mut Cases| {
        let dims = [1, it.random.u64(1..4), it.random.u64(7..10), it.random.u64(7..10)];
        let x = it.input(&dims);
        let [scale, bias, mean, root] = [(); 4].map(|()| it.input(&dims[1..2]));
        let variance = it.helper("Exp", &[&root], &[]);
        it.case("BatchNormalization", &[&x, &scale, &bias, &mean, &variance], &[]);
        let [scale, bias] = [(); 2].map(|()| it.input(&dims[2..]));
        it.case("LayerNormalization", &[&x, &scale, &bias], &[("axis", 2.into())]);
        it.case("RMSNormalization", &[&x, &scale], &[("axis", (-2).into())]);
        let settings = [("axis", it.axis(4)), ("p", it.random.i32(1..=2).into())];
        it.case("LpNormalization", &[&x], &settings);
        let mut pair = |least: u64| list(&[(); 2].map(|()| it.random.u64(least..=least + 1)));
        let window =
            [("kernel_shape", pair(2)), ("strides", pair(1)), ("dilations", pair(1)), ("pads", list(&[1, 0, 0, 1]))];
        let counts_padding = [("count_include_pad", it.flag())];
        it.case("AveragePool", &[&x], &[&window[..], &counts_padding].concat());
        it.case("MaxPool", &[&x], &window);
        it.case("LpPool", &[&x], &[&window[..], &[("p", 3.into())]].concat());

        let [a, b, c] = [it.input(&[4, 4]), it.input(&[4, 4]), it.input(&[4])];
        let settings = [("transA", it.flag()), ("transB", it.flag()), ("alpha", 0.5.into()), ("beta", 2.0.into())];
        it.case("Gemm", &[&a, &b, &c], &settings);
        let (theta, size, corners) = (it.input(&[2, 2, 3]), it.ints(&[2, 1, 3, 5]), it.flag());
        it.case("AffineGrid", &[&theta, &size], &[("align_corners", corners)]);
        let shape = [2, it.random.u64(3..9), it.random.u64(1..=2)];
        let (signal, inverse) = (it.input(&shape), it.flag());
        it.case("DFT", &[&signal], &[("inverse", inverse)]);
        let (sound, step, frame) = (it.input(&[1, 40, 1]), it.int(4), it.input(&[8]));
        it.case("STFT", &[&sound, &step, &frame], &[]);
        let inputs = [it.input(&[3, 2, 4]), it.input(&[1, 5, 4]), it.input(&[1, 5, 5]), it.input(&[1, 10])];
        it.case("RNN", &inputs.each_ref().map(String::as_str), &[("hidden_size", 5.into())]);
    };
    assert_holds(23, build, offer(CauseCode::UnsupportedOperator, 0));
}

#[test]
fn lower_ranks_hold() {
    let build = |it: &mut Cases| {
        let dims: Vec<u64> = it.dims(6).into_iter().map(|size| size.min(3)).collect();
        let x = it.input(&dims);
        let mut order = [0, 1, 2, 3, 4, 5];
        it.random.shuffle(&mut order);
        let turned = it.case("Transpose", &[&x], &[("perm", list(&order))]);
        let mapped = it.case("Tanh", &[&turned], &[]);
        for op_type in ["Softmax", "ArgMax"] {
            let axis = it.axis(6);
            it.case(op_type, &[&mapped], &[("axis", axis)]);
        }
        let (tail, axis) = (it.input(&dims[it.random.clone().usize(1..6)..]), it.axis(6));
        it.case("Add", &[&x, &tail], &[]);
        it.case("Concat", &[&x, &x], &[("axis", axis.clone())]);
        let places = it.ints(&[0, -1]);
        it.case("Gather", &[&x, &places], &[("axis", axis)]);
        let (axes, keeps) = (it.ints(&[2, 3]), it.flag());
        it.case("ReduceMean", &[&x, &axes], &[("keepdims", keeps)]);
        let [starts, ends, axes] = [it.ints(&[0, -1]), it.ints(&[2, 9]), it.ints(&[1, 4])];
        it.case("Slice", &[&x, &starts, &ends, &axes], &[]);
        let matrix = it.input(&[dims[5], 3]);
        it.case("MatMul", &[&x, &matrix], &[]);
        let shape = it.ints(&Vec::from_iter(dims.iter().map(|&size| size as i64)));
        it.case("Expand", &[&tail, &shape], &[]);
        let [scale, bias] = [(); 2].map(|()| it.input(&dims[1..2]));
        it.case("InstanceNormalization", &[&x, &scale, &bias], &[]);
    };
    assert_holds(18, build, offer(CauseCode::TensorRank, 0));
}

#[test]
fn casts_around_nodes_hold_in_both_types() {
    let build = |it: &mut Cases| {
        let dims = it.dims(2).into_iter().map(|size| size + 3).collect::<Vec<_>>();
        let [a, b] = [(); 2].map(|()| it.whole(&dims, ElementType::I64));
        let sum = it.case("Add", &[&a, &b], &[]);
        let product = it.case("Mul", &[&sum, &b], &[]);
        it.case("Less", &[&product, &a], &[]);
        let (is_less, places) = (it.helper("Less", &[&a, &b], &[]), it.ints(&[2, 0]));
        it.case("Where", &[&is_less, &a, &b], &[]);
        it.case("Gather", &[&is_less, &places], &[]);
    };
    for position in [0, 1] {
        assert_holds(17, build, offer(CauseCode::ElementType, position));
    }
}

#[test]
fn turned_convolutions_hold() {
    let build = |it: &mut Cases| {
        for op_type in ["Conv", "ConvTranspose"] {
            let [length, kernel, stride, dilation, pad] =
                [2100..2200, 2..6, 1..4, 1..3, 0..2].map(|it_is| it.random.u64(it_is));
            let [x, weights, bias] = [it.input(&[1, 2, length]), it.input(&[2, 2, kernel]), it.input(&[2])];
            let settings = [("strides", list(&[stride])), ("dilations", list(&[dilation])), ("pads", list(&[pad, 1]))];
            it.case(op_type, &[&x, &weights, &bias], &settings);
        }
    };
    assert_holds(17, build, offer(CauseCode::CompilerError, 0));
}

#[test]
fn rescaled_norms_hold_for_small_and_large_values() {
    let build = |it: &mut Cases| {
        let size = 10_f32.powi(it.random.i32(-2..5));
        let (x, size, epsilon) = (it.any(3), it.float(size), it.float(1e-6));
        let x = it.helper("Mul", &[&x, &size], &[]);
        let squares = it.helper("Mul", &[&x, &x], &[]);
        let mean = it.helper("ReduceMean", &[&squares], &[("axes", list(&[-1]))]);
        let floored = it.helper("Add", &[&mean, &epsilon], &[]);
        it.case("Sqrt", &[&floored], &[]);
    };
    assert_holds(17, build, |subject, _| {
        let mean = subject.topology.nodes.iter().find(|node| node.op_type() == "ReduceMean").unwrap().onnx;
        let (tensor, node, op_type) = (mean.outputs[0].clone(), mean.name.clone(), mean.op_type.clone());
        let escape =
            Escape { hazard: Hazard::Fp16Overflow, tensor, node, op_type, value: None, is_stored_narrow: false };
        mend::for_escape(subject, &escape).unwrap()
    });
}
