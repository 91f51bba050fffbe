//! Gives the nodes that no operator named to the operators that they were fused into.
//!
//! A fused kernel has no tensors inside it that another kernel could read. So a free node can only have joined the
//! operator that reads all it makes, or the one whose result it alone reads. Where both could be, the usual fusions
//! decide, in the order of [`absorb`]. A node that no rule covers stays free.

use super::matches::{Matches, OperatorId, sole};
use super::topology::NodeId;
use crate::onnx_ops::{EPILOGUES, NEVER_APPENDED, PROLOGUES};
use crate::report::Match;

/// Each round extends a fused operator by a whole run of nodes in each direction.
const MAX_ROUNDS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It has the type of its one node, so nothing was fused into it.
    Plain,
    /// A convolution or matrix product.
    Product,
    /// A pattern under a type of the vendor's own, such as a layer norm or a generated kernel.
    Pattern,
}

pub fn absorb(matches: &mut Matches) {
    take_bodies(matches);
    let kinds = (0..matches.operators.len()).map(|operator| kind(matches, operator)).collect();
    let multiplies = |id: OperatorId| matches.operators[id].origin.onnx_types.iter().any(|op_type| op_type == "MatMul");
    let has_stray_product = matches.to_place().any(|id| matches.listed[id].is_empty() && multiplies(id));
    let mut fusion = Fusion { matches, kinds, has_stray_product };
    fusion.enclose();
    // A bias, a scale or an activation goes with the product before it.
    fusion.append(|f, op, node| f.takes_epilogue(op, node) && f.matches.topology.live_inputs(node).count() == 1);
    for _ in 0..MAX_ROUNDS {
        fusion.prepend(Fusion::pattern_takes);
        fusion.append(|f, op, node| f.pattern_takes(op, node) && !NEVER_APPENDED.contains(&f.op_type(node)));
    }
    // So does a residual sum that no pattern wanted.
    fusion.append(Fusion::takes_epilogue);
    fusion.prepend(|f, op, node| f.kinds[op] == Kind::Product && PROLOGUES.contains(&f.op_type(node)));
}

/// A Loop or an If whose body has no rows of its own stands for that body.
fn take_bodies(matches: &mut Matches) {
    for (id, node) in matches.topology.nodes.iter().enumerate() {
        if let Some(operator) = matches.owner[id]
            && node.body.clone().all(|inner| matches.owner[inner].is_none())
        {
            node.body.clone().for_each(|inner| matches.add(operator, inner, Match::Structure));
        }
    }
}

fn kind(matches: &Matches, id: OperatorId) -> Kind {
    let operator = &matches.operators[id];
    let Some(main) = matches.main_node(id).filter(|&node| matches.owner[node] == Some(id)) else { return Kind::Plain };
    let node = &matches.topology.nodes[main];
    // Runtimes fold more into a Conv or a Gemm without changing its type.
    let keeps_type = operator.op_type == node.op_type() && !matches!(node.op_type(), "Conv" | "Gemm");
    match () {
        () if !operator.has_cost() || operator.role.is_some() || keeps_type => Kind::Plain,
        () if node.is_product && matches.fits(id, main) => Kind::Product,
        // The vendor has listed its nodes, and its type is that of one of them.
        () if matches.listed[id][0].1 == Match::VendorMap && matches.fits(id, main) => Kind::Plain,
        () => Kind::Pattern,
    }
}

struct Fusion<'c, 'a> {
    matches: &'c mut Matches<'a>,
    kinds: Vec<Kind>,
    /// An unplaced operator is a matrix product, so a free node with weights may well be that operator's.
    has_stray_product: bool,
}

impl Fusion<'_, '_> {
    fn op_type(&self, node: NodeId) -> &str {
        self.matches.topology.nodes[node].op_type()
    }

    fn is_free(&self, node: NodeId) -> bool {
        let free = &self.matches.topology.nodes[node];
        self.matches.owner[node].is_none() && !free.is_foldable && free.onnx.subgraphs().next().is_none()
    }

    fn takes_epilogue(&self, operator: OperatorId, node: NodeId) -> bool {
        self.kinds[operator] == Kind::Product && EPILOGUES.contains(&self.op_type(node))
    }

    /// Only attention, or a kernel that could be anything, hides a matrix product. Nothing hides a convolution.
    fn pattern_takes(&self, operator: OperatorId, node: NodeId) -> bool {
        let types = &self.matches.operators[operator].origin.onnx_types;
        let may_multiply = || {
            (types.is_empty() || types.iter().any(|op_type| op_type == "Softmax"))
                && !self.op_type(node).contains("Conv")
                && (!self.has_stray_product || self.matches.topology.live_inputs(node).count() == 2)
        };
        self.kinds[operator] == Kind::Pattern && (!self.matches.topology.nodes[node].is_product || may_multiply())
    }

    /// The operator that owns, or is to get, every reader of the node's results.
    fn only_reader(&self, node: NodeId, owner: &[Option<OperatorId>]) -> Option<OperatorId> {
        let topology = self.matches.topology;
        sole(topology.successors(node).map(|reader| owner[reader])).flatten().filter(|_| !topology.feeds_output(node))
    }

    /// Takes the free nodes that lie between two nodes of one operator.
    fn enclose(&mut self) {
        let topology = self.matches.topology;
        let mut leads_to = self.matches.owner.clone();
        for node in (0..topology.nodes.len()).rev().filter(|&node| self.is_free(node)) {
            leads_to[node] = self.only_reader(node, &leads_to);
        }
        for (node, operator) in leads_to.into_iter().enumerate() {
            if let Some(operator) = operator
                && self.is_free(node)
                && topology.predecessors(node).any(|up| self.matches.owner[up] == Some(operator))
            {
                self.matches.add(operator, node, Match::Structure);
            }
        }
    }

    /// Extends operators upstream, over free nodes whose results only they read.
    fn prepend(&mut self, takes: impl Fn(&Self, OperatorId, NodeId) -> bool) {
        for node in (0..self.matches.topology.nodes.len()).rev() {
            if self.is_free(node)
                && let Some(operator) = self.only_reader(node, &self.matches.owner)
                && takes(self, operator, node)
            {
                self.matches.add(operator, node, Match::Structure);
            }
        }
    }

    /// Extends operators downstream, over free nodes that alone read their result. Of two, it is the later to run.
    fn append(&mut self, takes: impl Fn(&Self, OperatorId, NodeId) -> bool) {
        let topology = self.matches.topology;
        for node in 0..topology.nodes.len() {
            let owned = topology.predecessors(node).filter_map(|up| Some((up, self.matches.owner[up]?)));
            if self.is_free(node)
                && let Some((up, operator)) =
                    owned.max_by_key(|&(up, operator)| (self.matches.operators[operator].order, up))
                && !topology.feeds_output(up)
                && topology.successors(up).all(|reader| reader == node || self.matches.owner[reader] == Some(operator))
                && takes(self, operator, node)
            {
                self.matches.add(operator, node, Match::Structure);
            }
        }
    }
}
