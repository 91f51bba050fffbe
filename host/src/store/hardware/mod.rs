//! Which devices this machine has, as ids that plugins' manifests match. No vendor code runs.

mod sysfs;
#[cfg(any(windows, test))]
mod windows;

use std::path::PathBuf;

use wildmatch::WildMatch;
use wmk_plugin_api::Hardware;

/// Names a folder shaped like `/sys` to read instead of the machine, on any platform.
pub const DEVICE_TREE: &str = "WMK_DEVICE_TREE";

/// That folder, as a path that holds in a worker's folder too.
pub fn stand_in_tree() -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(DEVICE_TREE)?).ok()
}

/// This machine's ids in lower case, sorted, such as `pci:1022:17f0:10:118000`, `acpi:qcom0d0a` and `driver:amdxdna`.
///
/// An NPU's driver also gives one such as `driver-version:amdxdna:2.21`, since a compiled model may not survive an
/// update. Other drivers give none, so that theirs cost no compile.
pub fn scan() -> Vec<String> {
    let mut ids = match stand_in_tree() {
        Some(root) => sysfs::scan(&root),
        #[cfg(windows)]
        None => windows::scan(),
        #[cfg(not(windows))]
        None => sysfs::scan("/sys".as_ref()),
    };
    ids.iter_mut().for_each(|id| id.make_ascii_lowercase());
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// Whether any of `ids` is a device of this family.
pub fn matches(hardware: &Hardware, ids: &[String]) -> bool {
    any_matches(&hardware.ids, ids)
}

/// Whether the machine has such a device, or looks like one that does.
pub fn probably_matches(hardware: &Hardware, ids: &[String]) -> bool {
    matches(hardware, ids) || any_matches(&hardware.likely_ids, ids)
}

fn any_matches(patterns: &[String], ids: &[String]) -> bool {
    let mut patterns = patterns.iter().map(|pattern| WildMatch::new_case_insensitive(pattern));
    patterns.any(|pattern| ids.iter().any(|id| pattern.matches(id)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_ids_in_any_letter_case() {
        let ids = ["pci:1022:17f0:10:118000".to_owned()];
        let is_found = |pattern: &str| {
            let mut hardware = Hardware::default();
            hardware.ids = vec!["acpi:other".to_owned(), pattern.to_owned()];
            matches(&hardware, &ids)
        };
        assert!(is_found("PCI:1022:17F?:*"));
        assert!(!is_found("pci:1022:17f0"));
        assert!(!is_found("pci:1022:17f0:20:*"));
        assert!(!matches(&Hardware::default(), &ids));
    }
}
