//! Compares profiles: two sides of `wmk diff`, or the providers of one `perf` run.

mod align;
mod caveats;
pub(crate) mod energy;
mod gates;
mod headline;
mod interval;
mod moves;
mod operators;
mod setup;
pub mod side_by_side;
pub mod sweep;
#[cfg(test)]
mod tests;

pub use align::QuantizedSuffixes;
pub use gates::{FailOn, Gates};
pub use interval::{Estimate, are_enough};
pub use operators::held_back;
use wmk_plugin_api::Finding;

use crate::error::{Error, Result};
use crate::report::{Comparison, Diff, Profile, Report, Settings, Side};
use crate::{codes, judge, prose};

/// A report, and what the user calls it.
pub struct Named {
    pub name: String,
    report: Report,
}

impl Named {
    /// Drops the view that the report was saved with, which must never reach a comparison.
    pub fn new(name: String, mut report: Report) -> Self {
        report.settings = Settings { thresholds: report.settings.thresholds, ..Settings::default() };
        crate::rebuild(&mut report);
        Self { name, report }
    }

    pub fn report(&self) -> &Report {
        &self.report
    }

    pub fn subjects(&self) -> impl Iterator<Item = Subject<'_>> {
        self.report.profiles.iter().map(|profile| Subject { of: self, profile })
    }
}

/// One profile of one side.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub of: &'a Named,
    pub profile: &'a Profile,
}

impl<'a> Subject<'a> {
    fn model(self) -> Option<&'a crate::report::Model> {
        self.of.report.model_of(self.profile)
    }
}

type Likeness<'a> = &'a dyn Fn(&Profile, &Profile) -> bool;

/// Compares two profiles. `rounds_ns` are their medians in interleaved rounds, and empty for stored sides.
pub fn compare(sides: [Subject; 2], rounds_ns: Vec<[f64; 2]>, suffixes: &QuantizedSuffixes) -> Comparison {
    let profiles = sides.map(|side| side.profile);
    let (change, verdict) = headline::judge(profiles, &rounds_ns);
    let operators::Changes { measure, rows, aligned_shares, mismatched } = operators::changes(profiles, suffixes);
    let [before, after] = [0, 1].map(|index| Side {
        name: sides[index].of.name.clone(),
        label: profiles[index].label.clone(),
        device: profiles[index].device.clone(),
        aligned_share: aligned_shares[index],
        fit: judge::fit(profiles[index]),
        partitions: profiles[index].placement.as_ref().and_then(|placement| placement.partitions),
        fallbacks: moves::fallbacks_by_type(profiles[index]),
        binary_bytes: profiles[index].compiled.as_ref().and_then(|compiled| compiled.binary_bytes),
        batch_size: sides[index].model().and_then(|model| model.batch_size()),
        sustained_ns: profiles[index].sustained.as_ref().and_then(|sustained| sustained.sustained_ns),
    });
    let setup = setup::differences(sides);
    let mut comparison = Comparison {
        before,
        after,
        verdict,
        change,
        rounds_ns,
        energy: energy::changes(profiles),
        setup,
        operators_in: measure,
        operators: rows,
        ..Comparison::default()
    };
    comparison.findings =
        [caveats::of(&comparison, profiles, &mismatched), moves::findings(&comparison, profiles)].concat();
    comparison.findings.extend(energy::findings(&comparison, profiles));
    codes::put_gravest_first(&mut comparison.findings);
    comparison
}

/// Compares every profile of one stored side with its counterpart on the other.
pub fn compare_stored(
    before: &Named,
    after: &Named,
    suffixes: &QuantizedSuffixes,
) -> Result<(Vec<Comparison>, Vec<Finding>)> {
    let [mut left, mut right] = [before, after].map(|side| Vec::from_iter(side.subjects()));
    let is_one_each = left.len() == 1 && right.len() == 1;
    let likenesses: [Likeness; 3] =
        [&|a, b| is_one_each || a.label == b.label, &|a, b| a.rank.is_some() && a.rank == b.rank, &|a, b| {
            a.rank.is_none()
                && b.rank.is_none()
                && (&a.plugin, a.device.kind, &a.target, a.phase, &a.component)
                    == (&b.plugin, b.device.kind, &b.target, b.phase, &b.component)
        }];
    let mut comparisons = Vec::new();
    for is_like in likenesses {
        for first in left.clone() {
            let alike = |among: &[Subject], other: Subject| -> Vec<usize> {
                (0..among.len()).filter(|&index| is_like(among[index].profile, other.profile)).collect()
            };
            // A pair is made only where neither has another candidate.
            let [second] = alike(&right, first)[..] else { continue };
            let [first] = alike(&left, right[second])[..] else { continue };
            comparisons.push(compare([left.remove(first), right.remove(second)], Vec::new(), suffixes));
        }
    }
    let labels = |side: &[Subject]| prose::list(&Vec::from_iter(side.iter().map(|subject| &subject.profile.label)));
    if comparisons.is_empty() {
        return Err(Error::usage(format!(
            "no profile of {} ({}) has a counterpart in {} ({})",
            before.name,
            labels(&left),
            after.name,
            labels(&right),
        ))
        .advise("give each side one capture, or the same providers or ranks"));
    }
    // A provider or target that the second side never tried has lost nothing.
    let place = |it: &Profile| it.target.clone().or(it.live.as_ref().map(|live| live.provider.clone()));
    let was_tried = |lost: &Profile| after.subjects().any(|subject| place(subject.profile) == place(lost));
    let is_part = |it: &Profile| it.component.is_some() || it.phase.is_some();
    let lost: Vec<_> = left.iter().copied().filter(|it| is_part(it.profile) && was_tried(it.profile)).collect();
    let lost = (!lost.is_empty()).then(|| {
        let message = format!("{} has no result for {}, which {} has.", after.name, labels(&lost), before.name);
        codes::LOST_COMPONENT.raise(message, "See that report's failures, or whether the model's file is missing.")
    });
    let unpaired = [left, right].into_iter().filter(|side| !side.is_empty()).map(|side| {
        let message = format!("Only {} has {}, which took no part.", side[0].of.name, labels(&side));
        codes::UNPAIRED_PROFILE.raise(message, "Measure the same providers or ranks on both sides.")
    });
    Ok((comparisons, unpaired.chain(lost).collect()))
}

/// Gives the verdict on all comparisons, and holds them to the gates. `after` has the second side's profiles.
pub fn conclude(comparisons: Vec<Comparison>, findings: Vec<Finding>, after: &[Profile], gates: &Gates) -> Diff {
    let Report { schema_version, wmk_version, .. } = Report::new();
    let verdict = comparisons.iter().map(|comparison| comparison.verdict).min().unwrap_or_default();
    let mut diff = Diff { schema_version, wmk_version, verdict, findings, comparisons, ..Diff::default() };
    gates.apply(&mut diff, after);
    diff
}
