//! Brings a stored report to the form that the rest of wmk works on, once, as it is read.

use std::collections::BTreeMap;

use wmk_plugin_api::{Finding, Shape};

use super::{Profile, Report};
use crate::codes;

pub(super) fn migrate(report: &mut Report) {
    // A file has one list of findings. The derived ones go, since the next rebuild may judge otherwise.
    let is_verdict = |finding: &Finding| codes::is_any(&codes::OF_VERDICTS, &finding.code);
    report.overall.findings.edit(|all| all.retain(|it| !is_verdict(it) && !codes::SLOW_RANK.is(it)));
    for profile in &mut report.profiles {
        let is_advice = |finding: &Finding| profile.advice.iter().any(|advice| advice.code == finding.code);
        profile.findings.edit(|all| all.retain(|it| !is_verdict(it) && !is_advice(it)));
        list_members_of_shapes(profile);
    }
}

/// Version 1.0 lists none, and knows only the shapes of each operator's costliest calls.
fn list_members_of_shapes(profile: &mut Profile) {
    if profile.shapes.iter().any(|group| !group.members.is_empty()) {
        return;
    }
    let signature = |op_type: &str, inputs: &[Shape]| format!("{op_type} {inputs:?}");
    let mut alike = BTreeMap::<String, Vec<u32>>::new();
    for row in &profile.operators {
        alike.entry(signature(&row.op_type, &row.inputs)).or_default().push(row.id);
    }
    for group in &mut profile.shapes {
        group.members = alike.get(&signature(&group.op_type, &group.inputs)).cloned().unwrap_or_default();
    }
}
