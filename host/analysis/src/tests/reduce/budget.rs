use wmk_plugin_api::{Class, Device, DeviceKind};

use super::*;
use crate::report::BudgetKind::{self, *};

fn parts(profile: &report::Profile) -> Vec<(BudgetKind, u64)> {
    profile.budget.as_ref().unwrap().parts.iter().map(|part| (part.kind, part.time_ns.0)).collect()
}

/// A run of 1000 ns with a remote call of 700, a wait of 400, and 250 of work in that.
fn offloaded() -> (Sketch, Subject, Subject) {
    let mut sketch = Sketch::with_runs(1);
    sketch.profile.device = Device::new(DeviceKind::Npu, None);
    let run = sketch.stage("run", ScopeKind::Run, None, 1000);
    let call = sketch.stage("rpc", ScopeKind::Dispatch, Some(run), 700);
    let wait = sketch.stage("wait", ScopeKind::Wait, Some(call), 400);
    let execute = sketch.stage("execute", ScopeKind::Execute, Some(wait), 250);
    (sketch, run, execute)
}

#[test]
fn each_scope_gives_its_self_time_to_its_own_part() {
    let (mut sketch, run, execute) = offloaded();
    sketch.timed("conv", 200, |operator| operator.parent = Some(execute));
    sketch.timed("input", 40, |operator| (operator.parent, operator.class) = (Some(execute), Class::Transfer));
    sketch.timed("hardmax", 100, |operator| (operator.parent, operator.device) = (Some(run), Some(DeviceKind::Cpu)));
    let expected = [
        (AcceleratorOperators, 200),
        (CpuFallback, 100),
        (Transfers, 40),
        (DispatchOverhead, 300),
        (Waiting, 150),
        (Unaccounted, 210),
    ];
    assert_eq!(parts(&sketch.analysed()), expected);
}

#[test]
fn the_scope_that_holds_operators_with_only_cycles_is_their_time() {
    let (mut sketch, _, execute) = offloaded();
    sketch.counted("conv", 123_456, |operator| operator.parent = Some(execute));
    let profile = sketch.analysed();
    let expected = [(AcceleratorOperators, 250), (DispatchOverhead, 300), (Waiting, 150), (Unaccounted, 300)];
    assert_eq!(parts(&profile), expected);
    let [.., holder, conv] = &profile.scopes[..] else { panic!("{:?}", profile.scopes) };
    assert_eq!((holder.unaccounted, conv.total, conv.share_of_parent), (None, 123_456, None));
}

#[test]
fn operators_side_by_side_count_once_and_leave_idle_time_unaccounted() {
    let mut sketch = Sketch::with_runs(1);
    let (track, run, add) = (sketch.thread(), sketch.scope("run", ScopeKind::Run), sketch.operator("add"));
    let parent = sketch.add(Span::new(run, track, 0, 100).in_run(0));
    sketch.add(Span::new(add, track, 0, 40).in_run(0).under(parent));
    sketch.add(Span::new(add, track, 10, 40).in_run(0).under(parent));
    let profile = sketch.analysed();
    assert_eq!(parts(&profile), [(Operators, 50), (Unaccounted, 50)]);
    assert_eq!((profile.budget.unwrap().hidden_ns.0, profile.scopes[0].overlap), (30, 30));
}

#[test]
fn a_launch_or_a_copy_beside_a_kernel_takes_none_of_the_budget() {
    let mut sketch = Sketch::with_runs(1);
    let (thread, run) = (sketch.thread(), sketch.scope("run", ScopeKind::Run));
    let parent = sketch.add(Span::new(run, thread, 0, 100).in_run(0));
    let (queue, copies, gemm) = (sketch.queue("queue"), sketch.queue("copies"), sketch.operator("gemm"));
    let upload = sketch.operator_with("upload", |operator| operator.class = Class::Transfer);
    sketch.add(Span::new(gemm, queue, 20, 60).in_run(0));
    sketch.add(Span::new(upload, copies, 10, 40).in_run(0));
    assert_eq!(parts(&sketch.analysed()), [(Operators, 60), (Transfers, 10), (Unaccounted, 30)]);

    let launch = sketch.scope("launch", ScopeKind::Dispatch);
    sketch.add(Span::new(launch, thread, 5, 50).in_run(0));
    sketch.events.spans[1..].iter_mut().for_each(|span| span.parent = parent);
    assert_eq!(parts(&sketch.analysed()), [(Operators, 60), (Transfers, 10), (DispatchOverhead, 5), (Unaccounted, 25)]);
}

#[test]
fn averages_of_one_run_are_scaled_to_the_runs_that_hold_them() {
    let mut sketch = Sketch::with_runs(2);
    let run = sketch.scope("run", ScopeKind::Run);
    sketch.events.samples.extend([0, 1].map(|index| Sample::time(run, 100).in_run(index)));
    sketch.timed("conv", 90, |operator| operator.runs = Some(1.0));
    assert_eq!(parts(&sketch.analysed()), [(Operators, 180), (Unaccounted, 20)]);
}

#[test]
fn loading_is_a_tree_of_its_own_and_outlives_the_warmup() {
    let mut sketch = Sketch::with_runs(3);
    let load = sketch.stage("load", ScopeKind::Load, None, 5000);
    sketch.stage("compile", ScopeKind::Other, Some(load), 4000);
    let run = sketch.scope("run", ScopeKind::Run);
    sketch.events.samples.extend([0, 1, 2].map(|index| Sample::time(run, 100).in_run(index)));
    let profile = sketch.analysed();
    let lines: Vec<_> = profile.scopes.iter().map(|it| (&*it.name, it.depth, it.is_load, it.unaccounted)).collect();
    assert_eq!(lines, [("load", 0, true, Some(1000)), ("compile", 1, true, None), ("run", 0, false, None)]);
    assert_eq!(parts(&profile), [(Unaccounted, 200)]);
}

#[test]
fn nesting_a_hundred_thousand_deep_needs_no_stack() {
    let mut sketch = Sketch::default();
    let (track, call) = (sketch.thread(), sketch.operator("call"));
    // Equal spans, children first, so that each ancestor is found by climbing.
    for id in 1..100_000 {
        sketch.add(Span::new(call, track, 0, 7).under(SpanId(id)));
    }
    sketch.add(Span::new(call, track, 0, 7));
    let profile = sketch.analysed();
    assert_eq!((time_of(&profile, "call"), profile.scopes.len()), (7, 100_000));
}
