//! The scoped profiler's tree, which times Taichi's own compiler passes.
//!
//! ```text
//! >>>>>>>>>>>>>>>>>>>>                                             opens and closes each thread
//! [Profiler thread 140672038742912]
//!      20.000 ms compile_kernel                [4 x   5.000 ms]    total with children, name, calls and mean
//!          15.000 ms 75.00%  optimize module   [4 x   3.750 ms]    a child, with its share of the parent
//!           5.000 ms 25.00%  [unaccounted]                         the parent's self time, if over 0.5%
//! ```

use std::path::{Path, PathBuf};

use wmk_input::{Ancestors, Losses, codes};
use wmk_plugin_api::{Class, Device, DeviceKind, Finding, Operator, Profile, Scope, ScopeKind, Sink, Subject, Totals};

use crate::nanos;

pub const FORMAT: &str = "scopes";

/// Every thread of one file.
pub struct Threads {
    path: PathBuf,
    threads: Vec<Thread>,
}

struct Thread {
    /// `None` in an excerpt that lacks the heading.
    id: Option<String>,
    entries: Vec<Entry>,
    losses: Losses,
    last_line: u64,
    is_open: bool,
}

struct Entry {
    /// Where the total ends. Totals are aligned on the right, and each level adds four columns.
    column: usize,
    name: String,
    has_parent: bool,
    calls: u64,
    time_ns: u64,
}

pub fn recognises(line: &str) -> bool {
    thread_id(line).is_some() || entry(line).is_some()
}

impl Threads {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), threads: Vec::new() }
    }

    pub fn read(&mut self, line: &str, number: u64) {
        let (id, entry) = (thread_id(line), entry(line));
        let is_inside = self.threads.last().is_some_and(|thread| thread.is_open);
        if id.is_some() || (entry.is_some() && !is_inside) {
            let (id, losses) = (id.map(str::to_owned), Losses::new(&self.path));
            self.threads.push(Thread { id, entries: Vec::new(), losses, last_line: number, is_open: true });
        }
        let Some(thread) = self.threads.last_mut().filter(|thread| thread.is_open && id.is_none()) else { return };
        let text = line.trim();
        thread.last_line = number;
        if let Some(entry) = entry {
            thread.losses.read(1);
            thread.entries.push(entry);
        } else if text.starts_with(">>>>") {
            thread.is_open = false;
        } else if text.contains(" x ") && text.contains('[') {
            thread.losses.read(1);
            thread.losses.skip(number, || "a scope's time or count is not a number".to_owned());
        }
    }

    pub fn has_any(&self) -> bool {
        !self.threads.is_empty()
    }

    /// Why lines were lost, if any were.
    pub fn cause(&self) -> Option<String> {
        self.threads.iter().find_map(|thread| thread.losses.cause())
    }

    /// Sends a profile for each thread that has scopes, and says how many. Threads run side by side, so their times
    /// must not be added.
    pub fn send(self, sink: &mut Sink) -> usize {
        let threads = self.threads.into_iter().filter(|thread| !thread.entries.is_empty());
        threads.map(|thread| sink.profile(thread.into_profile(&self.path))).count()
    }
}

impl Thread {
    fn into_profile(mut self, path: &Path) -> Profile {
        let mut profile = Profile::new(FORMAT, vec![path.to_owned()]);
        profile.name = self.id.as_ref().map(|id| format!("thread {id}"));
        profile.device = Device::new(DeviceKind::Cpu, None);
        if self.is_open && self.id.is_some() {
            self.losses.cut_at(self.last_line);
        }
        self.losses.report(&mut profile.health, &mut profile.findings);
        if self.entries.first().is_some_and(|first| first.has_parent) {
            let message =
                format!("{}: the excerpt starts inside the tree, so some parents are missing", path.display());
            let advice = "Shares are of the excerpt. For the whole, save the output from `[Profiler thread` on.";
            profile.findings.push(Finding::warning(codes::TRUNCATED, message, advice));
        }

        // Each line becomes a scope, for the tree, and an operator with its self time, for the ranking.
        let mut self_times: Vec<u64> = self.entries.iter().map(|entry| entry.time_ns).collect();
        let mut ancestors = Ancestors::default();
        for (index, entry) in self.entries.iter().enumerate() {
            let mut scope = Scope::new(&entry.name, ScopeKind::Other);
            scope.totals = Some(Totals::time(entry.calls, entry.time_ns));
            if let Some(parent) = ancestors.enter(index, |above| self.entries[above].column + 2 < entry.column) {
                scope.parent = Some(Subject::scope(parent as u32));
                self_times[parent] = self_times[parent].saturating_sub(entry.time_ns);
            }
            profile.add_scope(scope);
        }
        for (entry, self_time) in self.entries.iter().zip(self_times) {
            let mut operator = Operator::new(&entry.name, "scope");
            operator.class = Class::Other;
            operator.device = Some(DeviceKind::Cpu);
            operator.restates_scopes = true;
            operator.totals = Some(Totals::time(entry.calls, self_time));
            profile.add_operator(operator);
        }
        profile
    }
}

fn thread_id(line: &str) -> Option<&str> {
    line.trim().strip_prefix("[Profiler thread ")?.strip_suffix(']')
}

/// Names hold spaces and are never cut, so the line is read from both ends.
fn entry(line: &str) -> Option<Entry> {
    let (front, counted) = line.rsplit_once(']')?.0.rsplit_once('[')?;
    let [calls, "x", mean, mean_unit] = counted.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let (total, rest) = front.trim_start().split_once(char::is_whitespace)?;
    let (total_unit, rest) = rest.trim_start().split_once(char::is_whitespace)?;
    let percent = rest.split_once('%').filter(|(percent, _)| percent.trim().parse::<f64>().is_ok());
    let calls: u64 = calls.parse().ok()?;

    // A total is printed in its parent's unit, so the mean often has more digits to offer.
    let (total_ns, from_mean) = (nanos(total, total_unit)?, nanos(mean, mean_unit)? * calls as f64);
    let mean_is_finer = nanos("1", mean_unit)? * (calls as f64) < nanos("1", total_unit)?;
    Some(Entry {
        column: front.chars().take_while(|c| c.is_whitespace()).count() + total.len(),
        name: percent.map_or(rest, |(_, name)| name).trim().to_owned(),
        has_parent: percent.is_some(),
        calls,
        time_ns: if mean_is_finer { from_mean } else { total_ns }.round() as u64,
    })
}
