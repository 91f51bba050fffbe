//! What `wmk diff` says, and the providers of a `perf` run side by side.

use super::{cell, findings};
use crate::accuracy::judge::breakage;
use crate::compare::held_back;
use crate::prose::word;
use crate::render::View;
use crate::render::document::{Column, Document, Table};
use crate::report::{
    Change, Comparison, Diff, Layer, OperatorChange, OutputDistance, Part, Presence, Quantity, Report, SideBySide,
};
use crate::{codes, prose, units};

/// With more comparisons than this, only the one that changed most is shown in full.
const MOST_IN_FULL: usize = 4;

pub fn diff(diff: &Diff, top: usize) -> Document {
    let mut document = Document::default();
    let percent = |it: &&Comparison| it.change.as_ref().map_or(0.0, |change| change.percent.abs());
    let telling = diff
        .comparisons
        .iter()
        .filter(|it| it.verdict == diff.verdict)
        .max_by(|a, b| percent(a).total_cmp(&percent(b)));
    let shown =
        if diff.comparisons.len() > MOST_IN_FULL { Vec::from_iter(telling) } else { Vec::from_iter(&diff.comparisons) };
    shown.iter().for_each(|it| comparison(&mut document, it, top));
    if diff.comparisons.len() > 1 {
        document.title("Overall", word(&diff.verdict).replace('_', " "));
        let numbers = ["Before", "After", "Change"].map(Column::number);
        let mut table =
            Table::new([Column::name("Profile")].into_iter().chain(numbers).chain(["Verdict", ""].map(Column::text)));
        for it in &diff.comparisons {
            let figures = it.change.as_ref().map(figures).unwrap_or_default();
            let emulated = super::caveat(&it.before.device).max(super::caveat(&it.after.device)).to_owned();
            table.row(
                [it.after.label.clone()]
                    .into_iter()
                    .chain(figures)
                    .chain([word(&it.verdict).replace('_', " "), emulated]),
            );
        }
        document.table(table);
    }
    findings::list(&mut document, "Findings of both sides", &diff.findings, &View { explain: true, ..View::default() });
    super::placement::gates(&mut document, &diff.gates);
    document
}

fn comparison(document: &mut Document, comparison: &Comparison, top: usize) {
    let Comparison { before, after, verdict, .. } = comparison;
    let labels = match (before.label == after.label, before.label == before.name) {
        (_, true) => String::new(),
        (true, _) => after.label.clone(),
        (false, _) => format!("{} → {}", before.label, after.label),
    };
    document.title(format!("{} → {}", before.name, after.name), labels);
    let (emulated, others): (Vec<_>, Vec<_>) = comparison
        .findings
        .iter()
        .cloned()
        .partition(|it| codes::is_any(&[codes::EMULATED, codes::SIMULATED, codes::BUSY_MACHINE], &it.code));
    for finding in &emulated {
        document.banner(format!(
            "{}{}",
            cell(codes::BUSY_MACHINE.is(finding).then_some(&finding.code), |it| format!("{it}. ")),
            finding.message
        ));
    }
    let broken = comparison.accuracy.as_ref().and_then(breakage).map(|how| format!("but {how}"));
    document.fact("Verdict", [word(verdict).replace('_', " ")].into_iter().chain(broken));
    if let Some((from, to)) = before.binary_bytes.zip(after.binary_bytes).map(|(from, to)| (from as f64, to as f64)) {
        let by = crate::stats::ratio(to, from).map(|ratio| signed_percent((ratio - 1.0) * 100.0));
        document.fact("Binary", [format!("{} → {}", units::bytes(from), units::bytes(to))].into_iter().chain(by));
    }
    if let Some(change) = &comparison.change {
        let [from, to, by] = figures(change);
        let interval =
            format!("95% interval {} to {}", signed_percent(change.low_percent), signed_percent(change.high_percent));
        let method = match change.drift_measured {
            true => units::plural(comparison.rounds_ns.len() as u64, "interleaved round"),
            false => "drift not measured".to_owned(),
        };
        let (label, remark) = match change.of {
            Quantity::Latency => ("Latency", None),
            Quantity::ProfiledLatency => ("Latency", Some("with profiling on".to_owned())),
            Quantity::Step => ("Step", None),
            Quantity::Operators => ("Operators", None),
        };
        let certainty = if after.device.simulated { vec!["simulated".to_owned()] } else { vec![interval, method] };
        document.fact(label, [format!("{from} → {to}"), by].into_iter().chain(certainty).chain(remark));
    }
    let sustained = before.sustained_ns.zip(after.sustained_ns);
    document.fact("Sustained", sustained.map(|(from, to)| format!("{} → {}", units::time(from), units::time(to))));
    super::sustained::energy_changes(document, None, &comparison.energy);
    operators(document, comparison, top);
    comparison.accuracy.iter().for_each(|it| super::accuracy::section(document, it, &View::default()));
    if !comparison.setup.is_empty() {
        document.heading("Set-up");
        let mut table = Table::new([Column::text("Differs in"), Column::name("Before"), Column::name("After")]);
        table.has_equal_names = true;
        for it in &comparison.setup {
            // A version that names its branch would be shortened as a path is, and lose its number.
            let shown = |value: &str| value.replace('/', if it.name.starts_with("version") { "-" } else { "/" });
            let [before, after] = [&it.before, &it.after].map(|value| shown(value.as_deref().unwrap_or("-")));
            table.row([it.name.clone(), before, after]);
        }
        document.table(table);
    }
    findings::list(document, "Findings", &others, &View { explain: true, ..View::default() });
}

fn figures(change: &Change) -> [String; 3] {
    [
        units::cost(change.before, change.measure),
        units::cost(change.after, change.measure),
        signed_percent(change.percent),
    ]
}

fn operators(document: &mut Document, comparison: &Comparison, top: usize) {
    let rows = &comparison.operators;
    // Emulated costs would only show noise, and moves between devices have findings of their own.
    let Some(largest) =
        rows.first().filter(|_| !(comparison.before.device.emulated && comparison.after.device.emulated))
    else {
        return;
    };
    let measure = comparison.operators_in;
    let size = |row: &OperatorChange| row.difference(measure).map_or(0.0, f64::abs);
    let total = |rows: &[&OperatorChange]| {
        let sum = rows.iter().filter_map(|row| row.difference(measure)).reduce(|a, b| a + b);
        let show = |size| measure.map_or_else(|| format!("{:.1} points", size * 100.0), |it| units::cost(size, it));
        cell(sum, |sum| signed(sum, show))
    };
    let side = |part: &Option<Part>| match (part, measure) {
        (Some(Part { share: Some(share), .. }), None) => units::percent(*share),
        (part, _) => part.as_ref().map_or_else(|| "-".to_owned(), cost),
    };

    document.heading(if comparison.operators_in.is_some() {
        "Operators, largest change first"
    } else {
        "Operators' shares, largest change first"
    });
    let numbers = ["Before", "After", "Change"].map(Column::number);
    let mut table = Table::new(
        [Column::name("Operator"), Column::name("Type")].into_iter().chain(numbers).chain([Column::text("")]),
    );
    let (shown, rest) =
        rows.split_at(rows.iter().take(top).take_while(|row| size(row) > 0.0 && !row.within_noise).count());
    for row in shown {
        let op_type = cell(row.after.iter().chain(&row.before).find(|part| !part.op_type.is_empty()), |part| {
            part.op_type.clone()
        });
        let cells = [row.name.clone(), op_type, side(&row.before), side(&row.after), total(&[row]), remark(row)];
        table.row(cells).bar = Some(size(row) / size(largest));
    }
    if !rest.is_empty() {
        let name = if shown.is_empty() {
            format!("all {}", rest.len())
        } else {
            format!("{} more", units::exact(rest.len() as u64))
        };
        let remark = cell(rest.iter().all(|row| row.within_noise).then_some("within the noise"), String::from);
        table.row([name, String::new(), String::new(), String::new(), total(&Vec::from_iter(rest)), remark]).is_minor =
            true;
    }
    document.table(table);
    held_back(comparison).into_iter().for_each(|note| document.note(note));

    let shares = [(&comparison.before, "before"), (&comparison.after, "after")];
    document.fact(
        "Aligned",
        shares
            .iter()
            .filter_map(|(side, when)| Some(format!("{} of the cost {when}", units::percent(side.aligned_share?)))),
    );
    let mut list = |label, holds: fn(&OperatorChange) -> bool| {
        let some: Vec<_> = rows.iter().filter(|row| holds(row)).collect();
        let names = prose::list(&Vec::from_iter(some.iter().map(|row| &row.name)));
        let phrases = [units::plural(some.len() as u64, "operator"), total(&some), names];
        document.fact(label, phrases.into_iter().filter(|phrase| !some.is_empty() && !phrase.is_empty()));
    };
    list("Added", |row| row.status == Presence::Added);
    list("Removed", |row| row.status == Presence::Removed);
    list("Moved", |row| row.changed_device);
}

fn remark(row: &OperatorChange) -> String {
    let Some((before, after)) = row.before.as_ref().zip(row.after.as_ref()) else { return word(&row.status) };
    let devices = |part: &Part| Vec::from_iter(part.devices.iter().map(ToString::to_string)).join("+");
    match (before.operators.len(), after.operators.len()) {
        _ if row.changed_device => format!("{} → {}", devices(before), devices(after)),
        (1, 1) => String::new(),
        (from, to) => format!("{from} → {to} kernels"),
    }
}

fn cost(part: &Part) -> String {
    let cost = part.cost.zip(part.measure).map(|(cost, measure)| units::cost(cost, measure));
    format!("{}{}", if part.estimated { "≈" } else { "" }, cost.as_deref().unwrap_or("?"))
}

fn signed(value: f64, show: impl Fn(f64) -> String) -> String {
    format!("{}{}", if value < 0.0 { "-" } else { "+" }, show(value.abs()))
}

pub(super) fn signed_percent(percent: f64) -> String {
    signed(percent, |percent| format!("{percent:.1}%"))
}

pub fn providers(document: &mut Document, report: &Report) {
    let Some(SideBySide { providers, reference, layers }) = &report.side_by_side else { return };
    let is_emulated = |label: &str| report.profiles.iter().any(|it| it.label == label && it.device.emulated);
    document
        .title("Side by side", if layers.is_empty() { "add --profile for the layers" } else { "the costliest layers" });
    let titles = providers
        .iter()
        .map(|it| Column::Number(format!("{}{}", it.label, if is_emulated(&it.label) { " (emulated)" } else { "" })));
    let mut table = Table::new([Column::name("Layer")].into_iter().chain(titles).chain([Column::text("Winner")]));
    for Layer { name, parts, winner } in layers.iter().take(report.settings.top) {
        let costs = parts.iter().map(|part| part.as_ref().map_or_else(|| "-".to_owned(), cost));
        table.row([name.clone()].into_iter().chain(costs).chain([winner.clone().unwrap_or_default()]));
    }
    if let Some(more @ 1..) = layers.len().checked_sub(report.settings.top) {
        table.row([format!("{more} more")]).is_minor = true;
    }
    document.table(table);

    let entrants = |layer: &Layer| {
        let parts = layer.parts.iter().zip(providers).filter(|(_, provider)| provider.wins.is_some());
        parts.filter_map(|(part, _)| part.as_ref()?.time_ns()).count()
    };
    let contested = units::plural(layers.iter().filter(|layer| entrants(layer) > 1).count() as u64, "contested layer");
    let wins = providers.iter().filter(|_| !layers.is_empty()).map(|it| match it.wins {
        Some(wins) => format!("{} {} of {contested}", it.label, units::exact(wins)),
        None if is_emulated(&it.label) => format!("{} none, being emulated", it.label),
        None if report.profiles.iter().any(|profile| profile.label == it.label && profile.is_disturbed()) => {
            format!("{} not judged on a busy machine", it.label)
        }
        None => format!("{} none, having no times", it.label),
    });
    document.fact("Wins", wins);
    for provider in providers {
        let whose = format!("{} → {}", providers[0].label, provider.label);
        super::sustained::energy_changes(document, Some(whose), &provider.energy);
    }
    for (provider, reference) in providers.iter().filter_map(|provider| Some((provider, reference.as_ref()?))) {
        let gravity = |it: &OutputDistance| it.relative_error.filter(|_| it.non_finite == 0).unwrap_or(f64::INFINITY);
        let furthest = provider.outputs.iter().max_by(|a, b| gravity(a).total_cmp(&gravity(b)));
        document
            .fact("Outputs", furthest.map(|it| format!("{} against {reference}: {}", provider.label, distance(it))));
    }
}

fn distance(output: &OutputDistance) -> String {
    match (&output.problem, output.relative_error, output.max_absolute_error) {
        (Some(problem), ..) => problem.clone(),
        _ if output.non_finite > 0 => {
            format!("{} NaN or infinite on one side", units::plural(output.non_finite, "element"))
        }
        (_, Some(0.0), _) => "identical".to_owned(),
        (_, Some(relative), Some(most)) => format!("relative error {relative:.1e}, at most {most:.1e} apart"),
        (_, Some(relative), None) => format!("{} of its elements differ", units::percent(relative * relative)),
        (_, None, most) => format!("up to {:.1e} where the reference is all 0", most.unwrap_or(0.0)),
    }
}
