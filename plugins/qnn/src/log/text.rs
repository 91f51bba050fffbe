//! What qnn-profile-viewer prints, which has each inference or only their mean, depending on its reader.
//!
//! ```text
//! qnn-profile-viewer: v2.45.0
//! Finalize Stats:
//!     Backend (QNN (finalize) time): 256364 us
//! Execute Stats (Average):                                 also (Min), (Max) and (Overall)
//! Graph 0 (net):
//!     NetRun: 2952 us
//!     Backend (Accelerator (execute) time (cycles)): 900 cycles
//!         conv:OpId_25 (cycles): 900 cycles
//! Execute Stat 1                                           the HTP reader's form, which takes precedence
//! Accelerator (execute) time (cycles) : 900  cycles
//!     conv:OpId_25 (cycles) : 900  cycles
//! ```

use std::collections::BTreeMap;
use std::path::Path;

use wmk_input::{Head, Lines, Number};
use wmk_plugin_api::Result;

use super::event::{CYCLES_ENDING, Event, Level, Measure, Message};
use super::recorder::Recorder;
use super::{Log, note_version};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Load,
    Mean,
    Inference,
    Other,
}

pub fn is_text(head: &Head) -> bool {
    let is_heading = |line: &str| {
        let line = line.trim();
        line.starts_with("Qnn Init/Prepare/") || matches!(section(line), Some(Section::Mean | Section::Inference))
    };
    (head.contains("Execute Stat") || head.contains("Qnn Init/")) && head.text().lines().any(is_heading)
}

pub fn read_text(path: &Path) -> Result<Log> {
    let mut lines = Lines::open(path)?;
    let (mut means, mut inferences) = (Recorder::default(), Recorder::default());
    let mut versions = BTreeMap::new();
    let (mut current, mut root_indent) = (Section::Other, None);
    let mut graph = None;
    let (mut records, mut unreadable) = (0, Vec::new());
    while let Some(line) = lines.next_line()? {
        let plain = line.plain();
        let (text, indent) = (plain.trim(), plain.chars().take_while(|c| c.is_whitespace()).count());
        if let Some(next) = section(text) {
            current = next;
            root_indent = None;
            graph = None;
            if next == Section::Inference {
                inferences.begin(None);
            }
        } else if let Some(name) = graph_name(text) {
            match current {
                Section::Mean => means.begin(Some(&name)),
                Section::Inference => inferences.begin(Some(&name)),
                Section::Load | Section::Other => {}
            }
            graph = Some(name);
        } else if let Some(mut event) = event(text, current, indent, &mut root_indent) {
            records += 1;
            if let Some(name) = graph.as_deref().filter(|_| event.from_net_run) {
                event.identifier = name;
            }
            let recorded = match current {
                Section::Load => means.record(&event).and(inferences.record(&event)),
                Section::Mean => means.record(&event),
                Section::Inference => inferences.record(&event),
                Section::Other => Ok(()),
            };
            if recorded.is_err() {
                unreadable.push(line.number);
            }
        } else if text.contains(CYCLES_ENDING) && current != Section::Other && !line.unterminated {
            records += 1;
            unreadable.push(line.number);
        } else {
            note_version(text, &mut versions);
        }
    }
    let mut losses = lines.losses();
    losses.read(records);
    unreadable.into_iter().for_each(|line| losses.skip(line, || "it has no time or count".to_owned()));

    let (mut sessions, mut unknown) = inferences.finish();
    if sessions.is_empty() {
        (sessions, unknown) = means.finish();
        sessions.iter_mut().for_each(|session| session.averaged = true);
    }
    Ok(Log { path: path.to_owned(), format: "viewer-text", sessions, versions, losses, unknown })
}

/// The section that `line` is the heading of.
fn section(line: &str) -> Option<Section> {
    if line.strip_prefix("Execute Stat ").is_some_and(|number| number.parse::<u64>().is_ok()) {
        return Some(Section::Inference);
    }
    match line.strip_suffix(':')? {
        "Execute Stats (Average)" => Some(Section::Mean),
        "Init Stats" | "Finalize Stats" | "Create From Binary Stats" => Some(Section::Load),
        other => other.contains(" Stats").then_some(Section::Other),
    }
}

/// Turns the heading `Graph 0 (net):` into `Graph 0: net`, as the CSV has it.
fn graph_name(line: &str) -> Option<String> {
    let (number, name) = line.strip_prefix("Graph ")?.strip_suffix("):")?.split_once(" (")?;
    Some(format!("Graph {}: {name}", number.parse::<u32>().ok()?))
}

/// Reads `identifier : value unit`. The first event of a section shows how far its roots are indented.
fn event<'a>(line: &'a str, section: Section, indent: usize, root_indent: &mut Option<usize>) -> Option<Event<'a>> {
    let (label, reading) = line.rsplit_once(':')?;
    let (number, unit) = reading.trim().rsplit_once(char::is_whitespace)?;
    let measure = Some(Measure::parse(unit)).filter(|&measure| measure != Measure::Other)?;
    let label = label.trim_end();
    let wrapped = label.strip_prefix("Backend (").and_then(|inner| inner.strip_suffix(')'));
    let identifier = wrapped.unwrap_or(label);
    let from_net_run = label == "NetRun";
    let is_node = identifier.contains("OpId_");
    let is_root = !is_node && (from_net_run || indent <= *root_indent.get_or_insert(indent));
    let is_detail = !is_root && (identifier.starts_with("Wait (") || identifier.starts_with("Overlap "));
    let level = match (is_root, is_detail) {
        (true, _) => Level::Root,
        (_, true) => Level::Detail,
        _ => Level::Child,
    };
    let message = if section == Section::Load { Message::Load } else { Message::Execute };
    let value = measure.value(Number::parse(number.trim()));
    Some(Event { message, level, from_net_run, measure, value, identifier, sources: "" })
}
