//! What a table's header and first rows say about how to read the rest.

use std::collections::BTreeSet;
use std::ops::Range;

use super::cell::Dialect;
use super::cells::{IS_LAST, Split, Splitter};
use super::header::key;
use crate::number::{Mark, Number, Spelling};

/// How many rows are looked at for the decimal mark and for lost precision.
const SAMPLE_ROWS: usize = 200;

/// The significant digits that a spreadsheet keeps of a number.
const SPREADSHEET_DIGITS: usize = 15;

/// A column of one table. The table may lack it, and then all its cells are empty.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub(super) index: usize,
    pub(super) mark: Mark,
    /// Some number in the file can only be read with `mark`.
    pub(super) mark_is_certain: bool,
    pub(super) rounded: bool,
    /// Its numbers all have zeros past the 15th digit, from a spreadsheet or from a coarse clock.
    pub(super) zero_tailed: bool,
}

impl Column {
    pub(super) const ABSENT: Self =
        Self { index: usize::MAX, mark: Mark::Point, mark_is_certain: true, rounded: false, zero_tailed: false };

    /// Whether the table has this column.
    pub fn exists(self) -> bool {
        self.index != usize::MAX
    }

    #[inline(always)]
    pub(super) fn is_plain(self) -> bool {
        (self.mark == Mark::Point) & !self.rounded
    }

    /// Whether a spreadsheet has dropped the last digits of its numbers, as in `1.76E+15`.
    pub fn is_rounded(self) -> bool {
        self.rounded
    }
}

/// Some columns of one table, for [`Row::pieces`](crate::Row::pieces).
pub struct ColumnGroup {
    pub(super) runs: Vec<Range<usize>>,
}

impl FromIterator<Column> for ColumnGroup {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        let indices: BTreeSet<usize> = columns.into_iter().filter(|it| it.exists()).map(|it| it.index).collect();
        let indices = Vec::from_iter(indices);
        Self { runs: indices.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect() }
    }
}

pub(super) struct Layout {
    pub names: Vec<String>,
    pub keys: Vec<String>,
    pub columns: Vec<Column>,
    /// Whether the header does.
    pub starts_with_digit: bool,
    /// Rows with more cells than the header are the caller's to deal with.
    pub ragged: bool,
}

#[derive(Clone, Copy, Default)]
struct Evidence {
    points: usize,
    commas: usize,
    unsure_commas: usize,
    numbers: usize,
    shortened: usize,
    zero_tailed: usize,
    /// Numbers too long for a spreadsheet, which can only have kept them as text.
    verbatim: usize,
}

impl Evidence {
    fn add(&mut self, cell: &str) {
        let Some((number, spelling)) = Number::parse_with(cell, Mark::Point) else { return };
        self.numbers += 1;
        self.points += usize::from(spelling == Spelling::Certain(Mark::Point));
        self.commas += usize::from(spelling == Spelling::Certain(Mark::Comma));
        self.unsure_commas += usize::from(spelling == Spelling::Either(Mark::Comma));
        self.verbatim += usize::from(cell.bytes().filter(u8::is_ascii_digit).count() > SPREADSHEET_DIGITS);
        self.shortened += usize::from(number.missing_digits() > 0);
        self.zero_tailed += usize::from(number.step_after_15_digits().is_some());
    }

    fn mark(self) -> Option<Mark> {
        (self.points + self.commas > 0).then_some(if self.commas > self.points { Mark::Comma } else { Mark::Point })
    }

    fn is_rounded(self) -> bool {
        self.shortened * 2 > self.numbers
    }
}

impl Layout {
    /// `rows` is the text below the header.
    pub fn new(mut names: Vec<String>, delimiter: u8, rows: &str) -> Self {
        while names.last().is_some_and(String::is_empty) {
            names.pop();
        }
        let evidence = sample(rows, Dialect::new(delimiter), names.len());
        // A column that a spreadsheet kept as text has the profiler's decimal mark, whatever the others have.
        let converted = evidence.iter().filter(|column| column.verbatim * 2 <= column.numbers);
        let total = |count: fn(&Evidence) -> usize| converted.clone().map(count).sum();
        let file = Evidence { points: total(|e| e.points), commas: total(|e| e.commas), ..Evidence::default() };
        let column = |(index, evidence): (usize, &Evidence)| {
            // Profilers write no decimal commas, so one anywhere explains `2,780` better than many points do.
            let has_commas = evidence.unsure_commas > 0 && file.commas > 0;
            let file_mark = if has_commas { Some(Mark::Comma) } else { file.mark() };
            // Between commas, a cell such as "4096,1024" is more likely a list than a sign of decimal commas.
            let certain = evidence.mark().or(file_mark.filter(|&mark| delimiter != b',' || mark == Mark::Point));
            let likely = if delimiter != b',' && evidence.unsure_commas > 0 { Mark::Comma } else { Mark::Point };
            let mark = certain.unwrap_or(likely);
            let zero_tailed = evidence.numbers >= 8 && evidence.zero_tailed == evidence.numbers;
            Column { index, mark, mark_is_certain: certain.is_some(), rounded: evidence.is_rounded(), zero_tailed }
        };
        let columns = evidence.iter().enumerate().map(column).collect();
        Self {
            keys: names.iter().map(|name| key(name)).collect(),
            starts_with_digit: names.first().is_some_and(|name| name.starts_with(|c: char| c.is_ascii_digit())),
            names,
            columns,
            ragged: false,
        }
    }

    pub fn column(&self, names: &[&str]) -> Column {
        let position = |name: &&str| {
            let wanted = key(name);
            self.keys.iter().position(|key| *key == wanted)
        };
        names.iter().find_map(position).map_or(Column::ABSENT, |index| self.columns[index])
    }
}

fn sample(rows: &str, dialect: Dialect, width: usize) -> Vec<Evidence> {
    let mut evidence = vec![Evidence::default(); width];
    let mut splitter = Splitter::new(dialect, width);
    let mut at = 0;
    for _ in 0..SAMPLE_ROWS {
        let split = splitter.split(rows.as_bytes(), at, IS_LAST);
        for (column, cell) in evidence.iter_mut().zip(splitter.cells(rows).iter()) {
            column.add(cell.raw());
        }
        let Split::Row { end, .. } = split else { break };
        at = end + 1;
    }
    evidence
}
