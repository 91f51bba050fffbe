//! Compares profiles: two sides of `wmk diff`, or the providers of one `perf` run.

mod align;
mod caveats;
mod headline;
mod interval;
mod operators;
pub mod outputs;
pub mod rounds;
mod setup;
pub mod side_by_side;
#[cfg(test)]
mod tests;

use wmk_plugin_api::Finding;

use crate::error::{Error, Result};
use crate::report::{Comparison, Diff, Gate, Profile, Report, Side};
use crate::{analyse, units};

/// A report, and what the user calls it.
pub struct Named {
    pub name: String,
    pub report: Report,
}

/// One profile of one side.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub of: &'a Named,
    pub profile: &'a Profile,
}

type Likeness<'a> = &'a dyn Fn(&Profile, &Profile) -> bool;

/// Compares two profiles. `rounds_ns` are their medians in interleaved rounds, and empty for stored sides.
pub fn compare(sides: [Subject; 2], rounds_ns: Vec<[f64; 2]>) -> Comparison {
    let profiles = sides.map(|side| side.profile);
    let (change, verdict) = headline::judge(profiles, &rounds_ns);
    let operators::Changes { measure, rows, aligned_shares } = operators::changes(profiles);
    let [before, after] = [0, 1].map(|index| Side {
        name: sides[index].of.name.clone(),
        label: profiles[index].label.clone(),
        device: profiles[index].device.clone(),
        aligned_share: aligned_shares[index],
    });
    let (setup, findings) = (setup::differences(sides), Vec::new());
    let mut comparison = Comparison {
        before,
        after,
        verdict,
        change,
        rounds_ns,
        findings,
        setup,
        operators_in: measure,
        operators: rows,
    };
    comparison.findings = caveats::of(&comparison, profiles);
    comparison
}

/// Compares every profile of one stored side with its counterpart on the other.
pub fn compare_stored(before: &Named, after: &Named) -> Result<(Vec<Comparison>, Vec<Finding>)> {
    let [mut left, mut right] =
        [before, after].map(|of| Vec::from_iter(of.report.profiles.iter().map(|profile| Subject { of, profile })));
    let is_one_each = left.len() == 1 && right.len() == 1;
    let likenesses: [Likeness; 3] =
        [&|a, b| is_one_each || a.label == b.label, &|a, b| a.rank.is_some() && a.rank == b.rank, &|a, b| {
            a.rank.is_none() && b.rank.is_none() && a.plugin == b.plugin && a.device.kind == b.device.kind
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
            comparisons.push(compare([left.remove(first), right.remove(second)], Vec::new()));
        }
    }
    let labels = |side: &[Subject]| analyse::list(&Vec::from_iter(side.iter().map(|subject| &subject.profile.label)));
    if comparisons.is_empty() {
        return Err(Error::usage(format!(
            "no profile of {} ({}) has a counterpart in {} ({})\ngive each side one capture, or the same providers or ranks",
            before.name,
            labels(&left),
            after.name,
            labels(&right),
        )));
    }
    let unpaired = [left, right].into_iter().filter(|side| !side.is_empty()).map(|side| {
        let message = format!("Only {} has {}, which took no part.", side[0].of.name, labels(&side));
        Finding::warning("unpaired_profile", message, "Measure the same providers or ranks on both sides.")
    });
    Ok((comparisons, unpaired.collect()))
}

/// Gives the verdict on all comparisons, and holds them to `--fail-over`.
pub fn conclude(comparisons: Vec<Comparison>, findings: Vec<Finding>, fail_over: Option<f64>) -> Diff {
    let Report { schema_version, wmk_version, .. } = Report::new();
    let verdict = comparisons.iter().map(|comparison| comparison.verdict).min().unwrap_or_default();
    let gate = fail_over.map(|threshold| gate(&comparisons, threshold));
    Diff { schema_version, wmk_version, verdict, gate, findings, comparisons }
}

fn gate(comparisons: &[Comparison], threshold_percent: f64) -> Gate {
    let changes = || comparisons.iter().filter_map(|it| Some((&it.after.label, it.change.as_ref()?)));
    let over = || changes().filter(|(_, change)| change.percent > threshold_percent);
    let worst = over().filter(|(_, it)| it.low_percent > 0.0).max_by(|a, b| a.1.percent.total_cmp(&b.1.percent));
    let by = |percent: f64| units::percent(percent / 100.0);
    let message = match (worst, over().next()) {
        (Some((label, change)), _) => {
            format!("{label} is {} slower, beyond both {threshold_percent}% and the noise", by(change.percent))
        }
        (None, Some((label, change))) => {
            format!("{label} seems {} slower, but that is within the noise", by(change.percent))
        }
        (None, None) if changes().count() < comparisons.len() => {
            "the sides have no figure in common to hold to it".to_owned()
        }
        (None, None) => format!("no slowdown beyond {threshold_percent}%"),
    };
    Gate { threshold_percent, failed: worst.is_some(), message }
}
