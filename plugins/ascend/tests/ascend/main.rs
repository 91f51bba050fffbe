//! Every input here is generated. The sample rank runs a product, an activation and a collective in each of two steps.

mod databases;
mod early;
mod folders;
mod judgement;
mod tables;
mod trace_view;

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use wmk_plugin_api::{Capture, Import, Imported, Operator, Plugin, Result, testing};
use wmk_plugin_ascend::Ascend;

const PRODUCT: &str = "aclnnMm_MatMulCommon_MatMulV2";

fn sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name)
}

/// A file of the sample rank.
fn sample(name: &str) -> String {
    let path = sample_path("rank_ascend_pt/ASCEND_PROFILER_OUTPUT").join(name);
    std::fs::read_to_string(path).unwrap().replace("\r\n", "\n")
}

fn info(rank: usize) -> String {
    format!(r#"{{"config": {{"common_config": {{}}, "experimental_config": {{}}}}, "rank_id": {rank}}}"#)
}

/// Writes the files, and gives their paths.
fn folder(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> (TempDir, Vec<PathBuf>) {
    let folder = tempfile::tempdir().unwrap();
    let mut paths: Vec<_> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
    for (path, (_, content)) in paths.iter().zip(files) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    paths.sort();
    (folder, paths)
}

/// Imports these files. The profiles come without the paths of their sources.
fn import(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> Result<(Vec<Capture>, Imported)> {
    let (folder, paths) = folder(files);
    let [claim] = Ascend.probe(&paths)?.try_into().unwrap();
    let (mut captures, imported) = testing::import::<Ascend>(&Import::new(claim, folder.path().to_owned()))?;
    captures.iter_mut().for_each(|capture| capture.profile.sources.clear());
    Ok((captures, imported))
}

/// The one profile of these files, none of which may be skipped.
fn only(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> Capture {
    let (captures, imported) = import(files).unwrap();
    assert_eq!(imported.findings, []);
    let [capture] = captures.try_into().unwrap();
    capture
}

fn sample_rank() -> Capture {
    let work = tempfile::tempdir().unwrap();
    let [capture] =
        testing::analyze::<Ascend>(&[sample_path("rank_ascend_pt")], work.path()).unwrap().try_into().unwrap();
    capture
}

fn product(capture: &Capture) -> &Operator {
    capture.profile.operators.iter().find(|operator| operator.name == PRODUCT).unwrap()
}

fn names(captures: &[Capture]) -> Vec<&str> {
    captures.iter().map(|capture| capture.profile.name.as_deref().unwrap_or_default()).collect()
}

fn codes(capture: &Capture) -> Vec<&str> {
    capture.profile.findings.iter().map(|finding| &*finding.code).collect()
}

#[test]
fn damaged_samples_give_a_sound_profile_or_a_refusal() {
    wmk_damage::check_plugin::<Ascend>("ascend");
}

#[test]
fn the_samples_give_their_answers() {
    testing::assert_sample_answers::<Ascend>(tempfile::tempdir().unwrap().path());
}
