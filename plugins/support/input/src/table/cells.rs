//! Splitting one row into cells.
//!
//! A quote opens a cell only at its start, and only if the matching quote ends the cell. Any other quote is
//! text, so that a name written without escaping spoils no row but its own.

use std::borrow::Cow;
use std::ops::Range;

use wide::u8x16;

use crate::masks::{between_pairs, mark};

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quoting: bool,
}

/// Where a cell's text lies, inside its quotes if it has any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cell {
    // A block is never near 4 GiB, and small cells are quicker to store.
    start: u32,
    end: u32,
    quoted: bool,
}

impl Cell {
    #[inline]
    fn new(inner: Range<usize>, quoted: bool) -> Self {
        Self { start: inner.start as u32, end: inner.end as u32, quoted }
    }

    #[inline]
    pub fn inner(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Where it lies with its quotes.
    #[inline]
    pub fn outer(self) -> Range<usize> {
        self.inner().start - usize::from(self.quoted)..self.inner().end + usize::from(self.quoted)
    }

    /// The text without the white space around it; quotes inside are still doubled.
    #[inline(always)]
    pub fn raw(self, text: &str) -> &str {
        let cell = &text[self.inner()];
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
#[inline]
pub(super) fn split(
    text: &[u8],
    at: usize,
    dialect: Dialect,
    is_last: bool,
    most: usize,
    cells: &mut Vec<Cell>,
) -> Split {
    cells.clear();
    match split_regular(text, at, dialect, most, cells) {
        Some(end) => Split::Row { end, inner_lines: 0 },
        None => split_any(text, at, dialect, is_last, most, cells),
    }
}

fn split_any(text: &[u8], mut at: usize, dialect: Dialect, is_last: bool, most: usize, cells: &mut Vec<Cell>) -> Split {
    cells.clear();
    let mut inner_lines = 0;
    loop {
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
            (Cell::new(at..end, false), end)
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
        cells.splice(column..=column + extra, [Cell::new(start + 1..end - 1, false)]);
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
                let (inside, end) = (Cell::new(opening + 1..at, true), skip_blanks(at + 1));
                let ends_cell = text.get(end).is_none_or(|&byte| byte == delimiter || byte == b'\n');
                return if ends_cell { Quoted::Closed { inside, end, lines } } else { Quoted::No };
            }
        }
    }
}

/// Splits a row whose quotes all stand where the CSV standard has them, and returns where its line ends. `None` for any
/// other row, and near the end of the text.
///
/// Most cells are too short to repay a call to `memchr`, so this marks 64 bytes at a time.
#[inline]
fn split_regular(text: &[u8], mut start: usize, dialect: Dialect, most: usize, cells: &mut Vec<Cell>) -> Option<usize> {
    // What the chunk before ended in: a bit, or all bits for `was_inside`.
    let (mut was_inside, mut was_edge, mut was_closing) = (0, 1, 0);
    for from in (start..).step_by(64) {
        let chunk = text.get(from..)?.first_chunk::<64>().filter(|_| cells.len() < most)?;
        let find = |byte: u8| mark(chunk, |bytes| bytes.simd_eq(u8x16::splat(byte)));
        let line_ends = find(b'\n');
        let in_row = line_ends ^ line_ends.wrapping_sub(1);
        let quotes = if dialect.quoting { find(b'"') & in_row } else { 0 };
        let inside = between_pairs(quotes) ^ was_inside;
        let mut ends = (find(dialect.delimiter) | line_ends) & in_row & !inside;
        let closing = quotes & !inside;
        let edges = ends | quotes;
        let opens_late = quotes & inside & !(edges << 1 | was_edge);
        let closes_early = (closing << 1 | was_closing) & !edges;
        if opens_late | closes_early | line_ends & in_row & inside != 0 {
            return None;
        }
        // A range has a known length, which spares a test for room at each cell.
        cells.extend((0..ends.count_ones()).map(|_| {
            let end = from + ends.trailing_zeros() as usize;
            ends &= ends - 1;
            let quoted = dialect.quoting & (text[start] == b'"');
            let first = std::mem::replace(&mut start, end + 1);
            Cell::new(first + usize::from(quoted)..end - usize::from(quoted), quoted)
        }));
        if line_ends != 0 {
            cells.truncate(most);
            return Some(start - 1);
        }
        was_inside = 0_u64.wrapping_sub(inside >> 63);
        was_edge = edges >> 63;
        was_closing = closing >> 63;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_split_agrees_with_the_general_one_wherever_it_answers() {
        let pieces = [",", ",", ",", "12.5", "name", ",\"a,b\",", ",\"\"\"x\"\"\",", ",\"\",", "\"", " ", "\r", "\n"];
        let dialect = Dialect { delimiter: b',', quoting: true };
        let mut random = fastrand::Rng::with_seed(1);
        let mut answered = 0;
        for _ in 0..20_000 {
            let usual = |random: &mut fastrand::Rng| if random.u8(..) < 16 { pieces.len() } else { 8 };
            let piece = |_| {
                let among = usual(&mut random);
                pieces[random.usize(..among)]
            };
            let text = String::from_iter((0..120).map(piece));
            let [mut quick, mut general] = [Vec::new(), Vec::new()];
            let Some(end) = split_regular(text.as_bytes(), 0, dialect, 1000, &mut quick) else { continue };
            let split = split_any(text.as_bytes(), 0, dialect, IS_LAST, 1000, &mut general);
            assert!(matches!(split, Split::Row { end: found, inner_lines: 0 } if found == end), "{text}");
            assert_eq!(quick, general, "{text}");
            answered += 1;
        }
        assert!(answered > 1000, "{answered}");
    }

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
            assert!(cells.iter().map(|cell| &text[cell.inner()]).eq(expected), "{length}");
        }
    }
}
