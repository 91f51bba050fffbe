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

/// Puts the recording's device events in order of time, and gives the launch of each.
pub fn of(recording: &mut Recording, nesting: &Nesting) -> Vec<Launch> {
    if recording.device.is_empty() {
        return Vec::new();
    }
    recording.device.sort_unstable_by_key(|event| (event.start, event.duration, event.correlation));
    let by_id = |kind: HostKind| -> FxHashMap<u64, u32> {
        // Backwards, so that where a runtime call and the driver call inside it share an id, the outer one stays.
        let events = recording.host.iter().enumerate().rev().filter(|(_, event)| event.kind == kind && event.id != 0);
        events.map(|(index, event)| (event.id, index as u32)).collect()
    };
    let (calls, operators) = (by_id(HostKind::RuntimeCall), by_id(HostKind::Operator));
    let replays: Vec<bool> = recording.signatures.values.iter().map(|call| call.name.contains("GraphLaunch")).collect();
    let place = |index: u32| nesting.places.get(index as usize).unwrap_or(&Place::NOWHERE);

    let launch = |event: &DeviceEvent| {
        let call = calls.get(&event.correlation).copied().unwrap_or(NONE);
        let is_replayed = recording.host.get(call as usize).is_some_and(|call| replays[call.signature as usize]);
        // An operator around a graph's launch says nothing about the kernels in the graph.
        let operator =
            if is_replayed { NONE } else { operators.get(&event.external_id).copied().unwrap_or(place(call).operator) };
        let module = place(if operator == NONE { call } else { operator }).module;
        Launch { call, operator, module, is_replayed, is_main: false }
    };
    let mut launches: Vec<Launch> = recording.device.iter().map(launch).collect();
    mark_main_kernels(recording, &mut launches);
    launches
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
