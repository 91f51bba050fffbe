//! A profile's model as boxes within boxes, for the page to draw.
//!
//! `facts` and `devices` find what the profile says of each node. `leaves` picks the nodes to draw, and `marks` those to point out.
//! `tree` nests them in modules and folds what repeats, and `layout` places each box's contents once. The script only
//! makes room for the boxes that are open.

mod devices;
mod facts;
mod layout;
mod leaves;
mod marks;
#[cfg(test)]
mod tests;
mod tree;

use serde::Serialize;

use self::facts::Facts;
pub use self::layout::Layouts;
use self::marks::Mark;
use crate::report::{Fit, Profile, Report, is_default};

/// The most boxes to show at first: to lay the first mark bare, and else.
const BOXES_FOR_A_MARK: usize = 40;
const FIRST_BOXES: usize = 16;
/// A module that is open from the start holds at least one in this many of the nodes.
const LARGE_PART: usize = 3;

#[derive(Serialize)]
pub struct Drawing<'a> {
    /// Nodes, inputs and outputs in the order that they are computed, then what holds them. The last is the model.
    parts: Vec<Part<'a>>,
    marks: Vec<Mark>,
    /// What there are figures to colour by, the most telling first.
    colourings: Vec<&'static str>,
    /// The parts that are open from the start.
    unfolded: Vec<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    #[default]
    Node,
    Input,
    Output,
    Module,
    /// Blocks that are alike, one after another.
    Repeat,
    /// Neighbours that have no module of their own.
    Stretch,
}

/// One box.
#[derive(Default, Serialize)]
struct Part<'a> {
    #[serde(skip_serializing_if = "is_default")]
    kind: Kind,
    title: String,
    /// The modules around it that hold nothing else.
    #[serde(skip_serializing_if = "is_default")]
    scope: String,
    /// Its index in the report's graph.
    #[serde(skip_serializing_if = "is_default")]
    node: Option<usize>,
    #[serde(flatten)]
    facts: Facts<'a>,
    /// Indices into the drawing's.
    #[serde(skip_serializing_if = "is_default")]
    marks: Vec<usize>,
    #[serde(skip_serializing_if = "is_default")]
    children: Vec<usize>,
    /// How many blocks a repeat has.
    #[serde(skip_serializing_if = "is_default")]
    times: usize,
    /// Of its children, as an index into the page's layouts.
    #[serde(skip_serializing_if = "is_default")]
    layout: Option<usize>,
    /// The routes of that layout along which data changes device.
    #[serde(skip_serializing_if = "is_default")]
    borders: Vec<usize>,
    /// How many edges among its children are too many to draw.
    #[serde(skip_serializing_if = "is_default")]
    edges_left_out: usize,
    /// Of a leaf: the last level of its name, the levels of its module, and the leaves that it reads.
    #[serde(skip)]
    name: String,
    #[serde(skip)]
    levels: Vec<String>,
    #[serde(skip)]
    sources: Vec<usize>,
    /// Those that it holds at any depth. A leaf holds itself.
    #[serde(skip)]
    leaves: Vec<usize>,
}

impl Part<'_> {
    /// Whether both are known to run on devices that differ.
    fn is_across_from(&self, other: &Self) -> bool {
        self.facts.side().zip(other.facts.side()).is_some_and(|(a, b)| a != b)
    }
}

pub fn draw<'a>(report: &'a Report, profile: &'a Profile, layouts: &mut Layouts) -> Option<Drawing<'a>> {
    let nodes = &report.graph_of(profile)?.nodes;
    let names = facts::Names::new(nodes);
    let named = marks::by_name(report, profile, &names);
    let mut parts = leaves::of(nodes, facts::of(profile, nodes, &names), &named);
    if parts.is_empty() {
        return None;
    }
    let marks = marks::place(named, &mut parts, profile);
    let colourings = colourings(&parts, profile);
    tree::nest(&mut parts);
    layouts.arrange(&mut parts);
    Some(Drawing { unfolded: first_unfolded(&parts, &marks), parts, marks, colourings })
}

fn colourings(leaves: &[Part], profile: &Profile) -> Vec<&'static str> {
    let any = |has: fn(&Facts) -> bool| leaves.iter().any(|leaf| has(&leaf.facts));
    let is_split = crate::judge::fit(profile) == Some(Fit::Split);
    let mut offered = [
        ("error", any(|it| it.sqnr_db.is_some()), false),
        ("time", any(|it| !it.operators.is_empty()) && profile.operators.iter().any(|row| row.has_cost()), false),
        ("device", any(|it| it.device.is_some()), is_split),
        ("precision", any(|it| it.precision.is_some()), false),
    ];
    offered.sort_by_key(|&(.., leads)| !leads);
    offered.into_iter().filter_map(|(name, is_known, _)| is_known.then_some(name)).collect()
}

/// What holds the first mark if there is room for that, and else the largest modules. Other repeats stay folded.
fn first_unfolded(parts: &[Part], marks: &[Mark]) -> Vec<usize> {
    let whole = &parts[parts.len() - 1];
    let path = |pick: &dyn Fn(&Part) -> bool| {
        let inner =
            |part: &Part| part.children.iter().copied().find(|&id| !parts[id].children.is_empty() && pick(&parts[id]));
        Vec::from_iter(std::iter::successors(inner(whole), |&id| inner(&parts[id])))
    };
    let boxes = |path: &[usize]| whole.children.len() + path.iter().map(|&id| parts[id].children.len()).sum::<usize>();
    let to_mark = marks.first().map(|mark| path(&|part| part.leaves.binary_search(&mark.parts[0]).is_ok()));
    to_mark.filter(|path| boxes(path) <= BOXES_FOR_A_MARK).unwrap_or_else(|| {
        let mut large = path(&|part| part.kind == Kind::Module && part.leaves.len() * LARGE_PART >= whole.leaves.len());
        while boxes(&large) > FIRST_BOXES && large.pop().is_some() {}
        large
    })
}
