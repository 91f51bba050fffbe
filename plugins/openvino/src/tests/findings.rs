//! The manifest lists the findings that the plugin raises, and no others.

use std::collections::BTreeSet;

use super::schedule::schedule;
use super::*;
use crate::live::keeps_state;
use crate::runtime::ModelFile;
use crate::runtime::options::Options;

/// Panics unless the manifest lists the finding, at this severity or a graver one.
pub fn assert_listed(finding: &Finding) {
    let listed = manifest().findings.iter().any(|kind| kind.code == finding.code && kind.severity <= finding.severity);
    assert!(listed || wmk_input::codes::ALL.contains(&&*finding.code), "{finding:?}");
}

#[test]
fn every_listed_finding_is_raised() {
    let (trace, schedule) = (sample("npu_trace/profiling.txt"), schedule());
    let counters = sample("benchmark_app/benchmark_detailed_counters_report.csv");
    let folders: [&[&str]; 8] = [
        &[&sample("vtune_npu/summary.txt")],
        &[&sample("benchmark_app/console.txt")],
        &[&counters, &benchmark::summary_of_four_requests("API;async")],
        &[&trace],
        &[&trace[trace.find("Layer:").unwrap()..]],
        &[&schedule],
        &[&schedule.replace("\"DPU time\"", "\"Shave time\"")],
        &[&schedule[..schedule.find("\"workpoint\"").unwrap()].replace("fetch_dma", "fetch")],
    ];
    let mut raised: Vec<_> = folders.iter().flat_map(|files| only(files).profile.findings).collect();

    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("model.xml");
    std::fs::write(&model, r#"<net><layers><layer id="0" type="ReadValue"/></layers></net>"#).unwrap();
    raised.extend(keeps_state(&ModelFile::new(&model)));
    let streams = |count: &str| [("NUM_STREAMS".to_owned(), count.to_owned())].into();
    raised.extend(Options::new(&streams("64")).overridden(&streams("2")));
    let mut quantised = wmk_onnx::Builder::new("quantised");
    quantised.node("QuantizeLinear", "narrow", &["x", "scale"]);
    let model = folder.path().join("model.onnx");
    quantised.save(&model).unwrap();
    raised.extend(Options::new(&streams("1")).unused_qdq_optimization(&ModelFile::new(&model)));

    raised.iter().for_each(assert_listed);
    let raised: BTreeSet<_> = raised.into_iter().map(|finding| finding.code).collect();
    let never: Vec<_> = manifest().findings.into_iter().filter(|kind| !raised.contains(&kind.code)).collect();
    assert_eq!(never, []);
}
