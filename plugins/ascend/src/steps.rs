//! The vendor's step totals, in microseconds: `step_trace_time.csv`, its cluster form, and `analysis.db`.
//!
//! ```text
//! Device_id,Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free,Stage,Bubble
//! 0,7,231290.09999999995,420174.26,0.0,420174.26,158558.0,810022.25,0
//! ```
//!
//! Computing, Communication(Not Overlapped) and Free add up to the step; Stage doesn't, where there is a bubble.
//! The cluster form adds `Type` and `Index`. Its `rank` rows are the ranks', and its `stage` rows repeat them.

use std::collections::BTreeMap;
use std::path::Path;

use wmk_input::sqlite::Database;
use wmk_input::{Losses, Number, Table, Unit};
use wmk_plugin_api::{MAX_DURATION, Result, Step};

pub const COMMUNICATION: &[&str] = &["Communication(Not Overlapped)"];
const REQUIRED: [&[&str]; 3] = [&["Computing"], COMMUNICATION, &["Free"]];

pub struct StepRow {
    /// The device, or the rank in the cluster form.
    pub owner: Option<u32>,
    pub step: Step,
}

impl StepRow {
    /// `times` are the three that add up to the step. An error gives the place of the one that is no time.
    fn new(
        owner: Option<u64>,
        name: &str,
        times: [Option<Number>; 3],
        overlapped: Option<Number>,
    ) -> Result<Self, usize> {
        let nanos = |time: Option<Number>| time?.nanos(Unit::Micros).filter(|&nanos| nanos <= MAX_DURATION as u64);
        let time = |at: usize| nanos(times[at]).ok_or(at);
        let mut step = Step::default();
        step.computing_ns = time(0)?;
        step.communication_ns = time(1)?;
        step.free_ns = time(2)?;
        step.overlapped_ns = nanos(overlapped);
        let number = Number::parse(name).and_then(Number::to_u64).map(|number| number.to_string());
        step.name = number.or_else(|| (!matches!(name, "" | "N/A")).then(|| name.to_owned()));
        Ok(Self { owner: owner.and_then(|id| id.try_into().ok()), step })
    }
}

pub fn length(step: &Step) -> u64 {
    step.computing_ns + step.communication_ns + step.free_ns
}

pub fn read_csv(path: &Path) -> Result<(Vec<StepRow>, Losses)> {
    let mut table = Table::open(path, &REQUIRED)?;
    let times = REQUIRED.map(|names| table.column(names));
    let [name, overlapped, kind] = ["Step", "Overlapped", "Type"].map(|name| table.column(&[name]));
    let owner = table.column(if kind.exists() { &["Index"] } else { &["Device_id"] });
    let mut steps = Vec::new();
    while let Some(row) = table.next_row()? {
        if row.is_total() || row.raw(kind).eq_ignore_ascii_case("stage") {
            continue;
        }
        match StepRow::new(row.count(owner), row.raw(name), times.map(|time| row.number(time)), row.number(overlapped))
        {
            Ok(step) if kind.exists() && step.owner.is_none() => row.skip_for(owner),
            Ok(step) => steps.push(step),
            Err(at) => row.skip_for(times[at]),
        }
    }
    Ok((sorted(steps), table.finish()))
}

pub fn read_database(database: &Database) -> Result<(Vec<StepRow>, Losses)> {
    let (mut steps, mut losses) = (Vec::new(), database.losses());
    let columns = ["computing", "communication_not_overlapped", "free", "overlapped", "deviceId", "step"];
    database.scan("StepTraceTime", &columns, |row| {
        losses.read(1);
        match StepRow::new(row.count(4), &row.text(5), std::array::from_fn(|at| row.number(at)), row.number(3)) {
            Ok(step) => steps.push(step),
            Err(at) => losses.skip(0, || format!("`{}` in `StepTraceTime` is missing or no time", columns[at])),
        }
    })?;
    Ok((sorted(steps), losses))
}

fn sorted(mut steps: Vec<StepRow>) -> Vec<StepRow> {
    steps.sort_by_cached_key(|StepRow { owner, step }| {
        // By length first, so that step 10 follows step 9.
        let name = (step.name.as_ref().map(String::len), step.name.clone());
        (*owner, name, step.computing_ns, step.communication_ns, step.free_ns)
    });
    steps
}

/// When the host began each step, for the sources whose tasks don't name their step.
#[derive(Default)]
pub struct StepStarts(BTreeMap<i64, u64>);

impl StepStarts {
    pub fn add(&mut self, start: i64, number: u64) {
        self.0.insert(start, number);
    }

    /// The last step that had begun by `time`.
    pub fn at(&self, time: i64) -> Option<u64> {
        self.0.range(..=time).next_back().map(|(_, number)| *number)
    }
}
