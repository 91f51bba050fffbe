//! A report with `-format csv`, which has tabs unless `-csv-delimiter` says otherwise. Columns vary with the analysis.
//!
//! ```text
//! Computing Task | Work Size:Global | Computing Task:Total Time | Computing Task:Instance Count | XVE Array:Active(%)
//! gemm_kernel    | 128 x 384        | 0.0412                    | 200                           | 71.5
//! ```
//!
//! Times are seconds. A kernel has a row for each work size. A summary has several sections in one file, and
//! starts each row, a table's header too, with its level in their hierarchy.

use std::path::Path;

use wmk_input::{Head, Table, Unit};
use wmk_plugin_api::Result;

use super::report::{COMPUTING, Columns, EXECUTION_TIME, HOST, Report, Task, device_of, duration};
use crate::files::in_range;

fn has(head: &Head, columns: &Columns) -> bool {
    head.has_columns(&[columns.name, columns.time])
}

pub fn recognises(head: &Head) -> bool {
    // Other vendors have a task's type and time too, but count their tasks under other names.
    has(head, &COMPUTING) || head.has_columns(&[HOST.name, HOST.time, HOST.count])
}

pub fn read(path: &Path) -> Result<Report> {
    let is_computing = has(&Head::read(path)?, &COMPUTING);
    let columns = if is_computing { &COMPUTING } else { &HOST };
    let mut table = Table::open(path, &[columns.name, columns.time])?;
    let [name, time, execution, count] =
        [columns.name, columns.time, EXECUTION_TIME, columns.count].map(|names| table.column(names));
    let mut report = Report::new(path);
    report.device = device_of(table.columns().map(|(title, _)| title));
    let mut percentages = Vec::new();
    for (title, column) in table.columns().filter(|(title, _)| is_computing && title.ends_with("(%)")) {
        report.percentages.insert(metric_name(title), title.to_owned());
        percentages.push((metric_name(title), column));
    }
    let tasks = if is_computing { &mut report.computing } else { &mut report.host };
    let level = table.columns().next().and_then(|(title, column)| Some((title.parse::<u64>().ok()?, column)));
    while let Some(row) = table.next_row()? {
        if level.is_some_and(|(own, column)| row.count(column).is_some_and(|level| level < own)) {
            break;
        }
        let name = row.text(name).into_owned();
        let nanos = |column| in_range(row.nanos(column, Unit::Seconds)).or_else(|| duration(row.raw(column)));
        match nanos(time) {
            _ if row.is_total() || row.whole().starts_with("vtune:") => {}
            Some(time_ns) if !name.is_empty() => {
                let values = percentages.iter().filter_map(|(key, column)| Some((key.clone(), row.float(*column)?)));
                let task = Task::new(name, time_ns, nanos(execution), row.count(count));
                tasks.push(Task { percentages: values.collect(), ..task });
            }
            _ if name.starts_with('[') => {}
            Some(_) => row.skip("the task has no name"),
            None => row.skip_for(time),
        }
    }
    report.losses = table.finish();
    Ok(report)
}

/// `XVE Array:Active(%)` becomes `xve_array_active`.
fn metric_name(title: &str) -> String {
    let words: Vec<_> = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("_").to_ascii_lowercase()
}
