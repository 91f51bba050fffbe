use wmk_plugin_api::{
    Class, Device, DeviceKind, FallbackCause, MatMul, Metric, MetricRole, Role, Sample, ScopeKind, Severity, Shape,
    Totals, Unit,
};

use super::*;
use crate::report::{Advice, BudgetKind, Efficiency, Fix, Live, Model, Precision};
use crate::stats;

const MS: u64 = 1_000_000;

/// Four convolutions of 2 ms on an NPU.
fn healthy() -> Sketch {
    let mut sketch = Sketch::with_runs(1);
    sketch.profile.device = Device::new(DeviceKind::Npu, None);
    sketch.profile.runs.first_is_warm = true;
    for name in ["conv1", "conv2", "conv3", "conv4"] {
        sketch.timed(name, 2 * MS, |_| ());
    }
    sketch
}

fn adjusted(sketch: &Sketch, adjust: impl FnOnce(&mut Profile)) -> Profile {
    let mut profile = sketch.analysed();
    adjust(&mut profile);
    completed(vec![profile]).profiles.remove(0)
}

fn advised(profile: &Profile) -> Vec<&str> {
    profile.advice.iter().map(|advice| &*advice.code).collect()
}

/// The only advice, which is also a finding.
fn only(profile: Profile, code: &str) -> Advice {
    assert_eq!(advised(&profile), [code]);
    assert!(
        profile.findings.iter().any(|finding| finding.code == code && finding.message == profile.advice[0].message)
    );
    profile.advice[0].clone()
}

fn assert_quiet(profile: Profile) {
    assert_eq!(profile.advice, []);
}

fn with_fallback(cause: FallbackCause, partitions: u32, time_ns: u64) -> Sketch {
    let mut sketch = healthy();
    sketch.fall_back("/middle", cause, time_ns);
    sketch.profile.placement.as_mut().unwrap().partitions = Some(partitions);
    sketch
}

fn with_overhead(mut sketch: Sketch, run_ms: i64, dispatch_ms: i64) -> Profile {
    let run = sketch.stage("run", ScopeKind::Run, None, run_ms * 1_000_000);
    sketch.stage("rpc", ScopeKind::Dispatch, Some(run), dispatch_ms * 1_000_000);
    sketch.analysed()
}

#[test]
fn a_healthy_profile_has_no_finding() {
    assert_eq!(*with_overhead(healthy(), 10, 1).findings, []);
}

#[test]
fn a_fallback_that_splits_the_graph_can_gain_its_own_time_and_no_more() {
    let advice = only(with_overhead(with_fallback(FallbackCause::Unsupported, 2, MS), 20, 6), "split_graph");
    assert!(
        advice.message.ends_with("/middle. Upper bound on the gain: 1.00 ms a run, or 5.0% of the run."),
        "{advice:?}"
    );
    assert!(advice.advice.contains("Hardmax"), "{advice:?}");
    assert_quiet(with_fallback(FallbackCause::Boundary, 2, 10).analysed());
}

#[test]
fn a_fallback_at_the_edge_is_advice_only_if_it_is_slow() {
    only(with_fallback(FallbackCause::Unsupported, 1, 2 * MS).analysed(), "fallback_time");
    assert_quiet(with_fallback(FallbackCause::Unsupported, 1, 10).analysed());
}

#[test]
fn dynamic_shapes_get_their_own_advice() {
    let advice = only(with_fallback(FallbackCause::DynamicShape, 2, MS).analysed(), "dynamic_shapes");
    assert_eq!((advice.recoverable_ns, advice.advice.contains("--dim")), (Some(1e6), false));
}

#[test]
fn the_emulator_gets_advice_on_placement_alone_and_no_bound() {
    let mut sketch = with_fallback(FallbackCause::Unsupported, 2, MS);
    sketch.profile.device.emulated = true;
    sketch.timed("transpose", 8 * MS, |operator| operator.role = Some(Role::Layout));
    assert_eq!(only(sketch.analysed(), "split_graph").recoverable_share, None);
}

#[test]
fn a_captures_overhead_is_pointed_out_with_no_gain() {
    assert_eq!(only(with_overhead(healthy(), 40, 30), "call_overhead").recoverable_share, None);
    assert_quiet(with_overhead(healthy(), 16, 8));
}

/// A live run of the profile, which takes `plain_ms` without profiling.
fn run_live(mut profile: Profile, plain_ms: u64) -> Profile {
    let profiled_p50_ns = profile.budget.as_ref().map(|budget| budget.total_ns.as_f64());
    profile.live = Some(Live { profiled_p50_ns, ..Live::default() });
    profile.latency_ns = stats::latency(vec![plain_ms * MS; 5]);
    crate::judge::live::account_for_profiling(&mut profile);
    completed(vec![profile]).profiles.remove(0)
}

#[test]
fn the_cost_of_profiling_has_its_own_line_and_is_no_gain() {
    let profile = run_live(with_overhead(healthy(), 40, 32), 9);
    let parts: Vec<_> = profile
        .budget
        .iter()
        .flat_map(|it| &it.parts)
        .map(|it| (it.kind, it.time_ns.0.div_ceil(10) * 10 / MS))
        .collect();
    assert_eq!(
        parts[..3],
        [(BudgetKind::AcceleratorOperators, 8), (BudgetKind::DispatchOverhead, 1), (BudgetKind::Profiling, 31)]
    );
    assert_eq!(advised(&profile), ["profiling_distortion"]);
    let advice = only(run_live(with_overhead(healthy(), 40, 32), 40), "call_overhead");
    assert_eq!(advice.recoverable_ns, Some(32e6));
}

#[test]
fn a_faster_profiled_pass_is_noise_and_never_a_negative_overhead() {
    let live = run_live(with_overhead(healthy(), 9, 0), 10).live.unwrap();
    assert_eq!((live.profiling_overhead, live.overhead_within_noise), (Some(0.0), true));
}

#[test]
fn operators_that_explain_little_get_no_advice() {
    let mut sketch = healthy();
    sketch.timed("cast", 8 * MS, |operator| operator.role = Some(Role::Cast));
    assert!(only(with_overhead(sketch, 100, 0), "outside_operators").message.starts_with("84.0% of a profiled run"));
}

/// Twenty runs of operators whose calls take what `time_ns` gives for each run.
fn repeated(runs: u32, operators: &[(&str, &dyn Fn(u32) -> i64)]) -> Sketch {
    let mut sketch = Sketch::with_runs(runs);
    sketch.profile.runs.first_is_warm = runs > 1;
    for (name, time_ns) in operators {
        let operator = sketch.operator_with(name, |operator| {
            let is_cast = *name == "cast";
            operator.op_type = if is_cast { "Cast" } else { "MatMul" }.into();
            operator.role = is_cast.then_some(Role::Cast);
            operator.inputs = vec![Shape::new(vec![128, 768], None)];
        });
        sketch.events.samples.extend((0..runs).map(|run| Sample::time(operator, time_ns(run)).in_run(run)));
    }
    sketch
}

#[test]
fn one_slow_call_or_one_cold_run_gives_no_advice() {
    let once_slow = repeated(20, &[("conv", &|_| 160_000), ("cast", &|run| if run == 7 { 4_000_000 } else { 5000 })]);
    assert!(only(once_slow.analysed(), "outlier_calls").message.starts_with("One call of cast took 4.00 ms"));
    only(repeated(1, &[("conv", &|_| 160_000), ("cast", &|_| 400_000)]).analysed(), "cold_run");
    only(repeated(20, &[("conv", &|_| 160_000), ("cast", &|_| 400_000)]).analysed(), "casts");
}

#[test]
fn a_layer_is_slow_only_if_it_is_slower_than_its_twins_in_every_run() {
    let with = |odd: &dyn Fn(u32) -> i64| {
        repeated(20, &[("a", &|_| 100_000), ("b", &|_| 104_000), ("c", &|_| 98_000), ("odd", odd)])
    };
    let advice = only(with(&|_| 500_000).analysed(), "low_rate");
    assert!(advice.message.starts_with("odd never took less than 500 µs, where 3 layers"), "{advice:?}");
    assert_eq!(advice.recoverable_ns, Some(400_000.0));
    assert_quiet(with(&|run| if run == 3 { 100_000 } else { 500_000 }).analysed());
}

#[test]
fn a_layer_whose_weights_are_an_input_is_still_a_twin_of_those_whose_weights_were_packed() {
    let with = |odd: i64| {
        let layers = repeated(20, &[("a", &|_| 100_000), ("b", &|_| 104_000), ("c", &|_| 98_000), ("odd", &|_| odd)]);
        adjusted(&layers, |profile| {
            for row in &mut profile.operators {
                row.macs = Some(1 << 20);
                row.inputs.extend((row.name == "odd").then(|| Shape::new(vec![768, 768], None)));
            }
        })
    };
    assert!(only(with(180_000), "low_rate").message.starts_with("odd never took less than 180 µs"));
    assert_quiet(with(140_000));
}

#[test]
fn a_busy_machine_is_said_first_and_withholds_advice() {
    let sketch = repeated(20, &[("conv", &|_| 160_000), ("cast", &|_| 400_000)]);
    let with_others = |cores| {
        let disturbance = Some(crate::judge::live::assess(2, Some(cores), Some(0.0), &[]));
        adjusted(&sketch, |profile| profile.live = Some(Live { disturbance, ..Live::default() }))
    };
    assert_eq!(
        (codes(&with_others(1.0).findings), codes(&with_others(0.1).findings)),
        (vec!["busy_machine"], vec!["casts"])
    );
    let slowing: Vec<u64> = (0..30).map(|run| if run < 15 { 10 * MS } else { 20 * MS }).collect();
    assert!(crate::judge::live::assess(2, Some(0.0), None, &slowing).is_disturbed);
}

#[test]
fn times_that_contradict_the_hosts_clock_are_noticed() {
    let code = |stated_ns| {
        crate::judge::live::check_clock(&[stated_ns; 10], crate::report::Nanos(100 * MS), 1).map(|finding| finding.code)
    };
    assert_eq!(
        [code(10 * MS), code(10_000 * MS), code(MS / 100)].map(|it| it.is_some_and(|it| it == "implausible_times")),
        [false, true, true]
    );
}

#[test]
fn what_the_provider_said_of_its_precision_is_kept() {
    let model = Some(Model { precision: Some(Precision::Int(8)), ..Model::default() });
    let live = Some(Live { precision: Some(Precision::Fp(32)), ..Live::default() });
    let profile = completed(vec![Profile { model, live, ..Profile::default() }]).profiles.remove(0);
    assert_eq!(profile.precision, Some(Precision::Int(8)));
    assert_eq!(profile.live.unwrap().precision, Some(Precision::Fp(32)));
}

#[test]
fn a_report_is_judged_alike_when_rebuilt_and_when_saved_and_opened() {
    let mut report = completed(vec![with_fallback(FallbackCause::Unsupported, 2, MS).analysed()]);
    assert_eq!(advised(&report.profiles[0]), ["split_graph"]);
    let saved = serde_json::to_string(&report).unwrap();
    let mut opened = crate::report::Report::parse(&saved).unwrap();
    for again in [&mut report, &mut opened] {
        complete(again).unwrap();
        assert_eq!(serde_json::to_string(again).unwrap(), saved);
    }
}

#[test]
fn precision_is_what_the_products_ran_in() {
    let judged = |declared: &str, precisions: [&str; 4]| {
        let mut profile = healthy().analysed();
        for (row, precision) in profile.operators.iter_mut().zip(precisions) {
            row.op_type = "Conv".into();
            row.precision = Some(precision.to_owned().into());
        }
        profile.model = Some(Model { precision: Some(declared.to_owned().into()), ..Model::default() });
        let profile = completed(vec![profile]).profiles.remove(0);
        (profile.precision.as_ref().unwrap().to_string(), advised(&profile).join(" "))
    };
    assert_eq!(judged("int8", ["int8"; 4]), ("int8".into(), "".into()));
    assert_eq!(
        judged("int8", ["int8", "int8", "int8", "fp32"]),
        ("int8 and fp32".into(), "float_in_quantized_model".into())
    );
    assert_eq!(judged("fp16", ["fp32"; 4]), ("fp32".into(), "fp16_ran_as_fp32".into()));
}

#[test]
fn only_the_layers_that_fix_raised_may_run_in_float_unremarked() {
    let advice_beside = |raised: &[&str]| {
        let mut profile = healthy().analysed();
        for (index, row) in profile.operators.iter_mut().enumerate() {
            row.op_type = "Conv".into();
            row.precision = Some(if index < 2 { Precision::Fp(32) } else { Precision::Int(8) });
            row.owned_products = vec![format!("node{index}")];
        }
        let raised = Vec::from_iter(raised.iter().map(|&name| name.to_owned()));
        let advice = crate::judge::advice::of(&profile, None, Some(&Fix { raised, ..<_>::default() }));
        advice.into_iter().find(|it| it.code == "float_in_quantized_model").map(|it| it.message)
    };
    assert!(advice_beside(&["node0"]).unwrap().contains("but 1 layer ran in floating point"));
    assert_eq!(advice_beside(&["node0", "node1"]), None);
}

#[test]
fn float_products_are_by_design_only_where_scales_are_computed_on_every_run() {
    let beside = |integer_product: &str| {
        let mut profile = healthy().analysed();
        for row in &mut profile.operators {
            row.op_type = integer_product.into();
            row.precision = Some(Precision::Int(8));
        }
        profile.operators[0].op_type = "MatMul".into();
        profile.operators[0].precision = Some(Precision::Fp(32));
        advised(&completed(vec![profile]).profiles[0]).join(" ")
    };
    assert_eq!(beside("DynamicQuantizeMatMul"), "");
    // ONNX Runtime fuses a statically quantised product into this one too.
    assert_eq!(beside("MatMulIntegerToFloat"), "float_in_quantized_model");
}

#[test]
fn denormal_weights_are_named_with_the_providers_option() {
    let mut profile = with_work(1.1, 50.0);
    profile.operators[0].denormal_share = Some(1.0);
    profile.live = Some(Live { flush_denormals_option: Some("flush=1".into()), ..Live::default() });
    let advice = only(completed(vec![profile]).profiles.remove(0), "denormal_weights");
    assert!(
        advice.message.contains("1.10 GFLOP/s, against 100") && advice.advice.contains("--ep-options flush=1"),
        "{advice:?}"
    );
}

#[test]
fn moving_and_converting_data_is_advice_from_a_tenth_and_a_warning_from_a_quarter() {
    for (code, class, role) in [
        ("layout_changes", Class::Compute, Role::Layout),
        ("quantize_pairs", Class::Compute, Role::Dequantize),
        ("casts", Class::Compute, Role::Cast),
        ("io_transfer", Class::Transfer, Role::Input),
        ("io_transfer", Class::Transfer, Role::Quantize),
    ] {
        let taking = |time_ns| {
            let mut sketch = healthy();
            sketch.timed("mover", time_ns, |operator| (operator.class, operator.role) = (class, Some(role)));
            sketch.analysed()
        };
        assert_quiet(taking(MS / 2));
        assert_eq!(only(taking(2 * MS), code).severity, Severity::Info);
        let advice = only(taking(8 * MS), code);
        assert_eq!((advice.severity, advice.recoverable_share), (Severity::Warning, Some(0.5)));
        assert!(advice.message.contains("mover"), "{advice:?}");
    }
}

#[test]
fn only_a_model_that_works_out_its_scales_is_told_to_quantise_statically() {
    for (op_type, is_dynamic) in [("MatMulIntegerToFloat", false), ("DynamicQuantizeMatMul", true)] {
        let mut sketch = healthy();
        sketch.timed("pair", 8 * MS, |operator| operator.role = Some(Role::Dequantize));
        sketch.timed("product", MS, |operator| operator.op_type = op_type.into());
        let advice = only(sketch.analysed(), "quantize_pairs");
        assert_eq!(advice.advice.contains("statically"), is_dynamic, "{advice:?}");
    }
}

#[test]
fn advice_is_ranked_by_what_it_could_recover() {
    let mut sketch = healthy();
    for (role, time) in [(Role::Layout, 2 * MS), (Role::Cast, 5 * MS), (Role::Quantize, 3 * MS)] {
        sketch.timed(&format!("{role:?}"), time, |operator| operator.role = Some(role));
    }
    assert_eq!(advised(&sketch.analysed()), ["casts", "quantize_pairs", "layout_changes"]);
}

#[test]
fn writing_dram_is_a_spill_except_for_the_models_output() {
    let writing = |class| {
        let mut sketch = Sketch::default();
        sketch.profile.metrics.push(Metric::new("written", Unit::Bytes, MetricRole::DramWrite, ""));
        sketch.counted("small", 800, |_| ());
        sketch.counted("large", 200, |operator| {
            operator.class = class;
            operator.role = (class == Class::Transfer).then_some(Role::Copy);
            operator.metrics.insert("written".to_owned(), 3e6);
        });
        sketch.analysed()
    };
    let advice = only(writing(Class::Compute), "dram_spill");
    assert!(advice.message.starts_with("3.00 MB of results spill"), "{advice:?}");
    assert_eq!((advice.recoverable_ns, advice.recoverable_share), (None, Some(0.2)));
    assert_quiet(writing(Class::Transfer));
}

/// The healthy profile, with this rate and intensity for its first operator and good ones for the others.
fn with_work(gflops: f64, intensity: f64) -> Profile {
    adjusted(&healthy(), |profile| {
        for (row, (gflops, intensity)) in
            profile.operators.iter_mut().zip([(gflops, intensity)].into_iter().chain([(100.0, 50.0); 3]))
        {
            let bytes = Some((gflops * 2e6 / intensity) as u64);
            row.efficiency =
                Some(Efficiency { bytes, intensity: Some(intensity), gflops: Some(gflops), ..Efficiency::default() });
        }
    })
}

#[test]
fn padding_is_advised_only_for_a_size_that_is_not_aligned() {
    let with_slow = |k| {
        let mut sketch = Sketch::default();
        for (m, k) in [(64, k), (1000, 768), (1100, 768), (1200, 768)] {
            sketch.operator_with("matmul", |it| {
                it.matmul = Some(MatMul::new(1, m, 768, k));
                it.totals = Some(Totals::time(5, 5 * MS));
            });
        }
        sketch.analysed()
    };
    assert!(only(with_slow(770), "low_rate").advice.starts_with("Pad that size to 784"));
    assert_quiet(with_slow(768));
}

#[test]
fn a_low_rate_at_a_low_intensity_is_memory_bound_instead() {
    assert!(only(with_work(5.0, 0.5), "memory_bound").message.contains("20.0 MB at 10.0 GB/s: conv1"));
    assert_quiet(with_work(90.0, 2.0));
}

#[test]
fn tiny_operators_must_be_many_and_add_up() {
    let with_tiny = |calls, conv_ns| {
        let mut sketch = Sketch::with_runs(1);
        sketch.timed("conv", conv_ns, |_| ());
        sketch.operator_with("gather", |operator| operator.totals = Some(Totals::time(calls, calls * 5000)));
        sketch.analysed()
    };
    assert_eq!(only(with_tiny(100, MS), "tiny_operators").recoverable_ns, Some(5e5));
    assert_quiet(with_tiny(100, 100 * MS));
    assert_quiet(with_tiny(20, MS / 10));
}

#[test]
fn scattered_runs_are_noise_but_one_outlier_is_not() {
    let timed = |samples: &[u64]| adjusted(&healthy(), |profile| profile.latency_ns = stats::latency(samples.to_vec()));
    only(timed(&[100, 180, 110, 150, 95, 170, 120]), "noisy_measurement");
    assert_quiet(timed(&[100, 102, 900, 101, 99, 103, 100]));
}

#[test]
fn after_fix_the_step_for_noise_is_one_that_needs_no_option_of_its_own() {
    let mut profile = healthy().analysed();
    profile.latency_ns = stats::latency(vec![100, 180, 110, 150, 95, 170, 120]);
    let step = |fix| crate::judge::advice::of(&profile, None, fix).remove(0).advice;
    assert!(step(None).contains("more warm-up runs"));
    assert!(step(Some(&Fix::default())).contains("wmk perf --profile"));
}

#[test]
fn profiling_that_slows_a_run_by_over_a_quarter_distorts_it() {
    let slowed = |by| {
        adjusted(&healthy(), |profile| profile.live = Some(Live { profiling_overhead: Some(by), ..Live::default() }))
    };
    only(slowed(0.6), "profiling_distortion");
    assert_quiet(slowed(0.25));
}

#[test]
fn an_operator_with_a_few_long_calls_is_not_tiny() {
    let mut sketch = Sketch::default();
    let cast = sketch.operator("cast");
    sketch.events.samples.extend((0..100).map(|call| Sample::time(cast, if call < 5 { 5_000_000 } else { 2000 })));
    assert_quiet(sketch.analysed());
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(12), ..Default::default() })]

    #[test]
    fn no_gain_exceeds_its_operators_cost_or_the_unprofiled_latency(
        rows in proptest::collection::vec((0..9_usize, 1..3_000_000_i64, 1..40_u32, 0..3_usize), 1..12),
        (outside_ms, plain_ms, partitions) in (0..30_i64, 1..40_u64, 1..4_u32),
    ) {
        let mut sketch = Sketch::with_runs(6);
        sketch.profile.device = Device::new(DeviceKind::Npu, None);
        sketch.profile.runs.first_is_warm = true;
        sketch.profile.metrics.push(Metric::new("written", Unit::Bytes, MetricRole::DramWrite, ""));
        let mut total = 0;
        for (index, &(kind, time_ns, calls, precision)) in rows.iter().enumerate() {
            let time_ns = if calls > 20 { time_ns / 1000 } else { time_ns };
            let operator = sketch.operator_with(&format!("op{index}"), |it| {
                it.role = [Role::Layout, Role::Cast, Role::Quantize, Role::Input].get(kind).copied();
                it.class = if kind == 3 { Class::Transfer } else { Class::Compute };
                it.op_type = "MatMul".into();
                it.inputs = vec![Shape::new(vec![kind as i64], None)];
                it.precision = Some(["int8", "fp32", "fp16"][precision].into());
                it.metrics.extend((kind == 4).then(|| ("written".to_owned(), 1e6)));
            });
            sketch.events.samples.extend((0..6 * calls).map(|call| Sample::time(operator, time_ns).in_run(call % 6)));
            total += time_ns * i64::from(calls);
        }
        sketch.fall_back("/odd", [FallbackCause::Unsupported, FallbackCause::DynamicShape][rows.len() % 2], 12 * MS);
        sketch.profile.placement.as_mut().unwrap().partitions = Some(partitions);
        let run = sketch.stage("run", ScopeKind::Run, None, 6 * (total + (2 + outside_ms) * 1_000_000));
        sketch.stage("rpc", ScopeKind::Dispatch, Some(run), 6 * outside_ms * 1_000_000);
        let mut profile = sketch.analysed();
        profile.model = Some(Model { precision: Some(["int8", "fp16", "fp32"][rows[0].3].to_owned().into()), ..Model::default() });
        for row in &mut profile.operators {
            let gflops = Some(1e8 / row.time_ns.as_ref().unwrap().mean.max(1.0));
            let (intensity, channels) = (Some(f64::from(row.id % 4)), Some([30, 64]));
            row.efficiency = Some(Efficiency { bytes: Some(1 << 20), intensity, gflops, channels, ..Efficiency::default() });
            row.denormal_share = (row.id == 2).then_some(0.5);
        }
        let profile = run_live(profile, plain_ms);
        for advice in &profile.advice {
            let own = profile.operators.iter().filter(|row| advice.operators.contains(&row.id));
            let own = own.map(|row| row.time_ns.as_ref().unwrap().per_run).reduce(|a, b| a + b).unwrap_or(f64::MAX);
            let gain = advice.recoverable_ns.unwrap_or(0.0);
            proptest::prop_assert!(gain <= own * 1.000_001 && gain <= (plain_ms * MS) as f64, "{advice:?}");
        }
    }
}
