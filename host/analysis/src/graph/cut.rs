//! Where to cut a split model, so that a large part of it goes on the accelerator whole.

use super::topology::{NodeId, Topology};
use super::{Shapes, efficiency};
use crate::report::Cut;
use crate::stats;

/// A part with less of the arithmetic than this doesn't pay for a second model.
const WORTH_CUTTING: f64 = 0.3;
/// A cut at fewer tensors is simpler to make, and is preferred while it keeps this much of the best one's arithmetic.
const NEARLY_AS_LARGE: f64 = 0.7;
const MOST_TENSORS: usize = 3;

/// The best cut that leaves all `blocked` nodes on one side. A cut at `k` lies before the node `k` in graph order.
pub fn find(topology: &Topology, shapes: &Shapes, blocked: &[NodeId]) -> Option<Cut> {
    let count = topology.nodes.iter().take_while(|node| !node.is_nested).count();
    let (first, last) = (*blocked.iter().min()?, *blocked.iter().max().filter(|&&last| last < count)?);
    let mut before = vec![0.0];
    for id in 0..count {
        before.push(before[id] + efficiency::macs(topology, shapes, [id]).unwrap_or(0) as f64);
    }
    // Each tensor crosses the cuts from just after its producer to its last reader.
    let crossing = topology.values.iter().filter(|value| !value.is_constant).filter_map(|value| {
        let readers = value.consumers.iter().copied().filter(|&id| id < count);
        Some((value.name, value.producer? + 1..=readers.max()?))
    });
    let crossing: Vec<_> = crossing.collect();
    let mut changes = vec![0_isize; count + 2];
    for (_, cuts) in crossing.iter().filter(|(_, cuts)| !cuts.is_empty()) {
        changes[*cuts.start()] += 1;
        changes[cuts.end() + 1] -= 1;
    }
    let widths = changes.iter().scan(0, |width, change| Some(std::mem::replace(width, *width + change) + change));
    let candidates = widths.take(count).enumerate().filter_map(|(at, width)| {
        let macs = if at > last { before[count] - before[at] } else { Some(before[at]).filter(|_| at <= first)? };
        let share = stats::ratio(macs, before[count]).filter(|&share| share >= WORTH_CUTTING)?;
        (1..=MOST_TENSORS as isize).contains(&width).then_some((at, width, share))
    });
    let candidates: Vec<_> = candidates.collect();
    let largest = candidates.iter().map(|it| it.2).reduce(f64::max)?;
    // Of equal cuts, the one nearest to the part's own products leaves the doubtful nodes out of it.
    let merit = |&(at, width, share): &(usize, isize, f64)| {
        (-width, share, if at > last { at as isize } else { -(at as isize) })
    };
    let large = candidates.into_iter().filter(|it| it.2 >= NEARLY_AS_LARGE * largest);
    let (at, _, macs_share) =
        large.max_by(|a, b| merit(a).partial_cmp(&merit(b)).unwrap_or(std::cmp::Ordering::Equal))?;
    let is_product = |id: &NodeId| topology.nodes[*id].is_product;
    let node = if at > last { (at..count).find(is_product) } else { (0..at).rfind(is_product) }?;
    let tensors = crossing.iter().filter(|(_, cuts)| cuts.contains(&at)).map(|(name, _)| (*name).to_owned());
    Some(Cut { tensors: tensors.collect(), is_after: at > last, node: topology.nodes[node].label.clone(), macs_share })
}
