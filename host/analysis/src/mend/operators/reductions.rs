//! Reductions and running sums that an NPU lacks.

use wmk_onnx::ElementType;

use crate::inputs::values::Number;
use crate::mend::ranks::three_axes;
use crate::mend::site::{Site, Term};

pub fn reduction<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let x = site.input(0)?;
    let axes = site.reduced_axes()?;
    let sum = |term: Term<'s>| term.reduce("ReduceSum", &axes);
    let result = match site.node.op_type() {
        "ReduceL1" => sum(x.apply("Abs")),
        "ReduceL2" => sum(x * x).apply("Sqrt"),
        "ReduceLogSum" => sum(x).apply("Log"),
        "ReduceLogSumExp" => {
            let greatest = x.reduce("ReduceMax", &axes);
            sum((x - greatest).apply("Exp")).apply("Log") + greatest
        }
        "ReduceProd" => axes.iter().try_fold(x, |term, &axis| Some(multiplied(term, axis, site.dims(0)?[axis])))?,
        "ReduceSumSquare" => sum(x * x),
        _ if axes.is_empty() => x,
        _ => return None,
    };
    Some(result.reshape(site.result_dims(0)?))
}

/// Multiplies the two halves of an axis, until one place is left.
fn multiplied(term: Term, axis: usize, size: u64) -> Term {
    let half = size / 2;
    if half == 0 {
        return term;
    }
    let of_pairs = multiplied(term.slice(axis, 0, half, 1) * term.slice(axis, half, half, 1), axis, half);
    if size.is_multiple_of(2) { of_pairs } else { of_pairs * term.slice(axis, size - 1, 1, 1) }
}

fn reversed<'s>(site: &'s Site<'s>, term: Term<'s>, axis: usize) -> Option<Term<'s>> {
    Some(site.op("Gather", &[term, site.ints((0..site.dims(0)?[axis]).rev())], &[("axis", (axis as i32).into())]))
}

/// For one that is exclusive or runs backwards.
pub fn running_sum<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let x = site.input(0)?;
    let axis = site.axis(site.given_int(1, None)?)?;
    let (is_reversed, is_exclusive) = (site.int("reverse", 0) == 1, site.int("exclusive", 0) == 1);
    let turned = |term| if is_reversed { reversed(site, term, axis) } else { Some(term) };
    let sums = turned(turned(x)?.with("CumSum", site.input(1)?)).filter(|_| is_reversed || is_exclusive)?;
    Some(if is_exclusive { sums - x } else { sums })
}

/// For one that picks the last of a tie.
pub fn last_extreme<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let axis = site.axis(site.int("axis", 0)).filter(|_| site.int("select_last_index", 0) == 1)?;
    let from_end = site.same(&[reversed(site, site.input(0)?, axis)?], &[("select_last_index", 0.into())])?[0];
    site.element.set(ElementType::I64);
    Some((site.dims(0)?[axis] - 1) as f64 - from_end)
}

pub fn hardmax<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let dims = site.dims(0)?;
    let [before, size, after] = three_axes(dims, site.axis(site.int("axis", if site.opset() < 13 { 1 } else { -1 }))?);
    // Before opset 13, it ran over all the axes from its own on.
    let shape @ [_, size, _] = if site.opset() < 13 { [before, size * after, 1] } else { [before, size, after] };
    let best = site.op("ArgMax", &[site.input(0)?.reshape(&shape)], &[("axis", 1.into())]);
    let places = site.tensor(ElementType::I64, &[1, size, 1], (0..size).map(|place| Number::Integer(place.into())));
    Some(best.with("Equal", places).cast(site.element.get()).reshape(dims))
}
