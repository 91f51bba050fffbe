//! The remedies that are worth trying on a draft, in order.

use std::collections::VecDeque;

use wmk_analysis::accuracy::range::{Escape, Hazard};
use wmk_analysis::error::Result;
use wmk_analysis::mend::{self, Mend, constants, parts};
use wmk_analysis::report::{Cause, CauseCode, Profile};

use super::Fixer;
use super::drafts::Drafts;
use super::standing::Checked;
use crate::run::Variant;
use crate::run::accuracy::{Scrutiny, of_chip};

pub enum Wish {
    Fold,
    Mend(Box<Mend>),
    Cut,
}

/// Those of the largest cause come first. Folding goes before any, since the others need constant operands.
pub fn of(fixer: &Fixer, drafts: &Drafts, checked: &Checked) -> Result<VecDeque<Wish>> {
    let mut causes: Vec<(&Profile, &Cause)> = checked.causes().collect();
    let size = |cause: &Cause| (cause.macs_share.unwrap_or(0.0), cause.nodes);
    causes.sort_by(|(_, a), (_, b)| size(b).partial_cmp(&size(a)).unwrap_or(std::cmp::Ordering::Equal));
    drafts.study(&checked.draft, |subject, workload| {
        let tensor = |name: &str| workload.inputs.tensors.iter().find(|tensor| tensor.name == name);
        let typed =
            Vec::from_iter(workload.options.values.iter().filter_map(|(name, text)| Some((tensor(name)?, &**text))));
        let mut wishes = VecDeque::from_iter(constants::unlist_weights(subject).map(Wish::from));
        wishes.push_back(Wish::Fold);
        for (profile, cause) in causes {
            let nodes = mend::nodes_of(subject, profile, cause);
            wishes.extend(mend::for_cause(subject, profile, cause).into_iter().map(Wish::from));
            wishes.extend(constants::fix_values(subject, &nodes, &typed).map(Wish::from));
            if cause.code == CauseCode::ValueDependentShapes && parts::plan(subject, &[]).is_some() {
                wishes.push_back(Wish::Cut);
            }
        }
        let escapes = checked.escapes.iter().filter(|escape| is_worth_mending(fixer, drafts, checked, escape));
        wishes.extend(escapes.filter_map(|escape| mend::for_escape(subject, escape)).map(Wish::from));
        Ok(wishes)
    })
}

/// A floor is raised at a cost to the results, so an emulator must first show that it does harm.
fn is_worth_mending(fixer: &Fixer, drafts: &Drafts, checked: &Checked, escape: &Escape) -> bool {
    let does_harm = |(place, profile): (_, &Profile)| {
        let Ok(workload) = drafts.workload(&checked.shipped) else { return true };
        let mut profile = Profile { caveats: Vec::new(), ..profile.clone() };
        let variant = Variant::new(&workload, place);
        of_chip::judge(fixer.environment, &variant, Ok(vec![escape.clone()]), Scrutiny::Usual, &mut profile);
        !profile.caveats.is_empty()
    };
    escape.hazard != Hazard::Fp16Underflow || fixer.places.iter().zip(&checked.profiles).any(does_harm)
}

impl From<Mend> for Wish {
    fn from(mend: Mend) -> Self {
        Self::Mend(mend.into())
    }
}

impl Wish {
    /// The same for a remedy that would do the same to the same nodes.
    pub fn identity(&self) -> String {
        match self {
            Self::Fold => "fold".to_owned(),
            Self::Cut => "cut".to_owned(),
            Self::Mend(mend) => {
                let made = mend.edit.extra_nodes.iter().map(|node| (&node.op_type, &node.attributes));
                format!("{:?} {:?} {:?}", mend.code, mend.nodes, Vec::from_iter(made))
            }
        }
    }
}
