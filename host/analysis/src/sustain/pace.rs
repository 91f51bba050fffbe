//! Whether a pass slowed down for good, and what bears out why.

use std::ops::Range;

use wmk_plugin_api::{Device, DeviceKind, SensorQuantity};

use crate::judge::live::is_busy;
use crate::report::{Nanos, Pace, SensorSeries, Sustained};
use crate::units::significant;

const FEWEST_WINDOWS: usize = 6;
/// The start of a pass is its first fifth, within these: more than one lucky window, and before a chip has heated.
const START_NS: [u64; 2] = [750_000_000, 2_000_000_000];
/// A slowdown is at least this, and this many times the usual change from one window to the next.
const SLOWDOWN: f64 = 0.1;
const TIMES_THE_NOISE: f64 = 2.0;
/// It lasts if this share of the late windows have at least half of it. A throttled chip may recover between spells.
const LASTING: f64 = 2.0 / 3.0;
/// Any chip warms up at work. It is hot from this temperature, or this near to where its system throttles.
const HOT_CELSIUS: f64 = 70.0;
const NEAR_LIMIT_CELSIUS: f64 = 3.0;
const RISE_CELSIUS: f64 = 5.0;
/// A clock bears a slowdown out if it fell by enough for this part of it.
const CLOCKS_PART: f64 = 1.0 / 3.0;

/// Fills in what follows from the windows and the sensors.
pub fn judge(sustained: &mut Sustained, device: &Device) {
    let pass = Pass::of(sustained);
    let (first_ns, sustained_ns) = (pass.early(&pass.latencies), pass.late(&pass.latencies));
    let can_tell = sustained.windows.len() >= FEWEST_WINDOWS && !device.emulated;
    let pace = match () {
        () if !can_tell => None,
        () if pass.factor() < 1.0 + SLOWDOWN => Some(Pace::Steady),
        () if !pass.has_slowed() => None,
        () if !pass.signs_of_throttling(device.kind).is_empty() => Some(Pace::Throttled),
        () if pass.late_load().is_some() => Some(Pace::BusyMachine),
        () => Some(Pace::Unexplained),
    };
    let is_disturbed = pass.mean_load().is_some() || pace == Some(Pace::BusyMachine);
    *sustained = Sustained { first_ns, sustained_ns, pace, is_disturbed, ..std::mem::take(sustained) };
}

pub struct Pass<'a> {
    sustained: &'a Sustained,
    latencies: Vec<Option<f64>>,
    loads: Vec<Option<f64>>,
    early: Range<usize>,
    late: Range<usize>,
}

impl<'a> Pass<'a> {
    pub fn of(sustained: &'a Sustained) -> Self {
        let windows = &sustained.windows;
        let start_ns = Nanos((sustained.duration_ns.0 / 5).clamp(START_NS[0], START_NS[1]));
        let early = windows.iter().take_while(|window| window.start_ns < start_ns).count();
        Self {
            sustained,
            latencies: windows.iter().map(|window| window.latency_ns.p50).collect(),
            loads: windows.iter().map(|window| window.other_cores).collect(),
            early: 0..early,
            late: windows.len() - windows.len().div_ceil(3)..windows.len(),
        }
    }

    /// A slow sensor may have no reading at the start, and then its first one stands in.
    fn early(&self, values: &[Option<f64>]) -> Option<f64> {
        median(known(values, &self.early)).or_else(|| known(values, &(0..self.late.start)).next())
    }

    fn late(&self, values: &[Option<f64>]) -> Option<f64> {
        median(known(values, &self.late))
    }

    /// The late latency over the early one.
    fn factor(&self) -> f64 {
        let factor = || crate::stats::ratio(self.late(&self.latencies)?, self.early(&self.latencies)?);
        factor().unwrap_or(1.0)
    }

    fn has_slowed(&self) -> bool {
        let changes = self.latencies.windows(2).filter_map(|pair| Some((pair[1]? / pair[0]?).ln().abs()));
        let least = SLOWDOWN.ln_1p().max(TIMES_THE_NOISE * median(changes).unwrap_or(0.0));
        let halfway = self.early(&self.latencies).unwrap_or(f64::MAX) * (least / 2.0).exp();
        let slow = known(&self.latencies, &self.late).filter(|&latency| latency > halfway).count();
        self.factor().ln() >= least && slow as f64 >= LASTING * self.late.len() as f64
    }

    /// The cores that other programs took late in the pass, if that is enough to slow it.
    pub fn late_load(&self) -> Option<f64> {
        self.late(&self.loads).filter(|&cores| is_busy(self.sustained.cores, cores))
    }

    /// The same, over the whole pass.
    pub fn mean_load(&self) -> Option<f64> {
        mean(self.loads.iter().flatten().copied()).filter(|&cores| is_busy(self.sustained.cores, cores))
    }

    /// Each as a clause. Only the sensors of the device that ran, and those of no one device, count.
    pub fn signs_of_throttling(&self, device: Option<DeviceKind>) -> Vec<String> {
        let of = |quantity| {
            let sensors = self.sustained.sensors.iter().filter(move |it| it.quantity == quantity);
            sensors.filter(move |it| it.device.is_none() || it.device == device)
        };
        let counters = of(SensorQuantity::ThrottleCount).chain(of(SensorQuantity::Throttling));
        let mut signs = Vec::from_iter(counters.filter_map(|it| self.throttle_signal(it)).take(1));
        signs.extend(of(SensorQuantity::Clock).find_map(|it| self.fallen_clock(it)));
        // Other programs heat a chip too. Where they ran and its clock held, they are the cause.
        let is_refuted = signs.is_empty() && of(SensorQuantity::Clock).next().is_some() && self.late_load().is_some();
        let hottest = of(SensorQuantity::Temperature).filter_map(|it| self.heat(it)).max_by(|a, b| a.0.total_cmp(&b.0));
        signs.extend(hottest.filter(|_| !is_refuted).map(|(_, sign)| sign));
        signs
    }

    fn throttle_signal(&self, sensor: &SensorSeries) -> Option<String> {
        // A counter may move only when a spell begins, which can be long before the end.
        let is_count = sensor.quantity == SensorQuantity::ThrottleCount;
        let later = if is_count { self.early.end..self.late.end } else { self.late.clone() };
        let has_risen = mean(known(&sensor.values, &later))? > mean(known(&sensor.values, &self.early)).unwrap_or(0.0);
        has_risen.then(|| format!("{} reported throttling", sensor.channel))
    }

    fn fallen_clock(&self, sensor: &SensorSeries) -> Option<String> {
        let (early, late) = (self.early(&sensor.values)?, self.late(&sensor.values)?);
        let has_fallen = crate::stats::ratio(early, late)?.ln() >= CLOCKS_PART * self.factor().ln();
        let [from, to] = [early, late].map(significant);
        has_fallen.then(|| format!("the clock of {} fell from {from} to {to} MHz", sensor.channel))
    }

    /// With the late temperature.
    fn heat(&self, sensor: &SensorSeries) -> Option<(f64, String)> {
        let first = known(&sensor.values, &(0..self.late.start)).next()?;
        let late = known(&sensor.values, &self.late).reduce(f64::max)?;
        let is_hot = late >= HOT_CELSIUS || sensor.limit.is_some_and(|limit| late >= limit - NEAR_LIMIT_CELSIUS);
        let sign = format!("{} rose from {first:.0} to {late:.0} °C", sensor.channel);
        (is_hot && late - first >= RISE_CELSIUS).then_some((late, sign))
    }
}

fn known<'v>(values: &'v [Option<f64>], range: &Range<usize>) -> impl Iterator<Item = f64> + use<'v> {
    values.iter().take(range.end).skip(range.start).flatten().copied()
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    crate::stats::ratio(sum, count)
}
