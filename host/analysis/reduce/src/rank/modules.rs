//! Rolls operators up the model's hierarchy.

use super::groups;
use crate::report::{Group, ModuleCost, Operator, Profile, Settings};

/// Gives an operator its module, if nothing has yet, and its row of `--by module` at the default depth.
pub fn fill(row: &mut Operator) {
    // A runtime may put a slash in the name of what it inserts.
    if row.module.is_none() && !row.inserted && row.module_costs.is_empty() {
        row.module = module_in_name(row.source_nodes.first().unwrap_or(&row.name));
    }
    row.module_group = Some(row_name(row, &Settings::default()));
    row.module_costs.iter_mut().for_each(|part| part.module_group = group_of(&part.module));
}

/// The module in a name such as `/encoder/layer.3/attention/MatMul`. A slash in a C++ signature makes no path.
pub fn module_in_name(name: &str) -> Option<String> {
    let (module, _) = name.rsplit_once('/').filter(|_| !name.contains(['<', '(']))?;
    Some(levels(module).join("/")).filter(|module| !module.is_empty())
}

/// The levels that all of `modules` share.
pub fn common_module<'a>(modules: impl Iterator<Item = &'a str>) -> Option<String> {
    let shared =
        |a: Vec<&'a str>, b: Vec<&'a str>| a.into_iter().zip(b).map_while(|(a, b)| (a == b).then_some(a)).collect();
    modules.map(levels).reduce(shared).map(|levels| levels.join("/")).filter(|module| !module.is_empty())
}

/// A module's row of `--by module`, at the default depth.
pub fn group_of(module: &str) -> String {
    path(&levels(module), &Settings::default())
}

/// One group for each module, not yet ranked.
pub fn by_module(profile: &Profile, settings: &Settings) -> Vec<Group> {
    let part_of = |row: &Operator, part: &ModuleCost| Operator {
        id: row.id,
        module: Some(part.module.clone()),
        calls: part.calls,
        time_ns: part.time_ns.clone(),
        cycles: part.cycles.clone(),
        class: row.class,
        measure: row.measure,
        metrics: row.metrics.clone(),
        memory_bytes: row.memory_bytes,
        allocated_bytes: row.allocated_bytes,
        ..Operator::default()
    };
    let parts = profile.operators.iter().flat_map(|row| row.module_costs.iter().map(|part| part_of(row, part)));
    let parts: Vec<Operator> = parts.collect();
    let whole = profile.operators.iter().filter(|row| row.module_costs.is_empty());
    groups::by_name(profile, whole.chain(&parts), |row| row_name(row, settings))
}

fn row_name(row: &Operator, settings: &Settings) -> String {
    match &row.module {
        None if row.inserted => "[inserted]".to_owned(),
        module => path(&levels(module.as_deref().unwrap_or_default()), settings),
    }
}

fn levels(module: &str) -> Vec<&str> {
    module.split('/').filter(|level| !level.is_empty()).collect()
}

/// Without a depth, it stops one level inside the first repeated block, where attention and its like are.
fn path(levels: &[&str], &Settings { depth, fold, .. }: &Settings) -> String {
    if levels.is_empty() {
        return "[top level]".to_owned();
    }
    let inside_block = || levels.iter().position(|level| folded(level) != *level).map(|block| block + 2);
    let kept = levels.iter().take(depth.or_else(inside_block).unwrap_or(usize::MAX).max(1));
    let kept = kept.copied().collect::<Vec<_>>().join("/");
    if fold { fold_path(&kept) } else { kept }
}

pub(super) fn fold_path(module: &str) -> String {
    module.split('/').map(folded).collect::<Vec<_>>().join("/")
}

/// `layer.3` as `layer.*`, and `block_3` as `block_*`. A number that is part of a word, as in `fc1`, stays.
pub fn folded(level: &str) -> String {
    let fold = |piece: &str| {
        let word = piece.trim_end_matches(['.', '_']);
        let is_number = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
        if is_number { format!("*{}", &piece[word.len()..]) } else { piece.to_owned() }
    };
    level.split_inclusive(['.', '_']).map(fold).collect()
}
