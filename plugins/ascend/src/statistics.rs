//! `op_statistic.csv`: totals by type, without communication.
//!
//! ```text
//! Device_id,OP Type,Core Type,Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)
//! 0,MatMulV3,AI_CORE,280,48000.78,76.66,171.431,292.52,20.753
//! ```
//!
//! A type has a row for each kind of core that it ran on, so the top row need not be the top type.
//! `communication_statistic.csv` has the collectives, in the same columns but for `Core Type`.

use std::path::Path;

use wmk_input::{Losses, Number, Table, Unit};
use wmk_plugin_api::{Operator, Result, Totals};

use crate::tasks;

pub const TYPE: &[&str] = &["OP Type"];

/// Ratios that add up to less than this are those of a part of the table.
const WHOLE_PERCENT: f64 = 98.0;

pub struct Statistic {
    pub device: Option<u32>,
    pub operator: Operator,
    /// Of the device's compute time.
    percent: Option<f64>,
}

impl Statistic {
    pub fn time_ns(&self) -> u64 {
        self.operator.totals.as_ref().and_then(|totals| totals.time_ns).unwrap_or(0)
    }
}

/// The time of all types, where the ratios show that some rows are missing.
pub fn whole(rows: &[&Statistic]) -> Option<Totals> {
    let percent: f64 = rows.iter().map(|row| row.percent).sum::<Option<f64>>()?;
    let listed: f64 = rows.iter().map(|row| row.time_ns() as f64).sum();
    // A spreadsheet may have turned the percentages into fractions, which add up to 1.
    (1.5..WHOLE_PERCENT).contains(&percent).then(|| Totals::time(1, (listed * 100.0 / percent) as u64))
}

pub fn read(path: &Path) -> Result<(Vec<Statistic>, Losses)> {
    let mut table = Table::open(path, &[TYPE, &["Count"], &["Total Time(us)"]])?;
    let [device, op_type, core, calls, time, min, max] =
        ["Device_id", TYPE[0], "Core Type", "Count", "Total Time(us)", "Min Time(us)", "Max Time(us)"]
            .map(|name| table.column(&[name]));
    let percent = table.column(&["Ratio(%)"]);
    let mut statistics: Vec<Statistic> = Vec::new();
    while let Some(row) = table.next_row()? {
        match (row.count(calls), row.nanos(time, Unit::Micros)) {
            _ if row.is_total() => {}
            (None, _) => row.skip_for(calls),
            (_, None) => row.skip_for(time),
            (Some(calls), Some(time)) => {
                let mut totals = Totals::time(calls, time);
                (totals.min_ns, totals.max_ns) = (row.nanos(min, Unit::Micros), row.nanos(max, Unit::Micros));
                let mut operator = tasks::operator("", &row.text(op_type), row.raw(core));
                operator.totals = Some(totals);
                let device = row.count(device).and_then(|id| id.try_into().ok());
                statistics.push(Statistic { device, operator, percent: row.number(percent).map(Number::to_f64) });
            }
        }
    }
    statistics.sort_by_cached_key(|row| (row.operator.name.clone(), row.operator.implementation.clone()));
    Ok((statistics, table.finish()))
}
