//! Reading a large table on several threads.
//!
//! Blocks are cut at line ends and parsed on the guess that each starts a row. Results are taken in file order,
//! so a wrong guess (a line end inside quotes) shows in the block before; the block is then parsed again,
//! joined to the row's start. The rows are therefore exactly those that reading one by one gives.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use wmk_plugin_api::{Error, Result};

use super::{Rows, Table};
use crate::Losses;

/// One thread reads the file and takes the results, and cannot feed more than this.
const MAX_THREADS: usize = 4;

struct Worker<T> {
    jobs: Sender<Rows>,
    results: Receiver<(Rows, T)>,
}

impl Table {
    /// Calls `parse` on stretches of rows, on several threads, and `take` on its results in file order.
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
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        thread::scope(|scope| {
            let spawn = |_| {
                let ((jobs, inbox), (outbox, results)) = (channel::<Rows>(), channel());
                let parse = &parse;
                scope.spawn(move || {
                    inbox.into_iter().try_for_each(|mut rows| {
                        let parsed = parse(&mut rows);
                        outbox.send((rows, parsed)).ok()
                    })
                });
                Worker { jobs, results }
            };
            let workers: Vec<Worker<T>> = (0..threads).map(spawn).collect();
            let stopped = || Error::broken("a thread that reads the table stopped");
            let (mut turns, mut waiting) = (workers.iter().cycle(), VecDeque::new());
            loop {
                while waiting.len() < 3 * threads
                    && let Some(block) = self.blocks.next()?
                    && let Some(worker) = turns.next()
                {
                    worker.jobs.send(self.rows_of(block)).map_err(|_| stopped())?;
                    waiting.push_back(worker);
                }
                let Some(worker) = waiting.pop_front() else { return Ok(self.finish()) };
                let (rows, parsed) = worker.results.recv().map_err(|_| stopped())?;
                if self.rows.unfinished().is_some() {
                    self.continue_with(rows.block)?;
                    take(parse(&mut self.rows))?;
                } else {
                    self.replace_rows(rows);
                    take(parsed)?;
                }
            }
        })
    }
}
