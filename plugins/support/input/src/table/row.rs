//! One row, and its cells as text or numbers.

use std::borrow::Cow;
use std::cell::RefCell;

use fearless_simd::{Level, dispatch};

use super::cell::Cell;
use super::cells::Cells;
use super::layout::{Column, ColumnGroup, Layout};
use crate::losses::Doubt;
use crate::number::{Mark, Millionths, Number, Spelling};
use crate::{Losses, Unit, digits};

/// A row of a [`Table`](crate::Table). Cells are trimmed, and those that a short row lacks are empty.
pub struct Row<'a> {
    pub(super) whole: &'a str,
    pub(super) cells: Cells<'a>,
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
        self.cells.iter().map(Cell::text)
    }

    /// A cell's text.
    #[inline]
    pub fn text(&self, column: Column) -> Cow<'a, str> {
        self.cells.get(column.index).map_or(Cow::Borrowed(""), Cell::text)
    }

    /// A cell's text with its inner quotes still doubled, which never allocates.
    #[inline]
    pub fn raw(&self, column: Column) -> &'a str {
        self.cells.get(column.index).map_or("", Cell::raw)
    }

    /// A group's cells as they stand in the file, a piece for each run of neighbours. Rows with equal pieces have equal
    /// cells, so this is a quick key for finding the rows that repeat.
    #[inline]
    pub fn pieces(&self, group: &ColumnGroup) -> impl Iterator<Item = &'a str> {
        group.runs.iter().map(|run| {
            let present = run.start..run.end.min(self.cells.len());
            self.cells.place(present).and_then(|place| self.cells.text.get(place)).unwrap_or_default()
        })
    }

    /// A cell's number, read with the file's decimal mark. `None` for anything else, such as `N/A`.
    #[inline(always)]
    pub fn number(&self, column: Column) -> Option<Number> {
        let short = self.first_bytes(column).and_then(|(bytes, length)| Number::parse_short(bytes, length));
        short.or_else(|| self.long_or_unusual_number(column))
    }

    /// Gives each of `values` the number in its column. Short ones, such as `0.824`, are read several at a time.
    #[inline]
    pub fn millionths(&self, columns: &[Column], values: &mut [Millionths]) {
        const AT_ONCE: usize = 16;
        for (columns, values) in columns.chunks(AT_ONCE).zip(values.chunks_mut(AT_ONCE)) {
            let mut words = [0; AT_ONCE];
            let mut lengths = [0; AT_ONCE];
            for (place, &column) in columns.iter().enumerate() {
                if let Some((bytes, length)) = self.first_bytes(column) {
                    words[place] = digits::of(bytes);
                    lengths[place] = length as u64;
                }
            }
            dispatch!(Level::new(), _simd => for (word, length) in words.iter_mut().zip(&lengths) {
                *word = digits::millionths(*word, *length);
            });
            for ((value, &word), &column) in values.iter_mut().zip(&words).zip(columns) {
                *value = if word == digits::NOT_PLAIN { self.unusual_millionths(column) } else { Millionths(word) };
            }
        }
    }

    #[cold]
    fn unusual_millionths(&self, column: Column) -> Millionths {
        self.long_or_unusual_number(column).map_or(Millionths::NO_NUMBER, Number::millionths)
    }

    /// Eight bytes from a cell's start, and its length. `None` in a column whose numbers take more care.
    #[inline(always)]
    fn first_bytes(&self, column: Column) -> Option<([u8; 8], usize)> {
        let cell = self.cells.place(column.index..column.index.wrapping_add(1)).filter(|_| column.is_plain())?;
        Some((*self.cells.text.as_bytes().get(cell.start..)?.first_chunk()?, cell.end - cell.start))
    }

    fn long_or_unusual_number(&self, column: Column) -> Option<Number> {
        let cell = self.cells.get(column.index)?;
        if column.is_plain()
            && let Some(number) = Number::parse_plain(cell.whole.as_bytes().trim_ascii_end())
        {
            return Some(number);
        }
        let (number, spelling) = Number::parse_with(cell.raw(), column.mark)?;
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
    #[inline]
    pub fn is_total(&self) -> bool {
        !self.cells.starts_with_digit() && self.is_labelled_total()
    }

    fn is_labelled_total(&self) -> bool {
        let first = self.cells.iter().map(Cell::raw).find(|text| !text.is_empty());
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
