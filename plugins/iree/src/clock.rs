//! From a device's ticks to nanoseconds: the straight line through its first and last clock sample.

use wmk_plugin_api::ClockFit;

use crate::record::{ClockSample, device_name};

const HAS_TICK_AND_CPU_TIME: u32 = 0b11;
const HAS_BRACKET: u32 = 1 << 3;
/// The sample's tick is not of the clock that timed the events.
const UNALIGNED: u32 = 1 << 4;

#[derive(Default)]
pub struct ClockSamples {
    count: u64,
    ends: Option<(ClockSample, ClockSample)>,
    any_unaligned: bool,
}

#[derive(Clone, Copy)]
pub struct Fit {
    first: ClockSample,
    ticks: u64,
    nanos: u64,
}

impl ClockSamples {
    pub fn add(&mut self, sample: ClockSample) {
        self.count += 1;
        self.any_unaligned |= sample.flags & UNALIGNED != 0;
        if sample.flags & HAS_TICK_AND_CPU_TIME == HAS_TICK_AND_CPU_TIME {
            let (first, last) = self.ends.unwrap_or((sample, sample));
            let pick = |is_better, other| if is_better { sample } else { other };
            self.ends = Some((pick(sample.id < first.id, first), pick(sample.id >= last.id, last)));
        }
    }

    /// The error says why there is none.
    pub fn fit(&self) -> Result<Fit, &'static str> {
        let (first, last) =
            self.ends.filter(|_| self.count >= 2).ok_or("it has fewer than two usable clock samples")?;
        if self.any_unaligned {
            return Err("its clock samples are not aligned with the ticks of its events");
        }
        if last.tick <= first.tick || last.cpu_ns <= first.cpu_ns {
            return Err("its clocks don't advance from the first sample to the last");
        }
        Ok(Fit { first, ticks: last.tick - first.tick, nanos: last.cpu_ns - first.cpu_ns })
    }

    pub fn describe(&self, device: u32) -> ClockFit {
        let mut described = ClockFit::default();
        described.device = device_name(device);
        described.samples = self.count;
        match self.fit() {
            Ok(fit) => described.frequency_hz = Some(fit.ticks as f64 * 1e9 / fit.nanos as f64),
            Err(problem) => described.problem = Some(problem.to_owned()),
        }
        described
    }
}

impl Fit {
    /// To the nearest nanosecond.
    pub fn duration(&self, ticks: u64) -> Option<i64> {
        let (ticks, nanos, per) = (u128::from(ticks), u128::from(self.nanos), u128::from(self.ticks));
        ((ticks * nanos + per / 2) / per).try_into().ok()
    }

    pub fn instant(&self, tick: u64) -> Option<i64> {
        let (origin, distance) =
            (i64::try_from(self.first.cpu_ns).ok()?, self.duration(tick.abs_diff(self.first.tick))?);
        if tick >= self.first.tick { origin.checked_add(distance) } else { origin.checked_sub(distance) }
    }

    /// Whether the driver's host clock is the one that IREE stamps submissions with.
    pub fn shares_host_clock(&self) -> bool {
        let ClockSample { flags, cpu_ns, bracket: (before, after), .. } = self.first;
        flags & HAS_BRACKET != 0 && (before..=after).contains(&cpu_ns)
    }
}
