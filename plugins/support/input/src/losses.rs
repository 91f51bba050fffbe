//! What a reader left out or was unsure of.

use std::path::{Path, PathBuf};

use wmk_plugin_api::{Finding, Health};

use crate::codes;

/// The tally of one file, which [`Losses::report`] adds to a profile.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use = "report the losses, so that nothing is dropped uncounted"]
pub struct Losses {
    path: PathBuf,
    records: u64,
    skipped: u64,
    /// The line and the cause.
    first_skipped: Option<(u64, String)>,
    cut_at: Option<u64>,
    doubts: Vec<DoubtfulColumn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    Rounded,
    AsDecimal,
    AsThousands,
}

#[derive(Clone, Debug, PartialEq)]
struct DoubtfulColumn {
    doubt: Doubt,
    name: String,
    line: u64,
    example: String,
}

impl Losses {
    /// An empty tally for this file.
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), ..Self::default() }
    }

    /// Counts records that were read, whether used or skipped. Tables and JSON walks do this themselves.
    #[inline]
    pub fn read(&mut self, records: u64) {
        self.records = self.records.saturating_add(records);
    }

    /// Counts a record as skipped. Only the first cause is kept; `line` is 0 in a file without lines.
    pub fn skip(&mut self, line: u64, why: impl FnOnce() -> String) {
        self.skipped += 1;
        self.first_skipped.get_or_insert_with(|| (line, why()));
    }

    /// Notes that the file is cut off at this line, or 0 in a file without lines.
    pub fn cut_at(&mut self, line: u64) {
        self.cut_at.get_or_insert(line);
    }

    /// How many records were read.
    pub fn records(&self) -> u64 {
        self.records
    }

    /// How many of them were skipped.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Whether the file is cut off.
    pub fn is_cut(&self) -> bool {
        self.cut_at.is_some()
    }

    /// Why the file may have given nothing, for the error that says so.
    pub fn cause(&self) -> Option<String> {
        let rounded = self.doubts.iter().find(|column| column.doubt == Doubt::Rounded).map(DoubtfulColumn::describe);
        let skipped = || self.first_skipped.as_ref().map(|(line, why)| format!("{why}{}", at_line(*line)));
        rounded.or_else(skipped).or_else(|| self.cut_at.map(|line| format!("it is cut off{}", at_line(line))))
    }

    /// Adds the counts to `health`, and a finding that names the file and line for each kind of loss.
    pub fn report(&self, health: &mut Health, findings: &mut Vec<Finding>) {
        let path = self.path.display();
        health.records = health.records.saturating_add(self.records);
        health.skipped = health.skipped.saturating_add(self.skipped);
        health.truncated |= self.is_cut();
        if let Some((line, why)) = &self.first_skipped {
            let (skipped, records) = (self.skipped, self.records.max(self.skipped));
            let message = format!("{path}: skipped {skipped} of {records} records; the first{}: {why}", at_line(*line));
            findings.push(Finding::warning(codes::SKIPPED_ROWS, message, "The totals leave those records out."));
        }
        if let Some(line) = self.cut_at {
            let message = format!("{path}: the file is cut off{}; what comes before is read", at_line(line));
            let advice = "Copy the file again, or let the program exit normally when you capture.";
            findings.push(Finding::warning(codes::TRUNCATED, message, advice));
        }
        findings.extend(self.doubts.iter().map(|column| {
            let code = if column.doubt == Doubt::Rounded { codes::LOST_PRECISION } else { codes::AMBIGUOUS_NUMBER };
            let advice = "Use the file as the profiler wrote it, not one that a spreadsheet saved again.";
            Finding::warning(code, format!("{path}: {}", column.describe()), advice)
        }));
    }

    pub(crate) fn doubt(&mut self, doubt: Doubt, name: &str, line: u64, example: &str) {
        if !self.doubts.iter().any(|known| known.doubt == doubt && known.name == name) {
            self.doubts.push(DoubtfulColumn { doubt, name: name.to_owned(), line, example: example.to_owned() });
        }
    }

    /// Adds the tally of a later part of the same file.
    pub(crate) fn merge(&mut self, later: Self) {
        self.read(later.records);
        self.skipped += later.skipped;
        self.first_skipped = self.first_skipped.take().or(later.first_skipped);
        self.cut_at = self.cut_at.or(later.cut_at);
        for column in later.doubts {
            self.doubt(column.doubt, &column.name, column.line, &column.example);
        }
    }
}

impl DoubtfulColumn {
    fn describe(&self) -> String {
        let Self { name, line, example, .. } = self;
        let what = match self.doubt {
            Doubt::Rounded => "has lost its last digits",
            Doubt::AsDecimal => "may group thousands, but is read as decimals",
            Doubt::AsThousands => "may hold decimals, but is read as grouping thousands",
        };
        format!("column `{name}` {what} (`{example}` at line {line})")
    }
}

fn at_line(line: u64) -> String {
    if line == 0 { String::new() } else { format!(" at line {line}") }
}
