//! Gives every node a name of its own, so that a runtime's profile can be tied back to it.
//!
//! The third node of the main graph, an unnamed Relu, becomes `Relu_2`, as ONNX Runtime would call it. In the body of
//! the node `loop` it becomes `loop/body/Relu_2`. A second `/fc/Add` in that body becomes `/fc/Add.body`, which keeps
//! the module in its name.

use std::collections::HashSet;

use super::tree::{Kind, Tree, attribute, graph, model, node};

pub fn name_nodes(tree: &mut Tree) {
    let mut names = Names::default();
    for main in tree.children_mut(model::GRAPH) {
        main.walk(&mut |message| names.taken.extend((message.kind == Kind::Node).then(|| message.text(node::NAME))));
        names.name_graph(main, "", "");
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
    fn name_graph(&mut self, body: &mut Tree, prefix: &str, suffix: &str) {
        let mut operators = 0;
        for member in body.children_mut(graph::NODE) {
            let name = member.text(node::NAME);
            let op_type = member.text(node::OP_TYPE);
            let index = operators;
            // Runtimes turn constants into weights before they number the nodes.
            operators += usize::from(op_type != "Constant");
            let wanted = match name.as_str() {
                "" => format!("{prefix}{op_type}_{index}"),
                _ if self.kept.insert(name.clone()) => continue,
                _ => format!("{name}{suffix}"),
            };
            member.set_text(node::NAME, &self.unused(&wanted));
        }
        for member in body.children_mut(graph::NODE) {
            let owner = member.text(node::NAME);
            for branch in member.children_mut(node::ATTRIBUTE) {
                let role = branch.text(attribute::NAME);
                let prefix = format!("{owner}/{role}/");
                let suffix = format!(".{role}");
                branch.children_mut(attribute::GRAPH).for_each(|inner| self.name_graph(inner, &prefix, &suffix));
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
