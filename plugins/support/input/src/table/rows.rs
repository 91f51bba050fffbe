//! The rows of one block of text.

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use wmk_plugin_api::Result;

use super::cell::Dialect;
use super::cells::{Cells, Split, Splitter};
use super::header::key;
use super::layout::Layout;
use super::row::Row;
use crate::Losses;
use crate::blocks::{self, Block};
use crate::limits::{MAX_COLUMNS, MAX_LINE_BYTES};

/// A stretch of a table's rows, as [`Table::read_in_parallel`](crate::Table::read_in_parallel) hands them out.
pub struct Rows {
    pub(super) layout: Arc<Layout>,
    pub(super) block: Block,
    pub(super) losses: RefCell<Losses>,
    at: usize,
    next_line: u64,
    pub(super) splitter: Splitter,
    current: (Range<usize>, u64),
}

impl Rows {
    pub(super) fn new(layout: Arc<Layout>, dialect: Dialect, block: Block) -> Self {
        let next_line = block.first_line;
        let splitter = Splitter::new(dialect, MAX_COLUMNS);
        Self { layout, block, losses: RefCell::default(), at: 0, next_line, splitter, current: (0..0, 0) }
    }

    /// The next row, or `None` at the end of the stretch.
    #[inline]
    pub fn next_row(&mut self) -> Option<Row<'_>> {
        self.advance().then(|| self.row())
    }

    #[inline]
    pub(super) fn row(&self) -> Row<'_> {
        let (range, line) = self.current.clone();
        Row { whole: &self.block.text[range], cells: self.cells(), line, layout: &self.layout, losses: &self.losses }
    }

    #[inline]
    fn cells(&self) -> Cells<'_> {
        self.splitter.cells(&self.block.text)
    }

    /// Moves to the next row that holds data.
    pub(super) fn advance(&mut self) -> bool {
        let width = self.layout.names.len();
        while self.at < self.block.text.len() {
            let (text, start, line) = (self.block.text.as_bytes(), self.at, self.next_line);
            let (end, cut) = match self.splitter.split(text, start, self.block.is_last) {
                Split::Row { end, inner_lines } => {
                    self.next_line += 1 + inner_lines;
                    (end, false)
                }
                Split::Open if !self.block.is_last => return false,
                Split::Open => (text.len(), true),
                Split::Unterminated => {
                    (text.len(), self.block.source_is_cut || (self.cells().len() < width && !self.is_filler()))
                }
            };
            self.at = text.len().min(end + 1);
            self.current = (start..end, line);
            if cut {
                self.losses.get_mut().cut_at(line);
            } else if self.holds_data() {
                self.splitter.rejoin(&self.block.text, width);
                let cells = self.cells();
                let overfull = cells.len() > width && cells.iter().skip(width).any(|cell| !cell.raw().is_empty());
                self.losses.get_mut().read(1);
                if !overfull || self.layout.ragged {
                    return true;
                }
                let count = self.cells().len();
                self.losses.get_mut().skip(line, || format!("it has {count} cells, and the header {width}"));
            }
        }
        false
    }

    /// The start of a row whose quotes are still open at the end of the block.
    pub(super) fn unfinished(&self) -> &str {
        &self.block.text[self.at..]
    }

    /// The rows of the next block of the file at `path`, with any that these have left unfinished.
    pub(super) fn next_rows(&self, mut block: Block, path: &Path) -> Result<Self> {
        if self.unfinished().len() > MAX_LINE_BYTES {
            return Err(blocks::line_too_long(path, self.next_line));
        }
        if !self.unfinished().is_empty() {
            block.text.insert_str(0, self.unfinished());
            block.first_line = self.next_line;
        }
        Ok(Self::new(Arc::clone(&self.layout), self.splitter.dialect, block))
    }

    /// Moves on to `next`. What these rows lost goes to `losses`, and their block is given back.
    pub(super) fn replace(&mut self, next: Self, losses: &mut Losses) -> Block {
        let done = std::mem::replace(self, next);
        losses.merge(done.losses.into_inner());
        done.block
    }

    #[inline]
    fn holds_data(&self) -> bool {
        let is_unlike_header = self.cells().starts_with_digit() && !self.layout.starts_with_digit;
        is_unlike_header || !(self.is_filler() || self.repeats_header())
    }

    /// Blank rows, bare delimiters, and the fence of a block pasted from Markdown.
    fn is_filler(&self) -> bool {
        self.cells().iter().all(|cell| matches!(cell.raw(), "" | "```" | "\x1a"))
    }

    /// Files that were joined end to end hold their header again.
    fn repeats_header(&self) -> bool {
        let texts = || self.cells().iter().map(|cell| cell.raw());
        let starts_alike = texts().zip(&self.layout.names).take(1).all(|(text, name)| text.eq_ignore_ascii_case(name));
        starts_alike && self.cells().len() > 1 && texts().zip(&self.layout.keys).all(|(text, name)| key(text) == *name)
    }
}
