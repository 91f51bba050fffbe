//! A view that slides over a stream, small enough to stay in the processor's cache.

use std::io::{ErrorKind, Read};

use wmk_input::Source;
use wmk_plugin_api::Result;

const WINDOW_BYTES: usize = 128 << 10;

pub struct Window {
    source: Source,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Where in the stream the buffer starts.
    base: u64,
}

impl Window {
    pub fn new(source: Source) -> Self {
        Self { source, buffer: vec![0; WINDOW_BYTES], start: 0, end: 0, base: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.base + self.start as u64
    }

    /// The bytes ahead: `count` or more, unless the stream ends first.
    #[inline]
    pub fn at_least(&mut self, count: usize) -> Result<&[u8]> {
        if self.end - self.start < count {
            self.refill(count)?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    /// Moves past bytes that [`Window::at_least`] has shown.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.start += count;
    }

    /// Returns whether the stream had that many bytes.
    pub fn skip(&mut self, mut count: u64) -> Result<bool> {
        while count > 0 {
            let step = count.min(self.at_least(1)?.len() as u64);
            if step == 0 {
                return Ok(false);
            }
            self.advance(step as usize);
            count -= step;
        }
        Ok(true)
    }

    #[cold]
    fn refill(&mut self, count: usize) -> Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.base, self.start, self.end) = (self.offset(), 0, self.end - self.start);
        self.buffer.resize(self.buffer.len().max(count), 0);
        while self.end < count {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(read) => self.end += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(self.source.error(&error)),
            }
        }
        Ok(())
    }
}
