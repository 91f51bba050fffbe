//! What a page shows where. Its script draws these choices, and makes none.

use serde::Serialize;

use super::banner::{self, Notice};
use super::cards::{self, Card};
use super::graph::{self, Drawing, Layouts};
use crate::accuracy::findings::{acquittal, at_fault};
use crate::accuracy::judge::breakage;
use crate::compare::{held_back, side_by_side};
use crate::render::sections::cut_advice;
use crate::report::{Accuracy, Comparison, Diff, Group, Report, Sweep};
use crate::{judge, rank};

#[derive(Default, Serialize)]
pub struct Choices<'a> {
    banner: Vec<Notice>,
    /// The cards on the first screen.
    advice: Vec<Card<'a>>,
    /// Which provider is, for each model or phase.
    fastest: Vec<String>,
    profiles: Vec<OfProfile<'a>>,
    comparisons: Vec<OfComparison<'a>>,
    layouts: Layouts,
}

#[derive(Serialize)]
struct OfProfile<'a> {
    findings: Vec<Card<'a>>,
    /// The most that a run could gain from moving nodes to the accelerator.
    placement_gain_ns: Option<f64>,
    cut_advice: Option<[String; 2]>,
    modules: Vec<Group>,
    blame: Option<Blame<'a>>,
    graph: Option<Drawing<'a>>,
}

#[derive(Serialize)]
struct OfComparison<'a> {
    /// What the operators within the noise hold, where that is much.
    held_back: Option<String>,
    blame: Option<Blame<'a>>,
}

/// What a comparison of accuracy comes to.
#[derive(Serialize)]
struct Blame<'a> {
    is_broken: bool,
    /// The tensors of the nodes that are at fault.
    at_fault: Vec<&'a str>,
    /// Set where the model is sound.
    acquittal: Option<String>,
}

pub fn of_report(report: &Report) -> Choices<'_> {
    let mut layouts = Layouts::default();
    let profiles = (0..report.profiles.len()).map(|index| of_profile(report, index, &mut layouts)).collect();
    Choices {
        banner: banner::of_report(report),
        advice: cards::first_of_report(report),
        fastest: side_by_side::fastest(report),
        profiles,
        comparisons: Vec::new(),
        layouts,
    }
}

pub fn of_diff(diff: &Diff) -> Choices<'_> {
    Choices {
        banner: banner::of_diff(diff),
        advice: cards::first_of_diff(diff),
        comparisons: diff.comparisons.iter().map(of_comparison).collect(),
        ..Choices::default()
    }
}

pub fn of_sweep(sweep: &Sweep) -> Choices<'_> {
    Choices { banner: banner::of_sweep(sweep), ..Choices::default() }
}

fn of_profile<'a>(report: &'a Report, index: usize, layouts: &mut Layouts) -> OfProfile<'a> {
    let profile = &report.profiles[index];
    OfProfile {
        findings: cards::of_profile(report, index),
        placement_gain_ns: judge::placement_gain_ns(profile),
        cut_advice: profile.placement.as_ref().and_then(|it| it.cut.as_ref()).map(cut_advice),
        modules: rank::modules(profile),
        blame: profile.accuracy.as_ref().map(blame),
        graph: graph::draw(report, profile, layouts),
    }
}

fn of_comparison(comparison: &Comparison) -> OfComparison<'_> {
    OfComparison { held_back: held_back(comparison), blame: comparison.accuracy.as_ref().map(blame) }
}

fn blame(accuracy: &Accuracy) -> Blame<'_> {
    Blame {
        is_broken: breakage(accuracy).is_some(),
        at_fault: at_fault(accuracy).map(|culprit| &*culprit.tensor).collect(),
        acquittal: acquittal(accuracy),
    }
}
