//! Gives every node a name of its own, so that a runtime's profile can be tied back to it.
//!
//! The third node of the main graph, an unnamed Relu, becomes `Relu_2`, as ONNX Runtime would call it. In the body of
//! the node `loop` it becomes `loop/body/Relu_2`. A second `act` in that body becomes `loop/body/act`.

use std::collections::HashSet;

use super::tree::{Kind, Tree, attribute, graph, model, node};

pub fn name_nodes(tree: &mut Tree) {
    let mut names = Names::default();
    for main in tree.children_mut(model::GRAPH) {
        main.walk(&mut |message| names.taken.extend((message.kind == Kind::Node).then(|| message.text(node::NAME))));
        names.name_graph(main, "");
    }
}

#[derive(Default)]
struct Names {
    /// The source's names and the new ones.
    taken: HashSet<String>,
    /// The source's names that a node has kept so far.
    kept: HashSet<String>,
    /// Counts clashes over the whole model, so that a thousand nodes of one name take linear time.
    clashes: usize,
}

impl Names {
    fn name_graph(&mut self, body: &mut Tree, scope: &str) {
        for (index, member) in body.children_mut(graph::NODE).enumerate() {
            let name = member.text(node::NAME);
            let wanted = match name.as_str() {
                "" => format!("{scope}{}_{index}", member.text(node::OP_TYPE)),
                _ if self.kept.insert(name.clone()) => continue,
                _ if scope.is_empty() => name,
                _ => format!("{scope}{}", name.trim_start_matches('/')),
            };
            member.set_text(node::NAME, &self.unused(&wanted));
        }
        for member in body.children_mut(graph::NODE) {
            let owner = member.text(node::NAME);
            for branch in member.children_mut(node::ATTRIBUTE) {
                let scope = format!("{owner}/{}/", branch.text(attribute::NAME));
                branch.children_mut(attribute::GRAPH).for_each(|inner| self.name_graph(inner, &scope));
            }
        }
    }

    fn unused(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !self.taken.insert(name.clone()) {
            self.clashes += 1;
            name = format!("{wanted}_{}", self.clashes);
        }
        name
    }
}
