use wmk_plugin_api::{ErrorKind, TimeBasis};

use crate::{CONV, NPU, QHAS, cycles, folder, has_finding, merged, one, operator};

#[test]
fn a_summary_keeps_critical_path_and_traffic_as_metrics() {
    let capture = one(QHAS);
    let conv = operator(&capture, CONV);
    assert_eq!((&*conv.op_type, conv.time_basis), ("Conv2d", TimeBasis::Estimated));
    assert_eq!(conv.metrics["critical_path_cycles"], 7_000.0);
    assert_eq!([conv.metrics["dram_read_bytes"], conv.metrics["vtcm_write_bytes"]], [56_000.0, 112_000.0]);
    // 70% of `graph_execute_us`, and not of `time_us`.
    assert_eq!(capture.operator_totals(CONV).time_ns, Some(28_000));
    assert!(capture.profile.whole.is_none() && capture.profile.findings.is_empty());
}

#[test]
fn a_trimmed_or_cut_summary_keeps_shares_of_the_whole() {
    let cut = &QHAS[..QHAS.find("Transpose_token").unwrap()];
    let trimmed = format!("{}]}}}}}}", &cut[..cut.rfind(",\n").unwrap()]);
    for summary in [cut, &trimmed] {
        let capture = one(summary);
        assert_eq!(capture.profile.operators.len(), 2);
        assert_eq!(capture.operator_totals(CONV).time_ns, Some(28_000));
        assert!(has_finding(&capture, "truncated"));
        assert_eq!(capture.profile.whole.unwrap().cycles, Some(40_000));
    }
}

#[test]
fn a_summary_beside_its_log_adds_types_and_metrics_but_no_cycles() {
    let capture = merged(&[NPU, QHAS]);
    assert_eq!(cycles(&capture), cycles(&one(NPU)));
    assert_eq!(operator(&capture, "/act/Div_2").op_type, "Gelu");
    assert_eq!(operator(&capture, CONV).metrics["critical_path_cycles"], 7_000.0);

    let of_another_run = QHAS.replace("\"cycles\": 28000", "\"cycles\": 27000");
    assert_eq!(folder(&[NPU, &of_another_run]).unwrap().0.len(), 2);
}

#[test]
fn forms_that_are_not_read_say_how_to_get_one_that_is() {
    let binary = [&[0_u8; 32][..], b"QNN (execute) time\0"].concat();
    let chrome = br#"{"header": {"artifact_type": "OP_TRACE"}, "traceEvents": []}"#;
    for (content, advice) in [(&binary[..], "qnn-profile-viewer --input_log"), (chrome, "htp_analysis_summary")] {
        let error = folder(&[content]).unwrap_err();
        assert!(error.kind == ErrorKind::NeedsConversion && error.message.contains(advice), "{error}");
        let (captures, findings) = folder(&[content, QHAS.as_bytes()]).unwrap();
        assert!(captures.len() == 1 && findings[0].advice.contains(advice));
    }
}
