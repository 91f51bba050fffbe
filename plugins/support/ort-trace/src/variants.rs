//! What each span is a call of: a label at one set of shapes and, where that matters, within one node.

use rustc_hash::FxHashMap;
use wmk_plugin_api::{NONE, Span, Subject};

use crate::event::{Category, Label, Shapes};

/// A node that ran with more sets of shapes than this, as in token-by-token decoding, is listed without any.
pub(crate) const MAX_SHAPES_A_NODE: u32 = 256;

/// Numbers values in the order that they are first seen.
pub(crate) struct Interned<T> {
    pub values: Vec<T>,
    ids: FxHashMap<T, u32>,
    handed_on: usize,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        Self { values: Vec::new(), ids: FxHashMap::default(), handed_on: 0 }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Interned<T> {
    pub fn id(&mut self, value: T) -> u32 {
        *self.ids.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            (self.values.len() - 1) as u32
        })
    }

    /// The values that have come since the last call.
    pub fn hand_on(&mut self) -> Vec<T> {
        let known = std::mem::replace(&mut self.handed_on, self.values.len());
        self.values[known..].to_vec()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub label: u32,
    /// [`NONE`] for the calls that came after its label had too many.
    pub shapes: u32,
    /// The variant of the node that launched this kernel, or whose subgraph holds this node.
    pub owner: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Variants {
    pub all: Interned<Variant>,
    pub labels: Interned<Label>,
    pub shapes: Interned<Shapes>,
    /// The category of each of `all`, packed so that a pass over the spans stays in the cache.
    categories: Vec<Category>,
    /// For each label, how many sets of shapes it ran at.
    shape_counts: Vec<u32>,
}

impl Variants {
    /// `shapes` gives the id of the call's shapes. It is not asked once the label has too many: they are then none.
    pub fn add(&mut self, label: u32, shapes: impl FnOnce(&mut Interned<Shapes>) -> u32) -> Subject {
        self.shape_counts.resize(self.labels.values.len(), 0);
        let shapes = if self.has_too_many_shapes(label) { NONE } else { shapes(&mut self.shapes) };
        let known = self.len();
        let subject = self.subject(Variant { label, shapes, owner: None });
        self.shape_counts[label as usize] += u32::from(self.len() > known);
        subject
    }

    pub fn find(&self, label: u32, shapes: u32) -> Option<Subject> {
        self.all.ids.get(&Variant { label, shapes, owner: None }).copied().map(Subject::operator)
    }

    /// Makes `span` a call of its variant within the node `owner`, so that the same name in another node stays apart.
    pub fn assign(&mut self, span: &mut Span, owner: &Span) {
        span.subject = self.subject(Variant { owner: Some(variant_of(owner)), ..self.get(variant_of(span)) });
    }

    /// The variant that `index` was before it was given an owner.
    pub fn as_recorded(&self, index: usize) -> usize {
        self.all.ids[&Variant { owner: None, ..self.get(index) }] as usize
    }

    fn subject(&mut self, variant: Variant) -> Subject {
        let index = self.all.id(variant);
        self.categories.resize(self.len(), self.labels.values[variant.label as usize].category);
        Subject::operator(index)
    }

    pub fn len(&self) -> usize {
        self.all.values.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Variant {
        self.all.values[index]
    }

    #[inline]
    pub fn category(&self, span: &Span) -> Category {
        self.categories[variant_of(span)]
    }

    #[inline]
    pub fn label(&self, span: &Span) -> &Label {
        self.label_at(variant_of(span))
    }

    #[inline]
    pub fn label_at(&self, index: usize) -> &Label {
        &self.labels.values[self.get(index).label as usize]
    }

    /// The label of its owner.
    pub fn holder(&self, index: usize) -> Option<u32> {
        self.get(index).owner.map(|owner| self.get(owner).label)
    }

    pub fn labels(&self) -> impl DoubleEndedIterator<Item = &Label> {
        self.labels.values.iter()
    }

    pub fn has(&self, category: Category) -> bool {
        self.labels().any(|label| label.category == category)
    }

    pub fn is_past_limit(&self, index: usize) -> bool {
        self.get(index).shapes == NONE
    }

    pub fn has_too_many_shapes(&self, label: u32) -> bool {
        self.shape_counts[label as usize] > MAX_SHAPES_A_NODE
    }
}

/// The variant that a span is a call of, until it is given its operator or scope.
#[inline]
pub(crate) fn variant_of(span: &Span) -> usize {
    span.subject.as_operator().unwrap_or(0)
}
