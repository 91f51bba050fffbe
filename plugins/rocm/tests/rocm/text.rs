use wmk_plugin_api::{Class, ErrorKind, SpanId};

use super::*;

const KERNELS: &str = "rocprofv3/70_kernel_trace.csv";

#[test]
fn the_csv_files_of_a_process_become_one_timeline() {
    let capture = only(sample_path("rocprofv3"));
    assert_kernels(&capture);
    assert_eq!(events_by_track(&capture), [5, 3, 4, 1, 3, 0]);
    let launch = "hipLaunchKernel";
    let copies = [("hipMalloc", "MEMORY_ALLOCATION_ALLOCATE"), ("hipMemcpy", "MEMORY_COPY_HOST_TO_DEVICE")];
    assert_eq!(flows(&capture), [[(launch, REDUCE), (launch, SCALE), (launch, SCALE)].as_slice(), &copies].concat());
    assert_eq!(capture.profile.memory[0].high_water_bytes["allocations"], 4096);
    let classes: Vec<_> =
        capture.profile.operators.iter().map(|operator| (&*operator.op_type, operator.class)).collect();
    assert_eq!(
        classes,
        [("MEMORY_COPY_HOST_TO_DEVICE", Class::Transfer), ("scale", Class::Compute), ("reduce", Class::Compute)]
    );
}

#[test]
fn row_order_and_saving_again_change_nothing() {
    let clean = sample(KERNELS);
    let (header, rows) = clean.split_once('\n').unwrap();
    let mut rows: Vec<_> = rows.lines().collect();
    fastrand::Rng::with_seed(3).shuffle(&mut rows);
    let semicolons = clean.replace(',', ";").replace("; ", ", ").replace('\n', "\r\n");
    for text in [format!("{header}\n{}\n", rows.join("\n")), format!("\u{feff}My trace\r\n\r\n{semicolons}")] {
        assert_ne!(text, clean);
        assert_eq!(only(folder(&[("renamed.txt", &text)])), only(sample_path(KERNELS)));
    }
}

#[test]
fn a_cut_off_trace_gives_its_whole_rows() {
    for name in [KERNELS, "rocprofv3.json"] {
        let text = sample(name);
        let capture = only(folder(&[("cut", &text[..text.rfind("9100000000005904").unwrap() + 5])]));
        assert_eq!((capture.operator_totals(SCALE).time_ns, capture.profile.health.truncated), (Some(701), true));
    }
}

#[test]
fn reversed_times_are_counted_and_left_out() {
    let capture = only(folder(&[("trace.csv", &sample(KERNELS).replace("9100000000005904", "9100000000000001"))]));
    assert_eq!((capture.operator_totals(SCALE).calls, capture.profile.health.skipped), (1, 1));
}

fn shorten_timestamps(text: &str) -> String {
    let shorten = |cell| if str::len(cell) == 16 && str::parse::<u64>(cell).is_ok() { "9.1E+15" } else { cell };
    text.split(',').map(shorten).collect::<Vec<_>>().join(",")
}

#[test]
fn timestamps_that_lost_their_digits_are_named() {
    let error = analyze(folder(&[("trace.csv", &shorten_timestamps(&sample(KERNELS)))])).unwrap_err();
    assert!(error.message.contains("column `Start_Timestamp` has lost its last digits"), "{error}");

    let capture = only(folder(&[("results.csv", &shorten_timestamps(&sample("rocprof/results.csv")))]));
    assert_kernels(&capture);
    assert!(capture.events.spans.is_empty() && capture.profile.findings[0].code == "lost_precision");
}

#[test]
fn a_missing_column_is_named() {
    let error = analyze(folder(&[("trace.csv", &sample(KERNELS).replace("End_Timestamp", "Other"))])).unwrap_err();
    assert!(error.message.ends_with("the header has no column `End_Timestamp`"), "{error}");
}

#[test]
fn a_trace_with_no_rows_says_what_to_change() {
    let error = analyze(folder(&[("trace.csv", sample(KERNELS).lines().next().unwrap())])).unwrap_err();
    assert!(error.kind == ErrorKind::Empty && error.message.contains("--kernel-trace"), "{error}");
}

#[test]
fn a_dispatch_counts_once_however_many_counters_it_has() {
    let (clean, mut text) = (sample(KERNELS), String::new());
    for (index, line) in clean.lines().enumerate() {
        let cells: &[&str] =
            if index == 0 { &["Counter_Name,Counter_Value"] } else { &["SQ_WAVES,40", "SQ_WAVES,24", "X,1"] };
        text.extend(cells.iter().map(|cells| format!("{line},{cells}\n")));
    }
    for files in [vec![("a.csv", &*text)], vec![("a.csv", &*text), ("b.csv", &*clean)]] {
        let capture = only(folder(&files));
        assert_kernels(&capture);
        assert_eq!((waves(&capture), capture.events.counters.len()), (64.0, 6));
        assert_eq!(capture.profile.findings[0].code, "serialized_dispatches");
    }
}

#[test]
fn json_gives_every_kind_of_track_and_nests_calls_in_markers() {
    let capture = only(sample_path("rocprofv3.json"));
    assert_kernels(&capture);
    assert_eq!((events_by_track(&capture), waves(&capture)), ([6, 3, 4, 1, 1, 1], 64.0));
    assert_eq!(flows(&capture), flows(&only(sample_path("rocprofv3"))));
    assert_eq!(capture.profile.device.name.as_deref(), Some("Sample GPU"));
    let parents = capture.events.spans.iter().filter(|span| span.parent != SpanId::NONE);
    let parents = parents.map(|span| capture.profile.name_of(capture.events.span(span.parent).unwrap().subject));
    assert_eq!(parents.collect::<Vec<_>>(), [Some("forward"); 3]);
}

#[test]
fn the_same_data_in_several_forms_counts_once() {
    let (json, csv, stats) = (sample("rocprofv3.json"), sample(KERNELS), sample("rocprof/results.stats.csv"));
    assert_eq!(only(folder(&[("a", &csv), ("b", &json), ("c", &stats)])), only(sample_path("rocprofv3.json")));
    let legacy = only(sample_path("rocprof"));
    assert_kernels(&legacy);
    assert_eq!(waves(&legacy), 48.0);
}

#[test]
fn different_processes_in_one_folder_stay_apart() {
    let (first, other) = (sample(KERNELS), sample(KERNELS).replace("910000000000", "910000000001"));
    let long_after = sample("rocprofv3/70_memory_copy_trace.csv").replace("9100", "9200");
    assert_eq!(analyze(folder(&[("a", &first), ("b", &other), ("c", &long_after)])).unwrap().len(), 3);
}

#[test]
fn statistics_give_totals_and_api_calls_are_no_operators() {
    assert_kernels(&only(sample_path("rocprof/results.stats.csv")));
    let profile = only(folder(&[("stats.csv", "Name,Calls,TotalDurationNs\nhipMalloc,2,900\n")])).profile;
    assert_eq!(
        (profile.operators.len(), &*profile.scopes[0].name, &*profile.findings[0].code),
        (0, "hipMalloc", "no_kernels")
    );
}

fn statistics(name: &str, time: u64) -> String {
    format!("Name,Calls,TotalDurationNs\n{name},1,{time}\n")
}

fn scopes(capture: &Capture) -> Vec<&str> {
    let mut names: Vec<_> = capture.profile.scopes.iter().map(|scope| &*scope.name).collect();
    names.sort_unstable();
    names
}

#[test]
fn the_traces_of_several_apis_join_their_process_and_count_once() {
    let call = |name: &str, thread: u32| {
        format!("Domain,Function,Thread_Id,Start_Timestamp,End_Timestamp\nAPI,{name},{thread},500,540\n")
    };
    let (hip, hsa, rccl) = (call("hipFree", 7), call("hsa_init", 7), call("ncclSend", 7));
    let (totals, kernel) = (statistics("hsa_init", 40), statistics("scale()", 7));
    let capture = only(folder(&[("a", &hip), ("b", &hsa), ("c", &rccl), ("d", &hsa), ("e", &totals), ("f", &kernel)]));
    assert_eq!((scopes(&capture), capture.events.spans.len()), (vec!["hipFree", "hsa_init", "ncclSend"], 3));
    assert!(capture.profile.scopes.iter().all(|scope| scope.totals.is_none()));
    let two_processes = analyze(folder(&[("a", &hip), ("b", &call("hsa_init", 8))])).unwrap();
    assert_eq!(two_processes.iter().map(scopes).collect::<Vec<_>>(), [["hipFree"], ["hsa_init"]]);
}

#[test]
fn legacy_statistics_join_the_results_of_their_name() {
    let (hip, hsa) = (statistics("hipFree", 9), statistics("hsa_init", 8));
    let (kernels, copies) = (statistics("scale()", 7), statistics("CopyHostToDevice", 6));
    let capture = only(folder(&[
        ("results.stats.csv", &kernels),
        ("results.copy_stats.csv", &copies),
        ("results.hip_stats.csv", &hip),
        ("results.hsa_stats.csv", &hsa),
    ]));
    assert_eq!((scopes(&capture), capture.profile.operators.len()), (vec!["hipFree", "hsa_init"], 2));

    let results = |begin: u64| format!("KernelName,gpu-id,BeginNs,EndNs\nscale(),0,{begin},{}\n", begin + 7);
    let (first, second) = (results(100), results(900));
    let captures = analyze(folder(&[("a.csv", &first), ("b.csv", &second), ("b.hip_stats.csv", &hip)])).unwrap();
    assert_eq!(captures.iter().map(scopes).collect::<Vec<_>>(), [vec![], vec!["hipFree"]]);
}

#[test]
fn statistics_of_markers_are_no_kernels() {
    let (kernels, markers) = (statistics("scale()", 7), statistics("epoch", 90));
    for name in ["out.roctx_stats.csv", "out_marker_api_stats.csv"] {
        let capture = only(folder(&[("out.stats.csv", &kernels), (name, &markers)]));
        assert_eq!((scopes(&capture), capture.profile.operators.len()), (vec!["epoch"], 1));
    }
}

#[test]
fn calls_without_any_kernel_are_an_empty_capture() {
    let (calls, kernels) = (sample("rocprofv3/70_hip_api_trace.csv"), sample(KERNELS));
    let error = analyze(folder(&[("a", &calls), ("b", kernels.lines().next().unwrap())])).unwrap_err();
    assert!(error.kind == ErrorKind::Empty && error.message.contains("--kernel-trace"), "{error}");
    assert!(!only(folder(&[("a", &calls)])).events.spans.is_empty(), "a table of calls alone is read");
}

#[test]
fn counters_without_times_still_count_calls() {
    let legacy = "KernelName,gpu-id,queue-index,Waves,Busy\nscale,0,0,10,1\nscale,0,1,20,1\n";
    let long =
        "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n1,scale,Waves,10\n1,scale,Busy,1\n2,scale,Waves,20\n";
    for text in [legacy, long] {
        let capture = only(folder(&[("out.csv", text)]));
        let totals = capture.operator_totals("scale");
        assert_eq!((totals.calls, totals.time_ns, capture.profile.operators[0].metrics["waves"]), (2, None, 15.0));
    }
}

#[test]
fn a_table_of_rocprof_compute_may_have_thousands_of_counters() {
    let names: String = (0..3000).map(|number| format!("TCC_HIT[{number}],")).collect();
    let text = format!(
        "Dispatch_ID,GPU_ID,{names}Kernel_Name,Start_Timestamp,End_Timestamp\n0,2,{}gemm,100,900\n",
        "7,".repeat(3000)
    );
    let capture = only(folder(&[("pmc_perf.csv", &text)]));
    assert_eq!(
        (capture.operator_totals("gemm").time_ns, capture.profile.operators[0].metrics.len()),
        (Some(800), 3000)
    );
}

#[test]
fn a_copy_in_either_direction_is_on_the_gpu() {
    let text = "Direction,Source_Agent_Id,Destination_Agent_Id,Start_Timestamp,End_Timestamp\n\
        MEMORY_COPY_HOST_TO_DEVICE,Agent 0,Agent 2,10,20\nMEMORY_COPY_DEVICE_TO_HOST,Agent 2,Agent 0,30,40\n";
    let tracks = only(folder(&[("copies.csv", text)])).profile.tracks;
    assert_eq!(Vec::from_iter(tracks.iter().map(|track| track.device.as_deref())), [Some("Agent 2"); 2]);
}

#[test]
fn quotes_in_a_markers_name_need_no_escaping() {
    let names = [r#"f("a","b")"#, r#"say "hi""#, r#"x","y"#, r#"{"op":"mm","n":4}"#];
    let rows: String = names.iter().map(|name| format!("\"MARKER_CORE_RANGE_API\",\"{name}\",70,500,540\n")).collect();
    let markers = format!("Domain,Function,Thread_Id,Start_Timestamp,End_Timestamp\n{rows}");
    let capture = only(folder(&[("a", &markers), ("b", &statistics("scale()", 7))]));
    assert_eq!((scopes(&capture), capture.profile.health.skipped), (names.to_vec(), 0));
}

#[test]
fn json_gives_a_renamed_kernel_its_new_name() {
    let text = sample("rocprofv3.json")
        .replace(
            r#""marker_api": [{"key""#,
            r#""correlation_id": {"external": [{"key": 9, "value": "layer 1"}]}, "marker_api": [{"key""#,
        )
        .replace(r#"{"internal": 4}"#, r#"{"internal": 4, "external": 9}"#);
    let capture = only(folder(&[("results.json", &text)]));
    assert_eq!(
        [capture.operator_totals("layer 1").time_ns, capture.operator_totals(REDUCE).time_ns],
        [Some(1000), None]
    );
}

#[test]
fn legacy_json_counts_each_kernel_once_and_gives_way_to_the_table() {
    let (json, table) = (sample("rocprof.json"), sample("rocprof/results.csv"));
    let capture = only(sample_path("rocprof.json"));
    assert_kernels(&capture);
    assert_eq!((scopes(&capture), events_by_track(&capture)), (vec!["forward", "hipLaunchKernel"], [2, 3, 0, 1, 0, 0]));
    let both = only(folder(&[("results.json", &json), ("results.csv", &table)]));
    assert_kernels(&both);
    assert_eq!(waves(&both), 48.0);
}

#[test]
fn a_serving_stacks_own_all_reduce_is_communication() {
    let text = statistics("\"void aiter::cross_device_reduce_2stage<half, 8>(int)\"", 7);
    assert_eq!(only(folder(&[("stats.csv", &text)])).profile.operators[0].class, Class::Communication);
}
