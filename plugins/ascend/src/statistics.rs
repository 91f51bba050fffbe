//! `op_statistic.csv`: totals by type, without communication.
//!
//! ```text
//! Device_id,OP Type,Core Type,Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)
//! 0,MatMulV3,AI_CORE,280,48000.78,76.66,171.431,292.52,20.753
//! ```
//!
//! A type has a row for each kind of core that it ran on, so the top row need not be the top type.

use std::path::Path;

use wmk_input::{Losses, Table, Unit};
use wmk_plugin_api::{Operator, Result, Totals};

use crate::tasks;

pub const TYPE: &[&str] = &["OP Type"];

/// An operator, and the device that it ran on.
pub type Statistic = (Option<u32>, Operator);

pub fn read(path: &Path) -> Result<(Vec<Statistic>, Losses)> {
    let mut table = Table::open(path, &[TYPE, &["Count"], &["Total Time(us)"]])?;
    let [device, op_type, core, calls, time, min, max] =
        ["Device_id", TYPE[0], "Core Type", "Count", "Total Time(us)", "Min Time(us)", "Max Time(us)"]
            .map(|name| table.column(&[name]));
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
                statistics.push((row.count(device).and_then(|id| id.try_into().ok()), operator));
            }
        }
    }
    statistics.sort_by(|(_, a), (_, b)| (&a.name, &a.implementation).cmp(&(&b.name, &b.implementation)));
    Ok((statistics, table.finish()))
}
