//! Operators that are matrix products at heart.

use std::f64::consts::TAU;

use crate::mend::PLAIN_RANK;
use crate::mend::ranks::{three_axes, transposed};
use crate::mend::site::{Results, Site, Term, list, product};

/// A transform of this length has a matrix of 64 MiB.
const LONGEST_TRANSFORM: u64 = 2048;
const MOST_UNROLLED_STEPS: u64 = 256;

fn swap_last_two<'s>(site: &'s Site<'s>, term: Term<'s>, rank: usize) -> Term<'s> {
    let order: Vec<usize> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
    site.op("Transpose", &[term], &[("perm", list(&order))])
}

pub fn gemm<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let operand = |position, flag| {
        site.input(position).map(|it| if site.int(flag, 0) == 0 { it } else { swap_last_two(site, it, 2) })
    };
    let scaled =
        |term: Term<'s>, name| Some(site.float(name, 1.0)).filter(|&it| it != 1.0).map_or(term, |it| term * it);
    let result = scaled(operand(0, "transA")?.with("MatMul", operand(1, "transB")?), "alpha");
    Some(site.input(2).map_or(result, |bias| result + scaled(bias, "beta")))
}

pub fn affine_grid<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    site.given_ints(1)?;
    let dims = site.result_dims(0)?;
    let sides = dims.get(1..dims.len() - 1)?;
    let coordinate = |index: u64, side: u64| match site.int("align_corners", 0) {
        0 => (2 * index + 1) as f64 / side as f64 - 1.0,
        _ => 2.0 * index as f64 / (side - 1).max(1) as f64 - 1.0,
    };
    // Each place as (x, y, 1), where x runs along the last side.
    let place = |index: u64| {
        let along = move |axis: usize| coordinate(index / product(&sides[axis + 1..]) % sides[axis], sides[axis]);
        (0..sides.len()).rev().map(along).chain([1.0])
    };
    let grid = site.numbers(&[1, product(sides), sides.len() as u64 + 1], (0..product(sides)).flat_map(place));
    Some(grid.with("MatMul", swap_last_two(site, site.input(0)?, 3)).reshape(dims))
}

/// The real and the imaginary part of what place `from` adds to the frequency `to`, in a transform of `length`.
fn wave(from: u64, to: u64, length: u64) -> [f64; 2] {
    let (sine, cosine) = (TAU * (from * to % length) as f64 / length as f64).sin_cos();
    [cosine, -sine]
}

pub fn dft<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let (&parts, dims) = site.dims(0)?.split_last()?;
    let axis = site.axis(if site.opset() >= 20 { site.given_int(2, Some(-2))? } else { site.int("axis", 1) })?;
    let [before, given, after] = three_axes(dims, Some(axis).filter(|&axis| axis < dims.len())?);
    let length =
        u64::try_from(site.given_int(1, Some(given as i64))?).ok().filter(|&it| it.max(given) <= LONGEST_TRANSFORM)?;
    let is_inverse = site.int("inverse", 0) == 1;
    let result_dims = site.result_dims(0).filter(|dims| dims.last() == Some(&2))?;
    let frequencies = result_dims[axis];
    let entry = |from: u64, part: u64, to: u64| {
        let [real, imaginary] = if from < length { wave(from, to, length) } else { [0.0; 2] };
        let [real, imaginary] =
            if is_inverse { [real, -imaginary].map(|it| it / length as f64) } else { [real, imaginary] };
        if part == 0 { [real, imaginary] } else { [-imaginary, real] }
    };
    let entries =
        (0..given * parts).flat_map(|row| (0..frequencies).flat_map(move |to| entry(row / parts, row % parts, to)));
    let matrix = site.numbers(&[given * parts, frequencies * 2], entries);
    let swapped = |term, dims: [u64; 4]| transposed(site, term, &dims, &[0, 2, 1, 3], PLAIN_RANK);
    let rows = swapped(site.input(0)?, [before, given, after, parts]).reshape(&[before * after, given * parts]);
    Some(swapped(rows.with("MatMul", matrix), [before, after, frequencies, 2]).reshape(result_dims))
}

/// A convolution whose kernels are the waves, for a real signal.
pub fn stft<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let (&[batch, samples, 1], result_dims @ &[_, _, frequencies, 2]) = (site.dims(0)?, site.result_dims(0)?) else {
        return None;
    };
    let of_window = site.dims(2).and_then(|dims| dims.first()).map(|&length| length as i64);
    let length = u64::try_from(site.given_int(3, of_window)?).ok().filter(|&it| it <= LONGEST_TRANSFORM)?;
    let entries =
        (0..frequencies * 2).flat_map(|row| (0..length).map(move |at| wave(at, row / 2, length)[row as usize % 2]));
    let kernels = site.numbers(&[frequencies * 2, 1, length], entries);
    let kernels = site.input(2).map_or(kernels, |window| kernels * window);
    let signal = site.input(0)?.reshape(&[batch, 1, samples]);
    let frames = site.op("Conv", &[signal, kernels], &[("strides", [site.given_int(1, None)?].into())]);
    Some(swap_last_two(site, frames, 3).reshape(result_dims))
}

/// Unrolled, for one that runs forward over whole sequences with the usual activation.
pub fn rnn<'s>(site: &'s Site<'s>) -> Results<'s> {
    let onnx = site.node.onnx;
    let (&[steps, batch, width], &[1, hidden, _]) = (site.dims(0)?, site.dims(1)?) else { return None };
    let is_plain = onnx.attributes.iter().all(|(name, _)| name == "hidden_size") && site.node.input(4).is_none();
    if !is_plain || steps > MOST_UNROLLED_STEPS {
        return None;
    }
    let weights = |position, columns| Some(swap_last_two(site, site.input(position)?.reshape(&[hidden, columns]), 2));
    let mut driven = site.input(0)?.with("MatMul", weights(1, width)?);
    if let Some(biases) = site.input(3) {
        driven = driven + biases.reshape(&[2, hidden]).reduce("ReduceSum", &[0]);
    }
    let recurrence = weights(2, hidden)?;
    let mut states: Vec<Term> = Vec::new();
    for step in 0..steps {
        let now = driven.slice(0, step, 1, 1);
        let earlier = states.last().copied().or(site.input(5));
        states.push(earlier.map_or(now, |state| now + state.with("MatMul", recurrence)).apply("Tanh"));
    }
    let all = site.op("Concat", &states, &[("axis", 0.into())]).reshape(&[steps, 1, batch, hidden]);
    let results = [all, states.last()?.reshape(&[1, batch, hidden])];
    Some(results.into_iter().zip(&onnx.outputs).filter(|(_, name)| !name.is_empty()).map(|(it, _)| it).collect())
}
