//! Ends a `perf` run of several providers by holding them against each other.

use wmk_plugin_api::{Finding, Tensor};

use crate::cleanup::Scratch;
use crate::diff::{outputs, side_by_side};
use crate::error::Result;
use crate::measure::target::Target;
use crate::measure::{Bench, Purpose};
use crate::report::Report;

/// `tensors` are each profile's outputs. The `baseline` is run once, if it is not among the profiles.
pub fn add(report: &mut Report, tensors: &[Vec<Tensor>], bench: &Bench, baseline: Option<Target>, scratch: &Scratch) {
    if report.profiles.len() < 2 {
        return;
    }
    let mut table = side_by_side::layers(&report.profiles);
    let findings = &mut report.overall.findings;
    let reference = |baseline: Target| -> Result<_> {
        let outputs = match report.profiles.iter().position(|profile| profile.label == baseline.label) {
            Some(index) => tensors[index].clone(),
            None => {
                let purpose = Purpose { outputs_dir: Some(scratch.folder("reference")?), ..Purpose::default() };
                bench.pass(&baseline, bench.plan(Some(0), Some(1), false), purpose)?.measured.outputs
            }
        };
        Ok((baseline.label, outputs))
    };
    let not_compared = |cause: &str| {
        let message = format!("The providers' outputs were not compared with the CPU's: {cause}");
        Finding::info("outputs_not_compared", message, "`wmk doctor` shows whether `--ep cpu` can run.")
    };
    match baseline.map(reference) {
        Some(Ok((label, expected))) => {
            for (provider, found) in table.providers.iter_mut().zip(tensors).filter(|(it, _)| it.label != label) {
                provider.outputs = outputs::distances(&expected, found);
                findings.extend(outputs::finding(&provider.label, &label, &provider.outputs));
            }
            table.reference = Some(label);
        }
        Some(Err(error)) => findings.push(not_compared(error.message.lines().next().unwrap_or_default())),
        None => findings.push(not_compared("no CPU provider is installed.")),
    }
    report.side_by_side = Some(table);
}
