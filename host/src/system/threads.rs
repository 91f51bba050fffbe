//! Work on several threads.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Calls `work` on each item, each in a thread of its own, and gives the results in order.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(join).collect()
    })
}

/// Waits for a thread's result. If it panicked, so does this one.
pub fn join<R>(thread: std::thread::ScopedJoinHandle<R>) -> R {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// As [`map`], with one thread for each `lane`, which takes its items in order.
pub fn map_in_lanes<T: Send, L: Ord, R: Send>(
    items: Vec<T>,
    lane: impl Fn(&T) -> L,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let mut lanes = BTreeMap::<L, Vec<(usize, T)>>::new();
    for (index, item) in items.into_iter().enumerate() {
        lanes.entry(lane(&item)).or_default().push((index, item));
    }
    let run = |lane: Vec<(usize, T)>| Vec::from_iter(lane.into_iter().map(|(index, item)| (index, work(item))));
    let results: BTreeMap<usize, R> = std::thread::scope(|scope| {
        let mut lanes = lanes.into_values();
        let own = lanes.next().unwrap_or_default();
        let others: Vec<_> = lanes.map(|lane| scope.spawn(|| run(lane))).collect();
        run(own).into_iter().chain(others.into_iter().flat_map(join)).collect()
    });
    results.into_values().collect()
}

/// Drops what is slow to drop on another thread, which a process that is about to end needn't wait for.
pub fn drop_aside(value: impl Send + 'static) {
    // If no thread can be started, the value is dropped here.
    _ = std::thread::Builder::new().spawn(|| drop(value));
}

/// A thread that panicked has said so, and what it guarded is still the best that there is.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
