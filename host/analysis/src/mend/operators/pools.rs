//! Pools that are dilated, have three dimensions, or take a power.

use crate::mend::ranks::three_axes;
use crate::mend::site::{Site, Term, list, product};

/// The sum over each window, as a convolution of each channel with ones. Padding counts as zeros.
fn window_sums<'s>(site: &'s Site<'s>, x: Term<'s>) -> Option<(Term<'s>, u64)> {
    let channels = *site.dims(0)?.get(1).filter(|_| site.int("ceil_mode", 0) == 0)?;
    let window: Vec<u64> = site.list("kernel_shape")?.iter().map(|side| side.unsigned_abs()).collect();
    let dims = [&[channels, 1], &window[..]].concat();
    let ones = site.numbers(&dims, (0..product(&dims)).map(|_| 1.0));
    let is_shared = |name: &str| matches!(name, "auto_pad" | "dilations" | "pads" | "strides");
    let shared = site.node.onnx.attributes.iter().filter(|(name, _)| is_shared(name));
    let mut attributes: Vec<_> = shared.map(|(name, value)| (&**name, value.clone())).collect();
    attributes.extend([("group", i32::try_from(channels).ok()?.into()), ("kernel_shape", list(&window))]);
    Some((site.op("Conv", &[x, ones], &attributes), product(&window)))
}

fn is_padded(site: &Site) -> bool {
    site.list("pads").is_some_and(|pads| pads.iter().any(|&pad| pad != 0))
        || site.node.onnx.text("auto_pad").is_some_and(|mode| mode.starts_with("SAME"))
}

pub fn average<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let (sums, count) = window_sums(site, site.input(0)?)?;
    if !is_padded(site) || site.int("count_include_pad", 0) == 1 {
        return Some(sums / count as f64);
    }
    let dims = [&[1], site.dims(0)?.get(1..)?].concat();
    Some(sums / window_sums(site, site.number(1.0).with("Expand", site.ints(dims)))?.0)
}

pub fn lp<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let power = site.int("p", 2) as f64;
    let powers = site.input(0)?.apply("Abs").with("Pow", site.number(power));
    let sums = match site.node.op_type() {
        "LpPool" => window_sums(site, powers)?.0,
        _ => powers.reduce("ReduceSum", &Vec::from_iter(2..site.dims(0)?.len())),
    };
    Some(sums.with("Pow", site.number(1.0 / power)))
}

/// One axis at a time, as the greatest of one slice for each place in the window.
pub fn max<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let mut dims = site.dims(0)?.to_vec();
    let result_dims = site.result_dims(0)?;
    let mut term =
        site.input(0).filter(|_| site.node.onnx.text("auto_pad").is_none_or(|it| !it.starts_with("SAME")))?;
    for (index, &window) in site.list("kernel_shape")?.iter().enumerate() {
        let axis = index + 2;
        let setting = |name, default| {
            site.list(name).and_then(|values| values.get(index)).map_or(default, |it| it.unsigned_abs())
        };
        let (stride, dilation, before) = (setting("strides", 1), setting("dilations", 1), setting("pads", 0));
        let count = *result_dims.get(axis)?;
        let reach = (count - 1) * stride + (window.unsigned_abs().checked_sub(1)?) * dilation + 1;
        let after = reach.saturating_sub(before + dims[axis]);
        let mut rows = term.reshape(&three_axes(&dims, axis));
        if before + after > 0 {
            rows = site.op("Pad", &[rows, site.ints([0, before, 0, 0, after, 0]), site.number(f64::NEG_INFINITY)], &[]);
        }
        let slices = (0..window.unsigned_abs()).map(|place| rows.slice(1, place * dilation, count, stride));
        term = slices.reduce(|so_far, slice| so_far.with("Max", slice))?;
        dims[axis] = count;
    }
    Some(term.reshape(result_dims))
}
