//! Splitting one row into cells.
//!
//! A quote opens a cell only at its start, and only if the matching quote ends the cell. Any other quote is
//! text, so that a name written without escaping spoils no row but its own.

use std::borrow::Cow;
use std::ops::Range;

use wide::u8x16;

use crate::masks::mark;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quoting: bool,
}

/// Where a cell's text lies, inside its quotes if it has any.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub start: usize,
    pub end: usize,
    pub quoted: bool,
}

impl Cell {
    /// Where it lies with its quotes.
    #[inline]
    pub fn outer(self) -> Range<usize> {
        self.start - usize::from(self.quoted)..self.end + usize::from(self.quoted)
    }

    /// The text without the white space around it; quotes inside are still doubled.
    #[inline(always)]
    pub fn raw(self, text: &str) -> &str {
        let cell = &text[self.start..self.end];
        match cell.as_bytes() {
            [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
            _ => trim(cell),
        }
    }

    #[inline]
    pub fn text(self, text: &str) -> Cow<'_, str> {
        let raw = self.raw(text);
        if self.quoted && raw.contains('"') { Cow::Owned(raw.replace("\"\"", "\"")) } else { Cow::Borrowed(raw) }
    }
}

#[inline(never)]
fn trim(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\0' || c == '\u{feff}')
}

pub(super) enum Split {
    /// The row's line end is at `end`, and it holds this many more inside quotes.
    Row { end: usize, inner_lines: u64 },
    /// The file ends with this row, and with no line end.
    Unterminated,
    /// The text ends inside quotes.
    Open,
}

/// For [`split`]: no text follows.
pub(super) const IS_LAST: bool = true;

/// Splits the row that starts at `at`, keeping at most `most` cells.
pub(super) fn split(
    text: &[u8],
    mut at: usize,
    dialect: Dialect,
    is_last: bool,
    most: usize,
    cells: &mut Vec<Cell>,
) -> Split {
    cells.clear();
    let mut inner_lines = 0;
    loop {
        at = plain_cells(text, at, dialect.delimiter, most, cells);
        let mut cell = None;
        if dialect.quoting && matches!(text.get(at), Some(b'"' | b' ')) {
            match quoted(text, at, dialect.delimiter) {
                Quoted::Closed { inside, end, lines } => {
                    inner_lines += lines;
                    cell = Some((inside, end));
                }
                Quoted::Open if !is_last || !text[at..].contains(&b'\n') => return Split::Open,
                Quoted::Open | Quoted::No => {}
            }
        }
        let (cell, end) = cell.unwrap_or_else(|| {
            let end = memchr::memchr2(dialect.delimiter, b'\n', &text[at..]).map_or(text.len(), |found| at + found);
            (Cell { start: at, end, quoted: false }, end)
        });
        if cells.len() < most {
            cells.push(cell);
        }
        match text.get(end) {
            Some(b'\n') => return Split::Row { end, inner_lines },
            Some(_) => at = end + 1,
            None => return Split::Unterminated,
        }
    }
}

/// Mends a cell that was split, or kept its outer quotes, because the quotes inside it aren't doubled. It takes as many
/// cells as the row has beyond `width`.
pub(super) fn rejoin(text: &str, column: usize, width: usize, cells: &mut Vec<Cell>) {
    let extra = cells.iter().skip(width).rposition(|cell| !cell.raw(text).is_empty()).map_or(0, |last| last + 1);
    let Some((first, last)) = cells.get(column).zip(cells.get(column.saturating_add(extra))) else { return };
    let (start, end) = (first.outer().start, last.outer().end);
    if (extra > 0 || !first.quoted) && matches!(text.as_bytes()[start..end], [b'"', .., b'"']) {
        cells.splice(column..=column + extra, [Cell { start: start + 1, end: end - 1, quoted: false }]);
    }
}

enum Quoted {
    /// `end` is the delimiter or line end after the cell, and `lines` counts the line ends inside it.
    Closed {
        inside: Cell,
        end: usize,
        lines: u64,
    },
    Open,
    No,
}

fn quoted(text: &[u8], at: usize, delimiter: u8) -> Quoted {
    let skip_blanks = |from: usize| {
        from + text[from..]
            .iter()
            .take_while(|&&byte| byte != delimiter && matches!(byte, b' ' | b'\t' | b'\r'))
            .count()
    };
    let opening = skip_blanks(at);
    if text.get(opening) != Some(&b'"') {
        return Quoted::No;
    }
    let (mut from, mut lines) = (opening + 1, 0);
    loop {
        // Vendors quote some cells twice, so the next quote is often the next byte.
        let rest = &text[from..];
        let found = if rest.starts_with(b"\"") { Some(0) } else { memchr::memchr2(b'"', b'\n', rest) };
        let Some(at) = found.map(|found| from + found) else { return Quoted::Open };
        match text[at..] {
            [b'\n', ..] => (from, lines) = (at + 1, lines + 1),
            [_, b'"', ..] => from = at + 2,
            _ => {
                let (inside, end) = (Cell { start: opening + 1, end: at, quoted: true }, skip_blanks(at + 1));
                let ends_cell = text.get(end).is_none_or(|&byte| byte == delimiter || byte == b'\n');
                return if ends_cell { Quoted::Closed { inside, end, lines } } else { Quoted::No };
            }
        }
    }
}

/// Takes the cells that end before the next quote or line end, and returns where the one after them starts.
///
/// Most cells are too short to repay a call to `memchr`, so this marks 64 bytes at a time.
#[inline]
fn plain_cells(text: &[u8], mut at: usize, delimiter: u8, most: usize, cells: &mut Vec<Cell>) -> usize {
    let mut from = at;
    while let Some(chunk) = text[from..].first_chunk::<64>().filter(|_| cells.len() < most) {
        let mut ends = mark(chunk, |bytes| bytes.simd_eq(u8x16::splat(delimiter)));
        let stops = mark(chunk, |bytes| bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\n')));
        ends &= stops.wrapping_sub(1) & !stops;
        // A range has a known length, which spares a test for room at each cell.
        cells.extend((0..ends.count_ones()).map(|_| {
            let end = from + ends.trailing_zeros() as usize;
            ends &= ends - 1;
            Cell { start: std::mem::replace(&mut at, end + 1), end, quoted: false }
        }));
        if stops != 0 {
            break;
        }
        from += 64;
    }
    cells.truncate(most);
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_without_quoting_splits_as_a_plain_search_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..600 {
            let (rarity, most) = (random.usize(5..200), random.usize(1..100));
            let text: Vec<u8> =
                (0..length).map(|_| *b",,,\"".get(random.usize(..rarity)).unwrap_or(&random.u8(..))).collect();
            let mut cells = Vec::new();
            split(&text, 0, Dialect { delimiter: b',', quoting: false }, IS_LAST, most, &mut cells);
            let line = text.split(|&byte| byte == b'\n').next().unwrap();
            let expected = line.split(|&byte| byte == b',').take(most);
            assert!(cells.iter().map(|cell| &text[cell.start..cell.end]).eq(expected), "{length}");
        }
    }
}
