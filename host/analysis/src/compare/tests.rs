use proptest::prelude::*;
use wmk_plugin_api::{Device, DeviceKind};

use super::*;
use crate::report::{Contender, Cost, Latency, Live, Measure, Operator, Outcome, Presence, Quantity, Runs, SideBySide};

fn operator(name: &str, nodes: &[&str], per_run: f64) -> Operator {
    Operator {
        name: name.to_owned(),
        source_nodes: nodes.iter().map(|&node| node.to_owned()).collect(),
        device: Some(DeviceKind::Cpu),
        measure: Some(Measure::TimeNs),
        time_ns: Some(Cost { per_run, ..Cost::default() }),
        ..Operator::default()
    }
}

fn in_cycles(operator: Operator) -> Operator {
    let device = Some(DeviceKind::Npu);
    Operator { measure: Some(Measure::Cycles), cycles: operator.time_ns.clone(), time_ns: None, device, ..operator }
}

fn profile(label: &str, operators: Vec<Operator>) -> Profile {
    let (label, runs) = (label.to_owned(), Runs { measured: Some(1), warmup: Some(0), cold: false });
    Profile { plugin: label.clone(), label, runs, operators, ..Profile::default() }
}

fn timed(label: &str, median: u64) -> Profile {
    Profile { latency_ns: crate::stats::latency(vec![median]), ..profile(label, Vec::new()) }
}

fn stored(before: Vec<Profile>, after: Vec<Profile>, fail_over: Option<f64>) -> Result<Diff> {
    let named = |name: &str, profiles| Named { name: name.to_owned(), report: Report { profiles, ..Report::new() } };
    let (comparisons, findings) = compare_stored(
        &named("old", before),
        &named("new", after),
        &QuantizedSuffixes::new(&["_quant".into(), "_quant_*".into()]),
    )?;
    Ok(conclude(comparisons, findings, &[], &Gates { fail_over, ..Gates::default() }))
}

fn between(before: Profile, after: Profile) -> Comparison {
    stored(vec![before], vec![after], None).unwrap().comparisons.remove(0)
}

fn rows(before: Vec<Operator>, after: Vec<Operator>) -> Vec<(String, Presence, f64)> {
    let rows = between(profile("a", before), profile("b", after)).operators;
    rows.into_iter().map(|row| (row.name, row.status, row.change.unwrap())).collect()
}

fn layers(profiles: &[Profile]) -> SideBySide {
    let providers = profiles.iter().map(|it| Contender { label: it.label.clone(), ..Contender::default() }).collect();
    side_by_side::rebuild(profiles, SideBySide { providers, ..SideBySide::default() }).unwrap()
}

fn codes(comparison: &Comparison) -> Vec<&str> {
    comparison.findings.iter().map(|finding| &*finding.code).collect()
}

#[test]
fn one_slow_call_leads_no_diff_and_what_is_held_back_is_said() {
    let side = |label, stray: [f64; 3], steady: f64| {
        let row = |name, [p50, mean, max]: [f64; 3]| {
            let cost =
                Cost { per_run: mean, mean, p50: Some(p50), p90: Some(p50), max: Some(max as u64), ..Cost::default() };
            Operator { calls: 10, time_ns: Some(cost), ..operator(name, &[], mean) }
        };
        let operators = vec![row("stray", stray), row("steady", [steady; 3])];
        Profile { runs: Runs { measured: Some(10), ..Runs::default() }, ..profile(label, operators) }
    };
    let comparison = between(side("a", [100.0; 3], 100.0), side("b", [120.0, 1020.0, 9120.0], 300.0));
    let rows = Vec::from_iter(comparison.operators.iter().map(|row| (&*row.name, row.within_noise)));
    assert_eq!(rows, [("steady", false), ("stray", true)]);
    assert!(held_back(&comparison).unwrap().ends_with("The largest is stray, at +920 ns."));
    assert_eq!(held_back(&between(side("a", [100.0; 3], 100.0), side("b", [101.0; 3], 300.0))), None);
}

#[test]
fn what_one_side_fused_is_one_row_and_the_largest_change_is_first() {
    let before = vec![operator("k0", &["conv"], 50.0), operator("k1", &["relu"], 10.0), operator("k2", &["pad"], 4.0)];
    let after = vec![operator("fused", &["conv", "relu"], 52.0), operator("k2", &["erf"], 30.0)];
    let expected =
        [("erf", Presence::Added, 30.0), ("conv", Presence::Aligned, -8.0), ("pad", Presence::Removed, -4.0)];
    assert_eq!(rows(before, after), expected.map(|(name, status, change)| (name.to_owned(), status, change)));
}

#[test]
fn a_bias_that_the_sides_fuse_in_opposite_directions_joins_no_rows() {
    let before = vec![operator("a", &["matmul", "bias"], 50.0), operator("b", &["norm"], 10.0)];
    let after = vec![operator("c", &["matmul"], 45.0), operator("d", &["norm", "bias"], 12.0)];
    assert_eq!(rows(before, after).iter().map(|row| row.2).collect::<Vec<_>>(), [-5.0, 2.0]);
}

#[test]
fn quantised_nodes_align_with_their_originals_and_not_with_namesakes() {
    let before = vec![operator("a", &["MatMul"], 50.0), operator("b", &["MatMul_1"], 20.0)];
    let after = ["MatMul_quant", "MatMul_quant_scales_mul", "MatMul_1_quant", "MatMul_quantile"];
    let rows = rows(before, after.map(|node| operator(node, &[node], 5.0)).to_vec());
    let summary: Vec<_> = rows.iter().map(|(name, _, change)| (&**name, *change)).collect();
    assert_eq!(summary, [("MatMul", -40.0), ("MatMul_1", -15.0), ("MatMul_quantile", 5.0)]);
}

#[test]
fn without_nodes_operators_of_one_name_are_kept_apart_by_type() {
    let typed = |op_type: &str, cost| Operator { op_type: op_type.to_owned(), ..operator("act", &[], cost) };
    let rows = rows(vec![typed("Relu", 5.0), typed("Tanh", 4.0)], vec![typed("Tanh", 9.0), typed("Relu", 5.0)]);
    assert_eq!(rows.iter().map(|row| row.2).collect::<Vec<_>>(), [5.0, 0.0]);
}

#[test]
fn cycles_are_compared_with_time_by_share_alone() {
    let operators = |first, second| [operator("a", &["a"], first), operator("b", &["b"], second)];
    let npu = profile("npu", operators(9e6, 3e6).map(in_cycles).to_vec());
    let comparison = between(profile("cpu", operators(10.0, 10.0).to_vec()), npu);
    let first = &comparison.operators[0];
    assert_eq!((first.change, first.share_change, first.changed_device), (None, Some(0.25), true));
    assert_eq!((comparison.operators_in, &comparison.change), (None, &None));
    assert_eq!(codes(&comparison), ["no_common_figure", "shares_only"]);
}

#[test]
fn a_fallback_beside_cycles_keeps_its_time_out_of_their_changes_and_shares() {
    let conv = |cycles| in_cycles(operator("conv", &["conv"], cycles));
    let before = profile("npu", vec![conv(900.0), operator("erf", &["erf"], 5e6)]);
    let comparison = between(before, profile("npu", vec![conv(800.0), in_cycles(operator("erf", &["erf"], 200.0))]));
    let rows: Vec<_> = comparison.operators.iter().map(|row| (&*row.name, row.change, row.changed_device)).collect();
    assert_eq!(rows, [("conv", Some(-100.0), false), ("erf", None, true)]);
    assert_eq!((comparison.operators_in, comparison.operators[1].share_change), (Some(Measure::Cycles), None));
    assert_eq!(comparison.change, None);
}

#[test]
fn rounds_that_disagree_settle_nothing_and_say_so() {
    let named = Named { name: "model".to_owned(), report: Report::new() };
    let side = Subject { of: &named, profile: &timed("cpu", 1000) };
    let of_rounds = |after: [f64; 4]| {
        let comparison = compare([side; 2], after.map(|it| [1000.0, it]).into(), &QuantizedSuffixes::new(&[]));
        (comparison.verdict, codes(&comparison).contains(&"noisy_rounds"))
    };
    assert_eq!(of_rounds([700.0, 1400.0, 800.0, 1300.0]), (Outcome::Inconclusive, true));
    assert_eq!(of_rounds([1300.0, 1310.0, 1290.0, 1300.0]), (Outcome::Slower, false));
}

#[test]
fn an_emulator_is_neither_faster_nor_slower_than_a_device() {
    let emulated = Profile { device: Device::new(DeviceKind::Emulator, None), ..timed("qnn", 900_000) };
    let diff = stored(vec![timed("cpu", 1000)], vec![emulated], Some(10.0)).unwrap();
    assert_eq!((diff.verdict, diff.gate.unwrap().failed), (Outcome::Inconclusive, false));
    assert!(codes(&diff.comparisons[0]).contains(&"emulated"));
}

#[test]
fn the_gate_fails_only_beyond_both_the_threshold_and_the_noise() {
    let fails = |(after, threshold)| {
        stored(vec![timed("cpu", 1000)], vec![timed("cpu", after)], Some(threshold)).unwrap().gate.unwrap().failed
    };
    assert_eq!([(1500, 10.0), (1500, 60.0), (1150, 10.0), (500, 10.0)].map(fails), [true, false, false, false]);
}

#[test]
fn stored_sides_say_that_drift_was_not_measured() {
    let comparison = between(timed("cpu", 1000), timed("cpu", 1500));
    assert!(codes(&comparison).contains(&"drift_not_measured"));
    assert!(!comparison.change.unwrap().drift_measured);
}

#[test]
fn a_capture_is_held_against_the_profiled_session_of_a_live_run() {
    let live = Some(Live { profiled_p50_ns: Some(2000.0), ..Live::default() });
    let capture =
        Profile { latency_ns: Some(Latency { mean: Some(2010.0), ..Latency::default() }), ..timed("file", 1) };
    let comparison = between(Profile { live, ..timed("cpu", 1000) }, capture);
    assert_eq!((comparison.verdict, comparison.change.unwrap().of), (Outcome::Unchanged, Quantity::ProfiledLatency));
}

#[test]
fn providers_are_paired_by_label_and_the_gravest_verdict_stands() {
    let before = vec![timed("cpu", 1000), timed("npu", 100), timed("gpu", 50)];
    let diff = stored(before.clone(), vec![timed("npu", 200), timed("cpu", 500)], None).unwrap();
    let verdicts: Vec<_> = diff.comparisons.iter().map(|it| (&*it.after.label, it.verdict)).collect();
    assert_eq!(verdicts, [("cpu", Outcome::Faster), ("npu", Outcome::Slower)]);
    assert_eq!((diff.verdict, &*diff.findings[0].message), (Outcome::Slower, "Only old has gpu, which took no part."));
    assert!(stored(before, vec![timed("dsp", 1)], None).unwrap_err().message.starts_with("no profile of old"));
}

#[test]
fn the_set_up_lists_only_what_differs() {
    let live = |precision: &str, options: &[(&str, &str)]| {
        let options = options.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        Profile {
            precision: Some(precision.to_owned().into()),
            live: Some(Live { options, ..Live::default() }),
            ..timed("cpu", 9)
        }
    };
    let setup = between(live("fp32", &[("threads", "2")]), live("fp16", &[("threads", "2"), ("mode", "burst")])).setup;
    let setup: Vec<_> = setup.iter().map(|it| (&*it.name, it.before.as_deref(), it.after.as_deref())).collect();
    assert_eq!(setup, [("precision", Some("fp32"), Some("fp16")), ("option mode", None, Some("burst"))]);
}

#[test]
fn a_layer_is_won_by_a_clear_lead_and_never_by_the_emulator() {
    let provider = |label, costs: [f64; 3]| {
        profile(
            label,
            ["x", "y", "z"].into_iter().zip(costs).map(|(node, cost)| operator(node, &[node], cost)).collect(),
        )
    };
    let emulator = Profile { device: Device::new(DeviceKind::Emulator, None), ..provider("emulator", [1.0; 3]) };
    let table = layers(&[provider("cpu", [900.0, 100.0, 50.0]), provider("gpu", [400.0, 300.0, 51.0]), emulator]);
    assert_eq!(Vec::from_iter(table.layers.iter().map(|it| it.winner.as_deref())), [Some("gpu"), Some("cpu"), None]);
    assert_eq!(Vec::from_iter(table.providers.iter().map(|it| it.wins)), [Some(1), Some(1), None]);
}

#[test]
fn a_layer_is_not_lost_by_the_cost_of_profiling_it() {
    let provider = |label, costs: [f64; 2]| {
        profile(label, ["x", "y"].into_iter().zip(costs).map(|(node, cost)| operator(node, &[node], cost)).collect())
    };
    let mut costly = provider("cpu", [900.0, 80.0]);
    costly.latency_ns = crate::stats::latency(vec![880]);
    costly.live = Some(crate::report::Live { profiled_p50_ns: Some(980.0), ..Default::default() });
    let table = layers(&[costly, provider("gpu", [400.0, 40.0])]);
    assert_eq!(Vec::from_iter(table.layers.iter().map(|it| it.winner.as_deref())), [Some("gpu"), None]);
}

proptest! {
    #[test]
    fn the_rows_changes_add_up_to_the_change_in_all_operators(
        sides in prop::array::uniform2(prop::collection::vec((prop::collection::vec("[a-f]", 0..3), 0..1000_u32), 1..12)),
    ) {
        let [before, after] = sides.map(|side| {
            let build = |(index, (nodes, cost)): (usize, (Vec<String>, u32))| {
                Operator { source_nodes: nodes, ..operator(&format!("k{index}"), &[], cost.into()) }
            };
            side.into_iter().enumerate().map(build).collect::<Vec<_>>()
        });
        let total = |side: &[Operator]| side.iter().map(align::cost).sum::<f64>();
        let expected = total(&after) - total(&before);
        prop_assert_eq!(rows(before, after).iter().map(|row| row.2).sum::<f64>(), expected);
    }
}

#[test]
fn a_change_within_an_operators_own_spread_is_ranked_last() {
    let spread = |name, per_run: f64, p90| {
        let time_ns = Some(Cost { per_run, mean: per_run, p50: Some(per_run), p90: Some(p90), ..Cost::default() });
        Operator { calls: 1, time_ns, ..operator(name, &[name], 0.0) }
    };
    let before = vec![spread("jittery", 1000.0, 1600.0), spread("steady", 100.0, 101.0)];
    let after = vec![spread("jittery", 1400.0, 1900.0), spread("steady", 150.0, 151.0)];
    let rows = between(profile("a", before), profile("b", after)).operators;
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (&*row.name, row.within_noise))),
        [("steady", false), ("jittery", true)]
    );
}

#[test]
fn operators_that_explain_part_of_the_change_are_said_to() {
    let side = |latency, cost| Profile { operators: vec![operator("a", &["a"], cost)], ..timed("cpu", latency) };
    assert!(codes(&between(side(1000, 500.0), side(2000, 600.0))).contains(&"partly_explained"));
    assert!(!codes(&between(side(1000, 500.0), side(2000, 1400.0))).contains(&"partly_explained"));
}

#[test]
fn two_simulated_sides_are_exact_and_are_never_held_against_a_measurement() {
    let simulated = |latency| {
        let mut profile = timed("npu", latency);
        profile.device.simulated = true;
        profile
    };
    let gate = |before, after| {
        stored(vec![before], vec![after], Some(2.0)).unwrap().gate.map(|it| (it.failed, it.judged)).unwrap()
    };
    assert_eq!([1019, 1021].map(|after| gate(simulated(1000), simulated(after))), [(false, true), (true, true)]);
    assert_eq!(gate(simulated(1000), timed("npu", 5000)), (false, false));
    assert_eq!(codes(&between(simulated(1000), timed("npu", 5000))), ["simulated", "no_operators"]);
}

#[test]
fn renumbered_nodes_align_by_their_paths_and_without_those_are_doubted() {
    let layer = |number: u32, path: &str, width: i64, has_path: bool| {
        let name = format!("node_linear_{number}");
        let node_paths = Vec::from_iter(has_path.then(|| path.to_owned()));
        Operator {
            node_paths,
            outputs: vec![wmk_plugin_api::Shape::new(vec![1, width], None)],
            ..operator(&name, &[&name], width as f64)
        }
    };
    let compared = |has_path| {
        let before = vec![layer(0, "up", 3072, has_path), layer(1, "down", 768, has_path)];
        let after =
            vec![layer(0, "new", 25, has_path), layer(1, "up", 3072, has_path), layer(2, "down", 768, has_path)];
        between(profile("a", before), profile("b", after))
    };
    let first = compared(true).operators.remove(0);
    assert_eq!((&*first.name, first.status, first.change), ("new", Presence::Added, Some(25.0)));
    assert_eq!([true, false].map(|has_path| codes(&compared(has_path)).contains(&"doubtful_alignment")), [false, true]);
}

#[test]
fn what_limits_a_comparison_is_said() {
    let unmarked = |name| Profile { runs: Runs::default(), ..profile("a", vec![operator(name, &[], 10.0)]) };
    let strangers = between(unmarked("first"), unmarked("second"));
    assert!(["unmarked_runs", "poorly_aligned"].iter().all(|code| codes(&strangers).contains(code)), "{strangers:?}");
    assert!(!codes(&between(unmarked("same"), unmarked("same"))).contains(&"poorly_aligned"));

    let live = Profile { live: Some(Live::default()), ..timed("a", 1000) };
    assert!(codes(&between(timed("a", 1000), live)).contains(&"unlike_latencies"));
}
