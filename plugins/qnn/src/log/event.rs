//! One row of a log, whichever form it was written in.

use wmk_input::{Number, Unit};
use wmk_plugin_api::MAX_DURATION;

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub message: Message,
    pub level: Level,
    /// qnn-net-run timed it, not the backend.
    pub from_net_run: bool,
    pub measure: Measure,
    /// In nanoseconds for a time. `None` for anything that isn't a number in range.
    pub value: Option<u64>,
    pub identifier: &'a str,
    /// Names of ONNX nodes, joined by `;`.
    pub sources: &'a str,
}

impl Event<'_> {
    pub fn is_backend_time(&self) -> bool {
        !self.from_net_run && self.measure.is_time()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Message {
    /// Compiling, or loading a compiled graph.
    Load,
    Execute,
    Node,
    /// The provider's word for most HTP rows, whose identifier then says what they are.
    Backend,
    Other,
}

impl Message {
    pub fn parse(text: &str) -> Self {
        match text.to_ascii_uppercase().as_str() {
            "INIT" | "FINALIZE" => Self::Load,
            "EXECUTE" => Self::Execute,
            "NODE" => Self::Node,
            "BACKEND" | "UNKNOWN" => Self::Backend,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Root,
    Child,
    /// Linting's waits and overlaps, which describe a node and add nothing to it.
    Detail,
}

impl Level {
    pub fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_uppercase().as_str() {
            "ROOT" => Some(Self::Root),
            "SUB-EVENT" => Some(Self::Child),
            deeper => (deeper.starts_with("SUB-SUB-") && deeper.ends_with("-EVENT")).then_some(Self::Detail),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Time(Unit),
    Cycles,
    Count,
    Other,
}

impl Measure {
    pub fn parse(unit: &str) -> Self {
        match unit.to_ascii_lowercase().as_str() {
            "us" => Self::Time(Unit::Micros),
            "ms" => Self::Time(Unit::Millis),
            "cycles" => Self::Cycles,
            "count" => Self::Count,
            _ => Self::Other,
        }
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Time(_))
    }

    pub fn value(self, number: Option<Number>) -> Option<u64> {
        // Reading cycles as nanoseconds rounds a mean to a whole number.
        let unit = if let Self::Time(unit) = self { unit } else { Unit::Nanos };
        number?.nanos(unit).filter(|&value| value <= MAX_DURATION.unsigned_abs())
    }
}

/// The ending of an HTP node's identifier.
pub const CYCLES_ENDING: &str = " (cycles)";

/// Splits `conv:OpId_23 (cycles)` or `Input OpId_2 (cycles)` into the name, and whether QNN added the node.
/// A node with no name is called by its id.
pub fn node_name(identifier: &str) -> (&str, bool) {
    let label = identifier.strip_suffix(CYCLES_ENDING).unwrap_or(identifier);
    let Some(name) = label.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix("OpId_") else {
        return (label, false);
    };
    match name.strip_suffix([':', ' ']) {
        None | Some("") => (label, false),
        Some(bare) => (bare, matches!(name, "Input " | "Output ")),
    }
}
