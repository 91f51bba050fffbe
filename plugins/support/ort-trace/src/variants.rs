//! What each span is a call of: a label at one set of shapes and, where that matters, within one node.

use wmk_plugin_api::{Span, Subject};

use crate::event::{Category, Label, Shapes};
use crate::recording::{Interned, Recording, variant_of};

#[derive(Clone, Copy)]
pub(crate) struct Variant<'a> {
    pub label: &'a Label,
    pub label_id: u32,
    pub shapes: &'a Shapes,
    /// The variant of the node that launched this kernel, or whose subgraph holds this node.
    pub owner: Option<usize>,
    /// Its index among the recording's own variants, which have no owners.
    pub recorded: usize,
}

pub(crate) struct Variants<'a> {
    pub all: Vec<Variant<'a>>,
    /// The category of each of `all`, packed so that a pass over millions of spans stays in the cache.
    categories: Vec<Category>,
    /// The pairs of a variant and its owner, which follow the recording's own variants in `all`.
    owned: Interned<(usize, usize)>,
}

impl<'a> Variants<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        let variant = |(recorded, (label_id, shapes)): (usize, &'a (u32, Shapes))| {
            let label = &recording.labels.values[*label_id as usize];
            Variant { label, label_id: *label_id, shapes, owner: None, recorded }
        };
        let all: Vec<_> = recording.variants.values.iter().enumerate().map(variant).collect();
        Self { categories: all.iter().map(|variant| variant.label.category).collect(), all, owned: <_>::default() }
    }

    #[inline]
    pub fn category(&self, span: &Span) -> Category {
        self.categories[variant_of(span)]
    }

    #[inline]
    pub fn label(&self, span: &Span) -> &'a Label {
        self.all[variant_of(span)].label
    }

    pub fn labels(&self) -> impl Iterator<Item = &'a Label> {
        self.all.iter().map(|variant| variant.label)
    }

    pub fn has(&self, category: Category) -> bool {
        self.categories.contains(&category)
    }

    /// Makes `span` a call of its variant within the node `owner`, so that the same name in another node stays apart.
    pub fn assign(&mut self, span: &mut Span, owner: &Span) {
        let (variant, owner) = (variant_of(span), variant_of(owner));
        let recorded = self.all.len() - self.owned.values.len();
        let index = recorded + self.owned.id((variant, owner)) as usize;
        if index == self.all.len() {
            self.all.push(Variant { owner: Some(owner), ..self.all[variant] });
            self.categories.push(self.categories[variant]);
        }
        span.subject = Subject::operator(index as u32);
    }
}
