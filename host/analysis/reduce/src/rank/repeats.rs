//! What a model repeats: numbered blocks, and the same layer in several of them.

use std::collections::{BTreeMap, BTreeSet};

use super::groups::{group, shape_name};
use super::modules::{fold_path, folded};
use crate::report::{Group, Operator, Profile};

/// A layer keeps a row of its own if it costs this many times the median of its like, and has this share of the whole.
const STANDS_OUT: f64 = 2.0;
const NOTABLE_SHARE: f64 = 0.05;

/// Modules that differ only in their number.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocks {
    /// Such as `encoder/layer.*`.
    pub name: String,
    pub count: usize,
    /// Of all of them together.
    pub share: f64,
}

/// The outermost repeated blocks, the costliest first.
pub fn repeated_blocks(profile: &Profile) -> Vec<Blocks> {
    let modules = super::modules(profile);
    let leading = modules.first().and_then(|module| module.measure);
    let mut found = BTreeMap::<String, (BTreeSet<&str>, f64)>::new();
    for module in modules.iter().filter(|module| module.measure == leading) {
        let levels = Vec::from_iter(module.name.split('/'));
        let Some(numbered) = levels.iter().position(|level| folded(level) != *level) else { continue };
        let (blocks, share) = found.entry(fold_path(&levels[..=numbered].join("/"))).or_default();
        blocks.insert(levels[numbered]);
        *share += module.share;
    }
    let all = found.into_iter().map(|(name, (blocks, share))| Blocks { name, count: blocks.len(), share });
    let mut repeated = Vec::from_iter(all.filter(|blocks| blocks.count > 1));
    repeated.sort_by(|a, b| b.share.total_cmp(&a.share));
    repeated
}

/// One group for each layer that several blocks have, with the same type, shapes and device. It is named by its module.
pub fn repeated_layers(profile: &Profile) -> Vec<Group> {
    let mut alike = BTreeMap::<_, Vec<&Operator>>::new();
    for row in profile.operators.iter().filter(|row| row.measure.is_some()) {
        let Some(module) = &row.module else { continue };
        let kind = (fold_path(module), shape_name(&row.op_type, &row.inputs), row.device, row.measure);
        alike.entry(kind).or_default().push(row);
    }
    alike.into_values().filter_map(|rows| sum_of(profile, rows)).collect()
}

/// `rows` are in rank order.
fn sum_of(profile: &Profile, mut rows: Vec<&Operator>) -> Option<Group> {
    let median = rows[rows.len() / 2].share;
    rows.retain(|row| row.share <= NOTABLE_SHARE.max(STANDS_OUT * median));
    let modules = Vec::from_iter(rows.iter().filter_map(|row| row.module.as_deref()));
    let name = Some(starred(&modules)).filter(|name| name != modules[0])?;
    let share = rows.iter().map(|row| row.share).sum();
    Some(Group { op_type: rows[0].op_type.clone(), measure: rows[0].measure, share, ..group(profile, &name, &rows)? })
}

/// The first module, with a star for each number in which another differs.
fn starred(modules: &[&str]) -> String {
    let level = |(depth, level): (usize, &str)| {
        let is_shared = modules.iter().all(|other| other.split('/').nth(depth) == Some(level));
        if is_shared { level.to_owned() } else { folded(level) }
    };
    modules[0].split('/').enumerate().map(level).collect::<Vec<_>>().join("/")
}
