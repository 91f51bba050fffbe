//! Reading a large table on several threads.
//!
//! Blocks are cut at line ends and parsed on the guess that each starts a row. Results are taken in file order,
//! so a wrong guess (a line end inside quotes) shows in the block before; the block is then parsed again,
//! joined to the row's start. The rows are therefore exactly those that reading one by one gives.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use wmk_plugin_api::{Error, Result};

use super::{Rows, Table};
use crate::Losses;

/// The threads take turns to read the file and to hand in results, which leaves no room for more.
const MAX_THREADS: usize = 4;

/// What the threads take turns at.
struct Shared<F> {
    table: Table,
    take: F,
    /// Closes once the block that was read last has been handed in.
    latest: Receiver<()>,
    failure: Option<Error>,
}

impl Table {
    /// Calls `parse` on stretches of rows, on several threads, and `take` on its results in file order.
    ///
    /// `parse` must have no effect but its result, since a stretch can be parsed twice.
    pub fn read_in_parallel<T>(
        mut self,
        parse: impl Fn(&mut Rows) -> T + Sync,
        mut take: impl FnMut(T) -> Result<()> + Send,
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
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let shared = Mutex::new(Shared { table: self, take, latest: channel().1, failure: None });
        thread::scope(|scope| {
            (1..threads).for_each(|_| _ = scope.spawn(|| work(&shared, &parse)));
            work(&shared, &parse);
        });
        let Shared { table, failure, .. } = shared.into_inner().unwrap_or_else(PoisonError::into_inner);
        failure.map_or_else(|| Ok(table.finish()), Err)
    }
}

/// Each thread parses the blocks that it has read itself, while they are in its own cache.
fn work<T>(shared: &Mutex<Shared<impl FnMut(T) -> Result<()>>>, parse: &impl Fn(&mut Rows) -> T) {
    loop {
        let (_open_until_handed_in, own) = channel();
        let mut reading = lock(shared);
        let Some(mut rows) = reading.attempt(Shared::next_rows).flatten() else { return };
        let earlier = std::mem::replace(&mut reading.latest, own);
        drop(reading);
        let parsed = parse(&mut rows);
        _ = earlier.recv();
        lock(shared).attempt(|shared| shared.hand_in(rows, parsed, parse));
    }
}

/// A panic is passed on when the threads are joined.
fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<F> Shared<F> {
    /// Does nothing after the first failure.
    fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        if self.failure.is_some() {
            return None;
        }
        step(self).map_err(|error| self.failure = Some(error)).ok()
    }

    fn next_rows(&mut self) -> Result<Option<Rows>> {
        Ok(self.table.blocks.next()?.map(|block| self.table.rows_of(block)))
    }

    fn hand_in<T>(&mut self, rows: Rows, parsed: T, parse: impl Fn(&mut Rows) -> T) -> Result<()>
    where
        F: FnMut(T) -> Result<()>,
    {
        if self.table.rows.unfinished().is_some() {
            self.table.continue_with(rows.block)?;
            return (self.take)(parse(&mut self.table.rows));
        }
        self.table.replace_rows(rows);
        (self.take)(parsed)
    }
}
