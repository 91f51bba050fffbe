//! Splitting one row into cells.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x64};

use super::cell::{Cell, Dialect, Quoted, quoted, without_outer_quotes};
use crate::masks::{between_pairs, mark};

/// The bytes that are searched in one step.
const CHUNK: usize = 64;

pub(super) enum Split {
    /// The row's line end is at `end`, and it holds this many more inside quotes.
    Row { end: usize, inner_lines: u64 },
    /// The file ends with this row, and with no line end.
    Unterminated,
    /// The text ends inside quotes.
    Open,
}

/// For [`Splitter::split`]: no text follows.
pub(super) const IS_LAST: bool = true;

/// A row's cells.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    pub text: &'a str,
    /// Where each starts, and where one more would. A block is never near 4 GiB.
    starts: &'a [u32],
    dialect: &'a Dialect,
}

impl<'a> Cells<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.starts.len() - 1
    }

    /// Where the cells of these columns lie in the text, if the row has them all.
    #[inline(always)]
    pub fn place(self, columns: Range<usize>) -> Option<Range<usize>> {
        Some(*self.starts.get(columns.start)? as usize..*self.starts.get(columns.end)? as usize - 1)
    }

    #[inline(always)]
    pub fn get(self, column: usize) -> Option<Cell<'a>> {
        (column < self.len()).then(|| self.at(column))
    }

    /// Most rows do, which spares them the slower tests for blank rows, headers and totals.
    #[inline]
    pub fn starts_with_digit(self) -> bool {
        self.text.as_bytes().get(self.starts[0] as usize).is_some_and(u8::is_ascii_digit)
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Cell<'a>> + ExactSizeIterator {
        (0..self.len()).map(move |column| self.at(column))
    }

    #[inline(always)]
    fn at(self, column: usize) -> Cell<'a> {
        let whole = &self.text[self.starts[column] as usize..self.starts[column + 1] as usize - 1];
        Cell { whole, column, dialect: self.dialect }
    }
}

/// Splits rows, and holds the last one's cells.
pub(super) struct Splitter {
    pub dialect: Dialect,
    /// Cells beyond these are dropped.
    most: usize,
    /// As in [`Cells`], and then room for a chunk's worth more.
    starts: Vec<u32>,
    count: usize,
    level: Level,
}

impl Splitter {
    pub fn new(dialect: Dialect, most: usize) -> Self {
        Self { dialect, most, starts: vec![0; 1 + most + CHUNK], count: 0, level: Level::new() }
    }

    /// `text` is that of the last split.
    #[inline]
    pub fn cells<'a>(&'a self, text: &'a str) -> Cells<'a> {
        Cells { text, starts: &self.starts[..=self.count], dialect: &self.dialect }
    }

    /// Splits the row that starts at `at`.
    #[inline]
    pub fn split(&mut self, text: &[u8], at: usize, is_last: bool) -> Split {
        self.starts[0] = at as u32;
        match dispatch!(self.level, simd => self.split_regular(simd, text, at)) {
            Some(end) => Split::Row { end, inner_lines: 0 },
            None => self.split_any(text, at, is_last),
        }
    }

    fn split_any(&mut self, text: &[u8], mut at: usize, is_last: bool) -> Split {
        let Dialect { delimiter, quoting, .. } = self.dialect;
        self.count = 0;
        let mut inner_lines = 0;
        loop {
            let end = match if quoting { quoted(text, at, delimiter) } else { Quoted::No } {
                Quoted::Closed { end, lines, .. } => {
                    inner_lines += lines;
                    end
                }
                Quoted::Open if !is_last || !text[at..].contains(&b'\n') => return Split::Open,
                Quoted::Open | Quoted::No => {
                    memchr::memchr2(delimiter, b'\n', &text[at..]).map_or(text.len(), |found| at + found)
                }
            };
            if self.count < self.most {
                self.count += 1;
                self.starts[self.count] = end as u32 + 1;
            }
            match text.get(end) {
                Some(b'\n') => return Split::Row { end, inner_lines },
                Some(_) => at = end + 1,
                None => return Split::Unterminated,
            }
        }
    }

    /// Splits a row whose quotes all stand where the CSV standard has them, and returns where its line ends. `None` for
    /// any other row, and near the end of the text.
    #[inline(always)]
    fn split_regular<S: Simd>(&mut self, simd: S, text: &[u8], mut from: usize) -> Option<usize> {
        // What the chunk before ended in: a bit, or all bits for `was_inside`.
        let (mut was_inside, mut was_edge, mut was_closing) = (0, 1, 0);
        let mut count = 0;
        while count < self.most {
            let chunk = u8x64::load_array_ref(simd, text.get(from..)?.first_chunk()?);
            let line_ends = mark(chunk, b'\n');
            let in_row = line_ends ^ line_ends.wrapping_sub(1);
            let quotes = if self.dialect.quoting { mark(chunk, b'"') & in_row } else { 0 };
            let inside = between_pairs(quotes) ^ was_inside;
            let ends = (mark(chunk, self.dialect.delimiter) | line_ends) & in_row & !inside;
            let closing = quotes & !inside;
            let edges = ends | quotes;
            let opens_late = quotes & inside & !(edges << 1 | was_edge);
            let closes_early = (closing << 1 | was_closing) & !edges;
            if opens_late | closes_early | line_ends & in_row & inside != 0 {
                return None;
            }
            write_places(simd, ends, from as u32 + 1, self.starts[count + 1..].first_chunk_mut()?);
            count += ends.count_ones() as usize;
            if line_ends != 0 {
                self.count = count.min(self.most);
                return Some(from + line_ends.trailing_zeros() as usize);
            }
            was_inside = 0_u64.wrapping_sub(inside >> 63);
            was_edge = edges >> 63;
            was_closing = closing >> 63;
            from += CHUNK;
        }
        None
    }

    /// Mends the cell of the unescaped column, if it was split because the quotes inside it aren't doubled. It takes as
    /// many cells as the row has beyond `width`.
    #[inline]
    pub fn rejoin(&mut self, text: &str, width: usize) {
        let Some(column) = self.dialect.unescaped else { return };
        let cells = self.cells(text);
        let extra = cells.iter().skip(width).rposition(|cell| !cell.raw().is_empty()).map_or(0, |last| last + 1);
        let joined = cells.place(column..column.saturating_add(extra + 1));
        if joined.and_then(|place| without_outer_quotes(&text[place])).is_some() {
            self.starts.copy_within(column + extra + 1..=self.count, column + 1);
            self.count -= extra;
        }
    }
}

/// Starts `places` with `base` plus the position of each set bit, and may spoil the rest. A loop over the bits would end
/// at another count each time, which the processor can't predict.
#[inline(always)]
fn write_places<S: Simd>(simd: S, bits: u64, base: u32, places: &mut [u32; CHUNK]) {
    let positions = u8x64::load_array(simd, std::array::from_fn(|position| position as u8));
    let (first_half, second_half) = positions.compress(mask8x64::from_bitmask(simd, bits)).widen();
    for (half, places) in [first_half, second_half].into_iter().zip(places.as_chunks_mut::<32>().0) {
        let (first, second) = half.widen();
        (first + base).store_slice(&mut places[..16]);
        (second + base).store_slice(&mut places[16..]);
        if bits.count_ones() <= 32 {
            break;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What this processor has, and what every processor of its kind has.
    fn levels() -> [Level; 2] {
        [Level::new(), Level::baseline()]
    }

    #[test]
    fn the_quick_split_agrees_with_the_general_one_wherever_it_answers() {
        let pieces = [",", ",", ",", "12.5", "name", ",\"a,b\",", ",\"\"\"x\"\"\",", ",\"\",", "\"", " ", "\r", "\n"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut answered = 0;
        for level in levels().into_iter().cycle().take(20_000) {
            let usual = |random: &mut fastrand::Rng| if random.u8(..) < 16 { pieces.len() } else { 8 };
            let piece = |_| {
                let among = usual(&mut random);
                pieces[random.usize(..among)]
            };
            let text = String::from_iter((0..120).map(piece));
            let [mut quick, mut general] = [(); 2].map(|()| Splitter::new(Dialect::new(b','), 1000));
            let Some(end) = dispatch!(level, simd => quick.split_regular(simd, text.as_bytes(), 0)) else { continue };
            let split = general.split_any(text.as_bytes(), 0, IS_LAST);
            assert!(matches!(split, Split::Row { end: found, inner_lines: 0 } if found == end), "{text}");
            assert_eq!(quick.cells(&text).starts, general.cells(&text).starts, "{text}");
            answered += 1;
        }
        assert!(answered > 1000, "{answered}");
    }

    #[test]
    fn a_row_without_quoting_splits_as_a_plain_search_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for (length, level) in (0..600).flat_map(|length| levels().map(|level| (length, level))) {
            let rarity = random.usize(5..200);
            let most = random.usize(1..100);
            let byte = |_| *b",,,\"".get(random.usize(..rarity)).unwrap_or(&random.u8(..128));
            let text = String::from_iter((0..length).map(byte).map(char::from));
            let mut splitter =
                Splitter { level, ..Splitter::new(Dialect { quoting: false, ..Dialect::new(b',') }, most) };
            splitter.split(text.as_bytes(), 0, IS_LAST);
            let expected = text.split('\n').next().unwrap().split(',').take(most);
            assert!(splitter.cells(&text).iter().map(|cell| cell.whole).eq(expected), "{length}");
        }
    }
}
