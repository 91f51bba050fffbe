//! The rows of one block of text.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::cells::{self, Cell, Split};
use super::header::key;
use super::layout::Layout;
use super::row::Row;
use crate::Losses;
use crate::blocks::Block;
use crate::limits::MAX_COLUMNS;

/// A stretch of a table's rows, as [`Table::read_in_parallel`](crate::Table::read_in_parallel) hands them out.
pub struct Rows {
    pub(super) layout: Arc<Layout>,
    pub(super) block: Block,
    pub(super) losses: RefCell<Losses>,
    /// The file is known to be cut off, so a last row with no line end is incomplete.
    source_is_cut: bool,
    at: usize,
    next_line: u64,
    cells: Vec<Cell>,
    current: (Range<usize>, u64),
}

impl Rows {
    pub(super) fn new(layout: Arc<Layout>, block: Block, source_is_cut: bool) -> Self {
        let (next_line, losses) = (block.first_line, RefCell::default());
        Self { layout, block, losses, source_is_cut, at: 0, next_line, cells: Vec::new(), current: (0..0, 0) }
    }

    /// The next row, or `None` at the end of the stretch.
    #[inline]
    pub fn next_row(&mut self) -> Option<Row<'_>> {
        self.advance().then(|| self.row())
    }

    #[inline]
    pub(super) fn row(&self) -> Row<'_> {
        let (range, line) = self.current.clone();
        let block = self.block.text.as_str();
        Row { block, whole: &block[range], cells: &self.cells, line, layout: &self.layout, losses: &self.losses }
    }

    /// Moves to the next row that holds data.
    pub(super) fn advance(&mut self) -> bool {
        let width = self.layout.names.len();
        while self.at < self.block.text.len() {
            let (text, start, line) = (self.block.text.as_bytes(), self.at, self.next_line);
            let split =
                cells::split(text, start, self.layout.dialect, self.block.is_last, MAX_COLUMNS, &mut self.cells);
            let (end, cut) = match split {
                Split::Row { end, inner_lines } => {
                    self.next_line += 1 + inner_lines;
                    (end, false)
                }
                Split::Open if !self.block.is_last => return false,
                Split::Open => (text.len(), true),
                Split::Unterminated => {
                    (text.len(), self.source_is_cut || (self.cells.len() < width && !self.is_filler()))
                }
            };
            self.at = text.len().min(end + 1);
            self.current = (start..end, line);
            if cut {
                self.losses.get_mut().cut_at(line);
            } else if !self.is_filler() && !self.repeats_header() {
                let text = self.block.text.as_str();
                if let Some(column) = self.layout.unescaped {
                    cells::rejoin(text, column, width, &mut self.cells);
                }
                let overfull = self.cells.iter().skip(width).any(|cell| !cell.raw(text).is_empty());
                self.losses.get_mut().read(1);
                if !overfull || self.layout.ragged {
                    return true;
                }
                let count = self.cells.len();
                self.losses.get_mut().skip(line, || format!("it has {count} cells, and the header {width}"));
            }
        }
        false
    }

    /// The start of a row whose quotes are still open at the end of the block.
    pub(super) fn unfinished(&self) -> Option<Block> {
        let text = &self.block.text[self.at..];
        (!text.is_empty()).then(|| Block { text: text.to_owned(), first_line: self.next_line, is_last: false })
    }

    /// Blank rows, bare delimiters, and the fence of a block pasted from Markdown.
    fn is_filler(&self) -> bool {
        self.cells.iter().all(|cell| matches!(cell.raw(&self.block.text), "" | "```" | "\x1a"))
    }

    /// Files that were joined end to end hold their header again.
    fn repeats_header(&self) -> bool {
        let texts = || self.cells.iter().map(|cell| cell.raw(&self.block.text));
        let starts_alike = texts().zip(&self.layout.names).take(1).all(|(text, name)| text.eq_ignore_ascii_case(name));
        starts_alike && self.cells.len() > 1 && texts().zip(&self.layout.keys).all(|(text, name)| key(text) == *name)
    }
}
