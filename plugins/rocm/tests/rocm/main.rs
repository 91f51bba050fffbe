//! Every input here is generated, and describes the same small program: an allocation, an upload and three kernels.

mod databases;
mod migraphx;
mod text;

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use wmk_plugin_api::{Capture, Result, TrackKind, testing};
use wmk_plugin_rocm::Rocm;

const SCALE: &str = "void ops::scale<float, 4>(float*, int)";
const REDUCE: &str = "reduce(float const*, float*)";

fn sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name)
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(sample_path(name)).unwrap().replace("\r\n", "\n")
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn analyze(path: impl AsRef<Path>) -> Result<Vec<Capture>> {
    testing::analyze::<Rocm>(&[path], tempfile::tempdir().unwrap().path())
}

/// The one profile under `path`, without the paths of its sources.
fn only(path: impl AsRef<Path>) -> Capture {
    let [mut capture] = analyze(path).unwrap().try_into().unwrap();
    capture.profile.sources.clear();
    capture
}

fn assert_kernels(capture: &Capture) {
    let cost = |name| (capture.operator_totals(name).calls, capture.operator_totals(name).time_ns);
    assert_eq!([cost(SCALE), cost(REDUCE)], [(2, Some(1500)), (1, Some(1000))]);
}

/// Each flow as the names at its two ends, sorted.
fn flows(capture: &Capture) -> Vec<(&str, &str)> {
    let name = |id| capture.profile.name_of(capture.events.span(id).unwrap().subject).unwrap();
    let mut flows: Vec<_> = capture.events.flows.iter().map(|flow| (name(flow.from), name(flow.to))).collect();
    flows.sort();
    flows
}

/// How many spans and counter samples lie on threads, queues, streams, DMA, memory and counter tracks.
fn events_by_track(capture: &Capture) -> [usize; 6] {
    use TrackKind::{Counter, Dma, Memory, Queue, Stream, Thread};
    let spans = capture.events.spans.iter().map(|span| span.track);
    let tracks = spans.chain(capture.events.counters.iter().map(|sample| sample.track));
    let kinds: Vec<_> = tracks.map(|track| capture.profile.tracks[track.0 as usize].kind).collect();
    [Thread, Queue, Stream, Dma, Memory, Counter].map(|kind| kinds.iter().filter(|&&found| found == kind).count())
}

fn waves(capture: &Capture) -> f64 {
    capture.profile.operators.iter().find(|operator| operator.name == SCALE).unwrap().metrics["sq_waves"]
}

#[test]
fn damaged_samples_give_a_sound_profile_or_a_refusal() {
    wmk_damage::check_plugin::<Rocm>("rocm");
}

#[test]
fn the_samples_give_their_answers() {
    testing::assert_sample_answers::<Rocm>(tempfile::tempdir().unwrap().path());
}

#[test]
fn the_manifest_lists_the_codes_that_are_raised() {
    let captures = ["rocprofv3.json", "rocprofv3/70_memory_copy_trace.csv"].map(|name| only(sample_path(name)));
    wmk_damage::check_findings::<Rocm>(&captures);
}
