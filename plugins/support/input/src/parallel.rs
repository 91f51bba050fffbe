//! Work on the pieces of a file, on several threads.

use std::sync::mpsc::{Receiver, channel, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread;

/// How many results a helper may have waiting, before it waits itself.
const MOST_WAITING: usize = 2;

/// Does `jobs` on every core, or on `most_threads`, and calls `take` on this thread with the results, in the jobs'
/// order. It stops at the first error.
///
/// `new_worker` is called on each thread with that one's number, and the worker keeps its state from job to job. It
/// fetches its own jobs, so a block that `jobs` reads is still in that core's cache.
pub fn in_order<J, T: Send, E, W: FnMut(J) -> T>(
    jobs: impl Iterator<Item = J> + Send,
    most_threads: usize,
    new_worker: impl Fn(usize) -> W + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(most_threads);
    // The number of the thread that took each job, in the jobs' order. This thread is 0.
    let (note_turn, turns) = channel();
    let jobs = Mutex::new(jobs.fuse());
    let next_job = |thread: usize| {
        let mut jobs = jobs.lock().unwrap_or_else(PoisonError::into_inner);
        jobs.next().inspect(|_| _ = note_turn.send(thread))
    };
    let (next_job, new_worker) = (&next_job, &new_worker);
    thread::scope(|scope| {
        let start_helper = |thread| {
            let (hand_in, results) = sync_channel(MOST_WAITING);
            let own_jobs = std::iter::from_fn(move || next_job(thread));
            scope.spawn(move || own_jobs.map(new_worker(thread)).try_for_each(|result| hand_in.send(result).ok()));
            results
        };
        let helpers: Vec<Receiver<T>> = (1..threads).map(start_helper).collect();
        let mut work = new_worker(0);
        loop {
            let own = next_job(0).map(&mut work);
            // The helpers' results that come before this thread's own.
            for thread in turns.try_iter().take_while(|&thread| thread != 0) {
                // A helper leaves a job undone only if it has panicked, which the scope passes on.
                let Ok(result) = helpers[thread - 1].recv() else { return Ok(()) };
                take(result)?;
            }
            let Some(own) = own else { return Ok(()) };
            take(own)?;
        }
    })
}
