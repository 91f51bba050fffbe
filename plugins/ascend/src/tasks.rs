//! A rank's tasks, kept small: 32 bytes each, with all text in signatures that they share.

use rustc_hash::FxHashMap;
use wmk_input::{Number, Unit};
use wmk_plugin_api::{Class, DeviceKind, Metric, MetricRole, NONE, Operator, Role};

use crate::shapes::{self, Tensors};

/// Joins the cells of a signature.
const SEPARATOR: char = '\u{1f}';

/// The device, name, type and core, then the shapes, types and formats of the inputs and of the outputs.
pub type Cells<'a> = [&'a str; 10];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    /// `NO_START` where the table has no usable start times.
    pub start: i64,
    pub duration: i64,
    pub signature: u32,
    /// `NONE` where unknown, as is the step.
    pub stream: u32,
    pub step: u32,
    /// Its place in `details` and `launches`.
    pub row: u32,
}

pub const NO_START: i64 = -1;

/// What `Tasks::details` holds.
pub const DETAILS: [&str; 3] = ["task_id", "block_dim", "wait_ns"];

/// The host call that queued a task.
#[derive(Clone)]
pub struct Launch {
    pub start: i64,
    pub duration: i64,
    pub thread: u32,
    pub name: String,
}

/// One counter over the calls of one signature. Whole millionths add up the same in any order.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    millionths: u64,
    calls: u64,
}

impl Sum {
    pub fn mean(self) -> Option<f64> {
        (self.calls > 0).then(|| self.millionths as f64 / self.calls as f64 / 1e6)
    }
}

/// A hardware counter that is kept as a metric.
#[derive(Clone)]
pub struct Counter {
    pub metric: Metric,
    /// In millionths; anything above is a fault of the profiler.
    ceiling: u64,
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
        Some(Self { metric: Metric::new(words.join("_"), unit, role, description), ceiling: (ceiling * 1e6) as u64 })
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

#[derive(Default)]
pub struct Tasks {
    pub list: Vec<Task>,
    pub counters: Vec<Counter>,
    /// Each signature's number.
    pub signatures: FxHashMap<Box<str>, u32>,
    /// By signature, then by counter.
    sums: Vec<Sum>,
    /// Counter values that were left out as impossible.
    pub implausible: u64,
    /// By row; empty unless someone will look.
    pub details: Vec<[Option<u64>; 3]>,
    /// By row; empty unless the source has host calls.
    pub launches: Vec<Option<Launch>>,
    key: String,
}

impl Tasks {
    pub fn new(counters: Vec<Counter>) -> Self {
        Self { counters, ..Self::default() }
    }

    #[inline]
    pub fn signature(&mut self, cells: &Cells<'_>) -> u32 {
        self.key.clear();
        for cell in cells {
            self.key.push_str(cell);
            self.key.push(SEPARATOR);
        }
        match self.signatures.get(self.key.as_str()) {
            Some(&known) => known,
            None => self.insert(self.key.as_str().into()),
        }
    }

    fn insert(&mut self, key: Box<str>) -> u32 {
        let next = self.signatures.len() as u32;
        let signature = *self.signatures.entry(key).or_insert(next);
        self.sums.resize(self.signatures.len() * self.counters.len(), Sum::default());
        signature
    }

    #[inline]
    pub fn push(&mut self, signature: u32, start: i64, duration: i64, stream: Option<u64>, step: Option<u64>) {
        let narrow = |id: Option<u64>| id.and_then(|id| id.try_into().ok()).unwrap_or(NONE);
        let row = self.list.len() as u32;
        self.list.push(Task { start, duration, signature, stream: narrow(stream), step: narrow(step), row });
    }

    #[inline]
    pub fn add_reading(&mut self, signature: u32, counter: usize, value: Number) {
        // A million nanoseconds are a millisecond, so this is the value in millionths.
        match value.nanos(Unit::Millis).filter(|&value| value <= self.counters[counter].ceiling) {
            Some(value) => {
                let sum = &mut self.sums[signature as usize * self.counters.len() + counter];
                (sum.millionths, sum.calls) = (sum.millionths.saturating_add(value), sum.calls + 1);
            }
            None => self.implausible += 1,
        }
    }

    pub fn sums(&self, signature: u32) -> &[Sum] {
        &self.sums[signature as usize * self.counters.len()..][..self.counters.len()]
    }

    /// Adds tasks that were read apart, with the same counters.
    pub fn append(&mut self, mut other: Self) {
        let mut renumbered = vec![0; other.signatures.len()];
        for (key, theirs) in std::mem::take(&mut other.signatures) {
            let ours = self.signatures.get(&key).copied().unwrap_or_else(|| self.insert(key));
            renumbered[theirs as usize] = ours;
            for (sum, more) in self.sums[ours as usize * self.counters.len()..].iter_mut().zip(other.sums(theirs)) {
                (sum.millionths, sum.calls) = (sum.millionths.saturating_add(more.millionths), sum.calls + more.calls);
            }
        }
        let rows = self.list.len() as u32;
        let renumber = |task: Task| Task {
            signature: renumbered[task.signature as usize],
            row: rows.wrapping_add(task.row),
            ..task
        };
        self.list.extend(other.list.into_iter().map(renumber));
        self.details.append(&mut other.details);
        self.implausible += other.implausible;
    }
}

/// The device that a signature ran on.
pub fn device(signature: &str) -> Option<u32> {
    Number::parse(signature.split(SEPARATOR).next()?)?.to_u64()?.try_into().ok()
}

pub fn operator_of_signature(signature: &str) -> Operator {
    let mut cells = signature.split(SEPARATOR).skip(1);
    let [name, op_type, core] = std::array::from_fn(|_| cells.next().unwrap_or_default());
    let [inputs, outputs] = std::array::from_fn(|_| {
        let [shapes, types, formats] = std::array::from_fn(|_| cells.next().unwrap_or_default().trim_matches('"'));
        Tensors { shapes, types, formats }
    });
    let mut operator = operator(name, op_type, core);
    (operator.inputs, operator.outputs) = (inputs.parse(), outputs.parse());
    operator.matmul = shapes::matmul(&operator.op_type, inputs, outputs);
    operator
}

/// At Level0 every type is `N/A`, and the name has to serve.
pub fn operator(name: &str, op_type: &str, core: &str) -> Operator {
    let known = |text: &&str| !matches!(*text, "" | "N/A");
    let name = [name, op_type].into_iter().find(known).unwrap_or("[unnamed]");
    let is_collective = name.starts_with("hcom_");
    // The type of `hcom_allReduce__586_0_1` is `hcom_allReduce_`.
    let from_name = name.find("__").filter(|_| is_collective).map_or(name, |at| &name[..=at]);
    let mut operator = Operator::new(name, Some(op_type).filter(known).unwrap_or(from_name));
    operator.device = Some(DeviceKind::Npu);
    operator.implementation = Some(core).filter(known).map(str::to_owned);
    if is_collective || ["HCCL", "COMMUNICATION"].iter().any(|word| core.eq_ignore_ascii_case(word)) {
        operator.class = Class::Communication;
    }
    operator.role = match operator.op_type.as_str() {
        "TransData" | "Transpose" => Some(Role::Layout),
        "Cast" => Some(Role::Cast),
        _ => None,
    };
    operator
}
