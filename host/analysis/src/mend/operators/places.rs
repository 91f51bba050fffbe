//! Operators that move elements, or pick them by their place.

use wmk_onnx::ElementType;

use crate::inputs::values::Number;
use crate::mend::site::{Site, Term, product};

/// For one that names its axes, or wraps around.
pub fn pad<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let dims = site.dims(0)?;
    let pads = site.given_ints(1)?;
    let axes = match site.node.input(3) {
        Some(_) => site.given_ints(3)?.into_iter().map(|axis| site.axis(axis)).collect::<Option<Vec<_>>>()?,
        None => (0..dims.len()).collect(),
    };
    let mut all = vec![0; 2 * dims.len()];
    for (index, &axis) in axes.iter().enumerate() {
        all[axis] = *pads.get(index)?;
        all[dims.len() + axis] = *pads.get(axes.len() + index)?;
    }
    let mut term = site.input(0)?;
    if site.node.onnx.text("mode") != Some("wrap") {
        let inputs: Vec<Term> = [term, site.ints(all)].into_iter().chain(site.input(2)).collect();
        return site.node.input(3).and_then(|_| site.same(&inputs, &[])?.pop());
    }
    for axis in axes.into_iter().filter(|&axis| all[axis] != 0 || all[dims.len() + axis] != 0) {
        let size = dims[axis] as i64;
        let places = (-all[axis]..size + all[dims.len() + axis]).map(|place| place.rem_euclid(size));
        term = site.op("Gather", &[term, site.ints(places)], &[("axis", (axis as i32).into())]);
    }
    Some(term)
}

/// A window of constant length whose start varies: `x[start : start + length]`.
pub fn moving_window<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let topology = site.subject.topology;
    let start = site.node.input(1).filter(|_| site.dims(1) == Some(&[1]) && site.given_int(4, Some(1)) == Some(1))?;
    let sum = site.at(&topology.nodes[topology.values[site.node.input(2)?].producer?]);
    let other = (0..2).find(|&position| sum.node.input(1 - position) == Some(start) && sum.node.op_type() == "Add")?;
    let length =
        sum.given_int(other, None).filter(|&length| length > 0 && site.element_of(1) == Some(ElementType::I64))?;
    let axis = site.axis(site.given_int(3, Some(0))?)?;
    site.changes_results
        .set(Some("A window that passes the end of its axis is now an error, and is no longer cut short."));
    let places = site.value(start) + site.ints(0..length);
    Some(site.op("Gather", &[site.input(0)?, places], &[("axis", (axis as i32).into())]))
}

pub fn triangle<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let (_, sides @ &[_, columns]) = site.dims(0)?.split_last_chunk()?;
    let is_upper = site.int("upper", 1) == 1;
    let distance = |index: u64| (index % columns) as i64 - (index / columns) as i64;
    let is_kept = match site.given_int(1, Some(0)) {
        Some(diagonal) => {
            let is_kept = |index| if is_upper { distance(index) >= diagonal } else { distance(index) <= diagonal };
            site.tensor(
                ElementType::BOOL,
                sides,
                (0..product(sides)).map(|index| Number::Integer(is_kept(index).into())),
            )
        }
        None => {
            let distances = (0..product(sides)).map(|index| Number::Integer(distance(index).into()));
            let comparison = if is_upper { "GreaterOrEqual" } else { "LessOrEqual" };
            site.tensor(ElementType::I64, sides, distances).with(comparison, site.input(1)?)
        }
    };
    let x = site.input(0)?;
    Some(match site.element.get() {
        ElementType::BOOL => x.with("And", is_kept),
        _ => site.op("Where", &[is_kept, x, site.number(0.0)], &[]),
    })
}
