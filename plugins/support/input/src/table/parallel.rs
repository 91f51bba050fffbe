//! Reading a large table on several threads.
//!
//! Blocks are cut at line ends and parsed on the guess that each starts a row. Results are taken in file order,
//! so a wrong guess (a line end inside quotes) shows in the block before; the block is then parsed again,
//! joined to the row's start. The rows are therefore exactly those that reading one by one gives.

use std::sync::{Mutex, PoisonError};

use wmk_plugin_api::Result;

use super::{Rows, Table};
use crate::{Losses, parallel};

/// The threads take turns to read the file, which leaves no room for more.
const MAX_THREADS: usize = 4;

impl Table {
    /// Calls `parse` on stretches of rows, on several threads, and `take` on this thread with its results, in file order.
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
        let shared = Mutex::new(self);
        let table = || shared.lock().unwrap_or_else(PoisonError::into_inner);
        let blocks = std::iter::from_fn(|| table().next_rows().transpose());
        let work = |rows: Result<Rows>| rows.map(|mut rows| (parse(&mut rows), rows));
        parallel::in_order(
            blocks,
            MAX_THREADS,
            |_| work,
            |result| {
                let (guessed, rows) = result?;
                let parsed = table().hand_in(rows, guessed, parse)?;
                take(parsed)
            },
        )?;
        Ok(shared.into_inner().unwrap_or_else(PoisonError::into_inner).finish())
    }

    fn next_rows(&mut self) -> Result<Option<Rows>> {
        Ok(self.blocks.next()?.map(|block| self.rows_of(block)))
    }

    /// Returns what the rows hold, which is `guessed` unless they start inside a row.
    fn hand_in<T>(&mut self, rows: Rows, guessed: T, parse: impl Fn(&mut Rows) -> T) -> Result<T> {
        if self.rows.unfinished().is_some() {
            self.continue_with(rows.block)?;
            return Ok(parse(&mut self.rows));
        }
        self.replace_rows(rows);
        Ok(guessed)
    }
}
