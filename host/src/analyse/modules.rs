//! Rolls operators up the model's hierarchy.

use super::groups;
use crate::report::{Group, Operator, Profile, Settings};

/// One group for each module, not yet ranked.
pub fn by_module(profile: &Profile, settings: &Settings) -> Vec<Group> {
    groups::by_name(profile, |row| {
        let levels = levels(row);
        match levels[..] {
            [] if row.inserted => "[inserted]".to_owned(),
            [] => "[top level]".to_owned(),
            _ => path(&levels, settings.depth, settings.fold),
        }
    })
}

/// From the model where it was at hand, else from a name such as `/encoder/layer.3/attention/MatMul`.
fn levels(row: &Operator) -> Vec<&str> {
    let name = row.source_nodes.first().unwrap_or(&row.name);
    // A slash in a C++ signature is not a path, nor is one in the name that a runtime gives to what it inserts.
    let is_path = !row.inserted && !name.contains(['<', '(']);
    let of_name = name.rsplit_once('/').filter(|_| is_path).map_or("", |(module, _)| module);
    row.module.as_deref().unwrap_or(of_name).split('/').filter(|level| !level.is_empty()).collect()
}

/// Without a depth, it stops one level inside the first repeated block, where attention and its like are.
fn path(levels: &[&str], depth: Option<usize>, fold: bool) -> String {
    let inside_block = || levels.iter().position(|level| folded(level) != *level).map(|block| block + 2);
    let kept = levels.iter().take(depth.or_else(inside_block).unwrap_or(usize::MAX).max(1));
    kept.map(|&level| if fold { folded(level) } else { level.to_owned() }).collect::<Vec<_>>().join("/")
}

/// `layer.3` as `layer.*`, and `block_3` as `block_*`. A number that is part of a word, as in `fc1`, stays.
fn folded(level: &str) -> String {
    let fold = |piece: &str| {
        let word = piece.trim_end_matches(['.', '_']);
        let is_number = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
        if is_number { format!("*{}", &piece[word.len()..]) } else { piece.to_owned() }
    };
    level.split_inclusive(['.', '_']).map(fold).collect()
}
