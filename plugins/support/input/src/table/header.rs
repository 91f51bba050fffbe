//! Finding the header: the first row, under any delimiter, that names all the required columns.
//!
//! Titles, log lines and Excel's `sep=;` line are simply rows that don't.

use super::cell::Dialect;
use super::cells::{IS_LAST, Split, Splitter};
use crate::limits::{HEAD_BYTES, MAX_COLUMNS};
use crate::strip_ansi;

pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";

/// What each ASCII byte becomes in a [`key`], or 0 if it is left out.
static IN_KEY: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0_u8);
    while byte.is_ascii() {
        if byte.is_ascii_alphanumeric() || byte == b'%' {
            table[byte as usize] = byte.to_ascii_lowercase();
        }
        byte += 1;
    }
    table
};

pub(super) struct Header {
    pub names: Vec<String>,
    pub delimiter: u8,
    /// Where the first row below it starts.
    pub end: usize,
}

/// A column's name reduced to what identifies it: `Start_Time (us)` and `start time(µs)` are one name.
pub(crate) fn key(name: &str) -> String {
    let kept = strip_ansi(name);
    if kept.is_ascii() {
        // A probe reduces the whole head of each file, where a branch for each byte would be mispredicted.
        let (mut key, mut length) = (vec![0; kept.len()], 0);
        for byte in kept.bytes() {
            key[length] = IN_KEY[usize::from(byte)];
            length += usize::from(key[length] != 0);
        }
        key.truncate(length);
        return String::from_utf8(key).unwrap_or_default();
    }
    let kept = kept.chars().filter(|&c| c.is_alphanumeric() || c == '%');
    kept.map(|c| if matches!(c, '\u{b5}' | '\u{3bc}') { 'u' } else { c }).flat_map(char::to_lowercase).collect()
}

/// The header, or else the first names of the columns that the closest row lacks.
pub(super) fn find<'a>(text: &str, required: &[&[&'a str]]) -> Result<Header, Vec<&'a str>> {
    let wanted: Vec<Vec<String>> = required.iter().map(|names| names.iter().map(|name| key(name)).collect()).collect();
    let mut closest: Vec<usize> = (0..required.len()).collect();
    let mut at = 0;
    for line in text.split_inclusive('\n') {
        if at >= HEAD_BYTES {
            break;
        }
        let line_key = key(line);
        let candidate = wanted.is_empty() || wanted.iter().flatten().any(|name| line_key.contains(name));
        let delimiters = DELIMITERS.into_iter().filter(|d| candidate && line.as_bytes().contains(d));
        for delimiter in delimiters {
            let mut splitter = Splitter::new(Dialect::new(delimiter), MAX_COLUMNS + 1);
            let end = match splitter.split(text.as_bytes(), at, IS_LAST) {
                Split::Row { end, .. } => end + 1,
                Split::Unterminated => text.len(),
                Split::Open => continue,
            };
            let cells = splitter.cells(text);
            let keys: Vec<String> = cells.iter().map(|cell| key(cell.raw())).collect();
            let lacks = |&column: &usize| !wanted[column].iter().any(|name| keys.contains(name));
            let missing: Vec<usize> = (0..wanted.len()).filter(lacks).collect();
            if missing.is_empty() {
                let names = cells.iter().map(|cell| cell.text().into_owned()).collect();
                return Ok(Header { names, delimiter, end });
            }
            if missing.len() < closest.len() {
                closest = missing;
            }
        }
        at += line.len();
    }
    Err(closest.into_iter().filter_map(|column| required[column].first().copied()).collect())
}
