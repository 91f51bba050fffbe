use wmk_plugin_api::{
    Class, Device, DeviceKind, FallbackCause, MatMul, Metric, MetricRole, Role, Sample, ScopeKind, Severity, Totals,
    Unit,
};

use super::*;
use crate::report::{Advice, Efficiency, Live};
use crate::stats;

const MS: u64 = 1_000_000;

/// Four convolutions of 2 ms on an NPU.
fn healthy() -> Sketch {
    let mut sketch = Sketch::with_runs(1);
    sketch.profile.device = Device::new(DeviceKind::Npu, None);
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
    assert_eq!(with_overhead(healthy(), 10, 1).findings, []);
}

#[test]
fn a_fallback_that_splits_the_graph_costs_its_time_and_the_extra_crossings() {
    let advice = only(with_overhead(with_fallback(FallbackCause::Unsupported, 2, MS), 20, 6), "split_graph");
    assert!(advice.message.contains("/middle (Hardmax), because \"no such kernel\""), "{advice:?}");
    assert!(advice.message.ends_with("Upper bound on the gain: 4.00 ms a run, or 20.0% of the run."), "{advice:?}");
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
    assert_eq!((advice.recoverable_ns, advice.advice.contains("--dim")), (Some(1e6), true));
}

#[test]
fn the_emulator_gets_advice_on_placement_alone_and_no_bound() {
    let mut sketch = with_fallback(FallbackCause::Unsupported, 2, MS);
    sketch.profile.device.emulated = true;
    sketch.timed("transpose", 8 * MS, |operator| operator.role = Some(Role::Layout));
    assert_eq!(only(sketch.analysed(), "split_graph").recoverable_share, None);
}

#[test]
fn a_run_that_is_mostly_overhead_is_pointed_out() {
    assert_eq!(only(with_overhead(healthy(), 40, 30), "call_overhead").recoverable_share, Some(0.75));
    assert_quiet(with_overhead(healthy(), 16, 8));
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
            (operator.class, operator.role) = (class, (class == Class::Transfer).then_some(Role::Copy));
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
                Some(Efficiency { bytes, intensity: Some(intensity), gflops: Some(gflops), share_of_best: None });
        }
    })
}

#[test]
fn an_operator_far_below_its_peers_could_reach_their_best() {
    let advice = only(with_work(25.0, 50.0), "low_rate");
    assert!(advice.message.starts_with("conv1 reaches 25.0 GFLOP/s"), "{advice:?}");
    assert_eq!(advice.recoverable_ns, Some(1.5e6));
    assert_quiet(with_work(50.0, 50.0));
}

#[test]
fn one_interrupted_run_makes_no_low_rate() {
    let mut profile = with_work(25.0, 50.0);
    profile.operators[0].time_ns.as_mut().unwrap().p50 = Some(5e5);
    assert_quiet(completed(vec![profile]).profiles.remove(0));
}

#[test]
fn without_the_model_matrix_products_are_compared_by_shape() {
    let mut sketch = Sketch::default();
    for m in [10, 1000, 1100, 1200] {
        sketch.timed("matmul", MS, |operator| operator.matmul = Some(MatMul::new(1, m, 100, 100)));
    }
    only(sketch.analysed(), "low_rate");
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
