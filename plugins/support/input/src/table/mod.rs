//! Tables of delimited text, read as a stream.

mod cell;
mod cells;
mod header;
mod layout;
mod parallel;
mod row;
mod rows;

use std::path::Path;
use std::sync::Arc;

use wmk_plugin_api::{Error, Result};

use self::cell::Dialect;
pub(crate) use self::header::key;
use self::layout::Layout;
pub use self::layout::{Column, ColumnGroup};
pub use self::row::Row;
pub use self::rows::Rows;
use crate::blocks::{self, BLOCK_BYTES, Block, Blocks};
use crate::limits::MAX_COLUMNS;
use crate::{Losses, Source};

/// A CSV file with `,`, `;`, tab or `|` between its cells.
///
/// Columns are found by name, ignoring letter case, spaces and punctuation. Blank rows and repeats of the
/// header are passed over. Rows with more cells than the header are counted as skipped, and an incomplete
/// last row marks the file as cut off.
pub struct Table {
    blocks: Blocks,
    rows: Rows,
    losses: Losses,
    preamble: String,
}

/// `text_key` is the [`key`] of the whole text. Most files that are probed lack a name altogether, which one search
/// of it shows.
pub(crate) fn has_header(text: &str, text_key: &str, required: &[&[&str]]) -> bool {
    let occurs = |name: &&str| memchr::memmem::find(text_key.as_bytes(), key(name).as_bytes()).is_some();
    required.iter().all(|names| names.iter().any(occurs)) && header::find(text, required).is_ok()
}

impl Table {
    /// Opens the table whose header has all the `required` columns, each given by its possible names.
    pub fn open(path: &Path, required: &[&[&str]]) -> Result<Self> {
        Self::new(Source::open(path)?, required)
    }

    /// As [`Table::open`], from an open source.
    pub fn new(source: Source, required: &[&[&str]]) -> Result<Self> {
        Self::in_blocks(Blocks::new(source, BLOCK_BYTES), required)
    }

    pub(crate) fn in_blocks(mut blocks: Blocks, required: &[&[&str]]) -> Result<Self> {
        let mut block = blocks.next()?.unwrap_or_default();
        let path = blocks.source.path().display();
        let header = header::find(&block.text, required).map_err(|missing| {
            if block.text.trim().is_empty() {
                return Error::broken(format!("{path}: the file is empty\nExport it again."));
            }
            Error::broken(format!("{path}: the header has no column `{}`", missing.join("`, `")))
        })?;
        if header.names.len() > MAX_COLUMNS {
            return Err(Error::limit(format!("{path}: the table has more than {MAX_COLUMNS} columns")));
        }
        let preamble: String = block.text.drain(..header.end).collect();
        block.first_line += blocks::count_lines(preamble.as_bytes());
        let layout = Layout::new(header.names, header.delimiter, &block.text);
        Ok(Self::start(blocks, block, layout, header.delimiter, preamble))
    }

    /// Reads a table that may have no header, and whose columns are `names` in this order.
    pub fn headerless(source: Source, names: &[&str]) -> Result<Self> {
        let mut blocks = Blocks::new(source, BLOCK_BYTES);
        let block = blocks.next()?.unwrap_or_default();
        let rows_split_by = |delimiter: &u8| {
            let width = |line: &str| line.bytes().filter(|byte| byte == delimiter).count() + 1;
            block.text.lines().take(50).filter(|line| width(line) * 2 > names.len()).count()
        };
        let delimiter = header::DELIMITERS.into_iter().rev().max_by_key(rows_split_by).unwrap_or(b',');
        let layout = Layout::new(names.iter().map(|&name| name.to_owned()).collect(), delimiter, &block.text);
        Ok(Self::start(blocks, block, layout, delimiter, String::new()))
    }

    fn start(blocks: Blocks, block: Block, layout: Layout, delimiter: u8, preamble: String) -> Self {
        let rows = Rows::new(Arc::new(layout), Dialect::new(delimiter), block);
        Self { losses: Losses::new(blocks.source.path()), blocks, rows, preamble }
    }

    /// Also hands out rows with more cells than the header, for writers that don't quote their names.
    /// [`Row::cells`] and [`Row::whole`] give the whole of such a row.
    pub fn ragged(mut self) -> Self {
        if let Some(layout) = Arc::get_mut(&mut self.rows.layout) {
            layout.ragged = true;
        }
        self
    }

    /// For a writer that puts this column in quotes without doubling the quotes inside it, as in `"{"a":"x","b":1}"`.
    pub fn with_unescaped(mut self, column: Column) -> Self {
        self.rows.splitter.dialect.unescaped = Some(column.index);
        self
    }

    /// Reads quotes as ordinary text.
    pub fn unquoted(mut self) -> Self {
        self.rows.splitter.dialect.quoting = false;
        self
    }

    /// The column with the first of these names that the table has.
    pub fn column(&self, names: &[&str]) -> Column {
        self.rows.layout.column(names)
    }

    /// Every column, with its name as the file spells it.
    pub fn columns(&self) -> impl Iterator<Item = (&str, Column)> {
        let layout = &self.rows.layout;
        layout.names.iter().map(String::as_str).zip(layout.columns.iter().copied())
    }

    /// What stands between the cells.
    pub fn delimiter(&self) -> char {
        char::from(self.rows.splitter.dialect.delimiter)
    }

    /// The text above the first row: any title lines, and the header.
    pub fn preamble(&self) -> &str {
        &self.preamble
    }

    /// The next row, or `None` at the end.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        while !self.rows.advance() {
            let Some(block) = self.blocks.next()? else { return Ok(None) };
            let next = self.rows.next_rows(block, self.blocks.source.path())?;
            self.blocks.recycle(self.rows.replace(next, &mut self.losses));
        }
        Ok(Some(self.rows.row()))
    }

    /// What was read, skipped and in doubt.
    pub fn finish(mut self) -> Losses {
        self.losses.merge(self.rows.losses.take());
        if self.blocks.source.is_cut() {
            self.losses.cut_at(self.rows.block.first_line + blocks::count_lines(self.rows.block.text.as_bytes()));
        }
        self.losses
    }
}
