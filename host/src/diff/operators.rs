//! The operators that account for a change.

use super::align::{Row, align, main_measure};
use crate::report::{Measure, OperatorChange, Part, Presence, Profile};

#[derive(Default)]
pub struct Changes {
    pub measure: Option<Measure>,
    /// The largest change first.
    pub rows: Vec<OperatorChange>,
    pub aligned_shares: [Option<f64>; 2],
}

/// The measure in which one side's costs can be taken from the other's, if there is one.
pub fn common_measure([before, after]: [&Profile; 2]) -> Option<Measure> {
    let are_alike = before.device.emulated == after.device.emulated
        && before.runs.measured.is_some() == after.runs.measured.is_some();
    main_measure(before)
        .filter(|&measure| are_alike && main_measure(after) == Some(measure) && !rests_on_cycles([before, after]))
}

/// Whether one vendor's times are estimates, and so cycles under another name, and the other vendor's are not.
fn rests_on_cycles(sides: [&Profile; 2]) -> bool {
    let is_estimate = |it: &crate::report::Operator| {
        it.measure == Some(Measure::TimeNs) && it.time_basis == Some(wmk_plugin_api::TimeBasis::Estimated)
    };
    let [before, after] = sides.map(|side| side.operators.iter().any(is_estimate));
    before != after && sides[0].plugin != sides[1].plugin
}

pub fn changes(sides: [&Profile; 2]) -> Changes {
    if sides.iter().any(|side| side.operators.is_empty()) {
        return Changes::default();
    }
    let measure = common_measure(sides);
    let mut rows: Vec<_> = align(&sides).into_iter().map(|row| change(row, measure)).collect();
    let size = |row: &OperatorChange| row.difference(measure).map_or(0.0, f64::abs);
    rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let aligned_share = |part: fn(&OperatorChange) -> &Option<Part>| {
        let aligned = rows.iter().filter(|row| row.status == Presence::Aligned);
        crate::stats::ratio(aligned.map(|row| share(part(row))).sum(), rows.iter().map(|row| share(part(row))).sum())
    };
    let aligned_shares = [aligned_share(|row| &row.before), aligned_share(|row| &row.after)];
    Changes { measure, rows, aligned_shares }
}

fn share(part: &Option<Part>) -> f64 {
    part.as_ref().and_then(|part| part.share).unwrap_or(0.0)
}

fn change(Row { name, parts }: Row, measure: Option<Measure>) -> OperatorChange {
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
    OperatorChange { name, status, changed_device, before, after, change, share_change }
}
