use wmk_plugin_api::{Class, DeviceKind, ErrorKind, ScopeKind, TimeBasis};

use crate::{CONV, NPU, SPLIT_CSV, VIEWER_CSV, VIEWER_TEXT, cycles, execution, folder, has_finding, one, operator};

#[test]
fn hardware_cycles_share_out_the_time_without_waiting() {
    let capture = one(NPU);
    let totals = capture.operator_totals(CONV);
    // 70% of the cycles of 40 and of 20 microseconds.
    assert_eq!((totals.calls, totals.cycles, totals.time_ns), (2, Some(42_000), Some(42_000)));
    assert_eq!(operator(&capture, CONV).time_basis, TimeBasis::Estimated);
    assert!(capture.profile.estimate_basis.as_ref().unwrap().contains("excluding wait"));
    assert_eq!((capture.profile.device.kind, capture.profile.runs.count), (Some(DeviceKind::Npu), Some(2)));
    assert_eq!((capture.profile.health.skipped, capture.profile.health.unknown), (0, 0));
    assert_eq!(operator(&capture, "image_QuantizeLinear_3").class, Class::Transfer);
    assert_eq!(operator(&capture, "Transpose_token_9_2").class, Class::Compute);
}

#[test]
fn nested_timers_become_scopes_around_the_nodes() {
    let capture = one(NPU);
    let (mut chain, mut parent) = (Vec::new(), operator(&capture, CONV).parent);
    while let Some(subject) = parent {
        let scope = &capture.profile.scopes[subject.as_scope().unwrap()];
        let samples = capture.events.samples.iter().filter(|sample| sample.subject == subject && sample.run == 1);
        chain.insert(0, (scope.kind, samples.map(|sample| sample.time_ns / 1000).sum::<i64>()));
        parent = scope.parent;
    }
    use ScopeKind::{Dispatch, Execute, Run, Wait};
    assert_eq!(chain, [(Run, 200), (Dispatch, 200), (Dispatch, 150), (Wait, 60), (Wait, 30), (Execute, 20)]);
    let loads = capture.profile.scopes.iter().filter(|scope| scope.kind == ScopeKind::Load);
    assert_eq!(loads.map(|scope| &*scope.name).collect::<Vec<_>>(), ["QNN (finalize) time", "Graph Optimizations"]);
}

#[test]
fn the_emulator_gives_cycles_and_no_time_and_its_partitions_make_one_run() {
    let capture = one(SPLIT_CSV);
    assert!(capture.profile.device.emulated && capture.profile.estimate_basis.is_none());
    assert_eq!(capture.profile.runs.count, Some(3));
    assert_eq!(capture.profile.placement.as_ref().unwrap().partitions, Some(2));
    let input = capture.operator_totals("Input");
    assert_eq!((input.calls, input.time_ns), (6, None));
}

#[test]
fn every_form_of_a_log_gives_the_same_cycles() {
    let reversed = |line: &str| line.split(',').rev().collect::<Vec<_>>().join(";") + "\r\n";
    let quoted = |line: &str| format!("\"{}\"\n", line.replace(',', "\",\""));
    for (form, format) in [
        (VIEWER_CSV.to_owned(), "viewer-csv"),
        (VIEWER_TEXT.to_owned(), "viewer-text"),
        (NPU.split_once('\n').unwrap().1.to_owned(), "provider-csv"),
        (format!("\u{feff}Saved on Monday\r\n{}", NPU.lines().map(reversed).collect::<String>()), "provider-csv"),
        (NPU.replace(',', ";").replace(";28000;", ";28.000;"), "provider-csv"),
        (NPU.lines().map(quoted).collect(), "provider-csv"),
        (NPU.replace("ROOT,Accelerator", "ROOT,Core 0: Accelerator"), "provider-csv"),
    ] {
        let capture = one(&form);
        assert_eq!(cycles(&capture), cycles(&one(NPU)), "{form}");
        assert_eq!((&*capture.profile.format, capture.profile.runs.count), (format, Some(2)));
        assert_eq!((capture.profile.health.skipped, capture.profile.health.unknown), (0, 0), "{form}");
    }
    assert_eq!(one(VIEWER_CSV).profile.versions["qnn"], "2.47.0");
}

#[test]
fn an_appended_file_has_a_profile_for_each_session() {
    let (captures, _) = folder(&[format!("{NPU}{}", SPLIT_CSV.split_once('\n').unwrap().1)]).unwrap();
    let sessions: Vec<_> = captures.iter().map(|one| (one.profile.runs.count, one.profile.device.emulated)).collect();
    assert_eq!(sessions, [(Some(2), false), (Some(3), true)]);
    assert_eq!(cycles(&captures[1]), cycles(&one(SPLIT_CSV)));
}

#[test]
fn names_may_hold_commas_quotes_line_ends_and_their_own_ending() {
    let names = ["a, b,c", "say \"x\"", "\"q\",r", "two\nlines", "fc:OpId_7 (cycles)", "é 卷"];
    let header = NPU.lines().next().unwrap();
    let seven = execution(&names.map(|name| format!("{name}:OpId_9 (cycles)")));
    let eight = execution(&names.map(|name| format!("{name}:OpId_9 (cycles),{name}")));
    for log in [format!("{header}\n{seven}"), format!("{header},ONNX Source Ops\n{eight}"), eight] {
        let capture = one(&log);
        assert_eq!(cycles(&capture), names.map(|name| (name.to_owned(), Some(100))));
        assert_eq!(capture.profile.health.skipped, 0);
    }
}

#[test]
fn the_cpu_backend_times_its_nodes_after_the_call_and_compiling_is_no_run() {
    let run = "0,EXECUTE,90,US,BACKEND,ROOT,GRAPH_EXECUTE\n0,NODE,60,US,BACKEND,SUB-EVENT,_conv,1\n";
    let compile = "0,FINALIZE,300,US,BACKEND,ROOT,GRAPH_FINALIZE\n0,NODE,200,US,BACKEND,SUB-EVENT,_conv,1\n";
    let capture = one(&format!("{compile}{run}{run}"));
    let totals = capture.operator_totals("conv,1");
    assert_eq!((totals.calls, totals.time_ns, totals.cycles), (2, Some(120_000), None));
    assert_eq!((capture.profile.device.kind, capture.profile.runs.count), (Some(DeviceKind::Cpu), Some(2)));
}

#[test]
fn a_partition_in_a_loop_and_graphs_run_one_after_another_keep_the_run_count() {
    let [a, b] = ["a", "b"].map(|name| execution(&[format!("{name}:OpId_9 (cycles)")]));
    assert_eq!(one(&[&*a, &b, &b, &a, &b, &b].concat()).profile.runs.count, Some(2));
    assert_eq!(one(&[&*a, &a, &a, &b, &b, &b].concat()).profile.runs.count, Some(3));
}

#[test]
fn lintings_waits_and_overlaps_are_not_counted() {
    let details = "300,EXECUTE,9000,CYCLES,BACKEND,SUB-SUB-EVENT,Overlap time\n\
                   300,EXECUTE,9000,CYCLES,BACKEND,SUB-SUB-SUB-EVENT,/act/Div_2:OpId_30 (cycles)\n\
                   300,EXECUTE,\"HVX, DMA\",OBJECT,BACKEND,SUB-SUB-EVENT,Resources\n";
    let linted = VIEWER_CSV.replace("OpId_24 (cycles)\n", &format!("OpId_24 (cycles)\n{details}"));
    let capture = one(&linted.replace("(execute) time (cycles)", "(critical path execute) time (cycles)"));
    assert_eq!(cycles(&capture), cycles(&one(NPU)));
    assert_eq!(capture.profile.health.skipped, 0);
}

#[test]
fn the_viewers_averages_are_one_run_of_totals() {
    let graph = |cycles: u32| {
        format!(
            "Total Inference Time:\nGraph 0 (net):\n    NetRun: 95 us\n    Backend (Number of HVX threads used): 4 count\n    \
             Backend (Accelerator (execute) time (cycles)): {cycles} cycles\n        conv:OpId_9 (cycles): {cycles} cycles\n    \
             Backend (Accelerator (execute) time): 60 us\n    Backend (QNN (execute) time): 90 us\n"
        )
    };
    let capture = one(&format!("Execute Stats (Average):\n{}Execute Stats (Max):\n{}", graph(700), graph(900)));
    let totals = capture.operator_totals("conv");
    assert_eq!((totals.calls, totals.cycles, totals.time_ns), (1, Some(700), Some(60_000)));
    assert!(capture.events.samples.is_empty() && capture.profile.estimate_basis.unwrap().contains("includes waiting"));
}

#[test]
fn wherever_a_log_is_cut_whole_runs_are_kept_and_the_loss_is_reported() {
    for log in [NPU, VIEWER_CSV, VIEWER_TEXT] {
        let (start, end) = (log.rfind("RPC (execute)").unwrap(), log.rfind("(execute) time").unwrap());
        for cut in (start..end).step_by(7) {
            let capture = one(&log[..cut]);
            assert_eq!(capture.operator_totals(CONV).cycles, Some(28_000), "{}", &log[..cut]);
            assert!(capture.profile.runs.count == Some(1) && has_finding(&capture, "truncated"), "{}", &log[..cut]);
        }
    }
    let between_partitions = one(&SPLIT_CSV[..SPLIT_CSV.rfind("0,BACKEND,0,COUNT,BACKEND,ROOT,Number").unwrap()]);
    assert!(between_partitions.profile.runs.count == Some(2) && has_finding(&between_partitions, "truncated"));

    let first_run = one(&NPU[..NPU.find("0,NODE,4000").unwrap()]);
    assert_eq!(first_run.operator_totals(CONV).cycles, Some(28_000));
    assert_eq!(first_run.profile.whole.unwrap().cycles, Some(40_000));
}

#[test]
fn lost_rows_are_reported_and_split_no_run() {
    for bad in ["UNKNOWN", "-5", "1e30"] {
        let capture = one(&NPU.replace("NODE,14000", &format!("NODE,{bad}")));
        assert_eq!((capture.profile.health.skipped, capture.profile.runs.count), (1, Some(2)));
        assert_eq!(capture.operator_totals("/act/Div_2").time_ns, Some(6_000));
    }
    let kept: String = NPU.split_inclusive('\n').filter(|line| !line.contains("NODE,14000")).collect();
    let capture = one(&kept);
    assert!(capture.profile.runs.count == Some(2) && has_finding(&capture, "cycles_mismatch"));
}

#[test]
fn a_log_with_nothing_to_rank_says_why() {
    let basic: String = NPU.split_inclusive('\n').filter(|line| !line.contains("CYCLES")).collect();
    let zeros = execution(&["a:OpId_9 (cycles)"]).replace("NODE,100", "NODE,0");
    let compiled = &NPU[..NPU.find("0,BACKEND,4,COUNT").unwrap()];
    for (log, cause) in [(&*basic, "`basic`"), (&zeros, "counter is zero"), (compiled, "no execution")] {
        let error = folder(&[log]).unwrap_err();
        assert!(error.kind == ErrorKind::Empty && error.message.contains(cause), "{error}");
    }
}

#[test]
fn a_missing_column_is_named() {
    let without_level = NPU.replace("Event Level,", "").replace("ROOT,", "").replace("SUB-EVENT,", "");
    let error = folder(&[without_level]).unwrap_err();
    assert!(error.kind == ErrorKind::Broken && error.message.contains("`Event Level`"), "{error}");
}

#[test]
fn the_graphs_of_the_viewers_text_are_partitions_of_one_run() {
    for net_run in ["    NetRun: 95 us\n", ""] {
        let graph = |heading: &str| {
            format!(
                "Graph {heading}:\n{net_run}    Backend (Accelerator (execute) time (cycles)): 300 cycles\n        \
                 conv:OpId_4 (cycles): 300 cycles\n    Backend (QNN (execute) time): 90 us\n"
            )
        };
        let profile = one(&format!("Execute Stats (Average):\n{}{}", graph("0 (left)"), graph("1 (right)"))).profile;
        assert_eq!((profile.runs.count, profile.placement.unwrap().partitions), (Some(1), Some(2)));
    }
}

#[test]
fn graphs_with_the_same_nodes_are_a_profile_each() {
    let graph = |heading: &str, cycles: u32| {
        format!(
            "Graph {heading}:\n    NetRun: 95 us\n    Backend (Accelerator (execute) time (cycles)): {} cycles\n        \
             attention:OpId_4 (cycles): {cycles} cycles\n        mlp:OpId_5 (cycles): {cycles} cycles\n    \
             Backend (QNN (execute) time): 90 us\n",
            2 * cycles
        )
    };
    let text = format!("Execute Stats (Average):\n{}{}", graph("0 (prefill)", 900), graph("1 (decode)", 40));
    let [prefill, decode] = &folder(&[text]).unwrap().0[..] else { panic!("not two profiles") };
    assert!(decode.profile.name.as_ref().unwrap().contains("decode"));
    assert_eq!([prefill, decode].map(|it| it.operator_totals("mlp").cycles), [Some(900), Some(40)]);
    assert_eq!(decode.profile.placement.as_ref().unwrap().partitions, Some(1));
}

#[test]
fn a_log_sorted_by_any_column_is_refused_for_its_order() {
    let (header, rows) = SPLIT_CSV.split_once('\n').unwrap();
    for (column, is_descending) in (1..7).filter(|&column| column != 4).flat_map(|it| [(it, false), (it, true)]) {
        let mut rows: Vec<_> = rows.lines().collect();
        rows.sort_by_key(|row| format!("{:>12}", row.split(',').nth(column).unwrap()));
        if is_descending {
            rows.reverse();
        }
        let error = folder(&[format!("{header}\n{}\n", rows.join("\n"))]).unwrap_err();
        assert!(error.message.contains("not in the order"), "column {column}: {error}");
    }
}
