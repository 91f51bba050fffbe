//! Finds the node that a compiler refuses a model for, where it doesn't say.

use std::time::{Duration, Instant};

use wmk_onnx::{Edit, Node};

use super::{Gist, compile};
use crate::run::{Environment, Variant};
use crate::store::derived::DerivedModel;
use crate::system::cleanup::Scratch;

/// The search stops starting compiles after this long.
const SEARCH_TIME: Duration = Duration::from_secs(90);

/// Bisects the graph's order for the shortest beginning that the compiler refuses for `reason`, as it did the whole.
/// Its last node is the one at fault.
pub(super) fn first_refused_node<'a>(
    environment: &Environment,
    variant: &'a Variant,
    reason: &Gist,
) -> Option<&'a Node> {
    let started = Instant::now();
    let model = &variant.workload.model;
    let topology = wmk_analysis::graph::Topology::new(&model.onnx);
    let count = model.onnx.graph.nodes.len();
    // A beginning may end only at a node that computes something, and never between a QuantizeLinear and its partner.
    let may_end =
        |&id: &usize| !topology.nodes[id].is_foldable && !topology.nodes[id].op_type().ends_with("QuantizeLinear");
    let ends: Vec<usize> = (0..count).filter(may_end).collect();
    let refusal_up_to = |last: usize| {
        let is_needed = |value: &&usize| {
            let value = &topology.values[**value];
            !value.is_constant
                && (value.is_output
                    || value.consumers.iter().any(|&reader| reader > last && !topology.nodes[reader].is_foldable))
        };
        let outputs = topology.nodes[..=last].iter().flat_map(|node| &node.outputs).filter(is_needed);
        let outputs = Some(outputs.map(|&value| topology.values[value].name.to_owned()).collect());
        let part = DerivedModel::write(model, Edit { first_nodes: Some(last + 1), outputs, ..Edit::default() }).ok()?;
        let left = SEARCH_TIME.checked_sub(started.elapsed())?;
        let answer = compile(
            environment,
            variant,
            &part.path,
            Scratch::new().ok()?.path(),
            left.min(environment.limits.timeout),
        );
        let refusal = answer.inspect_err(|error| tracing::info!("{error}")).ok()?.gist();
        tracing::info!("the graph up to {}: {refusal:?}", topology.nodes[last].label);
        Some(refusal)
    };
    model.onnx.graph.nodes.get(ends[bisect(ends.len(), reason, |place| refusal_up_to(ends[place]))?])
}

/// The first of `count` beginnings that is refused for `reason`; the last of them is the whole model.
///
/// A beginning can be refused for its cut alone, as where that makes an output of a tensor whose rank is allowed only
/// inside a graph. So another reason counts as none. `refusal_of` gives `None` when it can't find out.
fn bisect(count: usize, reason: &Gist, refusal_of: impl Fn(usize) -> Option<Option<Gist>>) -> Option<usize> {
    let (mut low, mut high) = (0, count.checked_sub(1)?);
    let mut was_taken_before = true;
    while low < high {
        let middle = low.midpoint(high);
        match refusal_of(middle)? {
            Some(other) if other == *reason => high = middle,
            refusal => {
                low = middle + 1;
                was_taken_before = refusal.is_none();
            }
        }
    }
    // If no part gave the reason, only a clean compile of all the rest points to the last node.
    (low + 1 < count || was_taken_before).then_some(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(reason: &str, refusals: &[&str]) -> Option<usize> {
        let refusal = |place: usize| Some(refusals[place]).filter(|it| !it.is_empty()).map(Gist::of_words);
        bisect(refusals.len(), &Gist::of_words(reason), |place| Some(refusal(place)))
    }

    #[test]
    fn a_part_that_is_refused_for_its_cut_does_not_mislead_the_search() {
        let refusals =
            ["", "", "", "rank 6", "", "no tiling for Add_7", "no tiling for Add_81", "no tiling for Add_90"];
        assert_eq!(search("no tiling for Add_90", &refusals), Some(5));
        assert_eq!(bisect(4, &Gist::Crash, |place| Some((place > 0).then_some(Gist::Crash))), Some(1));
    }

    #[test]
    fn the_last_node_is_blamed_only_if_the_rest_compiles() {
        assert_eq!(search("no kernel", &["", "", "no kernel"]), Some(2));
        assert_eq!(search("no kernel", &["", "rank 6", "no kernel"]), None);
        assert_eq!(bisect(3, &Gist::Crash, |_| None), None);
    }
}
