use wmk_plugin_api::{Claim, Import, MatMul, TimeBasis};

use super::*;

#[test]
fn migraphx_instructions_count_once_and_keep_their_shapes() {
    let profile = only(sample_path("migraphx.txt")).profile;
    let times = profile.operators.iter().filter_map(|operator| operator.totals.as_ref()?.time_ns);
    assert_eq!((times.sum::<u64>(), profile.latency.unwrap().mean), (40_700, Some(36_000.0)));
    let [.., gemm, relu] = &profile.operators[..] else { panic!("too few operators") };
    assert_eq!((&gemm.matmul, gemm.time_basis), (&Some(MatMul::new(1, 4, 16, 8)), TimeBasis::Averaged));
    assert_eq!((&*relu.op_type, &*relu.origin.nodes[0]), ("gpu::code_object::relu_kernel", "relu1"));
}

#[test]
fn a_part_of_a_migraphx_report_is_read() {
    let text = sample("migraphx.txt");
    let (instructions, summary) = text.split_once("Summary:").unwrap();
    assert!(only(folder(&[("log", instructions)])).profile.health.truncated);
    assert_eq!(only(folder(&[("log", summary)])).operator_totals("@param").calls, 2);
}

#[test]
fn a_migraphx_report_is_found_among_much_other_output() {
    let (noise, report) = ("compiling a kernel\n".repeat(5000), sample("migraphx.txt"));
    let expected = only(sample_path("migraphx.txt")).profile.operators;
    assert_eq!(only(folder(&[("log", &format!("{noise}{report}"))])).profile.operators, expected);

    let folder = folder(&[("log", &format!("{noise}{report}{noise}"))]);
    let forced = Import::new(Claim::new("", vec![folder.path().join("log")]), folder.path().to_owned());
    assert_eq!(testing::import::<Rocm>(&forced).unwrap().0[0].profile.operators, expected);
}

#[test]
fn an_instruction_gives_up_the_time_of_its_submodules() {
    let instructions = "Running performance report ...
        x = @param:x -> half_type, {4}, {1}: 0ms, 0%
        main:@1 = select_module(x), [dim_1, dim_4] -> [half_type, {4}, {1}]: 1.01ms, 51%
        dim_1:@0 = gpu::add(x) -> half_type, {4}, {1}: -nanms, -nan%
        dim_4:@0 = if(x), [dim_4:then, dim_4:else] -> half_type, {4}, {1}: 1ms, 50%
        dim_4:then:@0 = gpu::add(x) -> half_type, {4}, {1}: 0.75ms, 40%\n";
    let summary =
        "Summary:\nselect_module: 1.01ms / 1 = 1.01ms, 51%\ngpu::add: 0.75ms / 1 = 0.75ms, 40%\nTotal time: 1ms\n";
    let times = |capture: &Capture| Vec::from_iter(capture.self_costs().iter().map(|cost| cost.time_ns));
    let capture = only(folder(&[("log", &format!("{instructions}{summary}"))]));
    assert_eq!((times(&capture), &capture.profile.findings), (vec![0, 10_000, 250_000, 750_000], &vec![]));
    assert_eq!(capture.profile.operators[3].precision.as_deref(), Some("fp16"));
    assert_eq!(times(&only(folder(&[("log", summary)]))), [750_000]);
}
