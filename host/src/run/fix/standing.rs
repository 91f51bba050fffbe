//! How a draft stands at each place, and whether that is better than before.

use std::sync::Arc;

use wmk_analysis::accuracy::range::Escape;
use wmk_analysis::accuracy::{Goal, judge};
use wmk_analysis::codes;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::InputOptions;
use wmk_analysis::prose::word;
use wmk_analysis::report::{Cause, Fit, Profile, Remedy, Report};
use wmk_analysis::units::plural;

use super::Fixer;
use crate::run::accuracy::{Scrutiny, of_chip, ranges};
use crate::run::import::{self, Importer};
use crate::run::quantise::Quantiser;
use crate::run::rounds::Counts;
use crate::run::runner::{self, Orders};
use crate::run::variants::{self, Demands};
use crate::run::{Variant, Workload};
use crate::store::model::derivation::Recipe;
use crate::store::model::{Model, precision};
use crate::store::named::NamedModel;

/// Ranges are watched on this many samples at most.
const MOST_WATCHED_SAMPLES: usize = 64;
const CALIBRATED_SAMPLES: usize = 2;

/// A draft, and what each place says of it.
#[derive(Clone)]
pub struct Checked {
    pub draft: Arc<Model>,
    /// The draft at the precision that was asked for.
    pub shipped: Arc<Model>,
    /// One for each place.
    pub profiles: Vec<Profile>,
    /// The tensors that some place's number formats can't hold.
    pub escapes: Vec<Escape>,
}

/// Less is better, and an earlier field counts for more than all later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    fit: Fit,
    cpu_nodes: usize,
    escapes: usize,
}

pub enum Change {
    /// With what was gained.
    Better(String),
    /// With what was lost.
    Worse(String),
    /// No better yet, but the obstacle is another one now.
    Moved,
    Same,
}

impl Checked {
    /// Where the nodes run doesn't depend on the samples, so a draft is calibrated on only a few.
    pub fn of(fixer: &Fixer, draft: &Arc<Model>, inputs: &InputOptions) -> Result<Self> {
        let Fixer { environment, places, source, .. } = *fixer;
        let is_tuned_later = fixer.tunes(draft, inputs);
        if !precision::needs_conversion(draft, source.precision)? || (is_tuned_later && fixer.has_only_cpus()) {
            return Self::of_variant(fixer, draft, draft.clone(), inputs);
        }
        let recipe = variants::recipe(draft, source, inputs, &Demands::of(&places[0], source.precision))?;
        let recipe = Recipe { calibration: Some((0..CALIBRATED_SAMPLES).collect()), ..recipe };
        let quantiser = Quantiser::new(environment, draft, &recipe, inputs)?;
        let (mut shipped, _) = quantiser.derivation.variant(&quantiser.kept)?;
        shipped.name.clone_from(&draft.name);
        Self::of_variant(fixer, draft, shipped.into(), inputs)
    }

    pub fn of_variant(fixer: &Fixer, draft: &Arc<Model>, shipped: Arc<Model>, inputs: &InputOptions) -> Result<Self> {
        let Fixer { environment, places, .. } = *fixer;
        if fixer.tunes(draft, inputs) && fixer.has_only_cpus() {
            return Ok(Self { draft: draft.clone(), shipped, profiles: Vec::new(), escapes: Vec::new() });
        }
        let watched = InputOptions { selection: Some((0..MOST_WATCHED_SAMPLES).collect()), ..inputs.clone() };
        let workload = Arc::new(Workload::of(NamedModel::of(&shipped)?, &watched)?);
        let variants: Vec<Variant> = places.iter().map(|place| Variant::new(&workload, place)).collect();
        let counts = Counts { warmup: Some(0), iterations: Some(1), rounds: None };
        let orders = Orders { counts, run_folder: None, scrutiny: Scrutiny::Placement };
        let mut report = Report::new();
        runner::run(
            environment,
            &variants,
            orders,
            &mut Importer::new(environment, import::Options::default())?,
            &mut report,
        )?;
        if let Some(failure) = report.failures.first() {
            return Err(Error::new(failure.status, format!("{}: {}", failure.subject, failure.message)));
        }
        wmk_analysis::rebuild(&mut report);
        let profiles = report.profiles;
        // A model that doesn't run on the CPU has no ranges. Its final check says so.
        let mut escapes = ranges::on_all_samples(environment, &workload).unwrap_or_default();
        escapes.retain(|escape| profiles.iter().any(|profile| of_chip::applies(escape, profile)));
        Ok(Self { draft: draft.clone(), shipped, profiles, escapes })
    }

    pub fn is_whole(&self) -> bool {
        self.profiles.iter().all(|profile| fit_of(profile) == Fit::Whole)
    }

    pub fn causes(&self) -> impl Iterator<Item = (&Profile, &Cause)> {
        self.profiles.iter().flat_map(|profile| profile.causes().iter().map(move |cause| (profile, cause)))
    }

    fn standing(&self, profile: &Profile) -> Standing {
        Standing {
            fit: fit_of(profile),
            cpu_nodes: if fit_of(profile) == Fit::Refused { 0 } else { profile.unplanned_fallbacks().len() },
            escapes: self.escapes.iter().filter(|escape| of_chip::applies(escape, profile)).count(),
        }
    }

    /// The nodes that keep each refused model off its chip, with their types, and each tensor that is out of range.
    fn obstacles(&self) -> Vec<&String> {
        let causes = self.profiles.iter().filter(|it| fit_of(it) == Fit::Refused).flat_map(Profile::causes);
        let nodes = causes.flat_map(|cause| cause.roots.iter().chain(&cause.op_types));
        nodes.chain(self.escapes.iter().map(|escape| &escape.tensor)).collect()
    }

    pub fn change_from(&self, before: &Self) -> Change {
        let pairs = before.profiles.iter().zip(&self.profiles);
        let standings: Vec<_> =
            pairs.map(|(old, new)| (place_of(new), before.standing(old), self.standing(new))).collect();
        let said = |is_listed: fn(&Standing, &Standing) -> bool| {
            let listed = standings.iter().filter(|(_, old, new)| is_listed(old, new));
            let phrases: Vec<String> =
                listed.map(|(label, old, new)| format!("on {label}, {}", new.against(old))).collect();
            Some(phrases.join("; ")).filter(|text| !text.is_empty())
        };
        let unchanged = || if self.obstacles() == before.obstacles() { Change::Same } else { Change::Moved };
        let better = || said(|old, new| new < old).map(Change::Better);
        said(|old, new| new > old).map(Change::Worse).or_else(better).unwrap_or_else(unchanged)
    }
}

impl Standing {
    fn against(&self, old: &Self) -> String {
        let described = |it: &Self| match it.fit {
            Fit::Split => format!("{} on the CPU", plural(it.cpu_nodes as u64, "node")),
            fit => word(&fit),
        };
        match (described(old), described(self)) {
            (old, new) if old != new => format!("from {old} to {new}"),
            _ if self.escapes < old.escapes => "a tensor no longer leaves the chip's range".to_owned(),
            _ => "a tensor leaves the chip's range".to_owned(),
        }
    }
}

fn place_of(profile: &Profile) -> &str {
    profile.target.as_ref().or(profile.live.as_ref().map(|live| &live.provider)).unwrap_or(&profile.label)
}

/// A CPU takes every node.
fn fit_of(profile: &Profile) -> Fit {
    wmk_analysis::judge::fit(profile).unwrap_or(Fit::Whole)
}

/// Why a saved file isn't whole and right yet: a sentence for each obstacle, with the step to take.
pub fn what_is_left(profile: &Profile, goals: &[Goal]) -> Vec<String> {
    let of_causes = profile.causes().iter().map(|cause| match &cause.remedy {
        Remedy::ByFix(remedy) => format!("{} wmk's own remedy didn't help. {remedy}", cause.message),
        remedy => format!("{} {remedy}", cause.message),
    });
    let mut left: Vec<String> = of_causes.filter(|_| fit_of(profile) != Fit::Whole).collect();
    if left.is_empty() && fit_of(profile) != Fit::Whole {
        left.push("The accelerator takes no part of it.".to_owned());
    }
    let is_of_results = [codes::OUT_OF_RANGE, codes::RANGE_RISK, codes::RANGE_UNCHECKED, codes::ACCURACY_FAILED];
    let of_results = profile.findings.iter().filter(|finding| codes::is_any(&is_of_results, &finding.code));
    left.extend(of_results.map(|finding| format!("{} {}", finding.message, finding.advice)));
    // An SQNR is the user's own word on every output, and has a gate of its own.
    let has_own_limit = goals.iter().any(|goal| matches!(goal, Goal::Sqnr(_)));
    let breakage = profile.accuracy.as_ref().and_then(judge::breakage).filter(|_| left.is_empty() && !has_own_limit);
    left.extend(breakage.map(|how| format!("Its results are wrong: {how}.")));
    left.into_iter().map(|text| format!("On {}: {text}", profile.label)).collect()
}
