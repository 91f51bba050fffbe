//! How far a provider's outputs are from the CPU's, since a provider may quietly run at a lower precision.

use std::io::{self, Read};

use wmk_plugin_api::{ElementType, Finding, Severity, Tensor};

use crate::report::{OutputDistance, TensorError};
use crate::{codes, units};

/// Reordering sums in 32 bits stays far below this relative error; 16-bit arithmetic does not.
const ROUNDING: f64 = 1e-4;
/// Beyond what 16-bit arithmetic explains.
const LARGE: f64 = 0.05;

/// One for each of the reference's outputs.
pub fn distances<R: Read>(
    reference: &[Tensor],
    outputs: &[Tensor],
    open: impl Fn(&Tensor) -> io::Result<R>,
) -> Vec<OutputDistance> {
    let distance = |expected: &Tensor| {
        let measured = match outputs.iter().find(|output| output.name == expected.name) {
            None => Err("the provider didn't give it".to_owned()),
            Some(found) if found.shape != expected.shape => {
                Err(format!("its shape is {:?}, not {:?}", found.shape, expected.shape))
            }
            Some(found) => measure(expected, found, &open).map_err(|error| format!("it could not be read: {error}")),
        };
        let distance =
            measured.unwrap_or_else(|problem| OutputDistance { problem: Some(problem), ..Default::default() });
        OutputDistance { name: expected.name.clone(), ..distance }
    };
    reference.iter().map(distance).collect()
}

/// The output with the lowest SQNR. One that couldn't be compared is the worst of all.
pub fn worst<'a>(outputs: impl IntoIterator<Item = &'a TensorError>) -> Option<&'a TensorError> {
    outputs.into_iter().min_by(|a, b| a.sqnr_db.unwrap_or(f64::MIN).total_cmp(&b.sqnr_db.unwrap_or(f64::MIN)))
}

/// The output that is furthest off.
pub fn furthest(outputs: &[OutputDistance]) -> Option<&OutputDistance> {
    outputs.iter().max_by(|a, b| gravity(a).total_cmp(&gravity(b)))
}

fn gravity(output: &OutputDistance) -> f64 {
    output.relative_error.filter(|_| output.non_finite == 0).unwrap_or(f64::INFINITY)
}

pub fn describe(output: &OutputDistance) -> String {
    match (&output.problem, output.relative_error, output.max_absolute_error.unwrap_or(0.0)) {
        (Some(problem), ..) => problem.clone(),
        _ if output.non_finite > 0 => {
            format!("{} NaN or infinite on one side", units::plural(output.non_finite, "element"))
        }
        (_, _, 0.0) => "identical".to_owned(),
        (_, Some(relative), most) => format!("relative error {relative:.1e}, at most {most:.1e} apart"),
        (_, None, most) => format!("up to {most:.1e} where the reference is all 0"),
    }
}

pub fn finding(label: &str, reference: &str, outputs: &[OutputDistance]) -> Option<Finding> {
    let output = furthest(outputs).filter(|output| gravity(output) > ROUNDING)?;
    let message = format!("On {label}, the output `{}` differs from {reference}'s: {}.", output.name, describe(output));
    let (severity, advice) = match gravity(output) {
        ..LARGE => (
            Severity::Info,
            "It runs at a lower precision, so its speed is not like for like. Check your task's accuracy there.",
        ),
        _ => (
            Severity::Warning,
            "Check the model's accuracy on that provider. Seeded inputs may lie outside a quantised model's range: try real ones with `--input-data`.",
        ),
    };
    Some(codes::OUTPUTS_DIFFER.raise_as(severity, message, advice))
}

fn measure<R: Read>(
    expected: &Tensor,
    found: &Tensor,
    open: impl Fn(&Tensor) -> io::Result<R>,
) -> io::Result<OutputDistance> {
    let (mut first, mut second) = (open(expected)?, open(found)?);
    let (mut sums, mut most, mut non_finite) = ([0.0; 4], 0.0_f64, 0);
    for _ in 0..expected.shape.iter().fold(1, |count: u64, &size| count.saturating_mul(size)) {
        let (a, b) = (next(&mut first, expected.element_type)?, next(&mut second, found.element_type)?);
        if a.is_finite() && b.is_finite() {
            let terms = [a * a, b * b, a * b, (a - b).powi(2)];
            sums = std::array::from_fn(|index| sums[index] + terms[index]);
            most = most.max((a - b).abs());
        } else {
            non_finite += u64::from(a != b && !(a.is_nan() && b.is_nan()));
        }
    }
    let [of_expected, of_found, product, of_difference] = sums;
    let relative = crate::stats::ratio(of_difference.sqrt(), of_expected.sqrt());
    Ok(OutputDistance {
        relative_error: if most == 0.0 { Some(0.0) } else { relative },
        max_absolute_error: Some(most),
        cosine_similarity: crate::stats::ratio(product, of_expected.sqrt() * of_found.sqrt())
            .map(|it| it.clamp(-1.0, 1.0)),
        non_finite,
        ..OutputDistance::default()
    })
}

fn next(file: &mut impl Read, element: ElementType) -> io::Result<f64> {
    use ElementType::*;
    let size = element.size().ok_or_else(|| io::Error::other("its element type is unknown"))?;
    let mut bytes = [0; 8];
    file.read_exact(&mut bytes[..size])?;
    let (bits, spare) = (u64::from_le_bytes(bytes), 64 - 8 * size);
    Ok(match element {
        F64 => f64::from_bits(bits),
        F32 => f32::from_bits(bits as u32).into(),
        F16 => half::f16::from_bits(bits as u16).into(),
        Bf16 => half::bf16::from_bits(bits as u16).into(),
        I8 | I16 | I32 | I64 => ((bits << spare).cast_signed() >> spare) as f64,
        _ => bits as f64,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(reference: &[f32], element: ElementType, bytes: Vec<u8>) -> OutputDistance {
        let sides = [(ElementType::F32, floats(reference)), (element, bytes)];
        let [expected, found] = [0, 1].map(|side| {
            let shape = vec![(sides[side].1.len() / sides[side].0.size().unwrap()) as u64];
            Tensor::new("y", sides[side].0, shape, side.to_string().into())
        });
        distances(&[expected], &[found], |tensor| Ok(&sides[usize::from(tensor.path.ends_with("1"))].1[..])).remove(0)
    }

    fn floats(values: &[f32]) -> Vec<u8> {
        values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    fn severity(output: OutputDistance) -> Option<Severity> {
        finding("npu", "cpu", &[output]).map(|finding| finding.severity)
    }

    #[test]
    fn distance_is_measured_across_element_types() {
        let output = between(&[3.0, -4.0], ElementType::I8, vec![3, (-3_i8).cast_unsigned()]);
        assert_eq!((output.relative_error, output.max_absolute_error), (Some(0.2), Some(1.0)));
        assert!((output.cosine_similarity.unwrap() - 21.0 / (5.0 * 18_f64.sqrt())).abs() < 1e-12);
        assert_eq!(severity(output), Some(Severity::Warning));
    }

    #[test]
    fn half_precision_is_noticed_and_equal_outputs_are_not() {
        let values = [0.1, 0.7, 1.3];
        let halves = values.iter().flat_map(|&value| half::f16::from_f32(value).to_le_bytes()).collect();
        assert_eq!(severity(between(&values, ElementType::F16, halves)), Some(Severity::Info));
        assert_eq!(severity(between(&[0.0, f32::NAN], ElementType::F32, floats(&[0.0, f32::NAN]))), None);
    }

    #[test]
    fn a_nan_or_another_shape_is_never_a_small_distance() {
        let with_nan = between(&[1.0, 2.0], ElementType::F32, floats(&[1.0, f32::NAN]));
        assert_eq!(describe(&with_nan), "1 element NaN or infinite on one side");
        let longer = between(&[1.0], ElementType::F32, floats(&[1.0, 2.0]));
        assert_eq!(describe(&longer), "its shape is [2], not [1]");
        assert_eq!([with_nan, longer].map(severity), [Some(Severity::Warning); 2]);
    }
}
