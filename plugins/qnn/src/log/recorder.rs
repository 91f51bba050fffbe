//! Gathers a log's events into sessions and executions.
//!
//! ```text
//! FINALIZE  ROOT       QNN (finalize) time                    a load; after an execution, a new session
//! UNKNOWN   SUB-EVENT  Graph Optimizations                    a step of that load
//! BACKEND   ROOT       Number of HVX threads used             opens an execution on the HTP backend
//! BACKEND   ROOT       RPC (execute) time                     hardware only
//! BACKEND   ROOT       Accelerator (execute) time (cycles)    the sum of the nodes below
//! NODE      SUB-EVENT  conv1:OpId_23 (cycles)
//! BACKEND   ROOT       Accelerator (execute) time
//! EXECUTE   ROOT       QNN (execute) time                     closes it
//! EXECUTE   ROOT       GRAPH_EXECUTE                          other backends put the call first,
//! NODE      SUB-EVENT  _conv1                                 and time their nodes in microseconds
//! ```

use std::collections::HashMap;

use super::event::{CYCLES_ENDING, Event, Level, Measure, Message, node_name};
use super::{Backend, Execution, Load, Node, Session, Stage};

/// Rows that are understood, and left out because they overlap others. The waits can exceed the whole call.
const PASSED_OVER: [&str; 8] = [
    "num times yield",
    "time for ",
    "(finalize)",
    "(load binary)",
    "(deinit)",
    "unknown event type",
    "(critical path execute)",
    "null",
];

/// What the last root row was, and so what its children are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Parent {
    Load,
    Execution,
    #[default]
    Other,
}

/// The row should hold a time or a count, and doesn't.
pub struct Unreadable;

#[derive(Default)]
pub struct Recorder {
    sessions: Vec<Session>,
    session: Session,
    node_indexes: HashMap<String, usize>,
    execution: Option<Execution>,
    parent: Parent,
    unknown: u64,
}

impl Recorder {
    pub fn record(&mut self, event: &Event) -> Result<(), Unreadable> {
        match event.level {
            Level::Root => self.root(event),
            Level::Child if self.parent == Parent::Load => self.load_step(event),
            Level::Child => self.node(event),
            Level::Detail => Ok(()),
        }
    }

    /// Starts an execution where the file itself marks one.
    pub fn begin(&mut self, graph: Option<&str>) {
        self.end_execution();
        self.execution = Some(Execution { graph: graph.map(str::to_owned), ..Execution::default() });
    }

    /// The sessions that executed anything, and the number of unknown rows.
    pub fn finish(mut self) -> (Vec<Session>, u64) {
        self.end_session();
        (self.sessions, self.unknown)
    }

    fn root(&mut self, event: &Event) -> Result<(), Unreadable> {
        let (core, identifier) = split_core(event.identifier);
        let is = |name: &str| identifier.eq_ignore_ascii_case(name);
        let value = event.value.ok_or(Unreadable);
        let is_backend_time = event.is_backend_time();
        self.parent = Parent::Execution;

        if event.from_net_run && event.message == Message::Execute && event.measure.is_time() {
            self.begin(Some(identifier));
            self.current().stages.insert(Stage::NetRun, value?);
        } else if is("Number of HVX threads used") {
            self.open(core, |execution| execution.hvx_threads.is_some()).hvx_threads = Some(value?);
        } else if is("Accelerator (execute) time (cycles)") {
            let execution = self.open(core, |execution| execution.busy_cycles.is_some());
            execution.busy_cycles = Some(value?.saturating_add(execution.busy_cycles.unwrap_or(0)));
        } else if let Some(stage) = Stage::ALL.into_iter().find(|stage| is(stage.name()) && is_backend_time) {
            let (execution, value) = (self.open(core, |execution| execution.stages.contains_key(&stage)), value?);
            execution.stages.entry(stage).and_modify(|time| *time = value.max(*time)).or_insert(value);
        } else {
            return self.other_root(event, &identifier.to_ascii_lowercase());
        }
        Ok(())
    }

    fn other_root(&mut self, event: &Event, identifier: &str) -> Result<(), Unreadable> {
        let is_backend_time = event.is_backend_time();
        let is_nested = identifier.starts_with("rpc ") || identifier.contains("accelerator");
        let is_passed_over = PASSED_OVER.iter().any(|part| identifier.contains(part));
        let is_call = (identifier.ends_with("execute") && !identifier.contains('(')) || identifier == "null";
        self.parent = Parent::Other;

        if event.message == Message::Load && is_backend_time && !is_nested {
            self.load(event.identifier, event.value.ok_or(Unreadable)?);
        } else if event.message == Message::Execute && is_backend_time && is_call {
            self.parent = Parent::Execution;
            let execution = self.open(0, |execution| !execution.nodes.is_empty());
            execution.backend = if identifier == "graph_execute" { Backend::Cpu } else { Backend::Timed };
            execution.stages.insert(Stage::Call, event.value.ok_or(Unreadable)?);
        } else if !is_passed_over && !event.from_net_run {
            self.unknown += 1;
        }
        Ok(())
    }

    fn load(&mut self, name: &str, time_ns: u64) {
        self.end_execution();
        if !self.session.executions.is_empty() {
            self.end_session();
        }
        // The provider writes a partition's rows again when it compiles the next, and the viewer's text has them twice.
        let loads = &mut self.session.loads;
        if let Some(repeated) =
            loads.iter().rev().take(64).position(|load| load.name == name && load.time_ns == time_ns)
        {
            loads.remove(loads.len() - 1 - repeated);
        }
        loads.push(Load { name: name.to_owned(), time_ns, steps: Vec::new() });
        self.parent = Parent::Load;
    }

    fn load_step(&mut self, event: &Event) -> Result<(), Unreadable> {
        if let Some(load) = self.session.loads.last_mut().filter(|_| event.measure.is_time()) {
            load.steps.push((event.identifier.to_owned(), event.value.ok_or(Unreadable)?));
        }
        Ok(())
    }

    fn node(&mut self, event: &Event) -> Result<(), Unreadable> {
        let execution = match event.measure {
            // Where the provider flattens linting's details, only the ending tells them from nodes.
            Measure::Cycles if event.identifier.ends_with(CYCLES_ENDING) || event.message == Message::Node => {
                self.open(0, |_| false)
            }
            Measure::Time(_) if self.parent == Parent::Execution => {
                let execution = self.current();
                if execution.backend == Backend::Htp && execution.nodes.is_empty() && execution.is_whole() {
                    execution.backend = Backend::Timed;
                }
                if execution.backend == Backend::Htp {
                    self.unknown += 1;
                    return Ok(());
                }
                execution
            }
            _ => {
                self.unknown += 1;
                return Ok(());
            }
        };
        execution.costs.push(event.value);
        let (mut name, is_boundary) = node_name(event.identifier);
        if execution.backend == Backend::Cpu && event.message == Message::Node {
            name = name.strip_prefix('_').unwrap_or(name);
        }
        let index = self.node_indexes.get(name).copied().unwrap_or_else(|| {
            let sources = event.sources.split(';').filter(|source| !source.is_empty()).map(str::to_owned).collect();
            self.node_indexes.insert(name.to_owned(), self.session.nodes.len());
            self.session.nodes.push(Node { name: name.to_owned(), sources, is_boundary });
            self.session.nodes.len() - 1
        });
        self.current().nodes.push(index);
        event.value.map(drop).ok_or(Unreadable)
    }

    /// The execution that a row belongs to: the current one, unless that is closed or already `has` such a row.
    fn open(&mut self, core: u32, has: impl Fn(&Execution) -> bool) -> &mut Execution {
        if self.execution.as_ref().is_some_and(|execution| execution.is_whole() || (core == 0 && has(execution))) {
            self.end_execution();
        }
        self.current()
    }

    fn current(&mut self) -> &mut Execution {
        self.execution.get_or_insert_default()
    }

    fn end_execution(&mut self) {
        let is_started = |run: &Execution| !run.stages.is_empty() || !run.nodes.is_empty() || run.hvx_threads.is_some();
        self.session.executions.extend(self.execution.take().filter(is_started));
    }

    fn end_session(&mut self) {
        self.end_execution();
        self.node_indexes.clear();
        let session = std::mem::take(&mut self.session);
        if !session.executions.is_empty() {
            self.sessions.extend(super::alternatives::split(session));
        }
    }
}

/// Splits off the `Core 1: ` that newer backends put before a row.
fn split_core(identifier: &str) -> (u32, &str) {
    let split = || {
        let (core, rest) = identifier.strip_prefix("Core ")?.split_once(": ")?;
        Some((core.parse().ok()?, rest))
    };
    split().unwrap_or((0, identifier))
}
