//! One row, and its cells as text or numbers.

use std::borrow::Cow;
use std::cell::RefCell;

use super::cells::Cell;
use super::layout::{Column, ColumnGroup, Layout};
use crate::losses::Doubt;
use crate::number::{Mark, Number, Spelling};
use crate::{Losses, Unit};

/// A row of a [`Table`](crate::Table). Cells are trimmed, and those that a short row lacks are empty.
pub struct Row<'a> {
    pub(super) block: &'a str,
    pub(super) whole: &'a str,
    pub(super) cells: &'a [Cell],
    pub(super) line: u64,
    pub(super) layout: &'a Layout,
    pub(super) losses: &'a RefCell<Losses>,
}

impl<'a> Row<'a> {
    /// The line that the row starts on, counted from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The row as it stands in the file, without its line end.
    pub fn whole(&self) -> &'a str {
        self.whole.trim_end_matches('\r')
    }

    /// All its cells, in the file's order.
    pub fn cells(&self) -> impl DoubleEndedIterator<Item = Cow<'a, str>> + ExactSizeIterator + use<'a> {
        let block = self.block;
        self.cells.iter().map(move |cell| cell.text(block))
    }

    /// A cell's text.
    #[inline]
    pub fn text(&self, column: Column) -> Cow<'a, str> {
        self.cells.get(column.index).map_or(Cow::Borrowed(""), |cell| cell.text(self.block))
    }

    /// A cell's text with its inner quotes still doubled, which never allocates.
    #[inline]
    pub fn raw(&self, column: Column) -> &'a str {
        self.cells.get(column.index).map_or("", |cell| cell.raw(self.block))
    }

    /// A group's cells as they stand in the file, a piece for each run of neighbours. Rows with equal pieces have equal
    /// cells, so this is a quick key for finding the rows that repeat.
    #[inline]
    pub fn pieces(&self, group: &ColumnGroup) -> impl Iterator<Item = &'a str> {
        group.runs.iter().map(|run| {
            let cells = self.cells.get(run.start..run.end.min(self.cells.len())).unwrap_or_default();
            let bounds = cells.first().zip(cells.last());
            bounds.map_or("", |(first, last)| &self.block[first.outer().start..last.outer().end])
        })
    }

    /// A cell's number, read with the file's decimal mark. `None` for anything else, such as `N/A`.
    #[inline(always)]
    pub fn number(&self, column: Column) -> Option<Number> {
        let cell = self.cells.get(column.index)?.inner();
        if column.mark == Mark::Point
            && !column.rounded
            && let Some(bytes) = self.block.as_bytes()[cell.start..].first_chunk()
            && let Some(number) = Number::parse_short(*bytes, cell.len())
        {
            return Some(number);
        }
        self.long_or_unusual_number(column)
    }

    fn long_or_unusual_number(&self, column: Column) -> Option<Number> {
        let text = self.raw(column);
        if column.mark == Mark::Point
            && !column.rounded
            && let Some(number) = Number::parse_plain(text.as_bytes())
        {
            return Some(number);
        }
        let (number, spelling) = Number::parse_with(text, column.mark)?;
        if column.rounded {
            self.doubt(column, Doubt::Rounded);
        } else if let Spelling::Either(separator) = spelling {
            // Vendors write decimal points, so `1.234` is in doubt only among commas.
            if !column.mark_is_certain && (separator, column.mark) != (Mark::Point, Mark::Point) {
                self.doubt(column, if separator == column.mark { Doubt::AsDecimal } else { Doubt::AsThousands });
            }
        }
        Some(number)
    }

    /// A duration in nanoseconds. `None` if it is no number, negative or huge.
    #[inline(always)]
    pub fn nanos(&self, column: Column, unit: Unit) -> Option<u64> {
        self.number(column)?.nanos(unit)
    }

    /// A point in time in nanoseconds. Also `None` if its last digits are lost, which a finding then reports.
    #[inline]
    pub fn timestamp(&self, column: Column, unit: Unit) -> Option<u64> {
        let number = self.number(column).filter(|_| !column.rounded)?;
        // A few digits can be missing by chance, since zeros at the end are not written.
        if number.missing_digits() >= 6 {
            self.doubt(column, Doubt::Rounded);
            return None;
        }
        // Device clocks tick every 10 ns or so, and a loss that small is no loss.
        if column.zero_tailed && number.step_after_15_digits().is_some_and(|step| unit != Unit::Nanos || step >= 1000) {
            self.doubt(column, Doubt::Rounded);
        }
        number.nanos(unit)
    }

    /// A whole number that is not negative.
    #[inline(always)]
    pub fn count(&self, column: Column) -> Option<u64> {
        self.number(column)?.to_u64()
    }

    /// A number as the nearest `f64`.
    #[inline]
    pub fn float(&self, column: Column) -> Option<f64> {
        self.number(column).map(Number::to_f64)
    }

    /// Whether this is a row of totals, such as people add below a table.
    pub fn is_total(&self) -> bool {
        let first = self.cells.iter().map(|cell| cell.raw(self.block)).find(|text| !text.is_empty());
        let label = first.unwrap_or_default().trim_end_matches(':');
        ["total", "totals", "grand total"].iter().any(|word| label.eq_ignore_ascii_case(word))
    }

    /// Counts the row as skipped.
    pub fn skip(&self, why: &str) {
        self.losses.borrow_mut().skip(self.line, || why.to_owned());
    }

    /// Counts the row as skipped because of what this cell holds.
    pub fn skip_for(&self, column: Column) {
        self.losses.borrow_mut().skip(self.line, || match self.raw(column) {
            "" => format!("`{}` is empty", self.name(column)),
            text => format!("`{}` cannot be `{}`", self.name(column), excerpt(text)),
        });
    }

    fn name(&self, column: Column) -> &str {
        self.layout.names.get(column.index).map_or("a missing column", String::as_str)
    }

    fn doubt(&self, column: Column, doubt: Doubt) {
        self.losses.borrow_mut().doubt(doubt, self.name(column), self.line, excerpt(self.raw(column)));
    }
}

fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(40)]
}
