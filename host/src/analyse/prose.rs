//! Lists of names, short enough for a sentence.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wmk_plugin_api::Fallback;

use crate::units::exact;

const NAMES_IN_A_LIST: usize = 3;
const LONGEST_NAME: usize = 120;

/// Such as `a, b, c and 4 more`.
pub fn list(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = names.iter().take(NAMES_IN_A_LIST).map(|name| clipped(name.as_ref())).collect();
    match (names.len() - shown.len(), shown.split_last()) {
        (0, Some((last, others))) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        (0, _) => shown.concat(),
        (more, _) => format!("{} and {} more", shown.join(", "), exact(more as u64)),
    }
}

/// The start of a name that may be a page of C++.
pub fn clipped(name: &str) -> String {
    name.char_indices().nth(LONGEST_NAME).map_or_else(|| name.to_owned(), |(end, _)| format!("{}…", &name[..end]))
}

/// The nodes with their types, under each of the provider's commonest reasons.
pub fn describe_fallbacks(nodes: &[&Fallback]) -> String {
    let mut by_reason = BTreeMap::<Option<&str>, Vec<String>>::new();
    for node in nodes {
        let name =
            if node.op_type.is_empty() { node.name.clone() } else { format!("{} ({})", node.name, node.op_type) };
        by_reason.entry(node.reason.as_deref()).or_default().push(name);
    }
    let mut by_reason = Vec::from_iter(by_reason);
    by_reason.sort_by_key(|(_, names)| Reverse(names.len()));
    let describe = |(reason, names): &(Option<&str>, Vec<String>)| match reason {
        Some(reason) => format!("{}, because \"{}\"", list(names), reason.trim().trim_end_matches('.')),
        None => list(names),
    };
    let mut clauses: Vec<_> = by_reason.iter().take(NAMES_IN_A_LIST).map(describe).collect();
    let others: usize = by_reason.iter().skip(NAMES_IN_A_LIST).map(|(_, names)| names.len()).sum();
    if others > 0 {
        clauses.push(format!("and {} more for other reasons", exact(others as u64)));
    }
    clauses.join("; ")
}
