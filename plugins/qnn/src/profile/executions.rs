//! Turns executions into operators, scopes and samples.
//!
//! Each execution's nested timers become scopes, so that the budget can say where the rest of a call went:
//!
//! ```text
//! inference                                        or ONNX Runtime's run, and its node for the partition
//!   QNN (execute) time                             dispatch
//!     RPC (execute) time                           dispatch
//!       QNN accelerator (execute) time             waiting
//!         Accelerator (execute) time               waiting
//!           Accelerator (execute excluding wait) time      holds the nodes
//! ```

use std::collections::HashMap;

use wmk_plugin_api::{
    Class, DeviceKind, Finding, MAX_DURATION, Operator, Profile, Role, Sample, Scope, ScopeKind, Sink, Subject,
    TimeBasis,
};

use super::{Recording, accumulate, share};
use crate::log::{Backend, Execution, Schedule, Stage};
use crate::{codes, naming};

pub struct Builder<'a, 'sink> {
    recording: &'a Recording<'a>,
    executions: &'a [Execution],
    profile: Profile,
    sink: &'a mut Sink<'sink>,
    /// The timers that every execution has.
    stages: Vec<Stage>,
    /// The timer that is shared out among the nodes' cycles, if there is an honest one.
    basis: Option<Stage>,
    /// By the scope that holds it, and its node.
    operators: HashMap<(Option<Subject>, usize), Subject>,
    types_from_names: usize,
}

impl<'a, 'sink> Builder<'a, 'sink> {
    pub fn new(
        recording: &'a Recording,
        profile: Profile,
        executions: &'a [Execution],
        sink: &'a mut Sink<'sink>,
    ) -> Self {
        let is_everywhere = |stage: &Stage| executions.iter().all(|execution| execution.stages.contains_key(stage));
        let stages: Vec<_> = Stage::ALL.into_iter().filter(is_everywhere).collect();
        let has_npu_nodes = profile.device.kind == Some(DeviceKind::Npu) && !recording.session.nodes.is_empty();
        let basis = stages.last().copied().filter(|&stage| has_npu_nodes && stage >= Stage::Accelerator);
        Self { recording, executions, profile, sink, stages, basis, operators: HashMap::new(), types_from_names: 0 }
    }

    /// `partitions` has ONNX Runtime's scope around each execution, or is empty.
    pub fn add_executions(&mut self, schedule: &Schedule, partitions: &[Subject]) {
        let inference = if partitions.is_empty() { self.add_inferences(schedule) } else { None };
        let graphs = schedule.graph_count();
        let mut chains = HashMap::new();
        for (index, execution) in self.executions.iter().enumerate() {
            let (graph, run) = (schedule.graphs[index], schedule.runs[index]);
            let outer = partitions.get(index).copied().or(inference);
            let chain = chains.entry((outer, graph)).or_insert_with(|| {
                let label = execution.graph.clone().unwrap_or_else(|| format!("partition {}", graph + 1));
                self.add_chain(outer, Some(label).filter(|_| partitions.is_empty() && graphs > 1))
            });
            for (position, &scope) in chain.iter().enumerate() {
                self.record(scope, run, execution.stages.get(&self.stages[position]).copied(), None);
            }
            let holder = chain.last().copied().or(outer);
            if self.recording.session.nodes.is_empty() {
                self.add_whole_graph(execution, holder, run);
            }
            self.add_nodes(execution, holder, run);
            self.mark_boundary(execution, holder, graph == 0, graph + 1 == graphs);
        }
    }

    /// Stands in for ONNX Runtime's runs: each is the sum of its graphs' outermost timers.
    fn add_inferences(&mut self, schedule: &Schedule) -> Option<Subject> {
        let outermost = *self.stages.first().filter(|&&stage| stage <= Stage::Call)?;
        let inference = self.profile.add_scope(Scope::new("inference", ScopeKind::Run));
        let mut times = vec![0_u64; schedule.run_count() as usize];
        for (execution, &run) in self.executions.iter().zip(&schedule.runs) {
            times[run as usize] = times[run as usize].saturating_add(execution.stages[&outermost]);
        }
        (0..).zip(times).for_each(|(run, time_ns)| self.record(inference, run, Some(time_ns), None));
        Some(inference)
    }

    fn add_chain(&mut self, mut parent: Option<Subject>, mut label: Option<String>) -> Vec<Subject> {
        let mut chain = Vec::new();
        for &stage in &self.stages {
            let kind = match stage {
                _ if self.stages.last() == Some(&stage) => ScopeKind::Execute,
                Stage::NetRun | Stage::Call | Stage::Rpc => ScopeKind::Dispatch,
                Stage::Remote | Stage::Accelerator | Stage::Working => ScopeKind::Wait,
            };
            let name =
                label.take().map_or_else(|| stage.name().to_owned(), |graph| format!("{graph}: {}", stage.name()));
            let mut scope = Scope::new(name, kind);
            scope.parent = parent;
            parent = Some(self.profile.add_scope(scope));
            chain.extend(parent);
        }
        chain
    }

    /// With no rows for nodes, the innermost timer is the nearest thing to the work.
    fn add_whole_graph(&mut self, execution: &Execution, holder: Option<Subject>, run: u32) {
        let number = self.operators.len() + 1;
        let subject = *self.operators.entry((holder, 0)).or_insert_with(|| {
            let mut graph = Operator::new(format!("QNN graph {number}"), "QNN graph");
            graph.graph_level = true;
            graph.parent = holder;
            graph.device = self.profile.device.kind;
            self.profile.add_operator(graph)
        });
        let innermost = self.stages.last().map(|stage| execution.stages[stage]);
        self.record(subject, run, innermost.or(execution.elapsed_ns()), None);
    }

    fn add_nodes(&mut self, execution: &Execution, holder: Option<Subject>, run: u32) {
        let all_cycles = execution.cost().max(execution.busy_cycles.unwrap_or(0));
        let basis_ns = self.basis.map(|stage| execution.stages[&stage]);
        for (&node, &cost) in execution.nodes.iter().zip(&execution.costs) {
            let Some(cost) = cost else { continue };
            let operator =
                self.operators.get(&(holder, node)).copied().unwrap_or_else(|| self.add_operator(holder, node));
            match execution.backend {
                Backend::Htp => {
                    self.record(operator, run, basis_ns.map(|all| share(all, cost, all_cycles)), Some(cost))
                }
                Backend::Cpu | Backend::Timed => self.record(operator, run, Some(cost), None),
            }
        }
    }

    fn add_operator(&mut self, holder: Option<Subject>, index: usize) -> Subject {
        let Recording { session, trace, summaries, .. } = self.recording;
        let node = &session.nodes[index];
        let stated_type = summaries.iter().find_map(|summary| summary.type_of(&node.name));
        let traced = trace.and_then(|trace| trace.nodes.get(&node.name));
        let (mut operator, type_is_from_name) = naming::operator(node, stated_type, traced);
        self.types_from_names += usize::from(type_is_from_name);
        summaries.iter().for_each(|summary| summary.annotate(&mut operator));
        operator.parent = holder;
        operator.device = self.profile.device.kind;
        if self.basis.is_some() {
            operator.time_basis = TimeBasis::Estimated;
        } else if session.averaged {
            operator.time_basis = TimeBasis::Averaged;
        }
        let subject = self.profile.add_operator(operator);
        self.operators.insert((holder, index), subject);
        subject
    }

    /// Quantising straight after the model's input, and dequantising straight before its output, are transfers.
    fn mark_boundary(&mut self, execution: &Execution, holder: Option<Subject>, is_first: bool, is_last: bool) {
        let operators = execution.nodes.iter().filter_map(|&node| self.operators.get(&(holder, node)));
        let mut mark = |operators: &mut dyn Iterator<Item = &Subject>, roles: [Role; 2]| {
            for &subject in operators {
                let operator = self.profile.operator_mut(subject);
                match operator.filter(|operator| operator.role.is_some_and(|role| roles.contains(&role))) {
                    Some(operator) => operator.class = Class::Transfer,
                    None => break,
                }
            }
        };
        if is_first {
            mark(&mut operators.clone(), [Role::Input, Role::Quantize]);
        }
        if is_last && execution.is_whole() {
            mark(&mut operators.rev(), [Role::Output, Role::Dequantize]);
        }
    }

    /// A mean is no true sample, so it goes into the totals.
    fn record(&mut self, subject: Subject, run: u32, time_ns: Option<u64>, cycles: Option<u64>) {
        if !self.recording.session.averaged {
            let cost = |cost: Option<u64>| cost.map_or(Sample::UNKNOWN, |cost| cost.min(MAX_DURATION as u64) as i64);
            let mut sample = Sample::time(subject, cost(time_ns)).in_run(run);
            sample.cycles = cost(cycles);
            self.sink.sample(sample);
        } else if let Some(operator) = self.profile.operator_mut(subject) {
            accumulate(&mut operator.totals, time_ns, cycles);
        } else if let Some(scope) = self.profile.scope_mut(subject) {
            accumulate(&mut scope.totals, time_ns, cycles);
        }
    }

    pub fn finish(mut self) -> Profile {
        self.profile.estimate_basis = self.basis.map(|stage| {
            let caveat = if stage == Stage::Working { "" } else { ", which includes waiting" };
            format!("each execution's `{}`{caveat}, shared out in proportion to busy cycles", stage.name())
        });
        let untyped = self.profile.operators.iter().filter(|operator| operator.op_type.is_empty()).count();
        if self.types_from_names + untyped > 0 {
            let guessed = self.types_from_names;
            let raise = if untyped == 0 { Finding::routine } else { Finding::info };
            self.profile.findings.push(raise(
                codes::TYPES_FROM_NAMES,
                format!("QNN's log has no operator types. Read off the nodes' names: {guessed}. Unknown: {untyped}."),
                "For true types, keep `qnn_op_trace.json` (provider option `enable_framework_op_trace=1`) or a QHAS \
                 summary beside the capture. For a precompiled model, the trace is written when it is compiled.",
            ));
        }
        self.profile
    }
}
