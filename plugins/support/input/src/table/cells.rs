//! Splitting one row into cells.
//!
//! A quote opens a cell only at its start, and only if the matching quote ends the cell. Any other quote is
//! text, so that a name written without escaping spoils no row but its own.

use std::borrow::Cow;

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

/// Splits the row that starts at `at`, keeping at most `most` cells. `is_last` says that no text follows.
pub(super) fn split(
    text: &[u8],
    mut at: usize,
    dialect: Dialect,
    is_last: bool,
    most: usize,
    cells: &mut Vec<Cell>,
) -> Split {
    cells.clear();
    let (mut inner_lines, mut ends) = (0, CellEnds::new(text, at, dialect.delimiter));
    loop {
        let mut cell = None;
        if dialect.quoting && matches!(text.get(at), Some(b'"' | b' ')) {
            match quoted(text, at, dialect.delimiter) {
                Quoted::Closed { inside, end, lines } => {
                    inner_lines += lines;
                    cell = Some((inside, end));
                    ends = CellEnds::new(text, text.len().min(end + 1), dialect.delimiter);
                }
                Quoted::Open if !is_last || !text[at..].contains(&b'\n') => return Split::Open,
                Quoted::Open | Quoted::No => {}
            }
        }
        let (cell, end) = cell.unwrap_or_else(|| {
            let end = ends.next();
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

/// Finds delimiters and line ends. Most cells are too short to repay a call to `memchr`, so this marks 64 bytes at a
/// time, and hands the marks out one by one.
struct CellEnds<'a> {
    text: &'a [u8],
    delimiter: u8,
    /// Bit `n` of `marks` stands for the byte at `from + n`.
    from: usize,
    marks: u64,
}

impl<'a> CellEnds<'a> {
    #[inline]
    fn new(text: &'a [u8], from: usize, delimiter: u8) -> Self {
        Self { text, delimiter, from, marks: mark(&text[from..], delimiter) }
    }

    /// The next one, or the end of the text.
    #[inline]
    fn next(&mut self) -> usize {
        while self.marks == 0 {
            if self.from + 64 >= self.text.len() {
                return self.text.len();
            }
            *self = Self::new(self.text, self.from + 64, self.delimiter);
        }
        let at = self.from + self.marks.trailing_zeros() as usize;
        self.marks &= self.marks - 1;
        at
    }
}

fn mark(text: &[u8], delimiter: u8) -> u64 {
    let is_end = |byte: u8| u8::from(byte == delimiter) | u8::from(byte == b'\n');
    let Some(chunk) = text.first_chunk::<64>() else {
        return text.iter().rev().fold(0, |marks, &byte| marks << 1 | u64::from(is_end(byte)));
    };
    // The compiler turns this loop into vector comparisons, and each product gathers eight flags into one byte.
    let mut flags = [0; 64];
    flags.iter_mut().zip(chunk).for_each(|(flag, &byte)| *flag = is_end(byte));
    let gather = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |marks, flags| marks << 8 | gather(flags))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_find_what_a_plain_search_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..300 {
            let rarity = random.usize(3..200);
            let text: Vec<u8> =
                (0..length).map(|_| *b",\n".get(random.usize(..rarity)).unwrap_or(&random.u8(..))).collect();
            let mut ends = CellEnds::new(&text, 0, b',');
            for expected in memchr::memchr2_iter(b',', b'\n', &text).chain([length]) {
                assert_eq!(ends.next(), expected);
            }
        }
    }
}
