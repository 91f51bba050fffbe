use wmk_plugin_api::{Claim, ErrorKind, Import, TimeBasis};

use super::*;

const CONV: &str = "conv/WithoutBiases";

fn readings() -> String {
    sample("readings/openvino-readings.jsonl")
}

fn with_warmup(warmup: u32) -> Result<Capture> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/readings/openvino-readings.jsonl");
    let mut request = Import::new(Claim::new("readings", vec![path]), std::env::temp_dir());
    request.warmup = Some(warmup);
    Ok(testing::import::<OpenVino>(&request)?.0.remove(0))
}

#[test]
fn warmup_is_subtracted_from_running_means() {
    // The means 900, 500 and 400 come from runs of 900, 100 and 200.
    for (warmup, total_ns) in [(0, 1_200_000), (1, 300_000), (2, 200_000)] {
        let capture = with_warmup(warmup).unwrap();
        assert_eq!(time(&capture, CONV), total_ns);
        assert_eq!((capture.profile.runs.excluded, capture.profile.runs.count), (warmup, Some(3 - warmup)));
    }
    assert_eq!(with_warmup(3).unwrap_err().kind, ErrorKind::Empty);
}

#[test]
fn means_are_never_sent_as_samples() {
    let capture = only(&[&readings()]);
    assert_eq!(operator(&capture, CONV).time_basis, TimeBasis::Averaged);
    let samples: Vec<_> =
        capture.events.samples.iter().map(|sample| (sample.subject.as_scope(), sample.time_ns)).collect();
    assert_eq!(samples, [(Some(0), 130_000), (Some(0), 230_000)]);
}

#[test]
fn a_fused_layer_is_counted_and_goes_to_its_hosts_origin() {
    let capture = only(&[&readings()]);
    assert_eq!(operator(&capture, CONV).origin.nodes, [CONV, "conv", "relu"]);
    assert_eq!((capture.profile.operators.len(), capture.profile.figures["untimed_layers"]), (2, 1.0));
}

#[test]
fn with_several_streams_the_mean_stands_and_the_user_is_told() {
    let capture = only(&[&readings().replace("\"streams\":1", "\"streams\":4")]);
    assert_eq!(time(&capture, CONV), 2 * 400_000);
    assert!(has_finding(&capture, "warmup_included"));
}

#[test]
fn npu_readings_are_single_runs_with_engine_time_apart() {
    let capture = only(&[&readings().replace("\"cpu\"", "\"npu\"").replace("\"cpu_us\":[400", "\"cpu_us\":[1500")]);
    assert_eq!(time(&capture, CONV), 500_000 + 400_000);
    let conv = operator(&capture, CONV);
    assert_eq!((conv.time_basis, conv.metrics["engine_time_ns"]), (TimeBasis::Measured, 1_000_000.0));
}

#[test]
fn counters_that_are_all_zero_are_an_error() {
    for device in ["\"cpu\"", "\"npu\""] {
        let zeros =
            ["900,0,20", "500,0,20", "400,0,20"].iter().fold(readings(), |text, run| text.replace(run, "0,0,0"));
        let error = analyze(&[&zeros.replace("\"cpu\"", device)]).unwrap_err();
        assert!(error.kind == ErrorKind::Empty && error.message.contains("PERF_COUNT"), "{error}");
    }
}

#[test]
fn a_file_cut_by_a_crash_gives_its_whole_runs() {
    let text = readings();
    let capture = only(&[&text[..text.len() - 20]]);
    assert_eq!((time(&capture, CONV), capture.profile.health.truncated), (100_000, true));
}

#[test]
fn requests_in_flight_on_one_stream_are_a_queue() {
    let capture = only(&[&readings().replace("\"streams\":1", "\"streams\":1,\"requests\":2")]);
    assert!(has_finding(&capture, "queued_requests") && has_finding(&capture, "warmup_included"));
    assert!(!has_finding(&only(&[&readings()]), "queued_requests"));
}
