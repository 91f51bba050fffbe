//! Qualcomm's real compiler and emulator, called directly. `host/tests/cli/qnn.rs` goes through `wmk`.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod notation;
mod outputs;
mod protobuf;
#[path = "../../../support/ort-session/tests/support/requests.rs"]
mod requests;
mod steps;

use std::sync::{Mutex, MutexGuard, PoisonError};

use requests::{floats, read_floats};
use tempfile::TempDir;
use wmk_onnx::samples::{self, UNSUPPORTED_NODE};
use wmk_onnx::{Builder, ElementType, dims};
use wmk_plugin_api::{Compile, Compiled, DeviceKind, FallbackCause, Finish, Open, Plugin, Run, Targets, testing};
use wmk_plugin_qnn::Qnn;

/// The host gives each session a process. Here they share one, so they take turns.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn compile(net: &Builder, target: &str, options: &[(&str, &str)]) -> Compiled {
    compile_bytes(&net.to_bytes(), target, options)
}

fn compile_bytes(bytes: &[u8], target: &str, options: &[(&str, &str)]) -> Compiled {
    let (_turn, folder) = (take_turn(), TempDir::new().unwrap());
    let Open { model, runtimes, raw_dir, work_dir, .. } = requests::open::<Qnn>(&folder, DeviceKind::Npu, Vec::new());
    std::fs::write(&model, bytes).unwrap();
    let mut request = Compile::new(model, target, runtimes, work_dir);
    request.raw_dir = raw_dir;
    request.options = options.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    Qnn.compile(&request).unwrap()
}

/// A 1x1 convolution of 8 channels that doubles a constant input, in float or as QDQ.
fn convolution(element_type: ElementType) -> Builder {
    let is_quantised = element_type == ElementType::U8;
    let mut net = Builder::new("convolution");
    let mut x = net.input("x", ElementType::F32, dims![1, 8, 4, 4]);
    let mut weights = net.floats("weights", &[8, 8, 1, 1], &[0.25; 64]);
    let (scale, zero) = (net.floats("scale", &[], &[0.25]), net.constant("zero", ElementType::U8, &[], vec![128]));
    let quantise = |net: &mut Builder, name: &str, x: &str| {
        let x = net.node("QuantizeLinear", &format!("{name}/Q"), &[x, &scale, &zero]);
        net.node("DequantizeLinear", &format!("{name}/DQ"), &[&x, &scale, &zero])
    };
    if is_quantised {
        let levels = net.constant("levels", ElementType::U8, &[8, 8, 1, 1], vec![129; 64]);
        x = quantise(&mut net, "in", &x);
        weights = net.node("DequantizeLinear", "w/DQ", &[&levels, &scale, &zero]);
    }
    let mut y = net.node("Conv", "conv", &[&x, &weights]);
    if is_quantised {
        y = quantise(&mut net, "out", &y);
    }
    net.output(&y, ElementType::F32, dims![1, 8, 4, 4]);
    net
}

#[test]
fn every_target_takes_a_quantised_model_and_its_limits_say_whether_it_takes_a_float_one() {
    let mut request = Targets::default();
    request.runtimes = requests::runtimes::<Qnn>();
    let targets = (take_turn(), Qnn.targets(&request).unwrap()).1;
    assert!(targets.missing.is_empty() && targets.available.contains(&"qcs6490".to_owned()));
    for target in &targets.available {
        let quantised = compile(&convolution(ElementType::U8), target, &[]);
        let placement = quantised.placement.unwrap();
        assert_eq!((placement.partitions, quantised.precision.as_deref()), (Some(1), Some("int8")), "{target}");
        let float = compile(&convolution(ElementType::F32), target, &[]);
        assert_eq!(float.refusal.is_some(), placement.limits.unwrap().quantized_only, "{target}");
    }
}

#[test]
fn a_float_model_on_a_chip_without_fp16_is_refused_for_that_and_not_for_its_layout() {
    let refusal = compile(&convolution(ElementType::F32), "qcs6490", &[]).refusal.unwrap();
    assert!(refusal.reason.contains("no floating-point") && !refusal.reason.contains("NHWC"), "{refusal:?}");
    assert_eq!(refusal.nodes, ["conv"]);
    assert!(!refusal.is_of_whole_graph);
}

/// Quantised products with 8-bit weights, side by side. Each has its activations' type and its width.
fn products(layers: &[(ElementType, u64)]) -> Builder {
    let mut net = Builder::new("products");
    net.opset("", 21);
    let scale = net.floats("scale", &[], &[0.25]);
    let weight_zero = net.constant("weight_zero", ElementType::I8, &[], vec![0]);
    for (index, &(element, width)) in layers.iter().enumerate() {
        let zero_bytes = vec![0; element.bits().unwrap() as usize / 8];
        let zero = net.constant(&format!("zero{index}"), element, &[], zero_bytes);
        let quantise = |net: &mut Builder, x: &str| {
            let x = net.node("QuantizeLinear", "", &[x, &scale, &zero]);
            net.node("DequantizeLinear", "", &[&x, &scale, &zero])
        };
        let x = net.input(&format!("x{index}"), ElementType::F32, dims![4, width]);
        let x = quantise(&mut net, &x);
        let levels = vec![1; (width * width) as usize];
        let levels = net.constant(&format!("levels{index}"), ElementType::I8, &[width, width], levels);
        let weights = net.node("DequantizeLinear", "", &[&levels, &scale, &weight_zero]);
        let y = net.node("MatMul", &format!("product{index}"), &[&x, &weights]);
        let y = quantise(&mut net, &y);
        net.output(&y, ElementType::F32, dims![4, width]);
    }
    net
}

#[test]
fn the_precision_is_that_of_most_multiplications_and_not_of_most_nodes() {
    let label = |layers| compile(&products(layers), "snapdragon-x-elite", &[]).precision.unwrap();
    assert_eq!(label(&[(ElementType::U8, 64), (ElementType::U16, 8), (ElementType::U16, 16)]), "int8");
    assert_eq!(label(&[(ElementType::U16, 64)]), "w8a16");
    assert_eq!(label(&[(ElementType::U8, 8), (ElementType::U16, 64)]), "int8 and w8a16");
}

#[test]
fn the_shared_memory_allocator_is_reported_as_having_no_effect() {
    let key = "enable_htp_shared_memory_allocator";
    let compiled = compile(&convolution(ElementType::F32), "snapdragon-x-elite", &[(key, "1")]);
    assert!(matches!(&compiled.findings[..], [finding] if finding.message.contains(key)), "{:?}", compiled.findings);
    assert!(!compiled.options.contains_key(key));
}

#[test]
fn a_graph_that_cannot_be_finalised_has_the_compilers_error_and_no_node() {
    let mut net = Builder::new("wide");
    let x = net.input("x", ElementType::F32, dims![1, 4_000_000]);
    let y = net.node("Softmax", "softmax", &[&x]);
    net.output(&y, ElementType::F32, dims![1, 4_000_000]);
    let compiled = compile(&net, "snapdragon-x-elite", &[]);
    let refusal = compiled.refusal.unwrap();
    assert!(refusal.is_of_whole_graph && refusal.reason.contains("QNN_COMMON_ERROR_MEM_ALLOC"), "{refusal:?}");
    assert!(refusal.nodes.is_empty() && compiled.placement.unwrap().fallbacks.is_empty());
}

#[test]
fn a_model_that_folds_away_is_an_answer_and_not_a_broken_compiler() {
    let mut net = Builder::new("shape");
    let x = net.input("x", ElementType::F32, dims![2, 3]);
    let y = net.node("Shape", "shape", &[&x]);
    net.output(&y, ElementType::I64, dims![2]);
    let compiled = compile(&net, "snapdragon-x-elite", &[]);
    assert!(compiled.refusal.is_none() && compiled.placement.unwrap().fallbacks.is_empty());
    assert!(compiled.findings.iter().any(|finding| finding.code == "nothing_to_run"), "{:?}", compiled.findings);
}

#[test]
fn a_split_model_has_its_partitions_reasons_and_sizes() {
    let compiled = compile(&samples::split_net(), "snapdragon-x-elite", &[("htp_performance_mod", "burst")]);
    let placement = compiled.placement.unwrap();
    let [fallback] = &placement.fallbacks[..] else { panic!("{placement:?}") };
    assert_eq!((&*fallback.name, fallback.cause), (UNSUPPORTED_NODE, FallbackCause::Unsupported));
    assert_eq!((placement.partitions, compiled.spill_bytes), (Some(2), Some(0)));
    assert!(compiled.binary_bytes > Some(10_000) && compiled.precision.as_deref() == Some("fp16"));
    assert!(matches!(&compiled.findings[..], [finding] if finding.advice.contains("`htp_performance_mode`")));
    assert!(
        compiled.options.keys().all(|key| !key.ends_with("_mod") && !key.starts_with("ep.")),
        "{:?}",
        compiled.options
    );
}

#[test]
fn a_model_of_which_no_node_fits_is_an_answer_and_the_limits_are_the_compilers() {
    let partitions = |element, rank| {
        let mut net = Builder::new("sum");
        let x = net.input("x", element, vec![2.into(); rank]);
        let y = net.node("Add", "sum", &[&x, &x]);
        net.output(&y, element, vec![2.into(); rank]);
        let placement = compile(&net, "snapdragon-x-elite", &[]).placement.unwrap();
        assert!(placement.fallbacks.iter().all(|fallback| fallback.reason.is_some()));
        assert_eq!(placement.limits.unwrap().max_rank, Some(5));
        placement.partitions.unwrap()
    };
    assert_eq!([5, 6].map(|rank| partitions(ElementType::F32, rank)), [1, 0]);
    assert_eq!([ElementType::I64, ElementType::F64].map(|element| partitions(element, 1)), [1, 0]);
}

#[test]
fn a_second_session_loads_the_first_ones_compile_and_still_has_types_and_precisions() {
    let (_turn, folder, cache) = (take_turn(), TempDir::new().unwrap(), TempDir::new().unwrap());
    let request = || {
        let inputs = vec![floats(&folder, "x", &[1, 8, 4, 4], &[1.0; 128])];
        let mut request = requests::open::<Qnn>(&folder, DeviceKind::Emulator, inputs);
        request.cache_dir = Some(cache.path().to_owned());
        request.profile = false;
        request
    };
    convolution(ElementType::U8).save(request().model).unwrap();
    let (_, cold) = Qnn.open(&request()).unwrap();
    let mut profiled = request();
    profiled.profile = true;
    let (mut session, warm) = Qnn.open(&profiled).unwrap();
    assert_eq!((cold.compile_cached, warm.compile_cached), (false, true));
    assert_eq!((&warm.placement, warm.precision.as_deref()), (&cold.placement, Some("int8")));

    session.set_inputs(&[floats(&folder, "x", &[1, 8, 4, 4], &[2.0; 128])]).unwrap();
    session.run(&Run::default()).unwrap();
    assert_eq!(read_floats(&session.write_outputs(&profiled.work_dir).unwrap()[0]), [4.0; 128]);
    session.finish(&Finish::default()).unwrap();
    let captures = testing::analyze::<Qnn>(&[&profiled.raw_dir], &profiled.work_dir).unwrap();
    let conv = captures[0].profile.operators.iter().find(|operator| operator.op_type == "Conv2d").unwrap();
    assert_eq!(conv.precision.as_deref(), Some("int8"));

    std::fs::write(cache.path().join("compiled_qnn.bin"), "damaged").unwrap();
    assert_eq!([(); 2].map(|()| Qnn.open(&request()).unwrap().1.compile_cached), [false, true]);
}

#[test]
fn the_emulator_writes_an_output_into_its_inputs_buffer() {
    let (_turn, folder) = (take_turn(), TempDir::new().unwrap());
    let inputs = vec![floats(&folder, "x", &[1, 8, 4, 4], &[1.0; 128])];
    let mut request = requests::open::<Qnn>(&folder, DeviceKind::Emulator, inputs);
    request.shared_buffers.insert("conv_output_0".to_owned(), "x".to_owned());
    convolution(ElementType::F32).save(&request.model).unwrap();
    let (mut session, _) = Qnn.open(&request).unwrap();
    (0..3).for_each(|_| _ = session.run(&Run::default()).unwrap());
    let doubled_thrice = read_floats(&session.write_outputs(&request.work_dir).unwrap()[0]);
    assert!(doubled_thrice.iter().all(|value| (value - 8.0).abs() < 0.05), "{doubled_thrice:?}");
}

/// A convolution, and then a choice between two nodes of which QNN lacks one. A shape constant stays on the CPU too.
fn convolution_and_branches() -> Builder {
    let branch = |name: &str, op_type| {
        let mut body = Builder::new(name);
        let y = body.node(op_type, name, &["conv_output_0"]);
        body.output(&y, ElementType::F32, dims![1, 8, 4, 4]);
        body.into()
    };
    let mut net = convolution(ElementType::F32);
    let (x, zero) = (net.input("choice", ElementType::F32, dims![]), net.floats("nought", &[], &[0.0]));
    let condition = net.node("Greater", "is_positive", &[&x, &zero]);
    let branches = [("then_branch", branch("then", "Neg")), ("else_branch", branch("else", "Hardmax"))];
    let y = net.node_with("If", "choose", &[&condition], branches);
    let (found, shape) = (net.node("NonZero", "find", &[&y]), net.ints("shape", &[1], &[-1]));
    let found = net.node("Reshape", "flatten", &[&found, &shape]);
    net.output(&y, ElementType::F32, dims![1, 8, 4, 4]);
    net.output(&found, ElementType::I64, dims!["found"]);
    net
}

#[test]
fn the_nodes_in_a_branch_have_a_reason_and_survive_the_cache() {
    let placement = compile(&convolution_and_branches(), "snapdragon-x-elite", &[]).placement.unwrap();
    let in_body = |reason: &Option<String>| reason.as_ref().unwrap().contains("body of an If");
    assert_eq!(placement.fallbacks.iter().filter(|fallback| in_body(&fallback.reason)).count(), 2);

    let (_turn, folder, cache) = (take_turn(), TempDir::new().unwrap(), TempDir::new().unwrap());
    let inputs = vec![floats(&folder, "x", &[1, 8, 4, 4], &[1.0; 128]), floats(&folder, "choice", &[], &[1.0])];
    let mut request = requests::open::<Qnn>(&folder, DeviceKind::Emulator, inputs);
    request.cache_dir = Some(cache.path().to_owned());
    convolution_and_branches().save(&request.model).unwrap();
    for is_cached in [false, true] {
        let (mut session, opened) = Qnn.open(&request).unwrap();
        session.run(&Run::default()).unwrap();
        let chosen = read_floats(&session.write_outputs(&request.work_dir).unwrap()[1]);
        assert_eq!((opened.compile_cached, chosen[0].round()), (is_cached, -2.0));
    }
}
