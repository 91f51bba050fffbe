use wmk_plugin_api::{Class, Device, DeviceKind, Fallback, FallbackCause, Placement, Severity};

use super::*;

fn on_npu() -> Sketch {
    let mut sketch = Sketch::default();
    sketch.profile.device = Device::new(DeviceKind::Npu, None);
    sketch.timed("conv", 1_000_000, |operator| operator.device = Some(DeviceKind::Npu));
    sketch
}

impl Sketch {
    /// Adds a node that the provider left to the CPU, with its operator.
    pub fn fall_back(&mut self, name: &str, cause: FallbackCause, time_ns: u64) {
        let mut node = Fallback::default();
        node.name = name.to_owned();
        node.op_type = "Hardmax".to_owned();
        node.cause = cause;
        node.reason = Some("no such kernel".to_owned());
        self.profile.placement.get_or_insert_with(Placement::default).fallbacks.push(node);
        self.timed(name, time_ns, |operator| {
            operator.device = Some(DeviceKind::Cpu);
            operator.class = if cause == FallbackCause::Boundary { Class::Transfer } else { Class::Compute };
        });
    }
}

#[test]
fn a_fallback_is_named_with_its_reason_but_the_boundary_is_none() {
    let mut sketch = on_npu();
    sketch.fall_back("quantize_input", FallbackCause::Boundary, 10);
    assert_eq!(*sketch.analysed().findings, []);
    sketch.fall_back("/middle", FallbackCause::Unsupported, 10);
    assert_eq!(
        sketch.analysed().findings[0].message,
        "1 node ran on the CPU: /middle (Hardmax), because \"no such kernel\"."
    );
}

#[test]
fn an_operator_seen_on_the_cpu_is_a_fallback_only_beside_an_accelerator() {
    let mut sketch = on_npu();
    sketch.timed("top_k", 10, |operator| operator.device = Some(DeviceKind::Cpu));
    assert_eq!(codes(&sketch.analysed().findings), ["cpu_fallback"]);
    sketch.profile.device = Device::new(DeviceKind::Cpu, None);
    assert_eq!(*sketch.analysed().findings, []);
}

#[test]
fn every_loss_is_a_finding_and_the_gravest_comes_first() {
    let mut sketch = on_npu();
    sketch.profile.device.emulated = true;
    sketch.profile.operators[0].graph_level = true;
    let health = &mut sketch.profile.health;
    health.dropped = 3;
    health.invalid = 2;
    health.unknown = 1;
    health.truncated = true;
    health.failure = Some("out of memory".to_owned());
    let expected = [
        "failed_session",
        "graph_level_only",
        "dropped_records",
        "truncated",
        "skipped_rows",
        "emulated",
        "unknown_records",
    ];
    assert_eq!(codes(&sketch.analysed().findings), expected);
}

#[test]
fn a_plugins_finding_replaces_the_general_one() {
    let mut sketch = on_npu();
    sketch.profile.health.truncated = true;
    sketch.profile.findings.push(Finding::new(Severity::Warning, "truncated", "It ends at line 9.", ""));
    assert_eq!(*sketch.analysed().findings, sketch.profile.findings);
}

#[test]
fn step_totals_that_the_events_do_not_bear_out_are_pointed_out() {
    for (computing_ns, differs) in [(1000, false), (1050, false), (500, true), (5000, true)] {
        let (mut sketch, mut step) = (Sketch::default(), wmk_plugin_api::Step::default());
        let (queue, operator) = (sketch.queue("queue"), sketch.operator("add"));
        sketch.add(Span::new(operator, queue, 0, 1000));
        step.computing_ns = computing_ns;
        sketch.profile.steps.push(step);
        assert_eq!(codes(&sketch.analysed().findings).contains(&"steps_mismatch"), differs, "{computing_ns}");
    }
}

#[test]
fn a_device_that_idles_behind_a_busy_one_is_named() {
    for (busy_ns, is_uneven) in [(100, true), (900, false)] {
        let mut sketch = Sketch::default();
        for (device, duration) in [("gpu 0", 1000), ("gpu 1", busy_ns)] {
            let (queue, operator) = (sketch.queue(device), sketch.operator("add"));
            sketch.profile.tracks[queue.0 as usize].device = Some(device.to_owned());
            sketch.add(Span::new(operator, queue, 0, duration));
        }
        assert_eq!(codes(&sketch.analysed().findings).contains(&"uneven_devices"), is_uneven);
    }
}
