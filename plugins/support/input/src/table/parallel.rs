//! Reading a large table on several threads.
//!
//! Blocks are cut at line ends and parsed on the guess that each starts a row. Results are taken in file order,
//! so a wrong guess (a line end inside quotes) shows in the block before; the block is then parsed again,
//! joined to the row's start. The rows are therefore exactly those that reading one by one gives.

use std::sync::Arc;
use std::sync::mpsc::channel;

use wmk_plugin_api::Result;

use super::{Rows, Table};
use crate::blocks::Block;
use crate::{Losses, parallel};

/// The threads take turns to read the file, which leaves no room for more.
const MAX_THREADS: usize = 4;

impl Table {
    /// Calls `parse` on stretches of rows, on several threads, and `take` on this thread with the results in order.
    ///
    /// `parse` must have no effect but its result, since a stretch can be parsed twice.
    pub fn read_in_parallel<T: Send>(
        mut self,
        parse: impl Fn(&mut Rows) -> T + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<Losses> {
        let parse = |rows: &mut Rows| {
            let parsed = parse(rows);
            while rows.advance() {}
            parsed
        };
        take(parse(&mut self.rows))?;
        if self.rows.block.is_last {
            return Ok(self.finish());
        }
        let Self { blocks, rows, losses, .. } = &mut self;
        let path = blocks.source.path().to_owned();
        let layout = Arc::clone(&rows.layout);
        let dialect = rows.splitter.dialect;
        let (give_back, given_back) = channel();
        let jobs = std::iter::from_fn(move || {
            given_back.try_iter().for_each(|block| blocks.recycle(block));
            blocks.next().transpose()
        });
        let guess = |block: Result<Block>| -> Result<(T, Rows)> {
            let mut rows = Rows::new(Arc::clone(&layout), dialect, block?);
            Ok((parse(&mut rows), rows))
        };
        let hand_in = |guessed: Result<(T, Rows)>| {
            let (mut parsed, mut next) = guessed?;
            if !rows.unfinished().is_empty() {
                next = rows.next_rows(next.block, &path)?;
                parsed = parse(&mut next);
            }
            _ = give_back.send(rows.replace(next, losses));
            take(parsed)
        };
        parallel::in_order(jobs, MAX_THREADS, |_| guess, hand_in)?;
        Ok(self.finish())
    }
}
