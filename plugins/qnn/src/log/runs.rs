//! Which graph each execution is of, and which inference it belongs to. A log says neither.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::Session;

/// For each execution that is counted, its graph and its run. Both count from 0 in the order of first appearance.
pub struct Schedule {
    pub graphs: Vec<usize>,
    pub runs: Vec<u32>,
    /// The last run is incomplete.
    pub is_cut: bool,
}

impl Schedule {
    /// Works the runs out from the order of the graphs.
    pub fn infer(session: &Session) -> Self {
        let graphs = identify_graphs(session);
        let takes_turns = graphs.windows(2).any(|pair| pair[0] != 0 && pair[1] == 0);
        let mut seen = vec![0_u32; graphs.len()];
        // A split model comes back to its first partition, but qnn-net-run is done with one graph before the next.
        let run_of = |&graph: &usize| {
            seen[graph] += 1;
            seen[if takes_turns { 0 } else { graph }] - 1
        };
        let runs: Vec<u32> = graphs.iter().map(run_of).collect();

        let lengths: Vec<usize> = runs.chunk_by(PartialEq::eq).map(<[u32]>::len).collect();
        let is_short = |(last, earlier): (&usize, &[usize])| earlier.iter().all(|length| length > last);
        let is_cut = (takes_turns && lengths.split_last().is_some_and(is_short))
            || session.executions.last().is_some_and(|execution| !execution.is_whole());
        Self { graphs, runs, is_cut }
    }

    /// Takes the runs from ONNX Runtime, which knows them. The two files may end at different points.
    pub fn follow(session: &Session, known: &[u32]) -> Self {
        let mut graphs = identify_graphs(session);
        let shared = graphs.len().min(known.len());
        graphs.truncate(shared);
        let is_cut = known.get(shared).is_some_and(|next| known[..shared].last() == Some(next))
            || session.executions[..shared].last().is_some_and(|execution| !execution.is_whole());
        Self { graphs, runs: known[..shared].to_vec(), is_cut }
    }

    /// Leaves out an incomplete last run, which would lower every mean, unless it is the only one.
    pub fn drop_cut_run(&mut self) -> bool {
        let Some(&last) = self.runs.last().filter(|&&last| self.is_cut && last > 0) else { return false };
        let kept = self.runs.iter().rposition(|&run| run != last).map_or(0, |position| position + 1);
        self.runs.truncate(kept);
        self.graphs.truncate(kept);
        true
    }

    pub fn run_count(&self) -> u32 {
        self.runs.iter().max().map_or(0, |last| last + 1)
    }

    pub fn graph_count(&self) -> usize {
        self.graphs.iter().max().map_or(0, |last| last + 1)
    }
}

/// Executions with the same nodes are of one graph. So is one that has lost some of those nodes' rows.
fn identify_graphs(session: &Session) -> Vec<usize> {
    let executions = &session.executions;
    let mut longest_first: Vec<usize> = (0..executions.len()).collect();
    longest_first.sort_by_key(|&index| Reverse(executions[index].nodes.len()));

    // A graph goes by the first execution that was found to be of it.
    let mut graph_of = vec![0; executions.len()];
    let mut by_nodes = HashMap::new();
    let mut owners = vec![None; session.nodes.len()];
    for index in longest_first {
        let execution = &executions[index];
        let own_nodes = || execution.nodes.iter().copied().filter(|&node| !session.nodes[node].is_boundary);
        graph_of[index] = *by_nodes.entry((&execution.graph, &execution.nodes)).or_insert_with(|| {
            let owner = own_nodes().next().and_then(|node| owners[node]).filter(|&owner: &usize| {
                executions[owner].graph == execution.graph && own_nodes().all(|node| owners[node] == Some(owner))
            });
            own_nodes().for_each(|node| _ = owners[node].get_or_insert(index));
            owner.unwrap_or(index)
        });
    }
    // An execution that was cut off before its first node is of the graph that came next the time before.
    if let [earlier @ .., previous, last] = &mut graph_of[..]
        && executions.last().is_some_and(|execution| {
            !execution.is_whole() && execution.nodes.iter().all(|&node| session.nodes[node].is_boundary)
        })
    {
        let again = earlier.iter().rposition(|graph| graph == previous);
        *last = match again {
            Some(position) => *earlier.get(position + 1).unwrap_or(previous),
            None => *earlier.first().unwrap_or(previous),
        };
    }
    let mut numbers = HashMap::new();
    let number = |graph| {
        let next = numbers.len();
        *numbers.entry(graph).or_insert(next)
    };
    graph_of.into_iter().map(number).collect()
}
