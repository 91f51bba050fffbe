//! The operators that account for a change.

use super::align::{AlignedGroup, QuantizedSuffixes, align, have_node_paths, main_measure};
use crate::report::{Comparison, Measure, Operator, OperatorChange, Part, Presence, Profile};
use crate::{prose, units};

#[derive(Default)]
pub struct Changes {
    pub measure: Option<Measure>,
    /// The largest change first.
    pub rows: Vec<OperatorChange>,
    pub aligned_shares: [Option<f64>; 2],
    /// Rows that only a numbered name ties together, against their types or shapes.
    pub mismatched: Vec<String>,
}

/// An operator's time differs by up to this share between two quiet processes, whatever its spread within one.
const BETWEEN_SESSIONS: f64 = 0.1;

/// The measure in which one side's costs can be taken from the other's, if there is one.
pub fn common_measure([before, after]: [&Profile; 2]) -> Option<Measure> {
    let are_alike = before.device.emulated == after.device.emulated
        && before.device.simulated == after.device.simulated
        && before.runs.measured.is_some() == after.runs.measured.is_some();
    main_measure(before)
        .filter(|&measure| are_alike && main_measure(after) == Some(measure) && !rests_on_cycles([before, after]))
}

/// Whether one vendor's times are estimates, and so cycles under another name, and the other vendor's are not.
fn rests_on_cycles(sides: [&Profile; 2]) -> bool {
    let is_estimate = |it: &Operator| {
        it.measure == Some(Measure::TimeNs) && it.time_basis == Some(wmk_plugin_api::TimeBasis::Estimated)
    };
    let [before, after] = sides.map(|side| side.operators.iter().any(is_estimate));
    before != after && sides[0].plugin != sides[1].plugin
}

pub fn changes(sides: [&Profile; 2], suffixes: &QuantizedSuffixes) -> Changes {
    if sides.iter().any(|side| side.operators.is_empty()) {
        return Changes::default();
    }
    let measure = common_measure(sides);
    let groups = align(&sides, suffixes);
    let mismatched = groups.iter().filter(|group| is_mismatched(group)).map(|it| it.name.clone());
    let mismatched = if have_node_paths(&sides) { Vec::new() } else { mismatched.collect() };
    let judged = |group: AlignedGroup| {
        let leaders = group.leaders.iter().zip(sides);
        let strays: Vec<f64> = leaders.map(|(leader, side)| stray_cost(*leader, side).unwrap_or(0.0)).collect();
        let row = change(group, measure);
        OperatorChange { within_noise: is_within_noise(&row, measure, sides, strays[1] - strays[0]), ..row }
    };
    let mut rows: Vec<_> = groups.into_iter().map(judged).collect();
    let size = |row: &OperatorChange| row.difference(measure).map_or(0.0, f64::abs);
    rows.sort_by(|a, b| a.within_noise.cmp(&b.within_noise).then(size(b).total_cmp(&size(a))));
    let aligned_share = |part: fn(&OperatorChange) -> &Option<Part>| {
        let aligned = rows.iter().filter(|row| row.status == Presence::Aligned);
        crate::stats::ratio(aligned.map(|row| share(part(row))).sum(), rows.iter().map(|row| share(part(row))).sum())
    };
    let aligned_shares = [aligned_share(|row| &row.before), aligned_share(|row| &row.after)];
    Changes { measure, rows, aligned_shares, mismatched }
}

/// Rows within the noise come last. This says what they hold, where that outweighs what comes first.
pub fn held_back(comparison: &Comparison) -> Option<String> {
    let measure = comparison.operators_in?;
    let (unsure, firm): (Vec<_>, Vec<_>) = comparison.operators.iter().partition(|row| row.within_noise);
    let change = |row: &OperatorChange| row.change.unwrap_or(0.0);
    let total = |rows: &[&OperatorChange]| rows.iter().map(|row| change(row)).sum::<f64>();
    let signed = |cost: f64| format!("{}{}", if cost < 0.0 { "-" } else { "+" }, units::cost(cost.abs(), measure));
    let largest = unsure.first()?;
    let outweighs = change(largest).abs() > change(firm.first()?).abs() || total(&unsure).abs() > total(&firm).abs();
    outweighs.then(|| {
        format!(
            "Listed last, as within the noise: {}, together {}. The largest is {}, at {}.",
            units::plural(unsure.len() as u64, "operator"),
            signed(total(&unsure)),
            prose::clipped(&largest.name),
            signed(change(largest))
        )
    })
}

/// What an operator's slowest call adds to its cost in a run, beyond a usual call.
fn stray_cost(operator: Option<&Operator>, profile: &Profile) -> Option<f64> {
    let operator = operator.filter(|it| it.calls >= 3)?;
    let cost = operator.cost_in(operator.measure?)?;
    Some((cost.max? as f64 - cost.p50?) / f64::from(profile.runs.measured.unwrap_or(1).max(1)))
}

fn share(part: &Option<Part>) -> f64 {
    part.as_ref().and_then(|part| part.share).unwrap_or(0.0)
}

fn change(AlignedGroup { name, parts, leaders }: AlignedGroup, measure: Option<Measure>) -> OperatorChange {
    let [before, after]: [Option<Part>; 2] = parts.try_into().unwrap_or_default();
    let (status, changed_device) = match (&before, &after) {
        (Some(Part { devices: from, .. }), Some(Part { devices: to, .. })) => {
            (Presence::Aligned, from != to && !from.is_empty() && !to.is_empty())
        }
        (None, _) => (Presence::Added, false),
        (_, None) => (Presence::Removed, false),
    };
    // An absent operator costs nothing, but one that is untimed, or counted in the other measure, is unknown.
    let difference = |figure: &dyn Fn(&Part) -> Option<f64>| {
        let [before, after] = [&before, &after].map(|part| part.as_ref().map_or(Some(0.0), figure));
        Some(after? - before?)
    };
    let change = difference(&|part| part.cost.filter(|_| part.measure == measure));
    let share_change = difference(&|part| part.share);
    let module = leaders.iter().rev().flatten().find_map(|operator| operator.module_group.clone());
    OperatorChange { name, status, changed_device, before, after, change, share_change, within_noise: false, module }
}

/// An operator that came, went or moved is a fact. A change of cost must stand out from how that cost varies, and
/// must not be mostly `by_one_call`.
fn is_within_noise(row: &OperatorChange, measure: Option<Measure>, sides: [&Profile; 2], by_one_call: f64) -> bool {
    let (Some(before), Some(after), false) = (&row.before, &row.after, row.changed_device) else { return false };
    if sides.iter().all(|side| side.device.emulated) {
        return true;
    }
    let Some(change) = row.change.filter(|_| measure.is_some() && !sides[0].device.simulated) else { return false };
    let smaller = before.cost.unwrap_or(0.0).min(after.cost.unwrap_or(0.0));
    let spread = before.spread.unwrap_or(0.0) + after.spread.unwrap_or(0.0);
    change.abs() <= (BETWEEN_SESSIONS * smaller).max(spread) || by_one_call / change > 0.5
}

/// Whether a name such as `node_linear_2` stands for different work on the two sides.
fn is_mismatched(group: &AlignedGroup) -> bool {
    let is_numbered = group.name.rsplit_once('_').is_some_and(|(_, end)| end.parse::<u32>().is_ok());
    let [Some(before), Some(after)] = group.leaders[..] else { return false };
    let width = |row: &Operator| row.outputs.first().and_then(|shape| shape.dims.last().copied());
    let are_alike =
        before.is_product() == after.is_product() && width(before).zip(width(after)).is_none_or(|(a, b)| a == b);
    is_numbered && !are_alike
}
