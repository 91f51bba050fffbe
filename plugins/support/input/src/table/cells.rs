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
    #[inline]
    pub fn raw(self, text: &str) -> &str {
        let cell = &text[self.start..self.end];
        match cell.as_bytes() {
            [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
            _ => cell.trim_matches(|c: char| c.is_whitespace() || c == '\0' || c == '\u{feff}'),
        }
    }

    #[inline]
    pub fn text(self, text: &str) -> Cow<'_, str> {
        let raw = self.raw(text);
        if self.quoted && raw.contains('"') { Cow::Owned(raw.replace("\"\"", "\"")) } else { Cow::Borrowed(raw) }
    }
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
    let mut inner_lines = 0;
    loop {
        let mut cell = None;
        if dialect.quoting && matches!(text.get(at), Some(b'"' | b' ')) {
            match quoted(text, at, dialect.delimiter) {
                Quoted::Closed(inside, end) => {
                    inner_lines += crate::blocks::count_lines(&text[inside.start..inside.end]);
                    cell = Some((inside, end));
                }
                Quoted::Open if !is_last || !text[at..].contains(&b'\n') => return Split::Open,
                Quoted::Open | Quoted::No => {}
            }
        }
        let (cell, end) = cell.unwrap_or_else(|| {
            let end = cell_end(text, at, dialect.delimiter);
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
    /// The cell, and the position of the delimiter or line end after it.
    Closed(Cell, usize),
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
    let mut from = opening + 1;
    while let Some(found) = memchr::memchr(b'"', &text[from..]) {
        let quote = from + found;
        if text.get(quote + 1) == Some(&b'"') {
            from = quote + 2;
            continue;
        }
        let end = skip_blanks(quote + 1);
        return match text.get(end) {
            Some(&byte) if byte != delimiter && byte != b'\n' => Quoted::No,
            _ => Quoted::Closed(Cell { start: opening + 1, end: quote, quoted: true }, end),
        };
    }
    Quoted::Open
}

/// The next delimiter or line end. Most cells are too short to repay a call to `memchr`, so this looks at
/// eight bytes at a time.
#[inline]
fn cell_end(text: &[u8], mut at: usize, delimiter: u8) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit set marks the first byte of `word` that equals `byte`.
    let equal = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    while let Some(chunk) = text[at..].first_chunk::<8>() {
        let word = u64::from_le_bytes(*chunk);
        let found = equal(word, delimiter) | equal(word, b'\n');
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + text[at..].iter().take_while(|&&byte| byte != delimiter && byte != b'\n').count()
}
