//! Reads sensors on a thread of their own, while something else happens.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use wmk_analysis::sustain::{Channel, Meter, Tally};
use wmk_plugin_api::SensorQuantity;

use crate::store::sensors::Probe;

/// Sensors that are due this near to each other share one waking of the thread.
const SLACK_S: f64 = 0.02;

pub struct Sampled {
    /// For each probe, a tally for each window up to the last in which it was read.
    pub tallies: Vec<Vec<Tally>>,
    pub reading_time: Duration,
}

/// Does `work`, which says which window it is in through its argument.
pub fn during<T>(probes: &mut [&mut Probe], work: impl FnOnce(&AtomicUsize) -> T) -> (T, Sampled) {
    let window = AtomicUsize::new(0);
    let mut sampler = Sampler::new(probes);
    // Before any work, a level says nothing of it. A temperature shows where the work starts from.
    sampler.read(0, |channel, _| channel.is_total() || channel.quantity == SensorQuantity::Temperature);
    let outcome = std::thread::scope(|scope| {
        let (is_working, stop) = channel();
        let (sampler, window) = (&mut sampler, &window);
        scope.spawn(move || sampler.follow(window, &stop));
        let outcome = work(window);
        drop(is_working);
        outcome
    });
    sampler.read(window.into_inner(), |channel, _| channel.is_total());
    (outcome, sampler.sampled)
}

struct Sampler<'a, 'b> {
    probes: &'a mut [&'b mut Probe],
    meters: Vec<Meter>,
    /// When each probe is next read, in seconds from the start.
    due: Vec<f64>,
    started: Instant,
    sampled: Sampled,
}

impl<'a, 'b> Sampler<'a, 'b> {
    fn new(probes: &'a mut [&'b mut Probe]) -> Self {
        Self {
            meters: probes.iter().map(|probe| Meter::new(&probe.channel)).collect(),
            due: probes.iter().map(|probe| probe.channel.interval_s).collect(),
            started: Instant::now(),
            sampled: Sampled { tallies: vec![Vec::new(); probes.len()], reading_time: Duration::ZERO },
            probes,
        }
    }

    fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// Until the sender of `stop` is dropped.
    fn follow(&mut self, window: &AtomicUsize, stop: &Receiver<()>) {
        while let Some(next) = self.due.iter().copied().reduce(f64::min) {
            let wait = Duration::from_secs_f64((next - self.seconds()).clamp(0.0, 3600.0));
            if stop.recv_timeout(wait) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            let now = self.seconds() + SLACK_S;
            self.read(window.load(Ordering::Relaxed), |_, due| due <= now);
            for (due, probe) in self.due.iter_mut().zip(&*self.probes).filter(|(due, _)| **due <= now) {
                // Readings that were missed are not made up for.
                *due = ((now / probe.channel.interval_s).floor() + 1.0) * probe.channel.interval_s;
            }
        }
    }

    fn read(&mut self, window: usize, is_wanted: impl Fn(&Channel, f64) -> bool) {
        let began = Instant::now();
        for index in 0..self.probes.len() {
            if is_wanted(&self.probes[index].channel, self.due[index]) {
                let value = (self.probes[index].read)();
                let seconds = self.seconds();
                let tallies = &mut self.sampled.tallies[index];
                tallies.resize(tallies.len().max(window + 1), Tally::default());
                tallies[window].add(&self.meters[index].read(seconds, value));
            }
        }
        self.sampled.reading_time += began.elapsed();
    }
}
