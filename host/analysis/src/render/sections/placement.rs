//! Where a model's nodes run, and the root causes of those that stay on the CPU.

use wmk_plugin_api::Severity;

use super::cell;
use crate::judge::{fit, placement_gain_ns};
use crate::prose::{self, list, word};
use crate::render::View;
use crate::render::document::{Column, Document, Table};
use crate::report::{Cause, Cut, Fit, GateResult, GateStatus, Profile, Report};
use crate::units;

const MOST_CAUSES: usize = 8;
const MOST_EXPLAINED: usize = 3;

/// Such as `all 126 nodes on the NPU, 1 partition`.
pub fn summary(profile: &Profile) -> Option<String> {
    let device = prose::accelerator(&profile.device);
    let placement = profile.placement.as_ref();
    let taken = placement.and_then(|it| it.devices.iter().find(|used| Some(used.device) == profile.device.kind)?.nodes);
    let partitions = placement.and_then(|it| it.partitions);
    let pieces = cell(partitions, |count| format!(", {}", units::plural(count.into(), "partition")));
    let left = units::plural(profile.unplanned_fallbacks().len() as u64, "node");
    Some(match (fit(profile)?, taken) {
        (Fit::Refused, _) => format!("no node on the {device}"),
        (Fit::Whole, Some(nodes)) => format!("all {} on the {device}{pieces}", units::plural(nodes, "node")),
        (Fit::Whole, None) if profile.live.is_none() && partitions.is_none() => return None,
        (Fit::Whole, None) => format!("everything on the {device}{pieces}"),
        (Fit::Split, _) => {
            format!("{left} on the CPU{}{pieces}", cell(taken, |it| format!(", {} on the {device}", units::exact(it))))
        }
    })
}

/// The opening of `wmk check`: one line for each target.
pub fn targets(document: &mut Document, report: &Report) {
    let mut table = Table::new(["Target", "Fit", ""].map(Column::text).into_iter().chain([Column::number("Estimate")]));
    for profile in report.profiles.iter().filter(|profile| profile.compiled.is_some()) {
        let latency = cell(profile.typical_latency_ns(), |ns| format!("{} simulated", units::time(ns)));
        table.row([
            profile.label.clone(),
            cell(fit(profile).as_ref(), word),
            summary(profile).unwrap_or_default() + cell(profile.caveats.first(), |_| ", but:".to_owned()).as_str(),
            latency,
        ]);
        for caveat in &profile.caveats {
            table.row([String::new(), String::new(), caveat.summary.clone()]);
        }
    }
    document.table(table);
}

pub fn causes(document: &mut Document, profile: &Profile, view: &View) {
    let Some(placement) = profile.placement.as_ref().filter(|placement| !placement.causes.is_empty()) else { return };
    document.heading(if fit(profile) == Some(Fit::Refused) { "Why it is refused" } else { "Why nodes are on the CPU" });
    let columns = [
        Column::text("Cause"),
        Column::name("Types"),
        Column::number("Nodes"),
        Column::number("Of MACs"),
        Column::name("Modules"),
    ];
    let mut table = Table::new(columns);
    table.has_equal_names = true;
    let (shown, rest) =
        placement.causes.split_at(placement.causes.len().min(if view.explain { usize::MAX } else { MOST_CAUSES }));
    for cause in shown {
        let first = |names: &[String]| {
            let more = cell(names.len().checked_sub(2).filter(|&more| more > 0), |more| format!(" +{more}"));
            names.iter().take(2).cloned().collect::<Vec<_>>().join(" ") + &more
        };
        let share = cell(cause.macs_share, units::percent);
        table.row([
            crate::prose::word(&cause.code).replace('_', " "),
            first(&cause.op_types),
            units::exact(cause.nodes),
            share,
            first(&cause.modules),
        ]);
    }
    if !rest.is_empty() {
        let nodes = units::exact(rest.iter().map(|cause| cause.nodes).sum());
        table.row([format!("{} more", rest.len()), String::new(), nodes]).is_minor = true;
    }
    document.table(table);
    for Cause { message, remedy, .. } in shown.iter().take(if view.explain { usize::MAX } else { MOST_EXPLAINED }) {
        document.finding(Severity::Warning, message, remedy.to_string());
    }
    if let Some([message, advice]) = placement.cut.as_ref().map(cut_advice) {
        document.finding(Severity::Info, message, advice);
    }
    if let Some(gain) = placement_gain_ns(profile) {
        document.note(format!("Moving these nodes to the accelerator could gain at most {} a run.", units::time(gain)));
    }
    match view.explain {
        true => every_node(document, profile),
        false if !placement.fallbacks.is_empty() => {
            document.note("--explain lists every node, with the provider's reason.")
        }
        false => {}
    }
}

/// What a cut gains, and how to make it.
pub fn cut_advice(cut: &Cut) -> [String; 2] {
    let (side, edge) = if cut.is_after { ("after", "from") } else { ("before", "up to") };
    let message = format!(
        "The part {edge} {} holds {} of the multiply-accumulates, and none of these causes starts in it.",
        cut.node,
        units::percent(cut.macs_share)
    );
    let advice = format!(
        "Cut the model at {}, give the part {side} the cut fixed shapes, and check it alone.",
        list(&cut.tensors)
    );
    [message, advice]
}

fn every_node(document: &mut Document, profile: &Profile) {
    let mut table =
        Table::new([Column::name("Node"), Column::text("Type"), Column::name("Cause"), Column::name("Reason")]);
    for (node, cause) in crate::render::rows::fallbacks(profile) {
        table.row([
            node.name.clone(),
            node.op_type.clone(),
            cause.replace('_', " "),
            node.reason.clone().unwrap_or_default(),
        ]);
    }
    document.table(table);
}

pub fn gates(document: &mut Document, gates: &[GateResult]) {
    for gate in gates {
        let title = match gate.status {
            GateStatus::Failed => "Gate failed",
            GateStatus::Passed => "Gate passed",
            GateStatus::NotJudged => "Gate not judged",
        };
        document.title(title, &gate.name);
        document.note(&gate.message);
    }
}
