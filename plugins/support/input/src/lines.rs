//! Text line by line.

use std::borrow::Cow;
use std::path::Path;

use wmk_plugin_api::Result;

use crate::blocks::{BLOCK_BYTES, Block, Blocks};
use crate::{Losses, Source};

/// Reads lines that end in LF, CRLF or CR.
pub struct Lines {
    blocks: Blocks,
    block: Block,
    at: usize,
    number: u64,
}

/// One line, without its line end.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Line<'a> {
    /// The text as it stands in the file.
    pub text: &'a str,
    /// Counted from 1.
    pub number: u64,
    /// The file ends here with no line end, so the line may have been cut short.
    pub unterminated: bool,
}

impl<'a> Line<'a> {
    /// The text without terminal escapes.
    pub fn plain(&self) -> Cow<'a, str> {
        strip_ansi(self.text)
    }
}

impl Lines {
    /// Opens a file.
    pub fn open(path: &Path) -> Result<Self> {
        Source::open(path).map(Self::new)
    }

    /// Reads an open source.
    pub fn new(source: Source) -> Self {
        Self { blocks: Blocks::new(source, BLOCK_BYTES), block: Block::default(), at: 0, number: 0 }
    }

    /// Replaces bytes that aren't UTF-8, for the output of a program that cuts names inside a character.
    pub fn lossy(mut self) -> Self {
        self.blocks.is_lossy = true;
        self
    }

    /// The next line, or `None` at the end.
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        while self.at == self.block.text.len() {
            let Some(block) = self.blocks.next()? else { return Ok(None) };
            self.blocks.recycle(std::mem::replace(&mut self.block, block));
            self.at = 0;
        }
        let rest = &self.block.text[self.at..];
        let end = memchr::memchr(b'\n', rest.as_bytes());
        self.at += end.map_or(rest.len(), |end| end + 1);
        self.number += 1;
        let text = end.map_or(rest, |end| rest[..end].trim_end_matches('\r'));
        Ok(Some(Line { text, number: self.number, unterminated: end.is_none() }))
    }

    /// A tally for this file, which already says whether a gzip file was cut off. Ask once the lines are read.
    pub fn losses(&self) -> Losses {
        let mut losses = Losses::new(self.blocks.source.path());
        if self.blocks.source.is_cut() {
            losses.cut_at(self.number);
        }
        losses
    }
}

/// Removes a terminal's colour, cursor and title escapes.
pub fn strip_ansi(text: &str) -> Cow<'_, str> {
    if text.contains('\x1b') { anstream::adapter::strip_str(text).to_string().into() } else { text.into() }
}
