//! The text of one cell. Its quotes and blanks are looked at only if something reads it.
//!
//! A quote opens a cell only at its start, and only if the matching quote ends the cell. Any other quote is
//! text, so that a name written without escaping spoils no row but its own.

use std::borrow::Cow;
use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quoting: bool,
    /// The column whose cells may hold quotes that aren't doubled.
    pub unescaped: Option<usize>,
}

impl Dialect {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, quoting: true, unescaped: None }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    /// All that lies between its delimiters.
    pub whole: &'a str,
    pub column: usize,
    pub dialect: &'a Dialect,
}

impl<'a> Cell<'a> {
    /// The text without the quotes and white space around it; quotes inside are still doubled.
    #[inline(always)]
    pub fn raw(self) -> &'a str {
        if self.is_bare() { self.whole } else { trim(self.in_quotes().unwrap_or_else(|| self.as_written())) }
    }

    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        if self.is_bare() {
            return self.whole.into();
        }
        match self.in_quotes().map(trim) {
            Some(inside) if inside.contains('"') => inside.replace("\"\"", "\"").into(),
            Some(inside) => inside.into(),
            None => trim(self.as_written()).into(),
        }
    }

    /// Whether it has nothing around its text, as most have.
    #[inline(always)]
    fn is_bare(self) -> bool {
        matches!(self.whole.as_bytes(), [b'#'..=b'~'] | [b'#'..=b'~', .., b'!'..=b'~'])
    }

    fn in_quotes(self) -> Option<&'a str> {
        match quoted(self.whole.as_bytes(), 0, self.dialect.delimiter) {
            Quoted::Closed { inside, end, .. } if self.dialect.quoting && end == self.whole.len() => {
                Some(&self.whole[inside])
            }
            _ => None,
        }
    }

    fn as_written(self) -> &'a str {
        let may_be_wrapped = self.dialect.unescaped == Some(self.column);
        may_be_wrapped.then(|| without_outer_quotes(self.whole)).flatten().unwrap_or(self.whole)
    }
}

pub(super) fn without_outer_quotes(text: &str) -> Option<&str> {
    text.trim_ascii().strip_prefix('"')?.strip_suffix('"')
}

#[inline(never)]
fn trim(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\0' || c == '\u{feff}')
}

pub(super) enum Quoted {
    /// `end` is the delimiter or line end after the cell, and `lines` counts the line ends inside it.
    Closed {
        inside: Range<usize>,
        end: usize,
        lines: u64,
    },
    Open,
    No,
}

/// Reads the cell at `at` as one in quotes.
pub(super) fn quoted(text: &[u8], at: usize, delimiter: u8) -> Quoted {
    if !matches!(text.get(at), Some(b'"' | b' ')) {
        return Quoted::No;
    }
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
                let (inside, end) = (opening + 1..at, skip_blanks(at + 1));
                let ends_cell = text.get(end).is_none_or(|&byte| byte == delimiter || byte == b'\n');
                return if ends_cell { Quoted::Closed { inside, end, lines } } else { Quoted::No };
            }
        }
    }
}
