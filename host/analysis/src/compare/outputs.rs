//! How far a provider's outputs are from the CPU's, since a provider may quietly run at a lower precision.

use wmk_plugin_api::{Finding, Severity};

use crate::report::OutputDistance;
use crate::{codes, units};

/// Reordering sums in 32 bits stays far below this relative error; 16-bit arithmetic does not.
const ROUNDING: f64 = 1e-4;
/// Beyond what 16-bit arithmetic explains.
const LARGE: f64 = 0.05;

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

#[cfg(test)]
mod tests {
    use super::*;

    fn off_by(relative_error: f64) -> OutputDistance {
        OutputDistance { relative_error: Some(relative_error), ..OutputDistance::default() }
    }

    fn severity(output: OutputDistance) -> Option<Severity> {
        finding("npu", "cpu", &[output]).map(|finding| finding.severity)
    }

    #[test]
    fn half_precision_is_noticed_and_reordered_sums_are_not() {
        assert_eq!([1e-6, 3e-4, 0.2].map(off_by).map(severity), [None, Some(Severity::Info), Some(Severity::Warning)]);
    }

    #[test]
    fn a_nan_or_another_shape_is_never_a_small_distance() {
        let with_nan = OutputDistance { non_finite: 1, ..off_by(0.0) };
        assert_eq!(describe(&with_nan), "1 element NaN or infinite on one side");
        let longer = OutputDistance { problem: Some("its shape is [2], not [1]".into()), ..OutputDistance::default() };
        assert_eq!([with_nan, longer].map(severity), [Some(Severity::Warning); 2]);
    }
}
