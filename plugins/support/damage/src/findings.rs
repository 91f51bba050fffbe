//! Holding a plugin's findings against its manifest.

use wmk_plugin_api::{Capture, Manifest, Plugin};

/// A plugin's test: between them, `captures` raise every code that its manifest lists, and no other of its own.
///
/// # Panics
/// If they don't, or if a code is raised with a higher severity than the manifest states.
pub fn check_findings<P: Plugin>(captures: &[Capture]) {
    let listed = serde_json::from_str::<Manifest>(P::MANIFEST).expect("the manifest should be well formed").findings;
    let raised: Vec<_> = captures.iter().flat_map(|capture| &capture.profile.findings).collect();
    for kind in &listed {
        assert!(raised.iter().any(|finding| finding.code == kind.code), "no capture raises `{}`", kind.code);
    }
    for finding in raised.into_iter().filter(|finding| !wmk_input::codes::ALL.contains(&&*finding.code)) {
        // The highest severity sorts first.
        let is_listed = listed.iter().any(|kind| kind.code == finding.code && kind.severity <= finding.severity);
        assert!(is_listed, "the manifest doesn't list {finding:?}");
    }
}
