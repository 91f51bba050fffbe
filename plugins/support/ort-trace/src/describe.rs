//! Makes the profile's operators, scopes and placement, once the whole file has been read.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use wmk_plugin_api::{Operator, Profile, Scope, Subject};

use crate::event::{Category, Shapes};
use crate::kernels::Kernels;
use crate::recording::Recording;
use crate::subjects::{Identity, Used};
use crate::variants::{Variant, Variants};
use crate::{findings, operators, placement};

/// Bounds the names of kernels that a node's `implementation` lists.
const MAX_KERNEL_NAMES: usize = 4;

struct Describer<'a> {
    recording: &'a Recording,
    kernels: &'a Kernels,
    /// The profile began with the session, and not at some later run.
    has_first_run: bool,
    /// The names of nodes that occur in more than one graph. The runtime numbers each graph's unnamed nodes from 0.
    ambiguous: FxHashSet<&'a str>,
}

/// Returns the provider of each subject that has one.
pub(crate) fn describe(
    profile: &mut Profile,
    used: &[Used],
    recording: &Recording,
    kernels: &Kernels,
) -> FxHashMap<Subject, String> {
    let variants = &recording.variants;
    let nodes = distinct_nodes(used, variants);
    let ambiguous = ambiguous_names(&nodes, variants);
    let describer = Describer { recording, kernels, has_first_run: variants.has(Category::Load), ambiguous };
    // The first variant of each subject.
    let (mut of_scopes, mut of_operators) = (Vec::new(), Vec::new());
    for first in used {
        if first.subject.as_operator() == Some(of_operators.len()) {
            profile.add_operator(describer.operator(first));
            of_operators.push(first);
        } else if let Identity::Scope(_, kind) = first.identity
            && first.subject.as_scope() == Some(of_scopes.len())
        {
            profile.add_scope(Scope::new(&variants.label_at(first.variant).name, kind));
            of_scopes.push(first);
        }
    }
    list_kernels(profile, used, variants);

    let is_node = |used: &Used| variants.label_at(used.variant).category == Category::Node;
    let of_nodes = profile.operators.iter_mut().zip(&of_operators).filter(|(_, first)| is_node(first));
    placement::mark_boundary(of_nodes.map(|(operator, _)| operator));
    let nodes = nodes.iter().map(|&(node, _)| &variants.labels.values[node as usize]);
    let nodes: BTreeSet<_> = nodes.map(|node| (&*node.provider, &*node.name, operators::is_fused(node))).collect();
    placement::place(profile, &nodes);
    let is_shapeless = |first: &&&Used| matches!(first.identity, Identity::Node(node) if node.shapes.is_none());
    profile.findings.extend(findings::varying_shapes(of_operators.iter().filter(is_shapeless).count()));
    let firsts = of_scopes.into_iter().chain(of_operators);
    firsts.filter_map(|first| Some((first.subject, provider(first, variants)?))).collect()
}

/// A kernel's is that of its node.
fn provider(used: &Used, variants: &Variants) -> Option<String> {
    let is_kernel = variants.label_at(used.variant).category == Category::Kernel;
    let ran = variants.get(used.variant).owner.filter(|_| is_kernel).unwrap_or(used.variant);
    Some(variants.label_at(ran).provider.clone()).filter(|provider| !provider.is_empty())
}

/// The label of each node that ran, with that of the node that holds it.
fn distinct_nodes(used: &[Used], variants: &Variants) -> FxHashSet<(u32, Option<u32>)> {
    let nodes = used.iter().filter(|used| variants.label_at(used.variant).category == Category::Node);
    nodes.map(|node| (variants.get(node.variant).label, variants.holder(node.variant))).collect()
}

fn ambiguous_names<'a>(nodes: &FxHashSet<(u32, Option<u32>)>, variants: &'a Variants) -> FxHashSet<&'a str> {
    let mut holders = FxHashMap::default();
    let mut ambiguous = FxHashSet::default();
    for &(label, holder) in nodes {
        let node = &variants.labels.values[label as usize];
        if *holders.entry((&node.name, &node.op_name)).or_insert(holder) != holder {
            ambiguous.insert(&*node.name);
        }
    }
    ambiguous
}

/// An operator that stands for a node's kernels has their names as its implementation.
fn list_kernels(profile: &mut Profile, used: &[Used], variants: &Variants) {
    let mut names: FxHashMap<Subject, Vec<&str>> = FxHashMap::default();
    for kernel in used.iter().filter(|used| matches!(used.identity, Identity::Launched(..))) {
        let name = &*variants.label_at(kernel.variant).name;
        let names = names.entry(kernel.subject).or_default();
        if names.len() < MAX_KERNEL_NAMES && !names.contains(&name) {
            names.push(name);
        }
    }
    for (subject, names) in names {
        if let Some(operator) = profile.operator_mut(subject) {
            operator.implementation = Some(names.join(" + "));
        }
    }
}

impl Describer<'_> {
    fn operator(&self, &Used { variant, identity, .. }: &Used) -> Operator {
        let variants = &self.recording.variants;
        let owner = variants.get(variant).owner;
        let kernel = || operators::kernel(variants.label_at(variant), owner.map(|owner| variants.label_at(owner)));
        match (identity, owner) {
            (Identity::Kernel(..), _) => kernel(),
            (Identity::Launched(_, class), Some(owner)) => {
                // This operator stands for the kernels themselves.
                let has_kernels = false;
                let mut node = self.node(owner, has_kernels);
                node.time_basis = kernel().time_basis;
                node.class = class;
                node
            }
            _ => self.node(variant, self.kernels.detailed.contains(&variant)),
        }
    }

    fn node(&self, index: usize, has_kernels: bool) -> Operator {
        let Recording { variants, first_calls, .. } = self.recording;
        let Variant { label: label_id, shapes, owner } = variants.get(index);
        let label = variants.label_at(index);
        let shapes = match variants.has_too_many_shapes(label_id) {
            // Calls past the limit were recorded with no shapes, and so with no element types.
            true => &Shapes::default(),
            false => &variants.shapes.values[shapes as usize],
        };
        let mut node = operators::node(label, shapes, has_kernels);
        if let Some(owner) = owner.filter(|_| self.ambiguous.contains(&*label.name)) {
            node.name = format!("{}/{}", variants.label_at(owner).name, node.name);
            // Under its plain name it would be taken for the node of the outer graph.
            node.origin.names.clear();
        }
        // A partition's provider has memory of its own, which the runtime doesn't see.
        if self.has_first_run && !node.graph_level {
            let shares_allocator = |other: usize| variants.label_at(other).provider == label.provider;
            first_calls.describe(variants.as_recorded(index), &mut node, shares_allocator);
        }
        node
    }
}
