//! The memory in use during an operator, from the events of `profile_memory=True`.
//!
//! ```text
//! "ph": "i", "name": "[memory]", "ts": 15, "args": {"Total Allocated": 1024, "Device Id": 0, "Device Type": 1}
//! ```

use wmk_plugin_api::Operator;

use crate::recording::{HostEvent, Recording};

/// What PyTorch had allocated on one device, after an allocation or a release.
#[derive(Clone, Copy)]
pub struct Level {
    pub time: i64,
    pub bytes: u64,
}

/// One device's levels, in order of time.
pub struct Levels(Vec<Level>);

impl Levels {
    /// Those of the CPU, or else of the GPU that held the most.
    pub fn of(recording: &Recording, is_cpu: bool) -> Self {
        let devices = recording.memory_levels.iter().filter(|(device, _)| device.0 == is_cpu);
        let fullest = devices.max_by_key(|(_, levels)| levels.iter().map(|level| level.bytes).max());
        let mut levels = fullest.map(|(_, levels)| levels.clone()).unwrap_or_default();
        levels.sort_by_key(|level| level.time);
        Self(levels)
    }

    /// Raises the operator's figures to those of one of its calls.
    pub fn note(&self, call: &HostEvent, operator: &mut Operator) {
        let (earlier, later) = self.0.split_at(self.0.partition_point(|level| level.time < call.start));
        let at_start = earlier.last().map(|level| level.bytes);
        let during = later.iter().take_while(|level| level.time <= call.end()).map(|level| level.bytes);
        let Some(peak) = during.chain(at_start).max() else { return };
        operator.memory_bytes = operator.memory_bytes.max(Some(peak));
        operator.allocated_bytes = operator.allocated_bytes.max(at_start.map(|at_start| peak - at_start));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
