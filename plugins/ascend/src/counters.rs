//! Hardware counters: which are kept as metrics, and which readings can't be true.

use wmk_input::Millionths;
use wmk_plugin_api::{Finding, Metric, MetricRole};

const IMPLAUSIBLE_COUNTERS: &str = "implausible_counters";

/// The names of a task's time on the matrix cores and on the vector cores, in tables and in databases.
pub const CORE_TIMES: [&[&str]; 2] = [&["aicore_time(us)", "aic_total_time"], &["aiv_time(us)", "aiv_total_time"]];

/// Whether a task's cycle counter kept running outside the task. Its ratios are divided by that count, so they are all
/// too low. In real captures the core time is at most 1.02 times the duration.
#[inline]
pub fn is_inflated(core_ns: u64, duration_ns: i64) -> bool {
    core_ns / 2 > duration_ns.unsigned_abs()
}

/// What was left out of the metrics.
#[derive(Clone, Copy, Default)]
pub struct Implausible {
    /// Single readings above their counter's ceiling.
    pub values: u64,
    /// Tasks with an inflated core time.
    pub tasks: u64,
}

impl Implausible {
    pub fn finding(self) -> Option<Finding> {
        let counts = [
            (self.tasks, "tasks whose core time is over twice their duration"),
            (self.values, "impossible values, such as a ratio far above 1"),
        ];
        let causes: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what} ({count})")).collect();
        let message = format!("the hardware counters are wrong in places: {}", causes.join("; "));
        let advice = "The metrics leave them out; the times are not affected.";
        (!causes.is_empty()).then(|| Finding::warning(IMPLAUSIBLE_COUNTERS, message, advice))
    }
}

/// One counter over the calls of one signature. Whole millionths add up the same in any order.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    millionths: u64,
    calls: u64,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, more: Self) {
        self.millionths = self.millionths.saturating_add(more.millionths);
        self.calls += more.calls;
    }

    pub fn of_one_call(millionths: u64) -> Self {
        Self { millionths, calls: 1 }
    }

    pub fn mean(self) -> Option<f64> {
        (self.calls > 0).then(|| self.millionths as f64 / self.calls as f64 / 1e6)
    }
}

/// A hardware counter that is kept as a metric.
#[derive(Clone)]
pub struct Counter {
    pub metric: Metric,
    /// Anything above is a fault of the profiler.
    pub ceiling: Millionths,
}

impl Counter {
    /// The counter in the column `name`, unless that is a time, a cycle count or no counter at all.
    pub fn new(name: &str) -> Option<Self> {
        use wmk_plugin_api::Unit::{Other, Percent, Ratio};
        let lower = name.to_lowercase();
        let words: Vec<&str> =
            lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        // Counters are sampled apart from the cycles that they are divided by, so a full pipe can pass 1 a little.
        let (unit, role, ceiling, description) = match words[..] {
            ["aic" | "aiv", pipe, "ratio"] | [pipe, "ratio"] => (Ratio, MetricRole::Pipe, 1.1, describe_pipe(pipe)?),
            ["aic" | "aiv", .., "ratio" | "rate"] => {
                (Ratio, MetricRole::Other, 1.1, "A share of the core's cycles or accesses")
            }
            ["aic" | "aiv", .., "bw", "gb", "s"] | ["aic" | "aiv", .., "bw"] => {
                (Other, MetricRole::Other, 1e6, "Bandwidth in GB/s")
            }
            ["cube", "utilization"] => (Percent, MetricRole::Other, 110.0, "The use of all matrix units"),
            _ => return None,
        };
        let metric = Metric::new(words.join("_"), unit, role, description);
        Some(Self { metric, ceiling: Millionths((ceiling * 1e6) as u64) })
    }
}

fn describe_pipe(pipe: &str) -> Option<&'static str> {
    Some(match pipe {
        "mac" | "cube" => "The share of cycles in which the matrix unit was busy",
        "vec" => "The share of cycles in which the vector unit was busy",
        "scalar" => "The share of cycles in which the scalar unit was busy",
        "mte1" => "The share of cycles spent moving data between on-chip buffers",
        "mte2" => "The share of cycles spent loading from device memory",
        "mte3" => "The share of cycles spent storing to device memory",
        "fixpipe" => "The share of cycles spent writing out the matrix unit's results",
        _ => return None,
    })
}
