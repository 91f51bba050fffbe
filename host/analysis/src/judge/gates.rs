//! The gate that `perf`, `check` and `diff` share: does the file, as it is, run whole and right on the accelerator?

use std::collections::BTreeSet;

use wmk_plugin_api::{Class, DeviceKind};

use super::fit;
use crate::codes::{self, Code};
use crate::prose::list;
use crate::report::{Caveat, Fit, GateResult, GateStatus, Profile};
use crate::units::plural;

/// A CPU provider beside an accelerator is the baseline, and is not held to the gate.
pub fn require_accelerator<'a>(profiles: impl IntoIterator<Item = &'a Profile>) -> GateResult {
    const NAME: &str = "--require-accelerator";
    let mut accelerated =
        profiles.into_iter().filter(|profile| profile.device.kind != Some(DeviceKind::Cpu)).peekable();
    if accelerated.peek().is_none() {
        let message = "everything ran on the CPU; `wmk doctor` shows which accelerators are usable";
        return GateResult::new(NAME, GateStatus::Failed, message);
    }
    GateResult::of_all(NAME, accelerated.map(on_accelerator))
}

fn on_accelerator(profile: &Profile) -> (GateStatus, String) {
    let placed = profile.unplanned_fallbacks().into_iter().map(|node| &*node.name);
    let ran = profile.operators.iter().filter(|it| it.class == Class::Compute && it.device == Some(DeviceKind::Cpu));
    let fallen: BTreeSet<&str> = placed.chain(ran.map(|operator| &*operator.name)).collect();
    let (label, count) = (&profile.label, plural(fallen.len() as u64, "node"));
    let caveat = |code: Code| profile.caveats.iter().find(|caveat| caveat.code == code.name);
    let failing = caveat(codes::OUT_OF_RANGE).or(caveat(codes::GROWING_CACHE)).or(caveat(codes::NEEDS_FIXED_SHAPES));
    let but = |caveat: &Caveat| format!("on {label}, no node is on the CPU, but: {}", caveat.summary);
    match fit(profile) {
        Some(Fit::Refused) => (GateStatus::Failed, format!("{label} refuses the model")),
        _ if !fallen.is_empty() => (
            GateStatus::Failed,
            format!("on {label}, {count} fell back to the CPU: {}", list(&Vec::from_iter(&fallen))),
        ),
        Some(_) => match (failing, caveat(codes::RANGE_RISK)) {
            (Some(caveat), _) => (GateStatus::Failed, but(caveat)),
            (None, Some(risk)) => (GateStatus::NotJudged, but(risk)),
            (None, None) => (GateStatus::Passed, format!("on {label}, no node is on the CPU")),
        },
        None => {
            (GateStatus::NotJudged, format!("nothing says where the nodes of {label} ran; use `wmk perf --profile`"))
        }
    }
}
