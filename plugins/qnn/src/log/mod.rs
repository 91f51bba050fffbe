//! QNN's profiling events, which the provider's CSV and qnn-profile-viewer's CSV and text all list in order.

mod alternatives;
mod csv;
mod event;
mod ort_events;
mod recorder;
mod runs;
mod text;

use std::collections::BTreeMap;
use std::path::PathBuf;

use wmk_input::Losses;

pub use self::csv::{is_csv, read_csv};
pub use self::ort_events::{ORT_EVENTS_FORMAT, has_ort_events, read_ort_events};
pub use self::runs::Schedule;
pub use self::text::{is_text, read_text};

/// One file of events.
pub struct Log {
    pub path: PathBuf,
    pub format: &'static str,
    /// The provider appends to a file that exists, so there may be several.
    pub sessions: Vec<Session>,
    pub versions: BTreeMap<String, String>,
    pub losses: Losses,
    /// Rows that are sound, but of no known meaning.
    pub unknown: u64,
}

/// One model, from loading to its last execution.
#[derive(Default)]
pub struct Session {
    /// Its one graph, where the log holds several forms of a model.
    pub graph: Option<String>,
    pub loads: Vec<Load>,
    /// Every node that any execution names, once.
    pub nodes: Vec<Node>,
    pub executions: Vec<Execution>,
    /// Each execution is the mean of many.
    pub averaged: bool,
}

/// Compiling a graph, or loading a compiled one.
pub struct Load {
    pub name: String,
    pub time_ns: u64,
    pub steps: Vec<(String, u64)>,
}

#[derive(Clone)]
pub struct Node {
    pub name: String,
    /// The ONNX nodes behind it, where the file has a column for them.
    pub sources: Vec<String>,
    /// `Input` or `Output`, which QNN adds to every graph.
    pub is_boundary: bool,
}

/// One execution of one graph. An inference of a split model has one for each partition.
#[derive(Default)]
pub struct Execution {
    /// Only the viewer names graphs.
    pub graph: Option<String>,
    pub stages: BTreeMap<Stage, u64>,
    /// What the nodes should add up to.
    pub busy_cycles: Option<u64>,
    pub hvx_threads: Option<u64>,
    pub backend: Backend,
    /// Indexes into [`Session::nodes`], in the order of execution.
    pub nodes: Vec<usize>,
    /// For each of `nodes`: cycles on the HTP backend, else nanoseconds. `None` where the row was unreadable.
    pub costs: Vec<Option<u64>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// The NPU or its emulator, which count cycles.
    #[default]
    Htp,
    /// QNN's reference backend.
    Cpu,
    /// Any other that times its nodes, such as the GPU's.
    Timed,
}

/// The nested timers around an execution, outermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// qnn-net-run's own call.
    NetRun,
    /// `QnnGraph_execute`.
    Call,
    /// The remote call, as the host's processor sees it.
    Rpc,
    /// The remote call, as the NPU sees it.
    Remote,
    /// The graph on the NPU, with its wait for power and memory.
    Accelerator,
    /// The graph on the NPU, without that wait.
    Working,
}

impl Stage {
    pub const ALL: [Self; 6] = [Self::NetRun, Self::Call, Self::Rpc, Self::Remote, Self::Accelerator, Self::Working];

    /// The identifier of its row.
    pub fn name(self) -> &'static str {
        match self {
            Self::NetRun => "NetRun",
            Self::Call => "QNN (execute) time",
            Self::Rpc => "RPC (execute) time",
            Self::Remote => "QNN accelerator (execute) time",
            Self::Accelerator => "Accelerator (execute) time",
            Self::Working => "Accelerator (execute excluding wait) time",
        }
    }
}

impl Node {
    /// Whether the backend added it. Such a node goes by its id, and the op trace doesn't know it.
    pub fn is_unnamed(&self) -> bool {
        self.name.strip_prefix("OpId_").is_some_and(|id| id.parse::<u64>().is_ok())
    }
}

impl Log {
    /// Whether `session` is from ONNX Runtime's profile, with QNN's timers and no nodes, as at level `basic`.
    pub fn times_only_partitions(&self, session: &Session) -> bool {
        self.format == ORT_EVENTS_FORMAT
            && session.nodes.is_empty()
            && session.executions.iter().any(Execution::is_whole)
    }

    /// Whether a spreadsheet has sorted the rows. Only their order ties a node to its execution, so most executions
    /// then come out without their end or their nodes. A cut or a damaged row spoils one alone.
    fn is_out_of_order(&self) -> bool {
        let mut executions: Vec<_> = self.sessions.iter().flat_map(|session| &session.executions).collect();
        executions.pop();
        let is_spoiled = |it: &&&Execution| !it.is_whole() || (it.busy_cycles > Some(0) && it.nodes.is_empty());
        let spoiled = executions.iter().filter(is_spoiled).count();
        self.losses.skipped() == 0 && spoiled >= 2 && spoiled * 3 > executions.len()
    }
}

impl Execution {
    /// What its nodes cost together.
    pub fn cost(&self) -> u64 {
        self.costs.iter().flatten().fold(0, |sum, &cost| sum.saturating_add(cost))
    }

    /// The time of the outermost timer.
    pub fn elapsed_ns(&self) -> Option<u64> {
        self.stages.values().next().copied()
    }

    /// Whether the timers that follow the nodes are there.
    pub fn is_whole(&self) -> bool {
        self.stages.contains_key(&Stage::Call)
    }
}

impl Session {
    /// The emulator has no vector threads and no remote call.
    pub fn is_emulated(&self) -> bool {
        let is_emulated = |run: &Execution| run.hvx_threads == Some(0) && !run.stages.contains_key(&Stage::Rpc);
        self.executions.iter().any(is_emulated)
    }

    pub fn backend(&self) -> Backend {
        self.executions.first().map(|execution| execution.backend).unwrap_or_default()
    }

    /// Whether this is `other` again, as when one binary log was converted to both CSV and text.
    pub fn repeats(&self, other: &Self) -> bool {
        let is_same = |(ours, theirs): (&Execution, &Execution)| {
            ours.costs == theirs.costs && ours.stages.get(&Stage::Call) == theirs.stages.get(&Stage::Call)
        };
        if self.averaged && !other.averaged {
            return self.is_mean_of(other);
        }
        self.executions.len() == other.executions.len() && self.executions.iter().zip(&other.executions).all(is_same)
    }

    fn is_mean_of(&self, other: &Self) -> bool {
        let mean_cost = |session: &Self| {
            session.executions.iter().map(|run| run.cost() as f64).sum::<f64>() / session.executions.len() as f64
        };
        // Each node's mean is rounded to a whole cycle or microsecond.
        let rounding = self.nodes.len() as f64 * if self.backend() == Backend::Htp { 1.0 } else { 1000.0 };
        self.nodes.iter().map(|node| &node.name).eq(other.nodes.iter().map(|node| &node.name))
            && (mean_cost(self) - mean_cost(other)).abs() <= rounding
    }
}

/// Keeps the version from a line such as `Backend version, v2.47.0` or `qnn-net-run: v2.45.0`.
fn note_version(line: &str, versions: &mut BTreeMap<String, String>) {
    let mut words = line.split([',', ';', ':', '\t', '"', ' ']).filter(|word| !matches!(*word, "" | "version"));
    let tool = match words.next() {
        Some("Backend") => "qnn",
        Some(tool @ ("qnn-profile-viewer" | "qnn-net-run")) => tool,
        _ => return,
    };
    if let Some(version) = words.next().and_then(|word| word.strip_prefix('v')) {
        versions.insert(tool.to_owned(), version.to_owned());
    }
}
