//! A matrix product that is far slower than one of nearly its size, as 4095 is beside 4096.

use wmk_plugin_api::MatMul;

use super::rates::{BLOCK, WORTHWHILE};
use super::scale::Scale;
use crate::codes;
use crate::report::{Advice, Group};
use crate::units::significant;

/// Products of like size and type, on one device, differ by far less than this.
const SLOWER: f64 = 2.0;
/// Two sizes are alike within this factor.
const ALIKE: f64 = 1.25;
/// One call may have been the first, or interrupted.
const FEWEST_CALLS: u64 = 2;

struct Product<'a> {
    group: &'a Group,
    matmul: &'a MatMul,
    gflops: f64,
    time: f64,
}

impl<'a> Product<'a> {
    fn of(group: &'a Group) -> Option<Self> {
        let matmul = group.matmul.as_ref().filter(|_| group.calls >= FEWEST_CALLS)?;
        Some(Self { group, matmul, gflops: group.gflops?, time: group.time_ns.as_ref()?.per_run })
    }

    fn sizes(&self) -> [u64; 4] {
        [self.matmul.k, self.matmul.n, self.matmul.m, self.matmul.batch]
    }

    /// The first of K and N that isn't whole blocks. M doesn't change how a row lies in memory.
    fn odd_size(&self) -> Option<u64> {
        [self.matmul.k, self.matmul.n].into_iter().find(|&size| size > BLOCK && !size.is_multiple_of(BLOCK))
    }

    fn is_like(&self, other: &Self) -> bool {
        let is_near = |(a, b): (u64, u64)| a.max(b) as f64 <= ALIKE * a.min(b) as f64;
        let element_type = |it: &Self| it.group.inputs.first().and_then(|input| input.element_type.clone());
        self.sizes().into_iter().zip(other.sizes()).all(is_near) && element_type(self) == element_type(other)
    }
}

pub fn slower_than_an_aligned_shape(scale: &Scale) -> Option<Advice> {
    let products = scale.profile.shapes.iter().filter_map(Product::of);
    let (odd, aligned): (Vec<_>, Vec<_>) = products.partition(|product| product.odd_size().is_some());
    let costly = odd.iter().filter(|product| scale.share(product.time) >= WORTHWHILE);
    let pairs = costly.filter_map(|slow| {
        let peers = aligned.iter().filter(|peer| peer.is_like(slow) && peer.gflops >= SLOWER * slow.gflops);
        let peer = peers.min_by(|a, b| a.gflops.total_cmp(&b.gflops))?;
        Some((slow, peer, slow.time * (1.0 - slow.gflops / peer.gflops)))
    });
    let (slow, peer, gain) = pairs.max_by(|a, b| a.2.total_cmp(&b.2))?;
    let size = slow.odd_size()?;
    let message = format!(
        "{} takes {} times as long as {} for the same work, and its size {size} is no multiple of {BLOCK}.",
        slow.group.name,
        significant(peer.gflops / slow.gflops),
        peer.group.name
    );
    let advice = format!("Pad that size to {} with zeros, and measure again.", size.next_multiple_of(BLOCK));
    let rows: Vec<_> = scale.profile.operators.iter().filter(|row| slow.group.members.contains(&row.id)).collect();
    Some(scale.advice(codes::LOW_RATE.raise(message, advice), &rows, Some(gain)))
}
