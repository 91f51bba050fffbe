//! A report as text, such as the summary that ends a collection: tables under a ruler, among other lines.
//!
//! ```text
//! Computing Task (NPU)  Computing Task Time  Computing Task Count
//! --------------------  -------------------  --------------------
//! zeAppendGraphExecute               2.500s                 1,000      a blank line or a heading ends the table
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use wmk_input::{Head, Lines, Number};
use wmk_plugin_api::{DeviceKind, Result};

use super::report::{COMPUTING, Columns, EXECUTION_TIME, HOST, Report, Task, device_of, duration};
use crate::files::key;

struct TextTable {
    titles: Vec<String>,
    /// Where each column starts and ends, in characters.
    bounds: Vec<(usize, usize)>,
    has_rows: bool,
    is_closed: bool,
    tasks: Vec<Task>,
}

/// What a line below a ruler is.
enum Entry {
    Task(Task),
    /// The start of the next section, unless more tasks follow. Then it is a row that has lost its figures.
    Heading,
    /// A damaged row, unless a ruler follows.
    Unreadable,
    Other,
}

const UNREADABLE: &str = "the row has no name or no valid time";

pub fn recognises(head: &Head) -> bool {
    let pairs = head.text().lines().filter(|line| !line.trim().is_empty());
    let mut tables = pairs.clone().zip(pairs.skip(1)).filter_map(|(titles, ruler)| TextTable::new(titles, ruler));
    tables.any(|table| [&COMPUTING, &HOST].into_iter().any(|columns| table.has(columns)))
}

pub fn read(path: &Path) -> Result<Report> {
    let mut report = Report { is_text: true, ..Report::new(path) };
    let mut lines = Lines::open(path)?;
    let (mut previous, mut tables) = (String::new(), Vec::<TextTable>::new());
    // A line that only the next one explains, and whether it looks like a heading.
    let mut doubtful = None;
    let skip = |report: &mut Report, number| {
        report.losses.read(1);
        report.losses.skip(number, || UNREADABLE.to_owned());
    };
    while let Some(line) = lines.next_line()? {
        let text = line.plain();
        let is_blank = text.trim().is_empty();
        if let Some(next) = TextTable::new(&previous, &text) {
            tables.push(next);
            doubtful = None;
        } else if let Some(table) = tables.last_mut().filter(|table| !table.is_closed) {
            let entry = if is_blank { Entry::Other } else { table.entry(&text, &mut report) };
            match doubtful.take() {
                Some((_, true)) if !matches!(entry, Entry::Task(_)) => table.is_closed = true,
                Some((number, _)) => skip(&mut report, number),
                None => {}
            }
            table.is_closed |= is_blank && table.has_rows;
            table.has_rows |= !is_blank;
            match entry {
                Entry::Task(task) => {
                    report.losses.read(1);
                    table.tasks.push(task);
                }
                Entry::Other => {}
                _ if table.is_closed => {}
                _ if line.unterminated => report.losses.cut_at(line.number),
                _ => doubtful = Some((line.number, matches!(entry, Entry::Heading))),
            }
        }
        if !is_blank {
            previous = text.into_owned();
        }
    }
    if let Some((number, false)) = doubtful {
        skip(&mut report, number);
    }
    report.computing = tasks(&mut tables, &COMPUTING);
    report.host = tasks(&mut tables, &HOST);
    if lines.losses().is_cut() {
        report.losses.cut_at(0);
    }
    let mut devices = report.computing.iter().map(|task| task.device);
    report.device = devices.next().flatten().filter(|&first| devices.all(|device| device == Some(first)));
    Ok(report)
}

/// Takes the tasks of the tables with these columns. A summary lists a task again for each thing that limits it, so
/// each name comes from one table only, by choice one with execution times, and then one with counts.
fn tasks(tables: &mut [TextTable], columns: &Columns) -> Vec<Task> {
    let mut tables: Vec<_> = tables.iter_mut().filter(|table| table.has(columns)).collect();
    tables.sort_by_key(|table| [EXECUTION_TIME, columns.count].map(|names| table.position(names).is_none()));
    // An NPU's commands have the same names as a GPU's.
    let mut devices = BTreeMap::<bool, Vec<Task>>::new();
    for table in tables {
        let is_npu = table.tasks.iter().any(|task| task.device == Some(DeviceKind::Npu));
        merge(devices.entry(is_npu).or_default(), std::mem::take(&mut table.tasks));
    }
    devices.into_values().flatten().collect()
}

fn merge(known: &mut Vec<Task>, mut new: Vec<Task>) {
    let sum = |tasks: &[Task]| tasks.iter().fold(0, |sum: u64, task| sum.saturating_add(task.time_ns));
    let whole = sum(known).max(sum(&new));
    let names: BTreeSet<_> = known.iter().map(|task| &task.name).collect();
    new.retain(|task| !names.contains(&task.name));
    known.append(&mut new);
    // What one table names may be among another's `[Others]`.
    let twice = sum(known).saturating_sub(whole);
    if let Some(others) = known.iter_mut().find(|task| task.name.starts_with("[Others]")) {
        others.time_ns = others.time_ns.saturating_sub(twice);
    }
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
        let mut table =
            Self { titles: Vec::new(), bounds: bounds.collect(), has_rows: false, is_closed: false, tasks: Vec::new() };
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

    fn entry(&self, line: &str, report: &mut Report) -> Entry {
        let cells = self.cells(line);
        let cell = |names: &[&str]| cells.get(self.position(names)?).map(String::as_str);
        if let Some(traffic) = cell(&["NPU DDR Data Transferred"]).and_then(bytes) {
            report.device_name = cell(&["Device"]).map(str::to_owned);
            report.ddr_bytes = Some(traffic);
        }
        let Some(columns) = [&COMPUTING, &HOST].into_iter().find(|columns| self.has(columns)) else {
            return Entry::Other;
        };
        if line.trim_start().starts_with(['*', '|']) || line.starts_with("vtune:") {
            return Entry::Other;
        }
        let name = cell(columns.name).unwrap_or_default().to_owned();
        let is_one_phrase = matches!(&split(line)[..], [first, rest @ ..] if rest.is_empty() || first.ends_with(':'));
        let is_prose = is_one_phrase && line.trim_start().starts_with(char::is_alphabetic);
        let time_ns = match cell(columns.time).and_then(duration) {
            // The ruler can cut a time out of `Elapsed Time: 2.5s`.
            _ if is_prose && line.contains(": ") => return Entry::Heading,
            Some(time_ns) if !name.is_empty() => time_ns,
            _ if name.starts_with('[') => return Entry::Other,
            _ if is_prose => return Entry::Heading,
            _ => return Entry::Unreadable,
        };
        let calls = cell(columns.count).and_then(Number::parse).and_then(Number::to_u64);
        let device = device_of(self.titles.iter().map(String::as_str));
        Entry::Task(Task { device, ..Task::new(name, time_ns, cell(EXECUTION_TIME).and_then(duration), calls) })
    }
}

/// Reads `1.1 TB`.
fn bytes(text: &str) -> Option<f64> {
    let (number, unit) = text.rsplit_once(' ')?;
    let power = ["B", "KB", "MB", "GB", "TB", "PB"].iter().position(|&name| name == unit)?;
    Some(Number::parse(number)?.to_f64() * 1000f64.powi(power as i32))
}
