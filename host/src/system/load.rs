//! How much of the CPU other programs take while this process measures.

use std::time::{Duration, Instant};

/// The system counts CPU time in ticks of 10 to 16 ms, so a shorter window can't tell a busy core from an idle one.
const SHORTEST_WINDOW: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_millis(16);

/// Seconds of CPU time so far, summed over the cores that this process may use.
#[derive(Clone, Copy)]
pub struct CpuTimes {
    pub cores: u32,
    /// Of every process, this one included.
    pub busy: f64,
    pub own: f64,
    /// What a hypervisor gave to other virtual machines, where the system tells.
    pub stolen: Option<f64>,
}

/// Averages over a window, in cores.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Load {
    pub cores: u32,
    pub other_cores: Option<f64>,
    pub stolen_cores: Option<f64>,
}

impl Load {
    pub fn taken_cores(&self) -> f64 {
        self.other_cores.unwrap_or(0.0) + self.stolen_cores.unwrap_or(0.0)
    }
}

/// Test suites run many wmk at once, and would each find the machine busy.
pub fn is_assumed_quiet() -> bool {
    std::env::var_os("WMK_ASSUME_QUIET").is_some_and(|value| !value.is_empty() && value != "0")
}

pub struct Window(Instant, Option<CpuTimes>);

impl Window {
    pub fn open() -> Self {
        Self(Instant::now(), cpu_times())
    }

    /// A short window that looks busy is kept open until it can tell: other programs go on while this one sleeps, and
    /// one stray tick soon counts for little.
    pub fn close(self, is_busy: impl Fn(&Load) -> bool) -> Load {
        while self.0.elapsed() < SHORTEST_WINDOW && is_busy(&self.load()) {
            std::thread::sleep(TICK);
        }
        self.load()
    }

    pub fn load(&self) -> Load {
        let (Some(start), Some(end)) = (self.1, cpu_times()) else { return Load::default() };
        let in_cores = |seconds: f64| (seconds / self.0.elapsed().as_secs_f64()).max(0.0).min(end.cores.into());
        Load {
            cores: end.cores,
            other_cores: Some(in_cores(end.busy - start.busy - (end.own - start.own))),
            stolen_cores: end.stolen.zip(start.stolen).map(|(end, start)| in_cores(end - start)),
        }
    }
}

#[cfg(windows)]
use super::os::cpu_times;

#[cfg(not(windows))]
fn cpu_times() -> Option<CpuTimes> {
    let read = |path| std::fs::read_to_string(path).ok();
    parse(&read("/proc/stat")?, &read("/proc/self/stat")?, &read("/proc/self/status")?)
}

/// ```text
/// /proc/stat          cpu1 USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL     in hundredths of a second
/// /proc/self/stat     PID (NAME) STATE, ten more fields, then USER SYSTEM
/// /proc/self/status   Cpus_allowed_list:  0-3,8
/// ```
#[cfg(not(windows))]
fn parse(all: &str, own: &str, status: &str) -> Option<CpuTimes> {
    let seconds = |ticks: &str| ticks.parse::<f64>().ok().map(|ticks| ticks / 100.0);
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    let is_allowed = |core: u32| {
        let mut ranges = allowed.trim().split(',').map(|range| range.split_once('-').unwrap_or((range, range)));
        ranges.any(|(first, last)| {
            first.parse().is_ok_and(|it: u32| it <= core) && last.parse().is_ok_and(|it: u32| core <= it)
        })
    };
    let own = own.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).map(seconds).sum::<Option<f64>>()?;
    let (mut cores, mut busy, mut stolen) = (0, 0.0, 0.0);
    for (core, fields) in all.lines().filter_map(|line| line.strip_prefix("cpu")?.split_once(' ')) {
        if let (true, [user, nice, system, _, _, _, _, steal, ..]) =
            (core.parse().is_ok_and(is_allowed), &fields.split_whitespace().filter_map(seconds).collect::<Vec<_>>()[..])
        {
            // Interrupts are left out: an accelerator's own driver raises many.
            cores += 1;
            busy += user + nice + system;
            stolen += steal;
        }
    }
    (cores > 0).then_some(CpuTimes { cores, busy, own, stolen: Some(stolen) })
}

#[cfg(all(test, not(windows)))]
mod tests {
    #[test]
    fn only_the_cores_that_the_process_may_use_count() {
        let all =
            "cpu  900 9 9 9 9 9 9 9\ncpu0 100 20 30 999 9 9 9 50\ncpu1 700 0 0 0 0 0 0 0\ncpu2 50 0 0 1 0 0 0 0\n";
        let own = "7 (a b) c) R 1 1 1 0 -1 0 0 0 0 0 60 15 0 0";
        let times = super::parse(all, own, "Cpus_allowed_list:\t0,2-3\n").unwrap();
        assert_eq!((times.cores, times.busy, times.own, times.stolen), (2, 2.0, 0.75, Some(0.5)));
    }
}
