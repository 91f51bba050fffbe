//! Nests leaves in their modules, folds blocks that repeat, and divides a crowd into stretches.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Kind, Part};
use crate::rank::folded;

/// More boxes side by side can't be taken in, and take long to lay out.
const MOST_CHILDREN: usize = 40;
const MANY_CHILDREN: usize = 20;
const STRETCH: RangeInclusive<usize> = 12..=28;
const LONGEST_BLOCK: usize = 32;

struct Tree<'p, 'a> {
    parts: &'p mut Vec<Part<'a>>,
    /// By part. Equal for those that may be folded together.
    likeness: Vec<u64>,
}

/// Adds what holds the leaves. The last part is then the whole model.
pub fn nest(parts: &mut Vec<Part>) {
    let likeness = parts.iter().map(|leaf| {
        let title = (leaf.kind == Kind::Node).then_some(&leaf.title);
        let precision = leaf.facts.precision.map(ToString::to_string);
        FxBuildHasher.hash_one((leaf.kind, title, leaf.sources.len() > 1, leaf.facts.side(), precision, &leaf.marks))
    });
    let mut tree = Tree { likeness: likeness.collect(), parts };
    let children = tree.contents((0..tree.parts.len()).collect(), 0);
    tree.hold(Kind::Module, String::new(), children);
}

/// By leaf, the place among `children` of the one that holds it.
pub fn holders(parts: &[Part], children: &[usize]) -> FxHashMap<usize, usize> {
    children
        .iter()
        .zip(0..)
        .flat_map(|(&child, place)| parts[child].leaves.iter().map(move |&it| (it, place)))
        .collect()
}

impl Tree<'_, '_> {
    /// The children of the module at `depth` that has these leaves, in the order that they begin.
    fn contents(&mut self, leaves: Vec<usize>, depth: usize) -> Vec<usize> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        let mut places = FxHashMap::<&str, usize>::default();
        for leaf in leaves {
            let level = self.parts[leaf].levels.get(depth);
            let place = level.map_or(groups.len(), |level| *places.entry(level).or_insert(groups.len()));
            groups.resize(groups.len().max(place + 1), Vec::new());
            groups[place].push(leaf);
        }
        let children: Vec<usize> = groups.into_iter().map(|leaves| self.module(leaves, depth)).collect();
        let children = self.fold(&children);
        let children = self.gather_nodes(children);
        self.divide(children)
    }

    /// A module of one part is that part, with the module's name in its scope.
    fn module(&mut self, leaves: Vec<usize>, depth: usize) -> usize {
        let Some(level) = self.parts[leaves[0]].levels.get(depth).cloned() else { return leaves[0] };
        let children = self.contents(leaves, depth + 1);
        let id = match children[..] {
            [only] if self.parts[only].kind != Kind::Node && self.parts[only].children.is_empty() => return only,
            [only] => {
                let Part { scope, title, .. } = &mut self.parts[only];
                // PyTorch repeats the name of a list in those of its items: `layer1/layer1.0`.
                if !format!("{scope}{title}").starts_with(&format!("{level}.")) {
                    *scope = format!("{level}/{scope}");
                }
                only
            }
            _ => self.hold(Kind::Module, level.clone(), children),
        };
        self.likeness[id] = FxBuildHasher.hash_one((self.likeness[id], folded(&level)));
        id
    }

    fn hold(&mut self, kind: Kind, title: String, children: Vec<usize>) -> usize {
        let mut leaves: Vec<usize> = children.iter().flat_map(|&child| &self.parts[child].leaves).copied().collect();
        leaves.sort_unstable();
        let of_children: Vec<u64> = children.iter().map(|&child| self.likeness[child]).collect();
        self.likeness.push(FxBuildHasher.hash_one((kind, of_children, self.edges(&children))));
        self.parts.push(Part { kind, title, children, leaves, ..Part::default() });
        self.parts.len() - 1
    }

    /// Named after its first and last module, or else node.
    fn stretch(&mut self, kind: Kind, children: Vec<usize>) -> usize {
        let all = Vec::from_iter(children.iter().map(|&child| &self.parts[child]));
        let modules = Vec::from_iter(all.iter().filter(|part| self.has_module(part)).map(|part| &*part.title));
        let (first, last) = (all[0], all[all.len() - 1]);
        let name_of = |leaf: usize| &self.parts[leaf].name;
        let (scope, title) = match modules[..] {
            [only] => ("around ", only.to_owned()),
            [first, .., last] => {
                let ends = [first.split(" … ").next(), last.rsplit(" … ").next()];
                ("", ends.map(Option::unwrap_or_default).join(" … "))
            }
            [] if kind == Kind::Repeat && first.children.is_empty() => ("", first.title.clone()),
            [] => ("", format!("{} … {}", name_of(first.leaves[0]), name_of(last.leaves[last.leaves.len() - 1]))),
        };
        let children = self.divide(children);
        let id = self.hold(kind, title, children);
        self.parts[id].scope = scope.to_owned();
        id
    }

    fn has_module(&self, part: &Part) -> bool {
        part.kind == Kind::Module || part.children.iter().any(|&child| self.has_module(&self.parts[child]))
    }

    /// Between places among `children`, each once.
    fn edges(&self, children: &[usize]) -> Vec<(usize, usize)> {
        let holders = holders(self.parts, children);
        let of_leaf = |(&leaf, &to): (&usize, &usize)| {
            self.parts[leaf].sources.iter().filter_map(|source| holders.get(source)).map(move |&from| (from, to))
        };
        let mut edges: Vec<_> = holders.iter().flat_map(of_leaf).filter(|(from, to)| from != to).collect();
        edges.sort_unstable();
        edges.dedup();
        edges
    }

    /// Blocks fold only if they are alike in their devices, precisions and marks too, so folding hides none of those.
    fn fold(&mut self, children: &[usize]) -> Vec<usize> {
        let mut folded = Vec::new();
        let mut rest = children;
        while let [first, others @ ..] = rest {
            let Some((length, times)) = self.repetition(rest, children.len() > MOST_CHILDREN) else {
                folded.push(*first);
                rest = others;
                continue;
            };
            let (run, later) = rest.split_at(length * times);
            let block =
                |block: &[usize]| if length == 1 { block[0] } else { self.stretch(Kind::Stretch, block.to_vec()) };
            let blocks = run.chunks(length).map(block).collect();
            let repeat = self.stretch(Kind::Repeat, blocks);
            self.parts[repeat].times = times;
            folded.push(repeat);
            rest = later;
        }
        folded
    }

    /// The length of the block that `parts` begin with, and how often it comes. Bare nodes fold only in a crowd.
    fn repetition(&self, parts: &[usize], is_crowd: bool) -> Option<(usize, usize)> {
        let of_length = |length: usize| {
            let pairs = parts.iter().zip(&parts[length..]);
            let times = 1 + pairs.take_while(|&(&a, &b)| self.likeness[a] == self.likeness[b]).count() / length;
            let has_module = || parts[..length].iter().any(|&part| !self.parts[part].children.is_empty());
            (times > 1 && has_module() || times > 2 && is_crowd).then_some((length, times))
        };
        let found = (1..=LONGEST_BLOCK.min(parts.len() / 2)).filter_map(of_length);
        found.min_by_key(|&(length, times)| Reverse(length * times))
    }

    /// Among many boxes, the bare nodes between two modules become one, so that the modules stand out.
    fn gather_nodes(&mut self, children: Vec<usize>) -> Vec<usize> {
        let is_bare = |child: &usize| self.parts[*child].kind == Kind::Node;
        let has_module = children.iter().any(|&child| self.parts[child].kind == Kind::Module);
        if children.len() <= MANY_CHILDREN || !has_module {
            return children;
        }
        let runs: Vec<&[usize]> = children.chunk_by(|a, b| is_bare(a) && is_bare(b)).collect();
        let gathered =
            |run: &[usize]| if run.len() > 2 { vec![self.stretch(Kind::Stretch, run.to_vec())] } else { run.to_vec() };
        runs.into_iter().flat_map(gathered).collect()
    }

    /// Cuts a crowd where the fewest edges cross.
    fn divide(&mut self, children: Vec<usize>) -> Vec<usize> {
        if children.len() <= MOST_CHILDREN {
            return children;
        }
        let mut crossing = vec![0_i64; children.len() + 1];
        for (from, to) in self.edges(&children) {
            crossing[from.min(to) + 1] += 1;
            crossing[from.max(to) + 1] -= 1;
        }
        (1..crossing.len()).for_each(|place| crossing[place] += crossing[place - 1]);
        let (mut stretches, mut start) = (Vec::new(), 0);
        while start < children.len() {
            let ends = STRETCH.rev().map(|length| start + length).filter(|end| end + STRETCH.start() <= children.len());
            let is_last = children.len() - start <= *STRETCH.end();
            let end = ends.min_by_key(|&end| crossing[end]).filter(|_| !is_last).unwrap_or(children.len());
            stretches.push(self.stretch(Kind::Stretch, children[start..end].to_vec()));
            start = end;
        }
        self.divide(stretches)
    }
}
