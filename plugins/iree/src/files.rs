//! Telling a bundle from an export, and pairing an export with the bundle that it was made from.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use wmk_input::{Head, Losses};
use wmk_plugin_api::Result;

use crate::record::Record;
use crate::{bundle, export};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Bundle,
    Export,
}

impl Form {
    fn of(path: &Path) -> Option<Self> {
        let head = Head::read(path).ok()?;
        if bundle::recognises(&head) { Some(Self::Bundle) } else { export::recognises(&head).then_some(Self::Export) }
    }

    pub fn id(self) -> &'static str {
        match self {
            Self::Bundle => "bundle",
            Self::Export => "export",
        }
    }

    /// Calls `visit` on each record in file order, until it breaks.
    pub fn read(self, path: &Path, visit: impl FnMut(Record<'_>) -> ControlFlow<()>) -> Result<Losses> {
        match self {
            Self::Bundle => bundle::read(path, visit),
            Self::Export => export::read(path, visit),
        }
    }
}

/// One capture: the file to read, which is in this form, then any exports of it.
pub struct CaptureFiles {
    pub form: Form,
    pub paths: Vec<PathBuf>,
}

pub fn group(files: &[PathBuf]) -> Vec<CaptureFiles> {
    let mut known: Vec<_> = files.iter().filter_map(|path| Some((Form::of(path)?, path))).collect();
    known.sort();
    let has_both_forms = known.first().map(|(form, _)| form) != known.last().map(|(form, _)| form);
    let mut bundles = HashMap::new();
    let mut captures = Vec::<CaptureFiles>::new();
    for (form, path) in known {
        let mark = if has_both_forms { first_timestamp(form, path) } else { None };
        match (form, mark) {
            (Form::Bundle, Some(mark)) => _ = bundles.insert(mark, captures.len()),
            (Form::Export, Some(mark)) if bundles.contains_key(&mark) => {
                captures[bundles[&mark]].paths.push(path.clone());
                continue;
            }
            _ => {}
        }
        captures.push(CaptureFiles { form, paths: vec![path.clone()] });
    }
    captures
}

/// A capture has no id, but no two share the start and end of their first span.
fn first_timestamp(form: Form, path: &Path) -> Option<(u64, u64)> {
    let mut first = None;
    let find = |record: Record| {
        if let Record::Span(span) = record {
            first = Some((span.start, span.end));
        }
        if first.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    form.read(path, find).ok().and(first)
}
