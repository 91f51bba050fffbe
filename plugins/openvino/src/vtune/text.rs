//! A report as text, such as the summary that ends a collection: tables under a ruler, among other lines.
//!
//! ```text
//! Computing Task (NPU)  Computing Task Time  Computing Task Count
//! --------------------  -------------------  --------------------
//! zeAppendGraphExecute               2.500s                 1,000      a blank line ends the table
//! ```

use std::path::Path;

use wmk_input::{Head, Lines, Number};
use wmk_plugin_api::Result;

use super::report::{COMPUTING, Columns, HOST, Report, Task, device_of, duration};
use crate::files::key;

struct TextTable {
    titles: Vec<String>,
    /// Where each column starts and ends, in characters.
    bounds: Vec<(usize, usize)>,
    has_rows: bool,
}

pub fn recognises(head: &Head) -> bool {
    let pairs = head.text().lines().filter(|line| !line.trim().is_empty());
    let mut tables = pairs.clone().zip(pairs.skip(1)).filter_map(|(titles, ruler)| TextTable::new(titles, ruler));
    tables.any(|table| [&COMPUTING, &HOST].into_iter().any(|columns| table.has(columns)))
}

pub fn read(path: &Path) -> Result<Report> {
    let mut report = Report { is_text: true, ..Report::new(path) };
    let mut lines = Lines::open(path)?;
    let (mut previous, mut table) = (String::new(), None::<TextTable>);
    while let Some(line) = lines.next_line()? {
        let text = line.plain();
        if text.trim().is_empty() {
            table.take_if(|table| table.has_rows);
            continue;
        }
        if let Some(next) = TextTable::new(&previous, &text) {
            table = Some(next);
        } else if let Some(table) = &mut table {
            table.has_rows = true;
            match table.take_row(&text, &mut report) {
                Ok(()) => {}
                Err(_) if line.unterminated => report.losses.cut_at(line.number),
                Err(cause) => report.losses.skip(line.number, || cause.to_owned()),
            }
        }
        previous = text.into_owned();
    }
    if lines.losses().is_cut() {
        report.losses.cut_at(0);
    }
    let mut devices = report.computing.iter().map(|task| task.device);
    report.device = devices.next().flatten().filter(|&first| devices.all(|device| device == Some(first)));
    Ok(report)
}

fn split(line: &str) -> Vec<String> {
    line.split('\t')
        .flat_map(|part| part.split("  "))
        .map(str::trim)
        .filter(|cell| !cell.is_empty())
        .map(str::to_owned)
        .collect()
}

impl TextTable {
    fn new(titles: &str, ruler: &str) -> Option<Self> {
        if !ruler.contains("--") || !ruler.bytes().all(|byte| matches!(byte, b'-' | b' ' | b'\t')) {
            return None;
        }
        let starts = ruler.char_indices().filter(|&(at, c)| c == '-' && !ruler[..at].ends_with('-'));
        let bounds = starts.map(|(at, _)| (at, at + ruler[at..].bytes().take_while(|&byte| byte == b'-').count()));
        let mut table = Self { titles: Vec::new(), bounds: bounds.collect(), has_rows: false };
        table.titles = table.cells(titles).iter().map(|title| key(title)).collect();
        Some(table)
    }

    /// By the gaps where those give a cell for each column, as in a pasted table; else by the ruler.
    fn cells(&self, line: &str) -> Vec<String> {
        let cells = split(line);
        if cells.len() == self.bounds.len() {
            return cells;
        }
        let characters: Vec<_> = line.chars().collect();
        let cell =
            |&(start, end): &(usize, usize)| characters.get(start..end).unwrap_or_default().iter().collect::<String>();
        self.bounds
            .iter()
            .take_while(|(start, _)| *start < characters.len())
            .map(|bounds| cell(bounds).trim().to_owned())
            .collect()
    }

    fn position(&self, names: &[&str]) -> Option<usize> {
        names.iter().map(|name| key(name)).find_map(|name| self.titles.iter().position(|title| *title == name))
    }

    fn has(&self, columns: &Columns) -> bool {
        self.position(columns.name).is_some() && self.position(columns.time).is_some()
    }

    fn take_row(&self, line: &str, report: &mut Report) -> Result<(), &'static str> {
        let cells = self.cells(line);
        let cell = |names: &[&str]| cells.get(self.position(names)?).map(String::as_str);
        if let Some(traffic) = cell(&["NPU DDR Data Transferred"]) {
            (report.device_name, report.ddr_bytes) = (cell(&["Device"]).map(str::to_owned), bytes(traffic));
        }
        let Some(columns) = [&COMPUTING, &HOST].into_iter().find(|columns| self.has(columns)) else { return Ok(()) };
        if line.trim_start().starts_with(['*', '|']) || line.starts_with("vtune:") {
            return Ok(());
        }
        report.losses.read(1);
        let name = cell(columns.name).unwrap_or_default().to_owned();
        let time_ns = match cell(columns.time).and_then(duration) {
            Some(time_ns) if !name.is_empty() => time_ns,
            _ if name.starts_with('[') => return Ok(()),
            _ => return Err("the row has no name or no valid time"),
        };
        let calls = cell(columns.count).and_then(Number::parse).and_then(Number::to_u64).unwrap_or(1);
        let device = device_of(self.titles.iter().map(String::as_str));
        let tasks = if self.has(&COMPUTING) { &mut report.computing } else { &mut report.host };
        tasks.push(Task { name, time_ns, calls, device, ..Task::default() });
        Ok(())
    }
}

/// Reads `1.1 TB`.
fn bytes(text: &str) -> Option<f64> {
    let (number, unit) = text.rsplit_once(' ')?;
    let power = ["B", "KB", "MB", "GB", "TB", "PB"].iter().position(|&name| name == unit)?;
    Some(Number::parse(number)?.to_f64() * 1000f64.powi(power as i32))
}
