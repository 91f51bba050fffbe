//! A view that slides over a stream. Copying a file from the system takes as long as decoding it, so another thread
//! reads ahead.

use std::io::{ErrorKind, Read};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::Scope;

use wmk_input::Source;
use wmk_plugin_api::Result;

const BLOCK_BYTES: usize = 512 << 10;
const BLOCKS_AHEAD: usize = 2;
/// Room before a block's bytes, for the unfinished item at the end of the block before.
const HEADROOM: usize = 4 << 10;

pub struct Window {
    blocks: Receiver<Result<Vec<u8>>>,
    used: Sender<Vec<u8>>,
    buffer: Vec<u8>,
    start: usize,
    /// Where in the stream the buffer ends.
    end_offset: u64,
}

impl Window {
    /// The thread ends with the stream, or once the window is dropped.
    pub fn new<'scope>(source: Source, scope: &'scope Scope<'scope, '_>) -> Self {
        let ((filled, blocks), (used, spare)) = (sync_channel(BLOCKS_AHEAD), channel());
        scope.spawn(move || read_ahead(source, &filled, &spare));
        Self { blocks, used, buffer: Vec::new(), start: 0, end_offset: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.end_offset - (self.buffer.len() - self.start) as u64
    }

    /// The bytes ahead: `count` or more, unless the stream ends first.
    #[inline]
    pub fn at_least(&mut self, count: usize) -> Result<&[u8]> {
        if self.buffer.len() - self.start < count {
            self.refill(count)?;
        }
        Ok(&self.buffer[self.start..])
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
        while self.buffer.len() - self.start < count {
            let Some(mut block) = self.blocks.recv().ok().transpose()? else { break };
            self.end_offset += (block.len() - HEADROOM) as u64;
            let left = &self.buffer[self.start..];
            self.start = HEADROOM.saturating_sub(left.len());
            block.splice(self.start..HEADROOM, left.iter().copied());
            _ = self.used.send(std::mem::replace(&mut self.buffer, block));
        }
        Ok(())
    }
}

fn read_ahead(mut source: Source, filled: &SyncSender<Result<Vec<u8>>>, spare: &Receiver<Vec<u8>>) {
    loop {
        let mut block = spare.try_recv().unwrap_or_default();
        block.resize(HEADROOM + BLOCK_BYTES, 0);
        match source.read(&mut block[HEADROOM..]) {
            Ok(0) => return,
            Ok(read) => block.truncate(HEADROOM + read),
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => return drop(filled.send(Err(source.error(&error)))),
        }
        if filled.send(Ok(block)).is_err() {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_size_come_whole_across_blocks() {
        let bytes: Vec<u8> = (0..6 * BLOCK_BYTES).map(|at| (at % 251) as u8).collect();
        for size in [104, HEADROOM + 1, 2 * BLOCK_BYTES - 3] {
            std::thread::scope(|scope| {
                let mut window = Window::new(Source::from_bytes("bundle", &bytes[..]).unwrap(), scope);
                for (index, piece) in bytes.chunks(size).enumerate() {
                    assert_eq!(window.offset(), (index * size) as u64);
                    assert!(window.at_least(size).unwrap().starts_with(piece));
                    window.advance(piece.len());
                }
                assert!(!window.skip(1).unwrap());
            });
        }
    }
}
