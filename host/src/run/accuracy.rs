//! Holds variants' results against a reference's.

use std::fs::File;
use std::io::BufReader;
use std::sync::Arc;

use wmk_analysis::codes;
use wmk_analysis::compare::outputs;
use wmk_analysis::error::Result;
use wmk_analysis::report::{
    Accuracy, Comparison, Contender, IDENTICAL_DB, OutputDistance, Profile, Report, SideBySide, TensorError,
};
use wmk_plugin_api::Tensor;

use super::contest::Contest;
use super::session::{self, Pass};
use super::{Environment, Variant, providers};
use crate::system::cleanup::Scratch;

/// A variant that has a profile in the report, at the same index.
pub struct Measured<'a> {
    pub variant: &'a Variant<'a>,
    /// Those of an unprofiled run. Empty if it was the only variant.
    pub outputs: Vec<Tensor>,
}

/// For `perf`: sets the providers of the first workload side by side, with each one's outputs held against the CPU's.
pub fn compare_providers(environment: &Environment, all: &[Measured], _by_layer: bool, report: &mut Report) {
    let Some(first) = all.first() else { return };
    let rivals: Vec<_> = all.iter().filter(|it| Arc::ptr_eq(&it.variant.workload, &first.variant.workload)).collect();
    let (Some(baseline), Ok(scratch), [_, _, ..]) = (providers::baseline(environment), Scratch::new(), &rivals[..])
    else {
        let providers = rivals.iter().map(|it| Contender { label: it.variant.label.clone(), ..Contender::default() });
        report.side_by_side = Some(SideBySide { providers: providers.collect(), ..SideBySide::default() });
        return;
    };
    let reference = Variant::new(&first.variant.workload, &baseline);
    let measured = rivals.iter().find(|it| it.variant.label == reference.label).map(|it| Ok(it.outputs.clone()));
    let expected = measured.unwrap_or_else(|| outputs_of(environment, &reference, &scratch, "reference"));
    let expected = expected.inspect_err(|error| tracing::warn!("outputs were not compared: {error}")).ok();
    let mut contender = |it: &&Measured| {
        let expected = expected.as_ref().filter(|_| it.variant.label != reference.label);
        let outputs = expected.map(|expected| distances(expected, &it.outputs)).unwrap_or_default();
        report.overall.findings.extend(outputs::finding(&it.variant.label, &reference.label, &outputs));
        Contender { label: it.variant.label.clone(), wins: None, outputs }
    };
    let providers = rivals.iter().map(&mut contender).collect();
    report.side_by_side =
        Some(SideBySide { providers, reference: expected.map(|_| reference.label), layers: Vec::new() });
}

/// For `diff`: holds the second model's results against the first's. `after` is the second's profile.
pub fn compare_models(contest: &Contest, _after: &Profile, comparison: &mut Comparison) {
    match compare_outputs(contest.environment, &contest.sides[0], &contest.sides[1]) {
        Ok(accuracy) => comparison.accuracy = Some(Accuracy { reference: contest.names[0].clone(), ..accuracy }),
        Err(error) => {
            let message = format!("The outputs could not be compared: {}", error.message);
            comparison.findings.push(codes::ACCURACY_FAILED.raise(message, error.advice_or("")));
        }
    }
}

/// Runs both once, apart from any timed session.
pub fn compare_outputs(environment: &Environment, reference: &Variant, candidate: &Variant) -> Result<Accuracy> {
    let scratch = Scratch::new()?;
    let expected = outputs_of(environment, reference, &scratch, "reference")?;
    let error = |it: OutputDistance| TensorError {
        sqnr_db: it
            .relative_error
            .map(|error| (-20.0 * error.log10()).min(IDENTICAL_DB))
            .filter(|_| it.non_finite == 0),
        cosine_similarity: it.cosine_similarity,
        max_absolute_error: it.max_absolute_error,
        non_finite: it.non_finite,
        name: it.name,
        problem: it.problem,
        ..TensorError::default()
    };
    let outputs = distances(&expected, &outputs_of(environment, candidate, &scratch, "candidate")?)
        .into_iter()
        .map(error)
        .collect();
    Ok(Accuracy { reference: reference.label.clone(), samples: 1, outputs, ..Accuracy::default() })
}

fn outputs_of(environment: &Environment, variant: &Variant, scratch: &Scratch, name: &str) -> Result<Vec<Tensor>> {
    let pass = Pass { outputs_dir: Some(scratch.folder(name)?), ..Pass::once() };
    Ok(session::run(environment, variant, &pass)?.measured.outputs)
}

fn distances(expected: &[Tensor], found: &[Tensor]) -> Vec<OutputDistance> {
    outputs::distances(expected, found, |tensor| File::open(&tensor.path).map(BufReader::new))
}
