use wmk_plugin_api::{DeviceKind, ErrorKind};

use super::*;

const CONV: &str = "/features/stem/Conv/WithoutBiases";
const HEADER: &str = "layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms)\n";

fn file(name: &str) -> String {
    sample(&format!("benchmark_app/{name}"))
}

fn report() -> String {
    file("benchmark_detailed_counters_report.csv")
}

fn total(capture: &Capture) -> u64 {
    capture.profile.operators.iter().map(|operator| operator.totals.as_ref().unwrap().time_ns.unwrap()).sum()
}

#[test]
fn each_form_alone_gives_the_same_times() {
    for text in [report(), file("benchmark_sorted_report.csv"), file("exec_graph.xml"), file("console.txt")] {
        let capture = only(&[&text]);
        assert_eq!((total(&capture), time(&capture, "pool;2x2")), (717_000, 30_000), "{text}");
        assert!(!capture.profile.health.truncated && capture.profile.health.skipped == 0, "{text}");
    }
}

#[test]
fn a_folder_of_all_forms_counts_once_and_gains_from_each() {
    let others = ["console.txt", "benchmark_sorted_report.csv", "benchmark_report.csv", "exec_graph.xml"].map(file);
    let capture = only(&[&others[0], &others[1], &others[2], &others[3], &report()]);
    let profile = &capture.profile;
    assert_eq!((total(&capture), profile.sources.len(), profile.device.kind), (717_000, 5, Some(DeviceKind::Cpu)));
    assert_eq!(profile.latency.as_ref().map(|latency| (latency.p50, latency.count)), Some((Some(705_370.0), Some(50))));
    assert!(profile.versions["openvino"].starts_with("2026.4.1"));
    let conv = operator(&capture, CONV);
    assert_eq!(conv.origin.nodes, ["/features/stem/Conv", CONV, "relu"]);
    assert_eq!(conv.outputs[0].dims, [1, 64, 64, 64]);
}

#[test]
fn json_reports_give_times_and_latency() {
    let files = ["benchmark_detailed_counters_report.json", "benchmark_report.json"];
    let [counters, summary] = files.map(|name| sample(&format!("benchmark_app_json/{name}")));
    let capture = only(&[&counters, &summary]);
    assert_eq!((total(&capture), time(&capture, CONV)), (707_000, 447_000));
    assert_eq!(capture.profile.latency.unwrap().max, Some(1_030_000.0));
}

#[test]
fn two_runs_in_one_folder_stay_apart_and_share_no_summary() {
    let captures = analyze(&[&report(), &report().replace("0.458", "0.900"), &file("benchmark_report.csv")]).unwrap();
    assert_eq!(captures.iter().map(|capture| time(capture, CONV)).collect::<Vec<_>>(), [458_000, 900_000]);
    assert!(captures.iter().all(|capture| capture.profile.latency.is_none()));
}

#[test]
fn requests_are_averaged_and_those_that_never_ran_are_left_out() {
    let block = |time: &str| format!("{HEADER}Total;EXECUTED;Relu;jit;{time};{time};\nTotal;;;;{time};{time};\n\n");
    assert_eq!(time(&only(&[&["1.000", "3.000", "0.000"].map(block).concat()]), "Total"), 2_000_000);
}

#[test]
fn a_report_saved_again_by_a_spreadsheet_reads_the_same() {
    let text = "RealTime (ms);LayerName;ExecStatus\r\n0,5;\"a;b\";EXECUTED\r\n\r\n0,75;Total;\r\n0,25;c;EXECUTED\r\n";
    let capture = only(&[text]);
    assert_eq!((time(&capture, "a;b"), total(&capture), capture.profile.health.truncated), (500_000, 750_000, false));
}

#[test]
fn a_name_that_holds_the_delimiter_survives_a_spreadsheet_too() {
    for (row, name) in
        [("a; b;EXECUTED;Relu;jit;0.5;0.5;", "a; b"), (r#""a";"b";"EXECUTED";"Relu";"jit";"0,5";"0,5""#, "a;b")]
    {
        assert_eq!(time(&only(&[&format!("{HEADER}{row}\nTotal;;;;0.5;0.5\n")]), name), 500_000);
    }
}

#[test]
fn a_sorted_report_says_nothing_about_fusion() {
    assert_eq!(operator(&only(&[&report()]), CONV).origin.nodes.last().unwrap(), "relu");
    let sorted = only(&[&file("benchmark_sorted_report.csv")]);
    assert!(sorted.profile.operators.iter().all(|operator| operator.origin.nodes.is_empty()));
}

#[test]
fn names_that_the_console_cut_are_not_merged() {
    let row = "/encoder/layer.0...  Status.EXECUTED  layerType: MVN  execType: jit  realTime (ms): 0.016  cpuTime (ms): 0.016\n";
    let capture = only(&[&row.repeat(2)]);
    assert_eq!(time(&capture, "/encoder/layer.0... #2"), 16_000);
    assert!(has_finding(&capture, "names_cut"));
}

#[test]
fn an_excerpt_of_the_console_that_ends_inside_a_row_is_cut() {
    let row =
        "conv  Status.EXECUTED  layerType: Convolution  execType: jit  realTime (ms): 0.016  cpuTime (ms): 0.016\n";
    for (tail, is_cut) in [("", false), ("relu  Status.EX", true), ("relu  Status.EXECUTED  layerType: Re", true)] {
        assert_eq!(only(&[&format!("{row}{tail}")]).profile.health.truncated, is_cut, "{tail}");
    }
}

#[test]
fn an_exec_graph_restores_the_names_that_the_console_cut() {
    let capture = only(&[&file("console.txt"), &file("exec_graph.xml")]);
    assert_eq!((time(&capture, CONV), capture.profile.device.kind), (458_000, Some(DeviceKind::Cpu)));
}

#[test]
fn an_exec_graphs_work_on_weights_is_no_part_of_a_run() {
    let timed = r#"type="Reshape">
			<data execTimeMcs="99" "#;
    let graph = file("exec_graph.xml");
    let (before, after) = graph.split_once("type=\"Reshape\">").unwrap();
    assert_eq!(
        total(&only(&[&format!("{before}{timed}{}", &after[after.find("originalLayersNames").unwrap()..])])),
        717_000
    );
}

#[test]
fn older_consoles_count_in_microseconds_or_clock_time() {
    let capture =
        only(&["subgraph0: a   EXECUTED   layerType: Pooling   realTime: 105   cpu: 5   execType: pooling_gpu\n\
         bStatus.EXECUTEDlayerType: ConvolutionrealTime: 0:01:00.000226cpu: 0:00:00.000226execType: jit\n"]);
    assert_eq!((time(&capture, "a"), time(&capture, "b")), (105_000, 60_000_226_000));
}

#[test]
fn npu_counters_keep_engine_time_apart() {
    let capture = only(&[&format!("{HEADER}a;EXECUTED;Convolution;DPU;0.010;0.035\nTotal;;;;0.010;0.035\n")]);
    assert_eq!((time(&capture, "a"), operator(&capture, "a").metrics["engine_time_ns"]), (10_000, 35_000.0));
}

#[test]
fn whole_inference_rows_are_one_graph_level_operator() {
    let rows = ["AVG", "MIN", "MAX"].map(|name| format!("{name};EXECUTED;{name};{name};2.0;2.0\n")).concat();
    let capture = only(&[&format!("{HEADER}{rows}Total;;;;6.0;6.0\n")]);
    assert_eq!((total(&capture), operator(&capture, "AVG").graph_level), (2_000_000, true));
}

#[test]
fn bad_rows_are_counted_and_a_missing_total_is_a_cut() {
    let capture = only(&[&format!(
        "{HEADER}a;EXECUTED;Relu;jit;1.5;1.5\nb;EXECUTED;Relu;jit;-1;0\nc;EXECUTED;Relu;jit;1e30;0\n"
    )]);
    let health = &capture.profile.health;
    assert_eq!((total(&capture), health.skipped, health.truncated), (1_500_000, 2, true));
}

#[test]
fn files_without_times_say_how_to_get_them() {
    let first_layer_only =
        r#"{"report_type": "average", "avg_performance": {"nodes": [{"name": "in", "real_time": "0.000"}]}}"#;
    for (text, kind, says) in [
        (first_layer_only, ErrorKind::NeedsConversion, "detailed_counters"),
        (&file("benchmark_report.csv"), ErrorKind::Empty, "detailed_counters"),
        (&format!("{HEADER}a;NOT_RUN;Relu;undef;0.0;0.0\nTotal;;;;0.0;0.0\n"), ErrorKind::Empty, "all zero"),
        (
            "Command line parameters\n-d;NPU\n\nExecution results\nerror;no such device\n",
            ErrorKind::Empty,
            "no such device",
        ),
        ("layerName;execStatus;layerType\na;EXECUTED;Relu\n", ErrorKind::Broken, "realTime"),
    ] {
        let error = analyze(&[text]).unwrap_err();
        assert!(error.kind == kind && error.message.contains(says), "{error:?}");
    }
}

#[test]
fn a_console_is_found_among_much_other_output() {
    let (noise, console) = ("compiling a kernel\n".repeat(5000), file("console.txt"));
    let expected = only(&[&console]).profile.operators;
    assert_eq!(only(&[&format!("{noise}{console}")]).profile.operators, expected);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    std::fs::write(&path, format!("{noise}{console}{noise}")).unwrap();
    let forced = Import::new(Claim::new("", vec![path]), folder.path().to_owned());
    assert_eq!(testing::import::<OpenVino>(&forced).unwrap().0[0].profile.operators, expected);
}

#[test]
fn a_layers_precision_comes_from_its_kernel_or_from_the_exec_graph() {
    let rows = "a;EXECUTED;Convolution;brgconv_avx512_I8;1;1\nb;EXECUTED;MatMul;brgemm_avx512_bf16;1;1\n\
                c;EXECUTED;Select;ref_any_I8;1;1\nd;EXECUTED;Reorder;jit_f32;1;1\nTotal;;;;4;4\n";
    let capture = only(&[&format!("{HEADER}{rows}")]);
    let precisions: Vec<_> = capture.profile.operators.iter().map(|row| row.precision.as_deref()).collect();
    assert_eq!(precisions, [Some("int8"), Some("bf16"), None, None]);
    let graph = file("exec_graph.xml").replace("runtimePrecision=\"f32\"", "runtimePrecision=\"u8\"");
    assert_eq!(operator(&only(&[&report(), &graph]), CONV).precision.as_deref(), Some("int8"));
}

/// The sample's summary, had it run four requests with a latency of 3 ms.
pub fn summary_of_four_requests(api_and_streams: &str) -> String {
    let summary = file("benchmark_report.csv").replace("requests;1", "requests;4").replace("latency;0.73", "latency;3");
    summary.replace("API;sync", api_and_streams)
}

#[test]
fn requests_that_outnumber_the_streams_wait_for_each_other() {
    let run = |setup| only(&[&report(), &summary_of_four_requests(setup)]);
    let queued = run("API;async\nnumber of CPU streams;1");
    assert!(finding(&queued, "queued_requests").message.starts_with("4 requests were in flight on 1 stream,"));
    assert_eq!(queued.profile.scopes.last().unwrap().totals.as_ref().unwrap().time_ns, Some(2_250_000));
    assert!(has_finding(&run("API;async"), "queued_requests"));
    for setup in ["API;async\nnumber of CPU streams;4", "API;sync\nnumber of CPU streams;1"] {
        assert!(!has_finding(&run(setup), "queued_requests"), "{setup}");
    }
    let start = "[Step 10/11] Measuring performance (Start inference asynchronously, 6 inference requests using 2 streams for CPU)";
    let console: Vec<_> = file("console.txt")
        .lines()
        .map(|line| if line.contains("Start inference") { start } else { line }.to_owned())
        .collect();
    let capture = only(&[&(console.join("\n") + "\n")]);
    assert!(finding(&capture, "queued_requests").message.starts_with("6 requests were in flight on 2 streams"));
}

#[test]
fn another_percentile_is_never_taken_for_the_median() {
    let from_cpp = r#"{"cmd_options": {}, "execution_results": {"latency_avg": 0.8, "latency_median": 1.1, "percentile_boundary": 99}}"#;
    let from_python = file("benchmark_report.csv").replace("latency (ms);0.71", "latency (99 percentile) (ms);1.1");
    for summary in [from_cpp, &from_python] {
        let profile = only(&[&report(), summary]).profile;
        assert_eq!((profile.latency.unwrap().p50, profile.figures["latency_p99_ns"]), (None, 1_100_000.0));
    }
    let profile = only(&[&report(), &from_cpp.replace("99", "50")]).profile;
    assert_eq!(profile.latency.unwrap().p50, Some(1_100_000.0));
}
