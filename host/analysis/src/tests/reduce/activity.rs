use wmk_plugin_api::{Class, Flow, Step};

use super::*;
use crate::report::{Shares, Verdict};

/// Kernels at these starts, each 100 ns long, on one queue.
fn kernels(starts: &[i64]) -> Sketch {
    let mut sketch = Sketch::default();
    let queue = sketch.queue("queue");
    for (index, &start) in starts.iter().enumerate() {
        let kernel = sketch.operator(&format!("kernel{index}"));
        sketch.add(Span::new(kernel, queue, start, 100));
    }
    sketch
}

#[test]
fn busy_time_is_a_union_and_touching_spans_leave_no_gap() {
    let queue = kernels(&[0, 50, 150, 300, 410]).analysed().queues.remove(0);
    assert_eq!(
        [queue.span_ns.0, queue.busy_ns.0, queue.gaps, queue.gap_ns.0, queue.max_gap_ns.0],
        [510, 450, 2, 60, 50]
    );
}

#[test]
fn one_long_gap_is_named_with_its_neighbours_and_the_host_calls_under_way() {
    let mut sketch = kernels(&[0, 110, 9210, 9320]);
    let thread = sketch.thread();
    for (name, start, duration) in [("free", 100, 200), ("load_batch", 300, 8000), ("later", 9300, 50)] {
        let call = sketch.scope(name, ScopeKind::HostCall);
        sketch.add(Span::new(call, thread, start, duration));
    }
    let profile = sketch.analysed();
    assert_eq!(profile.verdict, Some(Verdict::HostBound));
    let gap = &profile.host.as_ref().unwrap().gaps[0];
    assert_eq!((gap.start_ns.0, gap.duration_ns.0, &*gap.before, &*gap.after), (210, 9000, "kernel1", "kernel2"));
    let calls: Vec<_> = gap.host_calls.iter().map(|call| (&*call.name, call.overlap_ns.0)).collect();
    assert_eq!(calls, [("load_batch", 8000), ("free", 90)]);
    let after = sketch.reduced(&Options { event: Some(gap.after_event), ..Options::default() }).event.unwrap();
    assert_eq!(after.name, "kernel2");
}

#[test]
fn communication_counts_only_where_no_compute_hides_it() {
    let mut sketch = kernels(&[0, 900]);
    let link = sketch.queue("link");
    let reduce = sketch.operator_with("all_reduce", |operator| operator.class = Class::Communication);
    sketch.add(Span::new(reduce, link, 50, 550));
    let profile = sketch.analysed();
    assert_eq!(profile.shares, Some(Shares { computing: 20.0, communication: 50.0, free: 30.0 }));
    assert_eq!(profile.communication.unwrap().types[0].elapsed_ns.0, 550);
}

#[test]
fn step_totals_take_precedence_over_spans() {
    let mut sketch = kernels(&[0, 900]);
    let mut step = Step::default();
    step.computing_ns = 2;
    step.free_ns = 1;
    sketch.profile.steps.push(step);
    assert_eq!(sketch.analysed().shares, Some(Shares { computing: 66.67, communication: 0.0, free: 33.33 }));
}

#[test]
fn host_timestamps_give_no_verdict_and_cycles_give_no_nanoseconds() {
    let mut sketch = kernels(&[0, 300]);
    sketch.profile.tracks[0].timebase = Timebase::Host;
    let by_host = sketch.analysed();
    assert_eq!((by_host.shares, by_host.verdict, by_host.queues.len(), by_host.host), (None, None, 0, None));

    sketch.profile.tracks[0].timebase = Timebase::Cycles;
    let by_ticks = sketch.analysed();
    assert_eq!((by_ticks.shares.unwrap().free, by_ticks.explain.devices[0].active), (50.0, 200));
    assert_eq!((by_ticks.queues.len(), &by_ticks.host, &by_ticks.operators[0].time_ns), (0, &None, &None));
}

#[test]
fn time_between_the_inferences_of_a_live_run_is_not_free() {
    let mut sketch = kernels(&[0, 110, 5000, 5110]);
    sketch.profile.runs.count = Some(2);
    (0..).zip(&mut sketch.events.spans).for_each(|(index, span)| span.run = index / 2);
    let live = sketch.analysed_with(&Options { live: true, ..Options::default() });
    assert_eq!((live.shares.unwrap().free, live.queues[0].gaps, live.queues[0].span_ns.0), (4.76, 2, 420));
    assert_eq!(sketch.analysed().verdict, Some(Verdict::HostBound));
}

#[test]
fn idle_time_inside_a_submission_is_told_apart() {
    let mut sketch = kernels(&[0, 130, 1000]);
    let submit = sketch.scope("submit", ScopeKind::Execute);
    let [first, second] = [(0, 900), (950, 150)].map(|at| sketch.add(Span::new(submit, TrackId(0), at.0, at.1)));
    sketch.events.spans.iter_mut().zip([first, first, second]).for_each(|(span, parent)| span.parent = parent);
    let queue = sketch.analysed().queues.remove(0);
    assert_eq!(
        (queue.busy_ns.0, queue.gap_ns.0, queue.gap_in_submissions_ns),
        (300, 800, Some(crate::report::Nanos(30)))
    );
}

#[test]
fn flows_give_the_launch_delay_and_the_share_of_short_dispatches() {
    let mut sketch = kernels(&[1000, 2000]);
    let (thread, launch) = (sketch.thread(), sketch.scope("launch", ScopeKind::HostCall));
    for (kernel, start, duration) in [(0, 900, 50), (1, 1700, 250)] {
        let from = sketch.add(Span::new(launch, thread, start, duration));
        sketch.events.flows.push(Flow::new(from, SpanId(kernel)));
    }
    let launches = sketch.analysed().host.unwrap().launches.unwrap();
    assert_eq!((launches.delay_p50_ns, launches.delay_max_ns.0, launches.short_share), (200.0, 300, Some(0.5)));
}

#[test]
fn an_echo_is_on_its_track_but_makes_no_queue() {
    let mut sketch = kernels(&[0]);
    let mut echo = sketch.events.spans[0];
    echo.track = sketch.queue("stream");
    echo.flags = Span::ECHO;
    sketch.add(echo);
    let profile = sketch.analysed();
    assert_eq!((profile.queues.len(), profile.operators[0].calls, profile.tracks[1].busy), (1, 1, Some(100)));
}

#[test]
fn timestamps_at_both_ends_of_the_clock_overflow_nothing() {
    let profile = kernels(&[i64::MIN, i64::MAX - 100]).analysed();
    assert_eq!((profile.queues[0].span_ns.0, profile.timeline.unwrap().total_duration), (u64::MAX, u64::MAX));
}

/// Runs of 1000 ns at these starts, each with a kernel from 700 to 900.
fn late_kernels(starts: &[i64]) -> Sketch {
    let mut sketch = kernels(&[]);
    sketch.profile.runs.count = Some(starts.len() as u32);
    let (thread, step, kernel) = (sketch.thread(), sketch.scope("step", ScopeKind::Run), sketch.operator("kernel"));
    for (run, &start) in (0..).zip(starts) {
        sketch.add(Span::new(step, thread, start, 1000).in_run(run));
        sketch.add(Span::new(kernel, TrackId(0), start + 700, 200).in_run(run));
    }
    sketch
}

#[test]
fn the_time_before_a_runs_first_kernel_and_after_its_last_is_free() {
    assert_eq!(late_kernels(&[0]).analysed().shares.unwrap().free, 80.0);
    assert_eq!(late_kernels(&[0, 1000]).analysed().shares.unwrap().free, 80.0);
    let live = late_kernels(&[0, 9000]).analysed_with(&Options { live: true, ..Options::default() });
    assert_eq!(live.shares.unwrap().free, 80.0);
}

#[test]
fn compiling_between_two_runs_is_not_free() {
    let mut sketch = late_kernels(&[0, 9000]);
    assert_eq!(sketch.analysed().shares.unwrap().free, 96.0);
    let compile = sketch.scope("compile", ScopeKind::Load);
    sketch.add(Span::new(compile, TrackId(1), 1000, 8000));
    assert_eq!(sketch.analysed().shares.unwrap().free, 80.0);
}

#[test]
fn a_gap_names_the_call_that_did_the_work_before_the_one_around_it() {
    let mut sketch = kernels(&[0, 1100]);
    let thread = sketch.thread();
    let [step, load] = ["step", "load"].map(|name| sketch.scope(name, ScopeKind::HostCall));
    let outer = sketch.add(Span::new(step, thread, 0, 1200));
    sketch.add(Span::new(load, thread, 200, 800).under(outer));
    let gap = sketch.analysed().host.unwrap().gaps.remove(0);
    let calls: Vec<_> = gap.host_calls.iter().map(|call| (&*call.name, call.overlap_ns.0)).collect();
    assert_eq!(calls, [("load", 800), ("step", 1000)]);
}

#[test]
fn idle_time_that_lost_records_could_fill_gives_no_verdict() {
    let verdict = |starts: &[i64]| {
        let mut sketch = kernels(starts);
        sketch.profile.health.dropped = 1;
        sketch.analysed().verdict.unwrap()
    };
    assert_eq!([verdict(&[0, 200]), verdict(&[0, 9000])], [Verdict::None, Verdict::HostBound]);
}

#[test]
fn a_plugins_explanation_is_said_only_where_the_verdict_falls() {
    let said = |starts: &[i64]| {
        let mut sketch = kernels(starts);
        sketch.profile.explanations.push(wmk_plugin_api::Explanation::new("host_bound", "It loads.", "Add workers."));
        sketch.analysed().findings.iter().any(|it| it.message.ends_with(" It loads.") && it.advice == "Add workers.")
    };
    assert_eq!([said(&[0, 900]), said(&[0, 100])], [true, false]);
}

#[test]
fn only_the_part_of_a_copy_that_nothing_hides_can_be_won() {
    let gain = |copy_start: i64| {
        let mut sketch = kernels(&[0, 100, 200]);
        let copies = sketch.queue("copies");
        let upload = sketch.operator_with("upload", |operator| operator.class = Class::Transfer);
        sketch.add(Span::new(upload, copies, copy_start, 200));
        sketch.analysed().advice.into_iter().find(|it| it.code == "io_transfer").map(|it| it.recoverable_ns.unwrap())
    };
    assert_eq!([gain(0), gain(200), gain(300)], [None, Some(100.0), Some(200.0)]);
}

#[test]
fn the_only_run_with_operators_is_kept_as_a_cold_one() {
    let mut sketch = late_kernels(&[0, 1000, 2000]);
    assert_eq!((sketch.analysed().runs.measured, sketch.analysed().runs.cold), (Some(2), false));
    let is_kept = |span: &&Span| span.run == 0 || span.subject.as_scope().is_some();
    let kept: Vec<Span> = sketch.events.spans.iter().filter(is_kept).copied().collect();
    sketch.events.spans.clear();
    kept.into_iter().for_each(|span| _ = sketch.add(span));
    let profile = sketch.analysed();
    assert_eq!((profile.runs.measured, profile.runs.cold, time_of(&profile, "kernel")), (Some(3), true, 200));
}
