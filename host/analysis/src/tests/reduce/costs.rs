use wmk_plugin_api::{DeviceKind, MatMul, Metric, MetricRole, Shape, TimeBasis, Unit};

use super::*;
use crate::report::Measure;

fn runs_of(times: &[i64]) -> Sketch {
    let mut sketch = Sketch::with_runs(times.len() as u32);
    let (conv, run) = (sketch.operator("conv"), sketch.scope("run", ScopeKind::Run));
    for (index, &time) in (0..).zip(times) {
        sketch
            .events
            .samples
            .extend([Sample::time(conv, time), Sample::time(run, time + 1)].map(|it| it.in_run(index)));
    }
    sketch
}

fn with_warmup(sketch: &Sketch, warmup: u32) -> report::Profile {
    sketch.analysed_with(&Options { warmup: Some(warmup), ..Options::default() })
}

#[test]
fn the_first_of_three_runs_is_left_out_and_said_to_be() {
    let profile = runs_of(&[900, 10, 20]).analysed();
    assert_eq!((profile.runs.measured, profile.runs.warmup), (Some(2), Some(1)));
    assert_eq!((time_of(&profile, "conv"), profile.operators[0].calls), (30, 2));
    assert_eq!(profile.latency_ns.unwrap().samples, [11, 21]);
    assert_eq!(codes(&profile.findings), ["warmup_left_out"]);
}

#[test]
fn every_run_is_kept_if_there_are_two_or_the_first_is_warm_or_the_user_asks() {
    assert_eq!(time_of(&runs_of(&[900, 10]).analysed(), "conv"), 910);
    let mut sketch = runs_of(&[900, 10, 20]);
    assert_eq!(time_of(&with_warmup(&sketch, 0), "conv"), 930);
    sketch.profile.runs.first_is_warm = true;
    assert_eq!(time_of(&sketch.analysed(), "conv"), 930);
}

#[test]
fn a_warmup_of_every_run_keeps_the_last() {
    let profile = with_warmup(&runs_of(&[900, 10, 20]), 7);
    assert_eq!((time_of(&profile, "conv"), profile.runs.warmup), (20, Some(2)));
    assert_eq!(codes(&profile.findings), ["warmup_kept"]);
}

#[test]
fn runs_that_the_plugin_excluded_count_towards_the_warmup() {
    let mut sketch = runs_of(&[900, 10, 20]);
    sketch.profile.runs.excluded = 2;
    let profile = with_warmup(&sketch, 3);
    assert_eq!((time_of(&profile, "conv"), profile.runs.warmup), (30, Some(3)));
    assert_eq!(sketch.analysed().runs.measured, Some(3));
}

#[test]
fn warmup_is_never_claimed_for_totals() {
    let mut sketch = Sketch::with_runs(10);
    sketch.timed("conv", 1000, |_| ());
    let profile = with_warmup(&sketch, 2);
    assert_eq!((profile.runs.measured, codes(&profile.findings)), (Some(10), vec!["warmup_kept"]));
    let time = profile.operators[0].time_ns.as_ref().unwrap();
    assert_eq!((time.per_run, time.p50), (100.0, None));
}

#[test]
fn a_parent_keeps_what_the_union_of_its_children_leaves() {
    let mut sketch = Sketch::default();
    let track = sketch.thread();
    let [outer, inner, task] = [sketch.operator("loop"), sketch.operator("add"), sketch.scope("dma", ScopeKind::Task)];
    let parent = sketch.add(Span::new(outer, track, 0, 100));
    for (subject, start, duration) in [(inner, 10, 30), (inner, 20, 30), (inner, 90, 20), (task, 0, 100)] {
        sketch.add(Span::new(subject, track, start, duration).under(parent));
    }
    let mut echo = Span::new(inner, track, 60, 20).under(parent);
    echo.flags = Span::ECHO;
    sketch.add(echo);
    let profile = sketch.analysed();
    assert_eq!([time_of(&profile, "loop"), time_of(&profile, "add")], [50, 80]);
}

#[test]
fn operators_are_ranked_by_their_cost_in_a_run() {
    let mut sketch = Sketch::with_runs(10);
    sketch.timed("often", 900, |_| ());
    sketch.timed("once", 100, |operator| operator.runs = Some(1.0));
    assert_eq!(names(&sketch.analysed()), ["once", "often"]);
}

#[test]
fn without_a_clock_cycles_come_first_and_each_group_has_its_own_shares() {
    let mut sketch = Sketch::default();
    sketch.operator("untimed");
    sketch.timed("cpu", 1_000_000, |_| ());
    sketch.counted("npu1", 100, |_| ());
    sketch.counted("npu2", 300, |_| ());
    let profile = sketch.analysed();
    assert_eq!(
        (names(&profile), profile.ranked_by.as_deref()),
        (vec!["npu2", "npu1", "cpu", "untimed"], Some("cycles"))
    );
    assert_eq!(profile.operators.iter().map(|row| row.share).collect::<Vec<_>>(), [0.75, 0.25, 1.0, 0.0]);
    let untimed = &profile.operators[3];
    assert_eq!((&untimed.time_ns, &untimed.cycles, untimed.time_basis), (&None, &None, None));
}

#[test]
fn a_clock_gives_estimated_times_which_rank_only_beside_measured_ones() {
    let mut sketch = Sketch::default();
    sketch.profile.cycle_clock_mhz = Some(500.0);
    sketch.counted("npu", 1000, |_| ());
    let alone = sketch.analysed();
    assert_eq!((time_of(&alone, "npu"), alone.operators[0].time_basis), (2000, Some(TimeBasis::Estimated)));
    assert_eq!(alone.operators[0].measure, Some(Measure::Cycles));

    sketch.timed("cpu", 6000, |operator| operator.device = Some(DeviceKind::Cpu));
    let mixed = sketch.analysed();
    assert_eq!((names(&mixed), mixed.ranked_by.as_deref()), (vec!["cpu", "npu"], Some("time_ns")));
    assert_eq!(mixed.operators[0].share, 0.75);
}

#[test]
fn shares_of_a_cut_off_list_stay_shares_of_the_whole() {
    let mut sketch = Sketch::default();
    sketch.profile.whole = Some(Totals::cycles(1, 1000));
    sketch.counted("conv", 250, |_| ());
    let profile = sketch.analysed();
    assert_eq!(
        [profile.operators[0].share, profile.op_types[0].share, profile.top.remainder.share],
        [0.25, 0.25, 0.75]
    );
    assert_eq!(codes(&profile.findings), ["truncated"]);
}

#[test]
fn one_operator_at_two_shapes_is_one_row_and_two_lines_of_the_pivot() {
    let mut sketch = Sketch::default();
    sketch.profile.metrics = ["mac", "load"].map(|name| Metric::new(name, Unit::Ratio, MetricRole::Pipe, "")).to_vec();
    for (m, time, mac) in [(10, 1000, 0.25), (100, 4000, 0.75)] {
        sketch.timed("matmul", time, |operator| {
            operator.inputs = vec![Shape::new(vec![m, 20], None), Shape::new(vec![20, 50], None)];
            operator.matmul = Some(MatMul::new(1, m.unsigned_abs(), 50, 20));
            operator.metrics = [("mac".to_owned(), mac), ("load".to_owned(), 0.5)].into();
        });
    }
    let profile = sketch.analysed();
    let row = &profile.operators[0];
    assert_eq!((profile.operators.len(), row.calls, row.inputs[0].dims[0], row.metrics["mac"]), (1, 2, 100, 0.5));
    let pivot: Vec<_> = profile.shapes.iter().map(|it| (&*it.name, it.busiest_pipe.as_deref(), it.gflops)).collect();
    assert_eq!(
        pivot,
        [("matmul [100x20] [20x50]", Some("mac"), Some(50.0)), ("matmul [10x20] [20x50]", Some("load"), Some(20.0))]
    );
}
