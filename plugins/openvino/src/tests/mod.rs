//! Each format through the plugin's own messages. Live runs are tested through the binary.

mod benchmark;
mod findings;
mod gpu;
mod npu;
mod readings;
mod schedule;
mod targets;
mod vtune;

use std::path::Path;

use wmk_plugin_api::{Capture, Claim, Finding, Import, Manifest, Operator, Plugin, Result, testing};

use crate::OpenVino;

fn sample(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name)).unwrap()
}

/// Analyzes a folder of files with these contents, whose names say nothing.
fn analyze(contents: &[&str]) -> Result<Vec<Capture>> {
    let folder = tempfile::tempdir().unwrap();
    for (index, content) in contents.iter().enumerate() {
        std::fs::write(folder.path().join(index.to_string()), content).unwrap();
    }
    let captures = testing::analyze::<OpenVino>(&[folder.path()], folder.path())?;
    captures.iter().flat_map(|capture| &capture.profile.findings).for_each(findings::assert_listed);
    Ok(captures)
}

fn manifest() -> Manifest {
    serde_json::from_str(OpenVino::MANIFEST).unwrap()
}

fn only(contents: &[&str]) -> Capture {
    let [capture] = analyze(contents).unwrap().try_into().expect("there should be one profile");
    capture
}

fn operator<'a>(capture: &'a Capture, name: &str) -> &'a Operator {
    capture.profile.operators.iter().find(|operator| operator.name == name).expect(name)
}

fn time(capture: &Capture, name: &str) -> u64 {
    capture.operator_totals(name).time_ns.expect(name)
}

fn finding<'a>(capture: &'a Capture, code: &str) -> &'a Finding {
    capture.profile.findings.iter().find(|finding| finding.code == code).expect(code)
}

fn has_finding(capture: &Capture, code: &str) -> bool {
    capture.profile.findings.iter().any(|finding| finding.code == code)
}

#[test]
fn every_format_of_the_manifest_has_a_sample_that_matches_its_hints() {
    let folder = tempfile::tempdir().unwrap();
    testing::write_samples::<OpenVino>(folder.path()).unwrap();
    let captures = testing::analyze::<OpenVino>(&[folder.path()], folder.path()).unwrap();
    for format in manifest().formats {
        let profile = &captures.iter().find(|capture| capture.profile.format == format.id).expect(&format.id).profile;
        for text in profile.sources.iter().map(|path| std::fs::read_to_string(path).unwrap()) {
            assert!(format.hints.iter().any(|hint| hint.iter().all(|part| text.contains(part))), "{text}");
        }
    }
}

#[test]
fn the_samples_read_as_their_answers_say() {
    testing::assert_sample_answers::<OpenVino>(tempfile::tempdir().unwrap().path());
}

#[test]
fn a_sample_cut_anywhere_is_valid_or_an_error_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cut-sample");
    for (_, content) in OpenVino::SAMPLES {
        for length in (0..content.len()).step_by(content.len() / 40) {
            std::fs::write(&path, &content[..length]).unwrap();
            if let Err(error) = testing::analyze::<OpenVino>(&[&path], folder.path()) {
                assert!(error.message.contains("cut-sample") || error.message.contains("claimed none"), "{error}");
            }
        }
    }
}

#[test]
fn damaged_samples_give_a_sound_profile_or_a_refusal() {
    wmk_damage::check_plugin::<OpenVino>("openvino");
}
