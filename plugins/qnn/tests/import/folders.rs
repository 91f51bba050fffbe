use wmk_plugin_api::{DeviceKind, ErrorKind, FallbackCause, Plugin, ScopeKind, testing};
use wmk_plugin_qnn::Qnn;

use crate::{
    NPU, SPLIT_CSV, SPLIT_ORT, SPLIT_TRACE, VIEWER_CSV, VIEWER_TEXT, cycles, folder, has_finding, merged, one, operator,
};

const HARDMAX: &str = "/middle/Hardmax";

#[test]
fn the_providers_three_files_make_one_profile_in_which_partitions_count_once() {
    let capture = merged(&[SPLIT_CSV, SPLIT_TRACE, SPLIT_ORT]);
    let profile = &capture.profile;
    assert_eq!((profile.runs.count, profile.sources.len()), (Some(3), 3));
    assert!(profile.operators.iter().all(|operator| !operator.graph_level && !operator.op_type.is_empty()));
    assert_eq!(cycles(&capture)[1..], cycles(&one(SPLIT_CSV)));
    assert_eq!(operator(&capture, HARDMAX).device, Some(DeviceKind::Cpu));
    assert_eq!(capture.operator_totals(HARDMAX).calls, 3);
    assert_eq!(profile.scopes.iter().filter(|scope| scope.kind == ScopeKind::Run).count(), 1);

    let placement = profile.placement.as_ref().unwrap();
    let [fallback] = &placement.fallbacks[..] else { panic!("{placement:?}") };
    assert_eq!((placement.partitions, &*fallback.name, fallback.cause), (Some(2), HARDMAX, FallbackCause::Unsupported));
    assert_eq!(fallback.reason.as_deref(), Some("Operators of type `Hardmax` are not supported by QNN EP"));
}

#[test]
fn the_providers_reason_tells_dynamic_shapes_and_the_boundary_from_unsupported_nodes() {
    for (reason, cause) in [
        ("Cannot get shape", FallbackCause::DynamicShape),
        ("QNN EP is configured to not take Q nodes that consume a graph input", FallbackCause::Boundary),
    ] {
        let trace = SPLIT_TRACE.replace("Operators of type `Hardmax` are not supported by QNN EP", reason);
        for files in [&[SPLIT_CSV, &trace][..], &[SPLIT_CSV, &trace, SPLIT_ORT]] {
            assert_eq!(merged(files).profile.placement.unwrap().fallbacks[0].cause, cause);
        }
    }
}

#[test]
fn side_files_go_to_the_session_that_they_describe() {
    let appended = format!("{NPU}{}", SPLIT_CSV.split_once('\n').unwrap().1);
    let (captures, findings) = folder(&[&appended, SPLIT_TRACE, SPLIT_ORT]).unwrap();
    assert_eq!(captures.iter().map(|capture| capture.profile.sources.len()).collect::<Vec<_>>(), [1, 3]);
    assert_eq!(findings, []);

    let (captures, findings) = folder(&[NPU, SPLIT_TRACE, SPLIT_ORT]).unwrap();
    assert_eq!(cycles(&captures[0]), cycles(&one(NPU)));
    assert_eq!(findings.iter().filter(|finding| finding.message.contains("not used")).count(), 2);
}

#[test]
fn where_either_file_is_cut_the_runs_that_both_hold_are_kept() {
    let cut_csv = &SPLIT_CSV[..SPLIT_CSV.rfind("0,NODE").unwrap()];
    let cut_ort = &SPLIT_ORT[..SPLIT_ORT.rfind("model_run").unwrap()];
    for files in [[cut_csv, SPLIT_ORT], [SPLIT_CSV, cut_ort]] {
        let capture = merged(&files);
        assert_eq!((capture.operator_totals(HARDMAX).calls, capture.operator_totals("Input").calls), (2, 4));
        assert!(capture.profile.runs.count == Some(2) && has_finding(&capture, "truncated"));
    }
}

#[test]
fn one_log_in_two_forms_counts_once() {
    assert_eq!(merged(&[VIEWER_TEXT, VIEWER_CSV]).profile.format, "viewer-csv");
    assert_eq!(folder(&[NPU, SPLIT_CSV]).unwrap().0.len(), 2);
}

#[test]
fn without_the_csv_partitions_are_whole_rows_and_a_trace_alone_is_empty() {
    let profile = merged(&[SPLIT_TRACE, SPLIT_ORT]).profile;
    assert_eq!(profile.operators.iter().filter(|operator| operator.graph_level).count(), 2);
    assert_eq!(profile.placement.unwrap().fallbacks[0].cause, FallbackCause::Unsupported);
    assert_eq!(folder(&[SPLIT_TRACE]).unwrap_err().kind, ErrorKind::Empty);
}

#[test]
fn another_providers_profile_is_left_to_its_own_plugin() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["qnn.csv", "cpu.json"].map(|name| folder.path().join(name));
    std::fs::write(&paths[0], NPU).unwrap();
    std::fs::write(&paths[1], SPLIT_ORT.replace("QNNExecution", "CPUExecution")).unwrap();
    assert_eq!(Qnn.probe(&paths).unwrap()[0].files, paths[..1]);
}

#[test]
fn each_embedded_sample_is_one_profile() {
    let folder = tempfile::tempdir().unwrap();
    testing::write_samples::<Qnn>(folder.path()).unwrap();
    assert_eq!(testing::analyze::<Qnn>(&[folder.path()], folder.path()).unwrap().len(), 7);
}

#[test]
fn a_node_that_was_renamed_on_the_cpu_gets_the_reason_of_its_type() {
    let renamed = SPLIT_ORT.replace(HARDMAX, "fused");
    let placement = merged(&[SPLIT_CSV, SPLIT_TRACE, &renamed]).profile.placement.unwrap();
    assert_eq!((&*placement.fallbacks[0].name, placement.fallbacks[0].cause), ("fused", FallbackCause::Unsupported));
}

#[test]
fn a_trace_fits_its_log_however_many_nodes_the_backend_added() {
    let added: String = (90..99).map(|id| format!("0,NODE,0,CYCLES,BACKEND,SUB-EVENT,OpId_{id} (cycles),\n")).collect();
    let log = SPLIT_CSV.replace("Input OpId_2 (cycles),\n", &format!("Input OpId_2 (cycles),\n{added}"));
    let capture = merged(&[&log, SPLIT_TRACE]);
    assert_eq!(operator(&capture, "OpId_98").op_type, "Unnamed");
    assert!(!has_finding(&capture, "types_from_names"));
}
