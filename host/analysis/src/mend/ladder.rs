//! The order in which to give layers more bits: what takes away the most noise for its cost comes first.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

/// One rounding in a quantised model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NoiseSource {
    /// The 8-bit tensors that share it. Empty for a layer's weights.
    pub tensors: Vec<String>,
    /// The nodes that need more bits for it to go.
    pub nodes: Vec<String>,
    /// What it adds to the outputs, in proportion to the others.
    pub noise: f64,
}

pub struct Rung<'a> {
    pub source: &'a NoiseSource,
    /// The share of the model's cost that is raised by this rung and those below it.
    pub cost_share: f64,
}

/// `costs` are by node. Neighbours share nodes, so each rung makes some later ones cheaper.
pub fn build<'a>(sources: &'a [NoiseSource], costs: &HashMap<String, f64>) -> Vec<Rung<'a>> {
    let total = costs.values().sum::<f64>().max(f64::MIN_POSITIVE);
    let share = |node: &String| costs.get(node).map_or(0.0, |cost| cost / total);
    let mut unpaid: Vec<f64> = sources.iter().map(|source| source.nodes.iter().map(share).sum()).collect();
    let mut sharing = HashMap::<&String, Vec<usize>>::new();
    for (index, source) in sources.iter().enumerate() {
        source.nodes.iter().for_each(|node| sharing.entry(node).or_default().push(index));
    }
    let mut left: BTreeSet<usize> = (0..sources.len()).collect();
    let mut rungs = Vec::new();
    let mut cost_share = 0.0;
    while let Some(best) = best_of(&left, sources, &unpaid) {
        left.remove(&best);
        for node in &sources[best].nodes {
            let sharers = sharing.remove(node).unwrap_or_default();
            cost_share += if sharers.is_empty() { 0.0 } else { share(node) };
            sharers.into_iter().for_each(|index| unpaid[index] -= share(node));
        }
        rungs.push(Rung { source: &sources[best], cost_share });
    }
    rungs
}

fn best_of(left: &BTreeSet<usize>, sources: &[NoiseSource], unpaid: &[f64]) -> Option<usize> {
    /// Any change of width costs a conversion, however cheap its nodes are.
    const LEAST_COST: f64 = 1e-3;
    let merit = |index: usize| sources[index].noise / (unpaid[index].max(0.0) + LEAST_COST);
    left.iter().copied().max_by(|&a, &b| merit(a).total_cmp(&merit(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_is_weighed_against_the_cost_that_is_still_unpaid() {
        let source = |noise, nodes: &[&str]| NoiseSource {
            nodes: nodes.iter().map(|&node| node.to_owned()).collect(),
            noise,
            ..Default::default()
        };
        let sources =
            [source(3.0, &["large"]), source(2.0, &["small"]), source(0.1, &["small"]), source(0.0, &["rest"])];
        let costs = HashMap::from([("large", 70.0), ("small", 10.0), ("rest", 20.0)].map(|(a, b)| (a.to_owned(), b)));
        let rungs = build(&sources, &costs);
        let seen = Vec::from_iter(rungs.iter().map(|it| (it.source.noise, (it.cost_share * 100.0).round())));
        assert_eq!(seen, [(2.0, 10.0), (0.1, 10.0), (3.0, 80.0), (0.0, 100.0)]);
    }
}
