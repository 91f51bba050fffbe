//! How fast this machine's CPU reads main memory.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use crate::system::threads;

/// Several times the last-level cache of a laptop's or a desktop's CPU, so that the reads go to memory.
const BYTES: usize = 512 << 20;
/// A few cores saturate a memory bus.
const MOST_THREADS: usize = 16;
/// Other work only slows a pass, so the best of several stands.
const PASSES: usize = 8;

/// In GB/s, with all cores reading. It takes a few tenths of a second. None if the memory can't be had.
pub fn read_gb_per_s() -> Option<f64> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let share = BYTES / threads / 2 * 2;
    let mut memory = Vec::new();
    memory.try_reserve_exact(share * threads).ok()?;
    // Untouched pages would all be the system's one page of zeros.
    (0..share * threads / 4096).for_each(|_| memory.extend_from_slice(&[1_u8; 4096]));

    let parts: Vec<_> = memory.chunks(share).collect();
    let start = Barrier::new(parts.len());
    let read = |part: &&[u8]| -> [(Instant, Instant); PASSES] {
        let (first, second) = part.split_at(part.len() / 2);
        std::array::from_fn(|_| {
            start.wait();
            let began = Instant::now();
            // Comparing calls the C library's memcmp, which is vectorised in a debug build too.
            black_box(black_box(first) == black_box(second));
            (began, Instant::now())
        })
    };
    let passes = threads::map(&parts, read);
    let elapsed =
        |pass: usize| Some(passes.iter().map(|it| it[pass].1).max()? - passes.iter().map(|it| it[pass].0).min()?);
    let best = (0..PASSES).filter_map(elapsed).min().filter(|&best| best > Duration::ZERO)?;
    Some(memory.len() as f64 / best.as_nanos() as f64)
}
