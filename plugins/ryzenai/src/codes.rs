//! The codes of the findings that this plugin raises, beside those of the crates that it is built on.

pub(crate) const ASSUMED_CLOCK: &str = "assumed_clock";
pub(crate) const GRAPH_LEVEL_ONLY: &str = "graph_level_only";
pub(crate) const UNKNOWN_CLOCK: &str = "unknown_clock";
pub(crate) const UNNAMED_LAYERS: &str = "unnamed_layers";

#[test]
fn the_manifest_lists_exactly_the_codes_that_can_be_raised() {
    use std::collections::BTreeSet;

    use wmk_plugin_api::{Manifest, Plugin};
    let own = [ASSUMED_CLOCK, GRAPH_LEVEL_ONLY, UNKNOWN_CLOCK, UNNAMED_LAYERS, wmk_ort_session::UNKNOWN_OPTION];
    let manifest: Manifest = serde_json::from_str(crate::RyzenAi::MANIFEST).unwrap();
    let listed: BTreeSet<_> = manifest.findings.iter().map(|finding| &*finding.code).collect();
    assert_eq!(listed, own.into_iter().chain(wmk_ort_trace::codes::ALL).collect());
}
