//! The nodes to point out: root causes, culprits, the changes of `wmk fix`, and the borders of partitions.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::Serialize;
use wmk_plugin_api::DeviceKind;

use super::Part;
use super::facts::Names;
use crate::accuracy::findings::at_fault;
use crate::prose::{self, word};
use crate::report::{Fix, Profile, Report, StepCode};

#[derive(Serialize)]
pub struct Mark {
    kind: MarkKind,
    title: String,
    /// Of the cause or the step that it stands for.
    index: Option<usize>,
    /// The graph's nodes until it is placed, and then the drawing's parts.
    pub parts: Vec<usize>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum MarkKind {
    Cause,
    Culprit,
    Change,
    Border,
}

/// The marks on nodes that the report names.
pub fn by_name(report: &Report, profile: &Profile, names: &Names) -> Vec<Mark> {
    let mut marks = Vec::new();
    for (index, cause) in profile.causes().iter().enumerate() {
        let parts = cause.roots.iter().filter_map(|name| names.find(name)).collect();
        marks.push(Mark { kind: MarkKind::Cause, title: word(&cause.code), index: Some(index), parts });
    }
    let culprits = profile.accuracy.iter().flat_map(at_fault);
    let parts = culprits.filter_map(|culprit| names.exactly(&culprit.node)).collect();
    marks.push(Mark { kind: MarkKind::Culprit, title: "loses accuracy".to_owned(), index: None, parts });
    marks.extend(report.fix.iter().flat_map(|fix| changes(fix, profile, names)));
    marks
}

fn changes(fix: &Fix, profile: &Profile, names: &Names) -> Vec<Mark> {
    let mark = |title: String, index: Option<usize>, changed: &[String]| {
        let changed: BTreeSet<&str> = changed.iter().map(String::as_str).collect();
        let is_changed = |name: &str| std::iter::successors(Some(name), |it| origin(it)).any(|it| changed.contains(it));
        let parts = (0..names.nodes.len()).filter(|&node| is_changed(&names.nodes[node].name)).collect();
        Mark { kind: MarkKind::Change, title, index, parts }
    };
    // The nodes of these are gone from the saved file.
    let removes = [StepCode::FoldConstants, StepCode::Cut];
    let steps = fix.steps.iter().enumerate().filter(|(_, step)| step.kept && !removes.contains(&step.code));
    let own = steps.filter(|(_, step)| step.component.is_none() || step.component == profile.component);
    let of_steps = own.map(|(index, step)| mark(word(&step.code), Some(index), &step.nodes));
    of_steps.chain([mark("more bits".to_owned(), None, &fix.raised)]).collect()
}

/// The node that a rewrite made this one for. It names its nodes as in `/pool/MaxPool_Reshape2`.
fn origin(name: &str) -> Option<&str> {
    let (origin, role) = name.rsplit_once('_')?;
    let is_made = role.starts_with(char::is_uppercase) && role.ends_with(|letter: char| letter.is_ascii_digit());
    is_made.then_some(origin)
}

/// Moves the marks from nodes to leaves, adds those of borders, and drops those that no leaf has.
pub fn place(mut marks: Vec<Mark>, leaves: &mut [Part], profile: &Profile) -> Vec<Mark> {
    let leaf_of: FxHashMap<usize, usize> = leaves.iter().zip(0..).filter_map(|(it, id)| Some((it.node?, id))).collect();
    for mark in &mut marks {
        mark.parts = mark.parts.iter().filter_map(|node| leaf_of.get(node).copied()).collect();
        mark.parts.sort_unstable();
        mark.parts.dedup();
    }
    let accelerator = prose::accelerator(&profile.device);
    for (way, is_on_cpu) in [("leaves", true), ("enters", false)] {
        let is_border = |leaf: &Part| {
            let reads_across = leaf.sources.iter().any(|&source| leaf.is_across_from(&leaves[source]));
            reads_across && (leaf.facts.side() == Some(DeviceKind::Cpu)) == is_on_cpu
        };
        let parts = (0..leaves.len()).filter(|&id| is_border(&leaves[id])).collect();
        marks.push(Mark { kind: MarkKind::Border, title: format!("{way} the {accelerator}"), index: None, parts });
    }
    marks.retain(|mark| !mark.parts.is_empty());
    for (index, mark) in marks.iter().enumerate() {
        mark.parts.iter().for_each(|&leaf| leaves[leaf].marks.push(index));
    }
    marks
}
