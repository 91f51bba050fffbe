//! Gives the nodes that no operator named to the operators that they were fused into.
//!
//! A fused kernel has no tensors inside it that another kernel could read. So a free node can only have joined the
//! operator that reads all it makes, or the one whose result it alone reads. Where both could be, the usual fusions
//! decide, in the order of [`absorb`]. A node that no rule covers stays free.

use super::claims::{Claims, OperatorId, sole};
use super::index::NodeId;
use crate::report::Match;

/// What a convolution or matrix product can do to its result on the way out.
const EPILOGUE: [&str; 15] = [
    "Add",
    "BatchNormalization",
    "Cast",
    "Clip",
    "Div",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Mul",
    "QuantizeLinear",
    "Relu",
    "Sigmoid",
    "Sub",
    "Tanh",
];
/// What it can do to its operands on the way in.
const PROLOGUE: [&str; 6] = ["DequantizeLinear", "Div", "DynamicQuantizeLinear", "Mul", "Pad", "Transpose"];
/// Nodes that end a fusion: what follows them is the next operator's.
const NEVER_APPENDED: [&str; 4] = ["DequantizeLinear", "DynamicQuantizeLinear", "Flatten", "Reshape"];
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

pub fn absorb(claims: &mut Claims) {
    take_bodies(claims);
    let kinds = (0..claims.operators.len()).map(|operator| kind(claims, operator)).collect();
    let multiplies = |id: OperatorId| claims.operators[id].origin.onnx_types.iter().any(|op_type| op_type == "MatMul");
    let has_stray_product = claims.to_place().any(|id| claims.listed[id].is_empty() && multiplies(id));
    let mut fusion = Fusion { claims, kinds, has_stray_product };
    fusion.enclose();
    // A bias, a scale or an activation goes with the product before it.
    fusion.append(|f, op, node| f.takes_epilogue(op, node) && f.claims.index.live_inputs(node).count() == 1);
    for _ in 0..MAX_ROUNDS {
        fusion.prepend(Fusion::pattern_takes);
        fusion.append(|f, op, node| f.pattern_takes(op, node) && !NEVER_APPENDED.contains(&f.op_type(node)));
    }
    // So does a residual sum that no pattern wanted.
    fusion.append(Fusion::takes_epilogue);
    fusion.prepend(|f, op, node| f.kinds[op] == Kind::Product && PROLOGUE.contains(&f.op_type(node)));
}

/// A Loop or an If whose body has no rows of its own stands for that body.
fn take_bodies(claims: &mut Claims) {
    for (id, node) in claims.index.nodes.iter().enumerate() {
        if let Some(operator) = claims.owner[id]
            && node.body.clone().all(|inner| claims.owner[inner].is_none())
        {
            node.body.clone().for_each(|inner| claims.add(operator, inner, Match::Structure));
        }
    }
}

fn kind(claims: &Claims, id: OperatorId) -> Kind {
    let operator = &claims.operators[id];
    let Some(main) = claims.main_node(id).filter(|&node| claims.owner[node] == Some(id)) else { return Kind::Plain };
    let node = &claims.index.nodes[main];
    // Runtimes fold more into a Conv or a Gemm without changing its type.
    let keeps_type = operator.op_type == node.op_type() && !matches!(node.op_type(), "Conv" | "Gemm");
    match () {
        () if !operator.has_cost() || operator.role.is_some() || keeps_type => Kind::Plain,
        () if node.is_product && claims.fits(id, main) => Kind::Product,
        // The vendor has listed its nodes, and its type is that of one of them.
        () if claims.listed[id][0].1 == Match::VendorMap && claims.fits(id, main) => Kind::Plain,
        () => Kind::Pattern,
    }
}

struct Fusion<'c, 'a> {
    claims: &'c mut Claims<'a>,
    kinds: Vec<Kind>,
    /// An unplaced operator is a matrix product, so a free node with weights may well be that operator's.
    has_stray_product: bool,
}

impl Fusion<'_, '_> {
    fn op_type(&self, node: NodeId) -> &str {
        self.claims.index.nodes[node].op_type()
    }

    fn is_free(&self, node: NodeId) -> bool {
        let free = &self.claims.index.nodes[node];
        self.claims.owner[node].is_none() && !free.is_foldable && free.onnx.subgraphs().next().is_none()
    }

    fn takes_epilogue(&self, operator: OperatorId, node: NodeId) -> bool {
        self.kinds[operator] == Kind::Product && EPILOGUE.contains(&self.op_type(node))
    }

    /// Only attention, or a kernel that could be anything, hides a matrix product. Nothing hides a convolution.
    fn pattern_takes(&self, operator: OperatorId, node: NodeId) -> bool {
        let types = &self.claims.operators[operator].origin.onnx_types;
        let may_multiply = || {
            (types.is_empty() || types.iter().any(|op_type| op_type == "Softmax"))
                && !self.op_type(node).contains("Conv")
                && (!self.has_stray_product || self.claims.index.live_inputs(node).count() == 2)
        };
        self.kinds[operator] == Kind::Pattern && (!self.claims.index.nodes[node].is_product || may_multiply())
    }

    /// The operator that owns, or is to get, every reader of the node's results.
    fn only_reader(&self, node: NodeId, owner: &[Option<OperatorId>]) -> Option<OperatorId> {
        let index = self.claims.index;
        sole(index.successors(node).map(|reader| owner[reader])).flatten().filter(|_| !index.feeds_output(node))
    }

    /// Takes the free nodes that lie between two nodes of one operator.
    fn enclose(&mut self) {
        let index = self.claims.index;
        let mut leads_to = self.claims.owner.clone();
        for node in (0..index.nodes.len()).rev().filter(|&node| self.is_free(node)) {
            leads_to[node] = self.only_reader(node, &leads_to);
        }
        for (node, operator) in leads_to.into_iter().enumerate() {
            if let Some(operator) = operator
                && self.is_free(node)
                && index.predecessors(node).any(|up| self.claims.owner[up] == Some(operator))
            {
                self.claims.add(operator, node, Match::Structure);
            }
        }
    }

    /// Extends operators upstream, over free nodes whose results only they read.
    fn prepend(&mut self, takes: impl Fn(&Self, OperatorId, NodeId) -> bool) {
        for node in (0..self.claims.index.nodes.len()).rev() {
            if self.is_free(node)
                && let Some(operator) = self.only_reader(node, &self.claims.owner)
                && takes(self, operator, node)
            {
                self.claims.add(operator, node, Match::Structure);
            }
        }
    }

    /// Extends operators downstream, over free nodes that alone read their result. Of two, it is the later to run.
    fn append(&mut self, takes: impl Fn(&Self, OperatorId, NodeId) -> bool) {
        let index = self.claims.index;
        for node in 0..index.nodes.len() {
            let owned = index.predecessors(node).filter_map(|up| Some((up, self.claims.owner[up]?)));
            if self.is_free(node)
                && let Some((up, operator)) =
                    owned.max_by_key(|&(up, operator)| (self.claims.operators[operator].order, up))
                && !index.feeds_output(up)
                && index.successors(up).all(|reader| reader == node || self.claims.owner[reader] == Some(operator))
                && takes(self, operator, node)
            {
                self.claims.add(operator, node, Match::Structure);
            }
        }
    }
}
