//! The figures that only `--explain` prints.

use wmk_plugin_api::ClockFit;

use super::activity::Activity;
use super::costs::{Call, Costs, run_number};
use super::view::View;
use crate::report::{Coverage, DeviceActivity, Dispatch, Explain, Function, Measure, Operator};
use crate::stats;

const TOP_FUNCTIONS: usize = 10;

/// `rows` are ranked.
pub fn explain(view: &View, costs: &Costs, activity: &Activity, rows: &[Operator]) -> Explain {
    let profile = view.profile;
    let ranked_by = rows.first().and_then(|row| row.measure).unwrap_or_default();
    Explain {
        health: profile.health.clone(),
        coverage: Coverage { valid: costs.calls as u64, invalid: profile.health.invalid },
        devices: devices(&profile.clock_fits, activity),
        top_functions: rows.iter().filter_map(function).take(TOP_FUNCTIONS).collect(),
        slowest_dispatches: costs.slowest[ranked_by as usize]
            .iter()
            .map(|call| dispatch(view, call, ranked_by))
            .collect(),
        queue_operations: profile.queue_operations.clone(),
        memory: profile.memory.clone(),
    }
}

/// Those that ran an operator, then those known only by their clock.
fn devices(fits: &[ClockFit], activity: &Activity) -> Vec<DeviceActivity> {
    let used = activity.devices.iter().filter(|(_, _, lane)| lane.dispatches > 0);
    let mut devices: Vec<_> = used
        .map(|(name, measure, lane)| DeviceActivity {
            name: name.clone(),
            clock_fit: fits.iter().find(|fit| fit.device == *name).cloned(),
            measure: *measure,
            visible: lane.span(),
            active: lane.busy.length,
            active_share: stats::ratio(lane.busy.length as f64, lane.span() as f64),
        })
        .collect();
    for fit in fits {
        if devices.iter().all(|device| device.name != fit.device) {
            devices.push(DeviceActivity {
                name: fit.device.clone(),
                clock_fit: Some(fit.clone()),
                ..Default::default()
            });
        }
    }
    devices
}

fn function(row: &Operator) -> Option<Function> {
    let measure = row.measure?;
    let cost = row.cost_in(measure)?;
    Some(Function {
        name: row.name.clone(),
        calls: row.calls,
        measure,
        total: cost.total,
        mean: cost.mean,
        max: cost.max,
    })
}

fn dispatch(view: &View, call: &Call, measure: Measure) -> Dispatch {
    Dispatch {
        event: call.event.map(|id| id as u64),
        name: view.name(call.subject).to_owned(),
        track: call.event.map(|id| view.track(view.span(id).span.track).name.clone()),
        run: run_number(call.run),
        measure,
        duration: call.cost,
    }
}
