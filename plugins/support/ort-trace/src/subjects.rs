//! Decides which operator or scope each variant's spans belong to. [`describe`](crate::describe) fills those in later.

use rustc_hash::FxHashMap;
use wmk_plugin_api::{Class, ScopeKind, Subject};

use crate::event::{Category, Shapes};
use crate::kernels::Kernels;
use crate::operators;
use crate::variants::{Variant, Variants};

/// What a subject stands for. It names no variant, since the threads may give a call past the limit on shapes any of
/// its node's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    /// With its label.
    Scope(u32, ScopeKind),
    Node(NodeIdentity),
    /// With its label, and that of its node.
    Kernel(u32, Option<u32>),
    /// A node's kernels of one class. A GPU kernel's name says little, and many nodes share it.
    Launched(NodeIdentity, Class),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NodeIdentity {
    label: u32,
    /// None if it ran at too many.
    pub shapes: Option<u32>,
    /// The label of the node whose subgraph holds it.
    holder: Option<u32>,
}

impl NodeIdentity {
    fn of(index: usize, variants: &Variants) -> Self {
        let Variant { label, shapes, .. } = variants.get(index);
        let shapes = Some(shapes).filter(|_| !variants.has_too_many_shapes(label));
        Self { label, shapes, holder: variants.holder(index) }
    }
}

/// A variant that has spans.
#[derive(Clone, Copy)]
pub(crate) struct Used {
    pub variant: usize,
    pub identity: Identity,
    pub subject: Subject,
}

/// Operators and scopes are each numbered in the order of their first spans.
#[derive(Default)]
pub(crate) struct Subjects {
    pub used: Vec<Used>,
    of_variant: Vec<Option<Subject>>,
    operators: FxHashMap<Identity, Subject>,
    scopes: FxHashMap<Identity, Subject>,
}

impl Subjects {
    #[inline]
    pub fn of(&mut self, variant: usize, variants: &Variants, kernels: &Kernels) -> Subject {
        let known = self.of_variant.get(variant).copied().flatten();
        known.unwrap_or_else(|| self.add(variant, variants, kernels))
    }

    /// Whether every variant would still get the same subject, in a profile without kernels.
    pub fn are_still_right(&self, variants: &Variants) -> bool {
        self.used.iter().all(|used| used.identity == identity(used.variant, variants, &Kernels::default()))
    }

    #[cold]
    fn add(&mut self, variant: usize, variants: &Variants, kernels: &Kernels) -> Subject {
        let identity = identity(variant, variants, kernels);
        let (known, subject_at): (_, fn(u32) -> Subject) = match identity {
            Identity::Scope(..) => (&mut self.scopes, Subject::scope),
            _ => (&mut self.operators, Subject::operator),
        };
        let next = subject_at(known.len() as u32);
        let subject = *known.entry(identity).or_insert(next);
        self.of_variant.resize(variants.len(), None);
        self.of_variant[variant] = Some(subject);
        self.used.push(Used { variant, identity, subject });
        subject
    }
}

fn identity(index: usize, variants: &Variants, kernels: &Kernels) -> Identity {
    let label_id = variants.get(index).label;
    let label = variants.label_at(index);
    match label.category {
        Category::Run => Identity::Scope(label_id, ScopeKind::Run),
        Category::Load => Identity::Scope(label_id, ScopeKind::Load),
        Category::Call => Identity::Scope(label_id, ScopeKind::HostCall),
        Category::Node if kernels.asynchronous.contains(&label.provider) => {
            // A copy to the host can't return before the GPU has caught up.
            Identity::Scope(
                label_id,
                if label.op_name == "MemcpyToHost" { ScopeKind::Wait } else { ScopeKind::Dispatch },
            )
        }
        Category::Node => Identity::Node(NodeIdentity::of(index, variants)),
        Category::Kernel => {
            launched(index, variants, kernels).unwrap_or(Identity::Kernel(label_id, variants.holder(index)))
        }
    }
}

/// None for a kernel that is an operator of its own: a copy, or one that no single layer queued.
fn launched(kernel: usize, variants: &Variants, kernels: &Kernels) -> Option<Identity> {
    let owner = variants.get(kernel).owner?;
    let node = variants.label_at(owner);
    if operators::is_fused(node) || !kernels.asynchronous.contains(&node.provider) {
        return None;
    }
    let has_kernels = false;
    let class = match operators::kernel(variants.label_at(kernel), Some(node)).class {
        Class::Transfer => return None,
        Class::Communication => Class::Communication,
        _ => operators::node(node, &Shapes::default(), has_kernels).class,
    };
    Some(Identity::Launched(NodeIdentity::of(owner, variants), class))
}
