//! Ties each kernel to the call that launched it, and to the operator and the module that made the call.

use rustc_hash::FxHashMap;
use wmk_plugin_api::NONE;

use crate::nesting::{Nesting, Place};
use crate::recording::{DeviceEvent, HostKind, Recording};

/// Where a device event came from. Each index is `NONE` where the trace doesn't say.
#[derive(Clone, Copy)]
pub struct Launch {
    /// The runtime call, as an index of a host event.
    pub call: u32,
    /// The operator, as an index of a host event.
    pub operator: u32,
    pub module: u32,
    /// It is one of many kernels that one call replayed from a graph.
    pub is_replayed: bool,
    /// It is the longest kernel of its operator's call, and so taken to do the arithmetic.
    pub is_main: bool,
}

/// The launch of each of the recording's device events.
pub fn of(recording: &Recording, nesting: &Nesting) -> Vec<Launch> {
    if recording.device.is_empty() {
        return Vec::new();
    }
    let by_id = |kind: HostKind| -> FxHashMap<u64, u32> {
        // Backwards, so that where a runtime call and the driver call inside it share an id, the outer one stays.
        let events = recording.host.iter().enumerate().rev().filter(|(_, event)| event.kind == kind && event.id != 0);
        events.map(|(index, event)| (event.id, index as u32)).collect()
    };
    let (calls, operators) = (by_id(HostKind::RuntimeCall), by_id(HostKind::Operator));
    let replays = recording.by_name(|name| name.contains("GraphLaunch"));
    let place = |index: u32| nesting.places.get(index as usize).unwrap_or(&Place::NOWHERE);

    let launch = |event: &DeviceEvent| {
        let call = calls.get(&event.correlation).copied().unwrap_or(NONE);
        let is_replayed = recording.host.get(call as usize).is_some_and(|call| replays[call.signature as usize]);
        // An operator around a graph's launch says nothing about the kernels in the graph.
        let named = operators.get(&event.external_id).copied();
        let operator =
            if is_replayed { NONE } else { operator_of(recording, event, call, named, place(call).operator) };
        let module = place(if operator == NONE { call } else { operator }).module;
        Launch { call, operator, module, is_replayed, is_main: false }
    };
    let mut launches: Vec<Launch> = recording.device.iter().map(launch).collect();
    mark_main_kernels(recording, &mut launches);
    launches
}

/// Some versions write the launch's correlation as `External id`, which then names an operator only by chance. So the
/// `named` operator counts only if it was running at the launch.
fn operator_of(recording: &Recording, event: &DeviceEvent, call: u32, named: Option<u32>, enclosing: u32) -> u32 {
    let may_be_chance = event.external_id == event.correlation;
    let Some(call) = recording.host.get(call as usize) else {
        return named.filter(|_| !may_be_chance).unwrap_or(NONE);
    };
    let was_running = |&operator: &u32| {
        let operator = &recording.host[operator as usize];
        (operator.start..=operator.end()).contains(&call.start)
    };
    named.filter(was_running).filter(|_| !may_be_chance || enclosing == NONE).unwrap_or(enclosing)
}

/// One product may take several kernels, such as a copy of the bias and a final sum. Only one may claim its arithmetic.
fn mark_main_kernels(recording: &Recording, launches: &mut [Launch]) {
    let mut longest = vec![NONE; recording.host.len()];
    for (index, (event, launch)) in (0..).zip(recording.device.iter().zip(&*launches)) {
        if let Some(main) = longest.get_mut(launch.operator as usize)
            && !recording.kernels[event.kernel].is_transfer
            && recording.device.get(*main as usize).is_none_or(|main| main.duration < event.duration)
        {
            *main = index;
        }
    }
    longest.into_iter().filter(|&main| main != NONE).for_each(|main| launches[main as usize].is_main = true);
}
