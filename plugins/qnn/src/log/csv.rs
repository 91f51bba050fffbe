//! The CSV of ONNX Runtime's QNN provider, and that of qnn-profile-viewer.
//!
//! ```text
//! Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier,ONNX Source Ops
//! 0,NODE,48788,CYCLES,BACKEND,SUB-EVENT,relu1:OpId_26 (cycles),relu1     `Time` holds a value of any unit
//! 0,NODE,17710,CYCLES,BACKEND,SUB-EVENT,a,b:OpId_23 (cycles),a,b         the provider quotes nothing, not even line ends
//! 987752576290,EXECUTE,4815,US,NETRUN,ROOT,Graph 0: net                  the viewer's: nodes say EXECUTE too
//! ```
//!
//! The provider writes the header only if it creates the file, and the last column only with its op trace on.
//! The viewer puts its versions above the header.

use std::collections::BTreeMap;
use std::path::Path;

use wmk_input::{Column, Head, Number, Row, Source, Table};
use wmk_plugin_api::{Error, Result};

use super::event::{CYCLES_ENDING, Event, Level, Measure, Message};
use super::recorder::Recorder;
use super::{Log, note_version};

const NAMES: [&str; 7] =
    ["Msg Timestamp", "Message", "Time", "Unit of Measurement", "Timing Source", "Event Level", "Event Identifier"];
const REQUIRED: [&[&str]; 5] = [&[NAMES[1]], &[NAMES[2]], &[NAMES[3]], &[NAMES[5]], &[NAMES[6]]];
const IDENTIFIER: usize = 6;
/// Bounds what a damaged row can swallow.
const MAX_NAME_LINES: usize = 16;

/// A header that lacks a column is claimed too, so that the error can name it.
pub fn is_csv(head: &Head) -> bool {
    has_rows(head) || head.has_columns(&[&[NAMES[0], NAMES[6]], &[NAMES[3], NAMES[4]]])
}

/// Whether there are rows as the provider writes them, which need no header.
fn has_rows(head: &Head) -> bool {
    let is_row = |line: &str| {
        let cells: Vec<_> = line.splitn(7, [',', ';', '\t']).map(|cell| cell.trim().trim_matches('"')).collect();
        matches!(cells[..], [_, _, _, _, "BACKEND" | "NETRUN", "ROOT" | "SUB-EVENT", _])
    };
    head.contains("BACKEND") && head.text().lines().take(50).any(is_row)
}

pub fn read_csv(path: &Path) -> Result<Log> {
    let head = Head::read(path)?;
    let has_header = head.has_columns(&REQUIRED) || !has_rows(&head);
    let titled = if has_header { Some(Table::open(path, &REQUIRED)?) } else { None };
    // A header below the first rows belongs to a second file that was joined to a headerless one.
    let mut table = match titled.filter(|table| !table.preamble().contains("ROOT")) {
        Some(table) => table.ragged(),
        None => Table::headerless(Source::open(path)?, &NAMES)?.ragged(),
    };
    let mut versions = BTreeMap::new();
    table.preamble().lines().for_each(|line| note_version(line, &mut versions));

    let columns = Columns::of(&table);
    let mut recorder = Recorder::default();
    let mut from_viewer = !versions.is_empty();
    // A node whose name goes on in the next line, and how many lines of its last column are still to come.
    let (mut unfinished, mut spare_lines) = (None::<(Event, String)>, 0);
    let mut unreadable = Vec::new();
    while let Some(row) = table.next_row()? {
        let line = row.line();
        let (event, tail) = match (columns.event(&row), unfinished.take()) {
            (Some(event), broken) => {
                if broken.is_some() {
                    row.skip("the node's name above has no `OpId` ending");
                }
                spare_lines = 0;
                (event, columns.tail(&row, &event))
            }
            (None, Some((event, start))) => (event, format!("{start}\n{}", row.whole())),
            (None, None) if spare_lines > 0 => {
                spare_lines -= 1;
                continue;
            }
            (None, None) => {
                row.skip("it has no `Event Level`");
                continue;
            }
        };
        let (identifier, sources) = split_tail(&tail);
        let lines = identifier.matches('\n').count();
        if is_htp_node(&event) && event.message == Message::Node && !identifier.ends_with(CYCLES_ENDING) {
            unfinished = (lines < MAX_NAME_LINES).then_some((event, tail));
            continue;
        }
        spare_lines = if sources.is_empty() { 0 } else { lines };
        from_viewer |= event.from_net_run;
        let sources = if lines == 0 { sources } else { "" };
        if recorder.record(&Event { identifier, sources, ..event }).is_err() {
            match lines {
                0 => row.skip_for(columns.time),
                _ => unreadable.push(line),
            }
        }
    }
    let mut losses = table.finish();
    unreadable.into_iter().for_each(|line| losses.skip(line, || "`Time` is not a number".to_owned()));
    let (sessions, unknown) = recorder.finish();
    let format = if from_viewer { "viewer-csv" } else { "provider-csv" };
    let log = Log { path: path.to_owned(), format, sessions, versions, losses, unknown };
    if log.is_out_of_order() {
        return Err(Error::broken(format!(
            "{}: the rows are not in the order that QNN wrote them, and only that order ties a node to its run\n\
             Use the file as it was before it was sorted or filtered.",
            path.display()
        )));
    }
    Ok(log)
}

struct Columns {
    message: Column,
    time: Column,
    unit: Column,
    source: Column,
    level: Column,
    identifier: Column,
    sources: Option<Column>,
    /// The columns are as the provider wrote them, so that a name's commas spill into those on its right.
    as_written: bool,
    delimiter: char,
}

impl Columns {
    fn of(table: &Table) -> Self {
        let [_, message, time, unit, source, level, identifier] = NAMES.map(|name| table.column(&[name]));
        // Qualcomm's script adds the second name's column, with the nodes as they were before optimising.
        let sources = Some(table.column(&["Original ONNX Source Ops", "ONNX Source Ops"])).filter(|c| c.exists());
        let is_identifier = |(name, _): (&str, Column)| name.to_ascii_lowercase().ends_with("identifier");
        let as_written = table.columns().position(is_identifier) == Some(IDENTIFIER);
        Self { message, time, unit, source, level, identifier, sources, as_written, delimiter: table.delimiter() }
    }

    /// The row without its texts, if it is an event at all.
    fn event(&self, row: &Row) -> Option<Event<'static>> {
        let level = Level::parse(row.raw(self.level))?;
        let measure = Measure::parse(row.raw(self.unit));
        Some(Event {
            message: Message::parse(row.raw(self.message)),
            level,
            from_net_run: row.raw(self.source).eq_ignore_ascii_case("NETRUN"),
            measure,
            value: measure.value(ungrouped(row.raw(self.time)).or_else(|| row.number(self.time))),
            identifier: "",
            sources: "",
        })
    }

    /// The identifier and, for a node, [`SEPARATOR`] and its sources.
    fn tail(&self, row: &Row, event: &Event) -> String {
        let identifier = row.text(self.identifier);
        let sources = || self.sources.map(|column| row.text(column)).unwrap_or_default();
        if event.level != Level::Child {
            return identifier.into_owned();
        }
        if !self.as_written || identifier.ends_with(CYCLES_ENDING) {
            return format!("{identifier}{SEPARATOR}{}", sources());
        }
        if is_htp_node(event) {
            let written = row.whole().splitn(IDENTIFIER + 1, ',').nth(IDENTIFIER).filter(|_| self.delimiter == ',');
            return match written.filter(|_| !row.whole().starts_with('"')) {
                Some(written) => written.to_owned(),
                None => row.cells().skip(IDENTIFIER).collect::<Vec<_>>().join(","),
            };
        }
        // Nothing marks the end of a timed node's name, but its source has as many commas, or is empty.
        let mut cells: Vec<_> = row.cells().skip(IDENTIFIER).collect();
        let has_source = self.sources.is_some() && cells.last().is_some_and(|cell| !cell.is_empty());
        while cells.last().is_some_and(|cell| cell.is_empty()) {
            cells.pop();
        }
        let (name, source) = cells.split_at(if has_source { cells.len().div_ceil(2) } else { cells.len() });
        format!("{}{SEPARATOR}{}", name.join(","), source.join(","))
    }
}

/// Stands between an identifier and its sources, where they are already told apart.
const SEPARATOR: char = '\0';

/// QNN writes whole microseconds and cycles, so in `28.000` or `28,000` a spreadsheet has grouped the thousands.
fn ungrouped(cell: &str) -> Option<Number> {
    let (first, rest) = cell.split_once(['.', ','])?;
    let is_grouped =
        (1..=3).contains(&first.len()) && first != "0" && rest.split(['.', ',']).all(|group| group.len() == 3);
    is_grouped.then(|| Number::parse(&cell.replace(['.', ','], "")))?
}

fn is_htp_node(event: &Event) -> bool {
    event.level == Level::Child && event.measure == Measure::Cycles
}

/// Finds the end of the identifier: the first `(cycles)` before a comma, since the sources may repeat the name.
fn split_tail(tail: &str) -> (&str, &str) {
    let by_ending = || tail.find(" (cycles),").map(|at| (&tail[..at + CYCLES_ENDING.len()], &tail[at + 10..]));
    tail.split_once(SEPARATOR).or_else(by_ending).unwrap_or((tail, ""))
}
