//! Counters, whichever form they came in: a block of rows for each infer request.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use wmk_input::Losses;
use wmk_plugin_api::{Error, Result};

use super::summary::Summary;
use crate::files::nothing_in;
use crate::layer::Layer;

/// Every form prints whole microseconds, and an average of them is rounded again.
const ROUNDING_NS: u64 = 1_000;

/// In order of how much they hold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Report,
    Sorted,
    ExecGraph,
    Console,
}

#[derive(Clone)]
pub struct LayerTimes {
    pub layer: Layer,
    pub real_ns: u64,
    pub cpu_ns: Option<u64>,
}

pub struct Counters {
    pub path: PathBuf,
    pub form: Form,
    /// Each layer's mean over the requests that ran.
    pub rows: Vec<LayerTimes>,
    /// For telling whether two files hold the same run: the sorted times of each request, then of the mean.
    pub fingerprints: Vec<Vec<u64>>,
    /// What the same file says about the run.
    pub summary: Option<Summary>,
    pub losses: Losses,
}

impl Counters {
    pub fn new(path: &Path, form: Form, mut blocks: Vec<Vec<LayerTimes>>, losses: Losses) -> Result<Self> {
        if blocks.iter().all(Vec::is_empty) {
            return Err(nothing_in(path, "layers", &losses));
        }
        blocks.retain(|block| block.iter().any(|row| row.real_ns > 0));
        if blocks.is_empty() && losses.cause().is_some() {
            return Err(nothing_in(path, "layer times", &losses));
        } else if blocks.is_empty() {
            return Err(Error::empty(format!(
                "{}: the counters are all zero, so profiling was off when the model was compiled\nRun benchmark_app \
                 with `-report_type detailed_counters` on the model itself, not on a compiled blob.",
                path.display()
            )));
        }
        let rows = mean(&blocks);
        let fingerprints = blocks.iter().chain([&rows]).map(|block| fingerprint(block)).collect();
        Ok(Self { path: path.to_owned(), form, rows, fingerprints, summary: None, losses })
    }

    /// Whether these are the figures of `other` again. Names can't tell, since a console cuts them.
    pub fn repeats(&self, other: &Self) -> bool {
        let are_equal = |a: &Vec<u64>, b: &Vec<u64>| {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.abs_diff(*b) <= ROUNDING_NS)
        };
        let last_two = &self.fingerprints[self.fingerprints.len().saturating_sub(2)..];
        last_two.iter().any(|own| other.fingerprints.iter().any(|theirs| are_equal(own, theirs)))
    }
}

/// Without the shortest times, which rounding may turn to zero in one form only.
fn fingerprint(block: &[LayerTimes]) -> Vec<u64> {
    let mut times: Vec<_> = block.iter().map(|row| row.real_ns).filter(|&time| time >= ROUNDING_NS).collect();
    times.sort_unstable();
    times.split_off(times.len().saturating_sub(64))
}

/// Rows of different requests are the same layer if name, type and the number of equal rows above them agree.
fn mean(blocks: &[Vec<LayerTimes>]) -> Vec<LayerTimes> {
    let mut places = HashMap::new();
    let mut sums = Vec::<(LayerTimes, u64)>::new();
    for block in blocks {
        let mut repeats = HashMap::new();
        for row in block {
            let name = (&row.layer.name, &row.layer.node_type);
            let repeat = *repeats.entry(name).and_modify(|count| *count += 1).or_insert(0usize);
            let place = *places.entry((name, repeat)).or_insert(sums.len());
            match sums.get_mut(place) {
                Some((sum, count)) => {
                    sum.real_ns = sum.real_ns.saturating_add(row.real_ns);
                    sum.cpu_ns = sum.cpu_ns.zip(row.cpu_ns).map(|(a, b)| a.saturating_add(b));
                    *count += 1;
                }
                None => sums.push((row.clone(), 1)),
            }
        }
    }
    let divide = |(sum, count): (LayerTimes, u64)| LayerTimes {
        real_ns: sum.real_ns / count,
        cpu_ns: sum.cpu_ns.map(|ns| ns / count),
        ..sum
    };
    sums.into_iter().map(divide).collect()
}
