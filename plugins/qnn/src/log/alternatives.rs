//! Graphs that are forms of one model, such as a language model's prefill and decode, and not parts of it.
//!
//! A node lies in one partition only. So named graphs that share their nodes are never parts of one inference.

use std::collections::{BTreeMap, BTreeSet};

use super::{Execution, Node, Session};

/// One shared name may be chance.
const FEWEST_SHARED: usize = 2;

/// A session for each graph if any two are alternatives, and else the session itself.
pub fn split(session: Session) -> Vec<Session> {
    if !has_alternatives(&session) {
        return vec![session];
    }
    let mut graphs: Vec<(Session, BTreeMap<usize, usize>)> = Vec::new();
    for mut execution in session.executions {
        let known = graphs.iter().position(|(graph, _)| graph.graph == execution.graph);
        let (graph, indexes) = match known {
            Some(index) => &mut graphs[index],
            None => {
                let graph =
                    Session { graph: execution.graph.clone(), averaged: session.averaged, ..Session::default() };
                graphs.push_mut((graph, BTreeMap::new()))
            }
        };
        renumber(&mut execution, &session.nodes, &mut graph.nodes, indexes);
        graph.executions.push(execution);
    }
    let mut graphs: Vec<Session> = graphs.into_iter().map(|(graph, _)| graph).collect();
    // They were loaded together.
    graphs[0].loads = session.loads;
    graphs
}

fn renumber(execution: &mut Execution, all: &[Node], own: &mut Vec<Node>, indexes: &mut BTreeMap<usize, usize>) {
    for node in &mut execution.nodes {
        *node = *indexes.entry(*node).or_insert_with(|| {
            own.push(all[*node].clone());
            own.len() - 1
        });
    }
}

fn has_alternatives(session: &Session) -> bool {
    let is_the_models = |node: &&usize| !session.nodes[**node].is_boundary && !session.nodes[**node].is_unnamed();
    let mut nodes_of = BTreeMap::<&str, BTreeSet<usize>>::new();
    for execution in &session.executions {
        if let Some(graph) = &execution.graph {
            nodes_of.entry(graph).or_default().extend(execution.nodes.iter().filter(is_the_models));
        }
    }
    let mut seen = BTreeSet::new();
    nodes_of.into_values().any(|nodes| {
        let shared = nodes.iter().filter(|&&node| !seen.insert(node)).count();
        shared >= FEWEST_SHARED && 2 * shared > nodes.len()
    })
}
