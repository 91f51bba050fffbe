//! Writes nodes on tensors of fewer dimensions.
//!
//! Each node reshapes its inputs to the few axes that it needs, and its result back. Between two such nodes the
//! reshape back is left out, so that the tensor of high rank never exists.

use super::site::{Results, list, product, rewrite_each};
use super::{Mend, Site, Subject, Term};
use crate::graph::NodeId;
use crate::onnx_ops::VIEWS;
use crate::report::StepCode;

const ELEMENTWISE: &str = "Abs Add And Atan Cast Ceil Clip Cos Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual \
                           HardSigmoid HardSwish LeakyRelu Less LessOrEqual Log Max Mean Min Mod Mul Neg Not Or Pow \
                           PRelu Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Sqrt Sub Sum Tanh Where Xor";

/// For those of `nodes` that read or make a tensor of a rank above `most`.
pub fn lower(subject: &Subject, nodes: &[NodeId], most: usize) -> Option<Mend> {
    let is_too_high = |&id: &NodeId| {
        let node = &subject.topology.nodes[id];
        let mut values = node.inputs.iter().flatten().chain(&node.outputs);
        !subject.is_foldable(id) && values.any(|&value| subject.dims(value).is_some_and(|dims| dims.len() > most))
    };
    let nodes: Vec<NodeId> = nodes.iter().copied().filter(is_too_high).collect();
    rewrite_each(subject, &nodes, StepCode::LowerRank, |site| {
        let results = lowered(site, most)?.into_iter().enumerate();
        results.map(|(position, result)| Some(result.reshape(site.result_dims(position)?))).collect()
    })
}

/// An input's elements, in whatever shape they are at hand.
fn elements<'s>(site: &'s Site<'s>, position: usize) -> Option<Term<'s>> {
    site.twin(position).or_else(|| site.input(position))
}

/// As [before, axis, after].
fn around_axis<'s>(site: &'s Site<'s>, position: usize, axis: usize) -> Option<Term<'s>> {
    Some(elements(site, position)?.reshape(&three_axes(site.dims(position)?, axis)))
}

pub fn three_axes(dims: &[u64], axis: usize) -> [u64; 3] {
    [product(&dims[..axis]), dims[axis], product(&dims[axis + 1..])]
}

/// The node's results, in any shape.
fn lowered<'s>(site: &'s Site<'s>, most: usize) -> Results<'s> {
    let op_type = site.node.op_type();
    let dims = site.dims(0)?;
    let on_middle_axis = [("axis", 1.into())];
    let mut inputs = site.inputs();
    match op_type {
        _ if VIEWS.contains(&op_type) => Some(vec![elements(site, 0)?]),
        _ if ELEMENTWISE.split_whitespace().any(|known| known == op_type) => site.same(&broadcast(site, most)?.0, &[]),
        "Expand" => {
            let (operands, merged) = broadcast(site, most)?;
            site.same(&[operands[0], site.ints(merged)], &[])
        }
        "Transpose" => {
            let order = site.list("perm").map_or(Some((0..dims.len()).rev().collect()), |it| {
                it.iter().map(|&axis| site.axis(axis)).collect::<Option<Vec<_>>>()
            })?;
            Some(vec![transposed(site, elements(site, 0)?, dims, &order, most)])
        }
        "Concat" => {
            let axis = site.axis(site.int("axis", 0))?;
            let parts = (0..inputs.len()).map(|position| around_axis(site, position, axis));
            site.same(&parts.collect::<Option<Vec<_>>>()?, &on_middle_axis)
        }
        "ArgMax" | "ArgMin" | "Gather" | "LogSoftmax" | "LpNormalization" | "Softmax" | "Split" | "TopK" => {
            let is_first_by_default = matches!(op_type, "ArgMax" | "ArgMin" | "Gather" | "Split");
            // Before opset 13, a Softmax ran over all the axes from its own on.
            (site.opset() >= 13 || !op_type.ends_with("Softmax")).then_some(())?;
            inputs[0] = around_axis(site, 0, site.axis(site.int("axis", if is_first_by_default { 0 } else { -1 }))?)?;
            if op_type == "Gather" {
                inputs[1] = elements(site, 1)?.reshape(&[product(site.dims(1)?)]);
            }
            site.same(&inputs, &on_middle_axis)
        }
        "BatchNormalization" | "InstanceNormalization" => {
            inputs[0] = elements(site, 0)?.reshape(&[dims[0], *dims.get(1)?, product(&dims[2..]), 1]);
            site.same(&inputs, &[])
        }
        "Slice" => sliced(site).map(|result| vec![result]),
        "MatMul" => multiplied(site).map(|result| vec![result]),
        _ if op_type.starts_with("Reduce") => {
            let axes = site.reduced_axes()?;
            let runs = runs(dims, |axis| axes.contains(&axis));
            let reduced: Vec<usize> =
                (0..runs.len()).filter(|&run| runs[run].iter().any(|it| axes.contains(it))).collect();
            let merged = Some(merged(dims, &runs)).filter(|it| it.len() <= most && !reduced.is_empty())?;
            Some(vec![elements(site, 0)?.reshape(&merged).reduce(op_type, &reduced)])
        }
        _ => None,
    }
}

/// The axes that are longer than 1, in runs of neighbours that have the same `kind`.
fn runs<Kind: PartialEq>(dims: &[u64], kind: impl Fn(usize) -> Kind) -> Vec<Vec<usize>> {
    let axes: Vec<usize> = (0..dims.len()).filter(|&axis| dims[axis] > 1).collect();
    axes.chunk_by(|&a, &b| kind(a) == kind(b)).map(<[usize]>::to_vec).collect()
}

fn merged(dims: &[u64], runs: &[Vec<usize>]) -> Vec<u64> {
    runs.iter().map(|run| run.iter().map(|&axis| dims[axis]).product()).collect()
}

/// The inputs with the axes merged that broadcast alike, and the result's shape then. A scalar stays one.
fn broadcast<'s>(site: &'s Site<'s>, most: usize) -> Option<(Vec<Term<'s>>, Vec<u64>)> {
    let result = site.result_dims(0)?;
    let count = if site.node.op_type() == "Expand" { 1 } else { site.node.inputs.len() };
    let padded = |position: usize| match site.node.input(position) {
        Some(_) => {
            site.dims(position).and_then(|dims| Some([&vec![1; result.len().checked_sub(dims.len())?], dims].concat()))
        }
        None => Some(vec![1; result.len()]),
    };
    let shapes = (0..count).map(padded).collect::<Option<Vec<_>>>()?;
    let runs = runs(result, |axis| Vec::from_iter(shapes.iter().map(|shape| shape[axis] > 1)));
    let mut inputs = site.inputs();
    for position in (0..count).filter(|&position| site.dims(position).is_some_and(|dims| !dims.is_empty())) {
        inputs[position] = elements(site, position)?.reshape(&merged(&shapes[position], &runs));
    }
    (runs.len() <= most).then(|| (inputs, merged(result, &runs)))
}

/// The elements of `term`, which stand for a tensor of `dims`, with its axes put in `order`. Their shape is any.
pub fn transposed<'s>(site: &'s Site<'s>, mut term: Term<'s>, dims: &[u64], order: &[usize], most: usize) -> Term<'s> {
    let long: Vec<usize> = order.iter().copied().filter(|&axis| dims[axis] > 1).collect();
    let are_neighbours = |&a: &usize, &b: &usize| a < b && dims[a + 1..b].iter().all(|&size| size == 1);
    let wanted: Vec<Vec<usize>> = long.chunk_by(are_neighbours).map(<[usize]>::to_vec).collect();
    let mut current = wanted.clone();
    current.sort();
    let place = |current: &[Vec<usize>], run: &Vec<usize>| current.iter().position(|it| it == run).unwrap_or_default();
    if current.len() <= most && current != wanted {
        let order: Vec<usize> = wanted.iter().map(|run| place(&current, run)).collect();
        return site.op("Transpose", &[term.reshape(&merged(dims, &current))], &[("perm", list(&order))]);
    }
    // Moving one axis forward takes four: those that are done, those that it passes, itself, and the rest.
    for (done, run) in wanted.iter().enumerate() {
        let at = place(&current, run);
        if at > done {
            let sizes = merged(dims, &current);
            let four = [&sizes[..done], &sizes[done..at], &sizes[at..=at], &sizes[at + 1..]].map(product);
            term = site.op("Transpose", &[term.reshape(&four)], &[("perm", [0, 2, 1, 3].into())]);
            current[done..=at].rotate_right(1);
        }
    }
    term
}

/// One axis at a time.
fn sliced<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let (starts, ends) = (site.given_ints(1)?, site.given_ints(2)?);
    let or_else =
        |position, default: Vec<i64>| site.node.input(position).map_or(Some(default), |_| site.given_ints(position));
    let axes = or_else(3, (0..starts.len() as i64).collect())?;
    let steps = or_else(4, vec![1; starts.len()])?;
    let mut dims = site.dims(0)?.to_vec();
    let mut term = elements(site, 0)?;
    for (index, &axis) in axes.iter().enumerate() {
        let axis = site.axis(axis)?;
        let operands = [*starts.get(index)?, *ends.get(index)?, 1, *steps.get(index)?].map(|it| site.ints([it]));
        term = site.op("Slice", &[&[term.reshape(&three_axes(&dims, axis))], &operands[..]].concat(), &[]);
        dims[axis] = *site.result_dims(0)?.get(axis)?;
    }
    Some(term)
}

/// With one axis for the batch. Each operand must have all of that batch, or none of it.
fn multiplied<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let batch = product(site.result_dims(0)?.split_last_chunk::<2>()?.0);
    let operand = |position: usize| {
        let (own, &[rows, columns]) = site.dims(position)?.split_last_chunk()?;
        let own = Some(product(own)).filter(|own| [1, batch].contains(own))?;
        Some(elements(site, position)?.reshape(&[own, rows, columns]))
    };
    Some(operand(0)?.with("MatMul", operand(1)?))
}
