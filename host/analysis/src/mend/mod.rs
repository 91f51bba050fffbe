//! The remedies that `wmk fix` carries out, as edits of a model's graph.
//!
//! Nothing here knows what a chip takes. A compiler says which nodes it refuses, these modules offer other ways to
//! write them, and `wmk fix` keeps an offer only if the outputs hold and the compiler then takes more.

mod casts;
pub mod constants;
mod convolutions;
pub mod decoder;
pub mod ladder;
mod operators;
pub mod parts;
mod ranges;
mod ranks;
pub mod residuals;
mod site;
mod subject;
pub mod weights;

use wmk_onnx::Edit;

pub use self::ranges::for_escape;
use self::site::{Site, Term};
pub use self::subject::Subject;
use crate::graph::NodeId;
use crate::report::{Cause, CauseCode, Profile, Remedy, StepCode};

/// Most NPUs take every operator that they have on this many dimensions, and some operators on more.
const PLAIN_RANK: usize = 4;

/// One remedy for one model.
#[derive(Clone, Debug, Default)]
pub struct Mend {
    pub code: StepCode,
    /// The names of the nodes that it changes.
    pub nodes: Vec<String>,
    pub edit: Edit,
    /// How it changes results on purpose, if it does.
    pub changes_results: Option<String>,
    /// A CPU, which computes in fp32, can't show whether it works.
    pub needs_emulator: bool,
}

/// The remedies for one of a profile's causes, the likeliest first.
pub fn for_cause(subject: &Subject, profile: &Profile, cause: &Cause) -> Vec<Mend> {
    let nodes = nodes_of(subject, profile, cause);
    let limits = profile.placement.as_ref().and_then(|placement| placement.limits.as_ref());
    let max_rank = limits.and_then(|limits| limits.max_rank).map_or(PLAIN_RANK, |rank| rank as usize);
    let rewrite = || operators::rewrite(subject, &nodes);
    let offers = match cause.code {
        CauseCode::WeightsAsInputs => vec![constants::unlist_weights(subject)],
        CauseCode::TensorRank => {
            let all = Vec::from_iter(subject.nodes());
            vec![ranks::lower(subject, &all, max_rank), ranks::lower(subject, &all, PLAIN_RANK), rewrite()]
        }
        CauseCode::ElementType => [rewrite()].into_iter().chain(casts::around(subject, &nodes)).collect(),
        CauseCode::UnsupportedOperator => vec![rewrite(), ranks::lower(subject, &nodes, PLAIN_RANK)],
        CauseCode::ValueDependentShapes | CauseCode::UnresolvedShapes | CauseCode::SignedActivations => vec![rewrite()],
        CauseCode::NeedsQuantization if cause.remedy == Remedy::QuantizeTheRest => vec![rewrite()],
        CauseCode::CompilerError => vec![convolutions::turn(subject)],
        _ => Vec::new(),
    };
    offers.into_iter().flatten().collect()
}

/// In graph order. A compiler that gives up names only the first node that it minds, so its likes come with it.
pub fn nodes_of(subject: &Subject, profile: &Profile, cause: &Cause) -> Vec<NodeId> {
    let nodes = &subject.topology.nodes;
    let mut is_named = vec![false; nodes.len()];
    cause.roots.iter().filter_map(|name| subject.topology.called(name)).for_each(|id| is_named[id] = true);
    let has_given_up = profile.compiled.as_ref().is_some_and(|compiled| compiled.refusal.is_some());
    let form = |id: NodeId| (nodes[id].op_type(), &nodes[id].onnx.attributes, subject.element_of_input(id, 0));
    let first = is_named.iter().position(|&it| it).filter(|_| has_given_up);
    subject.nodes().filter(|&id| is_named[id] || first.is_some_and(|first| form(first) == form(id))).collect()
}

/// Has each of the profile's causes name `wmk fix`, where that has a remedy for it.
pub fn offer(profile: &mut Profile, subject: &Subject) {
    let has_remedy = |cause: &Cause| {
        let nodes = nodes_of(subject, profile, cause);
        let folds = || !nodes.is_empty() && nodes.iter().all(|&id| subject.is_foldable(id));
        let can_cut = || cause.code == CauseCode::ValueDependentShapes && parts::plan(subject, &[]).is_some();
        matches!(cause.code, CauseCode::DynamicInputs | CauseCode::UnresolvedShapes)
            || !for_cause(subject, profile, cause).is_empty()
            || (!matches!(cause.code, CauseCode::NeedsQuantization | CauseCode::CompilerError) && folds())
            || can_cut()
    };
    let offered: Vec<bool> = profile.causes().iter().map(has_remedy).collect();
    let causes = profile.placement.iter_mut().flat_map(|placement| &mut placement.causes);
    for (cause, _) in causes.zip(offered).filter(|(_, is_offered)| *is_offered) {
        if cause.code == CauseCode::CompilerError {
            cause.remedy = Remedy::TurnConvolutions;
        }
        cause.remedy = Remedy::ByFix(std::mem::take(&mut cause.remedy).into());
    }
}
