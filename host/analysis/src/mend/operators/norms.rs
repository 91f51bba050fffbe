//! Normalisations in forms that an NPU's own operator doesn't cover.

use crate::mend::site::{Results, Site, Term, product};

/// For statistics and weights that are not constants.
pub fn batch_norm<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let dims = site.dims(0).filter(|_| site.int("training_mode", 0) == 0)?;
    let by_channel: Vec<u64> = dims.iter().enumerate().map(|(axis, &size)| if axis == 1 { size } else { 1 }).collect();
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|position| Some(site.input(position)?.reshape(&by_channel)));
    let factor = scale? / (variance? + site.float("epsilon", 1e-5)).apply("Sqrt");
    Some((site.input(0)? - mean?) * factor + bias?)
}

/// The input as rows of the axes that are normalised together, with the weights to match.
fn as_rows<'s>(site: &'s Site<'s>) -> Option<Vec<Term<'s>>> {
    let (rows, columns) = site.dims(0)?.split_at(site.axis(site.int("axis", -1))?);
    let mut inputs = vec![site.input(0)?.reshape(&[1, product(rows), product(columns)])];
    for position in (1..site.node.inputs.len()).filter(|&position| site.node.input(position).is_some()) {
        let weights = site.input(position).filter(|_| site.dims(position).map(product) == Some(product(columns)))?;
        inputs.push(weights.reshape(&[product(columns)]));
    }
    Some(inputs)
}

/// Over one axis, with its statistics apart.
pub fn layer_norm<'s>(site: &'s Site<'s>) -> Results<'s> {
    let inputs = as_rows(site)?;
    let epsilon = site.float("epsilon", 1e-5);
    let normalised = site.op("LayerNormalization", &inputs, &[("epsilon", (epsilon as f32).into())]);
    let mean = inputs[0].reduce("ReduceMean", &[2]);
    let centred = inputs[0] - mean;
    let inverse_deviation = 1.0 / ((centred * centred).reduce("ReduceMean", &[2]) + epsilon).apply("Sqrt");
    let results = [normalised, mean, inverse_deviation].into_iter().zip(&site.node.onnx.outputs);
    let results = results.filter(|(_, name)| !name.is_empty()).enumerate();
    results.map(|(position, (result, _))| Some(result.reshape(site.result_dims(position)?))).collect()
}

/// Over one axis.
pub fn rms_norm<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    Some(site.same(&as_rows(site)?, &[("axis", (-1).into())])?[0].reshape(site.result_dims(0)?))
}

/// ONNX Runtime's fusion of a residual sum with the normalisation after it, as those two.
pub fn skip_norm<'s>(site: &'s Site<'s>) -> Results<'s> {
    if site.node.onnx.outputs.iter().skip(1).take(2).any(|statistic| !statistic.is_empty()) {
        return None;
    }
    let op_type = site.node.op_type().strip_prefix("Skip")?;
    let bias_at = if op_type == "LayerNormalization" { 4 } else { 3 };
    let sum = site.input(0)? + site.input(1)?;
    let sum = site.input(bias_at).map_or(sum, |bias| sum + bias);
    let inputs = Vec::from_iter([sum].into_iter().chain((2..bias_at).filter_map(|position| site.input(position))));
    let epsilon = site.float("epsilon", 1e-12) as f32;
    Some(vec![site.op(op_type, &inputs, &[("epsilon", epsilon.into()), ("axis", (-1).into())]), sum])
}

pub fn lp_norm<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let x = site.input(0)?;
    let axis = [site.axis(site.int("axis", -1))?];
    let norm = match site.int("p", 2) {
        1 => x.apply("Abs").reduce("ReduceSum", &axis),
        _ => (x * x).reduce("ReduceSum", &axis).apply("Sqrt"),
    };
    // A row of zeros stays so.
    let is_positive = norm.with("Greater", site.number(0.0));
    Some(x / site.op("Where", &[is_positive, norm, site.number(1.0)], &[]))
}
