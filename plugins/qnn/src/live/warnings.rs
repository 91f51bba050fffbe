//! Picks out the provider's logged warnings that change what was measured. It logs harmless ones in every session.

use std::path::Path;

use wmk_plugin_api::Finding;

use crate::codes;

/// The start of the warning that the provider logs whenever the variable is set.
const SEARCH_PATH_IN_USE: &str = "Using existing ADSP_LIBRARY_PATH setting of ";

/// Parts of a warning, and what to do about it.
const KNOWN: [(&[&str], &str); 3] = [
    (&["ETW"], "An ETW trace overrides QNN's profiling level and slows every run. Stop it, and measure again."),
    (
        &["Unrecognized soc_model", "Invalid value", "Ignoring malformed", "will be ignored", "is not compatible with"],
        "That option had no effect, though the report lists it. Correct it, or leave it out.",
    ),
    (&["falling back to BQ path"], "Those weights stay in a slower block format. Quantise them symmetrically to int4."),
];

/// `backend` is the library in use, whose folder holds the NPU's half of the same version.
pub fn findings(logged: &[String], backend: &Path) -> Vec<Finding> {
    let finding = |line: &str, advice| Finding::warning(codes::RUNTIME_WARNING, format!("QNN logged: {line}."), advice);
    let first_with = |parts: &[&str]| logged.iter().find(|line| parts.iter().any(|part| line.contains(part)));
    let mut findings: Vec<_> =
        KNOWN.iter().filter_map(|(parts, advice)| Some(finding(first_with(parts)?, *advice))).collect();

    let own_folder = format!("{SEARCH_PATH_IN_USE}{}", backend.parent().unwrap_or(backend).display());
    let advice = "The NPU may have loaded another version of QNN than the host did. Unset ADSP_LIBRARY_PATH.";
    let foreign = first_with(&[SEARCH_PATH_IN_USE]).filter(|line| !line.contains(&own_folder));
    findings.extend(foreign.map(|line| finding(line, advice)));
    findings
}

#[test]
fn only_warnings_that_change_the_measurement_are_findings() {
    let count = |line: &str| findings(&[line.to_owned()], Path::new("/wheel/libQnnHtp.so")).len();
    assert_eq!(count("File mapped weights feature is only available on Windows arm64 devices"), 0);
    assert_eq!(count("Using existing ADSP_LIBRARY_PATH setting of /wheel;/sdk, which may cause"), 0);
    assert_eq!(count("Using existing ADSP_LIBRARY_PATH setting of /sdk, which may cause"), 1);
    assert_eq!(count("ETW disabled previously, but enabled now"), 1);
}
