//! The codes of the findings that this plugin raises, beside those of the crates that it is built on.

pub const CYCLES_MISMATCH: &str = "cycles_mismatch";
pub const NOTHING_TO_RUN: &str = "nothing_to_run";
pub const OPTRACE: &str = "optrace";
pub const PARTITIONS: &str = "partitions";
pub const RUNTIME_WARNING: &str = "runtime_warning";
pub const TYPES_FROM_NAMES: &str = "types_from_names";

#[test]
fn the_manifest_lists_exactly_the_codes_that_can_be_raised() {
    use std::collections::BTreeSet;
    let own = [
        CYCLES_MISMATCH,
        NOTHING_TO_RUN,
        OPTRACE,
        PARTITIONS,
        RUNTIME_WARNING,
        TYPES_FROM_NAMES,
        wmk_ort_session::UNKNOWN_OPTION,
    ];
    let manifest = crate::manifest();
    let listed: BTreeSet<_> = manifest.findings.iter().map(|finding| &*finding.code).collect();
    assert_eq!(listed, own.into_iter().chain(wmk_ort_trace::codes::ALL).collect());
}
