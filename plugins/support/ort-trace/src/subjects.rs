//! Replaces each span's variant with an operator or a scope of the profile.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use wmk_plugin_api::{Class, Profile, Scope, ScopeKind, Span, Subject};

use crate::event::{Category, Label, Shapes};
use crate::kernels::Kernels;
use crate::recording::{Recording, variant_of};
use crate::variants::{Variant, Variants};
use crate::{findings, operators, placement};

/// Bounds the names of kernels that a node's `implementation` lists.
const MAX_KERNEL_NAMES: usize = 4;

struct Subjects<'a> {
    profile: &'a mut Profile,
    recording: &'a Recording,
    variants: &'a Variants<'a>,
    kernels: &'a Kernels,
    /// The profile began with the session, and not at some later run.
    has_first_run: bool,
    /// The names of nodes that occur in more than one graph. The runtime numbers each graph's unnamed nodes from 0.
    ambiguous: FxHashSet<&'a str>,
    /// The operators of nodes that ran at too many shapes, by label and by the label of the node that holds them.
    shapeless: FxHashMap<(u32, Option<u32>), Subject>,
    /// The operator that holds a node's kernels of one class, and those kernels' names.
    launched: FxHashMap<(usize, Class), (Subject, Vec<&'a str>)>,
    /// The provider and name of every node, and whether it is a fused partition.
    nodes: BTreeSet<(&'a str, &'a str, bool)>,
    of_kernels: FxHashSet<Subject>,
    providers: FxHashMap<Subject, String>,
}

/// Fills in the profile's operators, scopes and placement, and returns the provider of each subject that has one.
pub(crate) fn name(
    profile: &mut Profile,
    spans: &mut [Span],
    recording: &Recording,
    variants: &Variants,
    kernels: &Kernels,
) -> FxHashMap<Subject, String> {
    let mut subjects = Subjects {
        profile,
        recording,
        variants,
        kernels,
        has_first_run: variants.has(Category::Load),
        ambiguous: ambiguous_names(spans, variants),
        shapeless: <_>::default(),
        launched: <_>::default(),
        nodes: <_>::default(),
        of_kernels: <_>::default(),
        providers: <_>::default(),
    };
    let mut named = vec![None; variants.all.len()];
    for span in spans {
        let variant = variant_of(span);
        span.subject = *named[variant].get_or_insert_with(|| subjects.add(variant));
    }
    subjects.finish()
}

fn ambiguous_names<'a>(spans: &[Span], variants: &Variants<'a>) -> FxHashSet<&'a str> {
    if variants.all.iter().all(|variant| variant.owner.is_none()) {
        return FxHashSet::default();
    }
    let mut is_used = vec![false; variants.all.len()];
    spans.iter().for_each(|span| is_used[variant_of(span)] = true);
    let nodes =
        variants.all.iter().zip(is_used).filter(|(it, is_used)| *is_used && it.label.category == Category::Node);
    let mut holders = FxHashMap::default();
    let is_elsewhere_too = |(node, _): &(&Variant<'a>, bool)| {
        let holder = node.owner.map(|owner| variants.all[owner].label_id);
        *holders.entry((&*node.label.name, &*node.label.op_name)).or_insert(holder) != holder
    };
    nodes.filter(is_elsewhere_too).map(|(node, _)| &*node.label.name).collect()
}

impl<'a> Subjects<'a> {
    #[cold]
    fn add(&mut self, index: usize) -> Subject {
        let variant = self.variants.all[index];
        let label = variant.label;
        let mut provider = &label.provider;
        let subject = match label.category {
            Category::Node => self.add_node(index),
            Category::Kernel => {
                provider = variant.owner.map_or(provider, |owner| &self.variants.all[owner].label.provider);
                let subject = self.add_kernel(label, variant.owner);
                self.of_kernels.insert(subject);
                subject
            }
            Category::Run => self.profile.add_scope(Scope::new(&label.name, ScopeKind::Run)),
            Category::Load => self.profile.add_scope(Scope::new(&label.name, ScopeKind::Load)),
            Category::Call => self.profile.add_scope(Scope::new(&label.name, ScopeKind::HostCall)),
        };
        self.providers.extend((!provider.is_empty()).then(|| (subject, provider.clone())));
        subject
    }

    fn add_node(&mut self, index: usize) -> Subject {
        let Variant { label, label_id, owner, .. } = self.variants.all[index];
        self.nodes.insert((&label.provider, &label.name, operators::is_fused(label)));
        if self.kernels.asynchronous.contains(&label.provider) {
            // A copy to the host can't return before the GPU has caught up.
            let kind = if label.op_name == "MemcpyToHost" { ScopeKind::Wait } else { ScopeKind::Dispatch };
            return self.profile.add_scope(Scope::new(&label.name, kind));
        }
        let node = self.node(index, self.kernels.detailed.contains(&index));
        if !self.recording.has_too_many_shapes(label_id) {
            return self.profile.add_operator(node);
        }
        let holder = owner.map(|owner| self.variants.all[owner].label_id);
        *self.shapeless.entry((label_id, holder)).or_insert_with(|| self.profile.add_operator(node))
    }

    fn node(&self, index: usize, has_kernels: bool) -> wmk_plugin_api::Operator {
        let Variant { label, label_id, shapes, owner, recorded } = self.variants.all[index];
        let mut node = operators::node(label, shapes, has_kernels);
        if self.recording.has_too_many_shapes(label_id) {
            // Calls past the limit were recorded with no shapes, and so with no element types.
            node = operators::node(label, &Shapes::default(), has_kernels);
        }
        if let Some(owner) = owner.filter(|_| self.ambiguous.contains(&*label.name)) {
            node.name = format!("{}/{}", self.variants.all[owner].label.name, node.name);
            // Under its plain name it would be taken for the node of the outer graph.
            node.origin.names.clear();
        }
        // A partition's provider has memory of its own, which the runtime doesn't see.
        if self.has_first_run && !node.graph_level {
            let shares_allocator = |other: usize| self.variants.all[other].label.provider == label.provider;
            self.recording.first_calls.describe(recorded, &mut node, shares_allocator);
        }
        node
    }

    /// A GPU kernel's name says little, and many nodes share it. So a node's kernels are one operator with its name.
    fn add_kernel(&mut self, label: &'a Label, owner: Option<usize>) -> Subject {
        let owner_label = owner.map(|owner| self.variants.all[owner].label);
        let kernel = operators::kernel(label, owner_label);
        let is_for_a_layer = |owner: &usize| {
            let node = self.variants.all[*owner].label;
            !operators::is_fused(node) && self.kernels.asynchronous.contains(&node.provider)
        };
        let Some(owner) = owner.filter(is_for_a_layer).filter(|_| kernel.class != Class::Transfer) else {
            return self.profile.add_operator(kernel);
        };
        // This operator stands for the kernels themselves.
        let has_kernels = false;
        let mut node = self.node(owner, has_kernels);
        node.time_basis = kernel.time_basis;
        if kernel.class == Class::Communication {
            node.class = kernel.class;
        }
        let (subject, names) =
            self.launched.entry((owner, node.class)).or_insert_with(|| (self.profile.add_operator(node), Vec::new()));
        if names.len() < MAX_KERNEL_NAMES && !names.contains(&&*label.name) {
            names.push(&label.name);
        }
        *subject
    }

    fn finish(self) -> FxHashMap<Subject, String> {
        let profile = self.profile;
        for (subject, names) in self.launched.into_values() {
            if let Some(operator) = profile.operator_mut(subject) {
                operator.implementation = Some(names.join(" + "));
            }
        }
        let operators = profile.operators.iter_mut().zip((0..).map(Subject::operator));
        let nodes = operators.filter(|(_, subject)| !self.of_kernels.contains(subject));
        placement::mark_boundary(nodes.map(|(node, _)| node));
        placement::place(profile, &self.nodes);
        profile.findings.extend(findings::varying_shapes(self.shapeless.len()));
        self.providers
    }
}
