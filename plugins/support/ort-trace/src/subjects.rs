//! Decides which operator or scope each variant's spans belong to. [`describe`](crate::describe) fills those in later.

use rustc_hash::FxHashMap;
use wmk_plugin_api::{Class, ScopeKind, Subject};

use crate::event::{Category, Shapes};
use crate::kernels::Kernels;
use crate::operators;
use crate::variants::Variants;

/// What a subject stands for. A `usize` is a variant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Callee {
    Scope(usize, ScopeKind),
    Node(usize),
    /// A node that ran at too many shapes, by its label and that of the node that holds it.
    ShapelessNode(u32, Option<u32>),
    Kernel(usize),
    /// A node's kernels of one class. A GPU kernel's name says little, and many nodes share it.
    Launched(usize, Class),
}

/// A variant that has spans.
#[derive(Clone, Copy)]
pub(crate) struct Used {
    pub variant: usize,
    pub callee: Callee,
    pub subject: Subject,
}

/// Operators and scopes are each numbered in the order of their first spans.
#[derive(Default)]
pub(crate) struct Subjects {
    pub used: Vec<Used>,
    of_variant: Vec<Option<Subject>>,
    operators: FxHashMap<Callee, Subject>,
    scopes: u32,
}

impl Subjects {
    #[inline]
    pub fn of(&mut self, variant: usize, variants: &Variants, kernels: &Kernels) -> Subject {
        let known = self.of_variant.get(variant).copied().flatten();
        known.unwrap_or_else(|| self.add(variant, variants, kernels))
    }

    /// Whether every variant would still get the same subject, in a profile without kernels.
    pub fn hold(&self, variants: &Variants) -> bool {
        self.used.iter().all(|used| used.callee == callee(used.variant, variants, &Kernels::default()))
    }

    #[cold]
    fn add(&mut self, variant: usize, variants: &Variants, kernels: &Kernels) -> Subject {
        let callee = callee(variant, variants, kernels);
        let subject = if let Callee::Scope(..) = callee {
            self.scopes += 1;
            Subject::scope(self.scopes - 1)
        } else {
            let next = Subject::operator(self.operators.len() as u32);
            *self.operators.entry(callee).or_insert(next)
        };
        self.of_variant.resize(variants.len(), None);
        self.of_variant[variant] = Some(subject);
        self.used.push(Used { variant, callee, subject });
        subject
    }
}

fn callee(index: usize, variants: &Variants, kernels: &Kernels) -> Callee {
    let label_id = variants.get(index).label;
    let label = variants.label_at(index);
    match label.category {
        Category::Run => Callee::Scope(index, ScopeKind::Run),
        Category::Load => Callee::Scope(index, ScopeKind::Load),
        Category::Call => Callee::Scope(index, ScopeKind::HostCall),
        Category::Node if kernels.asynchronous.contains(&label.provider) => {
            // A copy to the host can't return before the GPU has caught up.
            Callee::Scope(index, if label.op_name == "MemcpyToHost" { ScopeKind::Wait } else { ScopeKind::Dispatch })
        }
        Category::Node if variants.has_too_many_shapes(label_id) => {
            Callee::ShapelessNode(label_id, variants.holder(index))
        }
        Category::Node => Callee::Node(index),
        Category::Kernel => launched(index, variants, kernels).unwrap_or(Callee::Kernel(index)),
    }
}

/// None for a kernel that is an operator of its own: a copy, or one that no single layer queued.
fn launched(kernel: usize, variants: &Variants, kernels: &Kernels) -> Option<Callee> {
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
    Some(Callee::Launched(owner, class))
}
