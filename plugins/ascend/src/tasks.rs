//! A rank's tasks, kept small: 32 bytes each, with all text in signatures that they share.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wmk_input::{Millionths, Number, kernel};
use wmk_plugin_api::{Class, DeviceKind, NONE, Operator, Role};

use crate::counters::{Counter, Implausible, Sum};
use crate::shapes::{self, Tensors};

/// Joins the cells of a signature.
const SEPARATOR: char = '\u{1f}';

/// The device, name, type and core, then the shapes, types and formats of the inputs and of the outputs.
pub type Cells<'a> = [&'a str; 10];

#[derive(Clone, Copy)]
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

#[derive(Default)]
pub struct Tasks {
    /// Those that are still to be sent.
    pub list: Vec<Task>,
    /// How many there are, with those that have been sent.
    pub rows: u32,
    /// Whether any of them took time.
    pub has_time: bool,
    pub counters: Vec<Counter>,
    pub signatures: Vec<Arc<str>>,
    /// Each signature's place among those.
    numbers: FxHashMap<Arc<str>, u32>,
    /// By signature, then by counter.
    sums: Vec<Sum>,
    pub implausible: Implausible,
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
        match self.numbers.get(self.key.as_str()) {
            Some(&known) => known,
            None => self.insert(self.key.as_str().into()),
        }
    }

    fn insert(&mut self, key: Arc<str>) -> u32 {
        let signature = self.signatures.len() as u32;
        self.numbers.insert(Arc::clone(&key), signature);
        self.signatures.push(key);
        self.sums.resize(self.signatures.len() * self.counters.len(), Sum::default());
        signature
    }

    #[inline]
    pub fn push(&mut self, signature: u32, start: i64, duration: i64, stream: Option<u64>, step: Option<u64>) {
        let narrow = |id: Option<u64>| id.and_then(|id| id.try_into().ok()).unwrap_or(NONE);
        self.list.push(Task { start, duration, signature, stream: narrow(stream), step: narrow(step), row: self.rows });
        self.rows = self.rows.saturating_add(1);
        self.has_time |= duration > 0;
    }

    /// Takes one call's readings, of the counters from the index `first` on.
    #[inline]
    pub fn add_readings(&mut self, signature: u32, first: usize, readings: &[Millionths]) {
        let sums = &mut self.sums[signature as usize * self.counters.len() + first..];
        let mut implausible = 0;
        for ((sum, counter), &reading) in sums.iter_mut().zip(&self.counters[first..]).zip(readings) {
            if reading <= counter.ceiling {
                sum.add(Sum::of_one_call(reading.0));
            } else {
                implausible += u64::from(reading != Millionths::NO_NUMBER);
            }
        }
        self.implausible.values += implausible;
    }

    pub fn sums(&self, signature: u32) -> &[Sum] {
        &self.sums[signature as usize * self.counters.len()..][..self.counters.len()]
    }

    /// Puts the first `count` tasks in order of time, so that the order of the rows changes nothing.
    pub fn sort(&mut self, count: usize) {
        let list = &mut self.list[..count];
        // Without start times, the file's order is the best guess at the order of execution.
        if list.iter().any(|task| task.start != NO_START) {
            let rest = |it: &Task| (it.duration, &self.signatures[it.signature as usize], it.stream, it.step, it.row);
            list.sort_unstable_by(|a, b| a.start.cmp(&b.start).then_with(|| rest(a).cmp(&rest(b))));
        }
    }

    /// Adds tasks that were read apart, with the same counters.
    pub fn append(&mut self, mut other: Self) {
        let mut renumbered = Vec::with_capacity(other.signatures.len());
        for (key, theirs) in std::mem::take(&mut other.signatures).into_iter().zip(0..) {
            let ours = self.numbers.get(&key).copied().unwrap_or_else(|| self.insert(key));
            renumbered.push(ours);
            for (sum, more) in self.sums[ours as usize * self.counters.len()..].iter_mut().zip(other.sums(theirs)) {
                sum.add(*more);
            }
        }
        let rows = self.rows;
        self.rows = rows.saturating_add(other.rows);
        self.has_time |= other.has_time;
        let renumber = |task: Task| Task {
            signature: renumbered[task.signature as usize],
            row: rows.wrapping_add(task.row),
            ..task
        };
        self.list.extend(other.list.into_iter().map(renumber));
        self.details.append(&mut other.details);
        self.implausible.values += other.implausible.values;
        self.implausible.tasks += other.implausible.tasks;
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
    // The first input is the data that an operator works on. A cast has no one type.
    let data = operator.inputs.first().filter(|_| operator.role != Some(Role::Cast));
    operator.precision = data.and_then(|data| kernel::precision(data.element_type.as_deref()?)).map(str::to_owned);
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
    if is_plain_collective(&operator) || kernel::collective(&operator.op_type).is_some() {
        operator.class = Class::Communication;
    }
    operator.role = match operator.op_type.as_str() {
        "TransData" | "Transpose" => Some(Role::Layout),
        "Cast" => Some(Role::Cast),
        _ => None,
    };
    operator
}

/// Whether the vendor's step totals count it as communication too. They count a fused collective as computing.
pub fn is_plain_collective(operator: &Operator) -> bool {
    let core = operator.implementation.as_deref().unwrap_or_default();
    operator.name.starts_with("hcom_") || ["HCCL", "COMMUNICATION"].iter().any(|word| core.eq_ignore_ascii_case(word))
}

pub fn drives_a_collective(name: &str) -> bool {
    name.contains("AivKernel") || name.contains("AicpuKernel")
}
