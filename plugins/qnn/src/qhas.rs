//! The QNN HTP analysis summary, which qnn-profile-viewer makes from an optrace log. It covers one execution.
//!
//! ```text
//! {"header": {"artifact_type": "QHAS"},
//!  "data": {
//!    "htp_overall_summary": {"data": [{"graph_execute_us": 1132, "timeline_cycles": 1582526, …}]},
//!    "qnn_op_instances_nodes": {"data": [{
//!       "qnn_op": "conv1", "qnn_op_type": "Conv2d",
//!       "cycles": 671293, "percent_active_cycles": 17.87,        busy cycles, summed over parallel units
//!       "num_dominant_path_cycles_htp_0": 141990,                those that delayed the result
//!       "dram_read": 18432, "dram_write": 0, "vtcm_read": 13103104, "vtcm_write": 8275968}]}}}
//! ```

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use wmk_input::{Head, Lenient, Losses, Number, Source, Unit as TimeUnit, json};
use wmk_plugin_api::{
    Device, DeviceKind, Error, Finding, MAX_DURATION, MemoryUse, Metric, MetricRole, Operator, Profile, Result,
    TimeBasis, Totals, Unit,
};

use crate::log::{Node, Session};
use crate::naming;
use crate::op_trace::OpTrace;

/// Rows that cover less of the active cycles than this have been cut.
const WHOLE_PERCENT: f64 = 98.0;

const METRICS: [(&str, Unit, MetricRole, &str); 5] = [
    ("critical_path_cycles", Unit::Cycles, MetricRole::CriticalPath, "Cycles that delayed the result"),
    ("dram_read_bytes", Unit::Bytes, MetricRole::DramRead, "Bytes read from main memory"),
    ("dram_write_bytes", Unit::Bytes, MetricRole::DramWrite, "Bytes written to main memory"),
    ("vtcm_read_bytes", Unit::Bytes, MetricRole::LocalTraffic, "Bytes read from the NPU's own memory"),
    ("vtcm_write_bytes", Unit::Bytes, MetricRole::LocalTraffic, "Bytes written to the NPU's own memory"),
];

pub struct Summary {
    pub path: PathBuf,
    rows: Vec<NodeCost>,
    by_name: HashMap<String, usize>,
    overall: Overall,
    losses: Losses,
}

#[derive(PartialEq)]
struct NodeCost {
    name: String,
    op_type: String,
    cycles: u64,
    percent: Option<f64>,
    /// In the order of [`METRICS`].
    metrics: [Option<u64>; 5],
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenNodeCost {
    qnn_op: Option<String>,
    qnn_op_type: Option<String>,
    cycles: Lenient,
    percent_active_cycles: Lenient,
    num_dominant_path_cycles_htp_0: Lenient,
    dram_read: Lenient,
    dram_write: Lenient,
    vtcm_read: Lenient,
    vtcm_write: Lenient,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Overall {
    graph_execute_us: Lenient,
    timeline_cycles: Lenient,
    percent_idle: Lenient,
    peak_vtcm_alloc: Lenient,
    total_dram_read: Lenient,
    total_dram_write: Lenient,
    total_vtcm_read: Lenient,
    total_vtcm_write: Lenient,
}

fn count(value: Lenient) -> Option<u64> {
    value.0?.to_u64().filter(|&count| count <= MAX_DURATION.unsigned_abs())
}

impl NodeCost {
    fn is_boundary(&self) -> bool {
        matches!(&*self.op_type, "Input" | "Output") && self.name == self.op_type
    }

    /// Whether it is the backend's own work, which a log doesn't list.
    fn is_service(&self) -> bool {
        self.op_type.starts_with("SystemService")
    }
}

impl WrittenNodeCost {
    fn checked(self) -> Option<NodeCost> {
        let path_cycles = self.num_dominant_path_cycles_htp_0;
        Some(NodeCost {
            name: self.qnn_op?,
            op_type: self.qnn_op_type.unwrap_or_default(),
            cycles: count(self.cycles)?,
            percent: self.percent_active_cycles.0.map(Number::to_f64).filter(|percent| (0.0..=100.0).contains(percent)),
            metrics: [path_cycles, self.dram_read, self.dram_write, self.vtcm_read, self.vtcm_write].map(count),
        })
    }
}

impl Summary {
    pub fn is_one(head: &Head) -> bool {
        let marks = ["\"QHAS\"", "\"htp_overall_summary\"", "\"qnn_op_instances_nodes\"", "\"percent_active_cycles\""];
        // The viewer's HTML report holds the same JSON.
        marks.iter().any(|mark| head.contains(mark)) && head.is_json() && !head.text().trim_start().starts_with('<')
    }

    pub fn read(path: &Path) -> Result<Self> {
        let (mut rows, mut overall) = (Vec::new(), None);
        let tables = ["data/qnn_op_instances_nodes/data/*", "data/htp_overall_summary/data/0"];
        let losses = json::walk(Source::open(path)?, &tables, |item| {
            if item.pattern() == 1 {
                overall = item.parse_or_skip();
            } else if let Some(row) = item.parse_or_skip::<WrittenNodeCost>() {
                match row.checked() {
                    Some(row) => rows.push(row),
                    None => item.skip("it lacks `qnn_op` or a count of `cycles`"),
                }
            }
            Ok(())
        })?;
        if rows.iter().all(|row| row.cycles == 0) {
            let path = path.display();
            return Err(match losses.cause() {
                Some(cause) => Error::broken(format!("{path}: the summary gives no operator, since {cause}")),
                None => Error::empty(format!(
                    "{path}: the summary's `qnn_op_instances_nodes` table has no cycles\nCapture with \
                     `profiling_level=optrace`, and give qnn-profile-viewer the schematic of the same compilation."
                )),
            });
        }
        let by_name = rows.iter().enumerate().map(|(index, row)| (row.name.clone(), index)).collect();
        Ok(Self { path: path.to_owned(), rows, by_name, overall: overall.unwrap_or_default(), losses })
    }

    /// Whether it was made from an execution of `session`: then their nodes' cycles are equal.
    pub fn describes(&self, session: &Session) -> bool {
        let own_rows = self.rows.iter().filter(|row| !row.is_service()).count();
        session.executions.iter().any(|execution| {
            let is_listed = |&(&node, cost): &(&usize, &Option<u64>)| {
                self.row(&session.nodes[node].name).is_some_and(|row| Some(row.cycles) == *cost)
            };
            own_rows > 0 && execution.nodes.iter().zip(&execution.costs).filter(is_listed).count() >= own_rows
        })
    }

    /// Whether it is a copy of `other`.
    pub fn repeats(&self, other: &Self) -> bool {
        self.rows == other.rows
    }

    pub fn type_of(&self, name: &str) -> Option<&str> {
        self.row(name).map(|row| &*row.op_type)
    }

    fn row(&self, name: &str) -> Option<&NodeCost> {
        self.by_name.get(name).map(|&index| &self.rows[index])
    }

    /// Gives `operator` the metrics of the row with its name.
    pub fn annotate(&self, operator: &mut Operator) {
        if let Some(row) = self.row(&operator.name) {
            operator.metrics = metrics(row.metrics);
        }
    }

    /// Adds what holds for the execution as a whole.
    pub fn add_figures(&self, profile: &mut Profile) {
        let overall = &self.overall;
        profile.metrics = METRICS.map(|(name, unit, role, text)| Metric::new(name, unit, role, text)).into();
        let traffic =
            [overall.total_dram_read, overall.total_dram_write, overall.total_vtcm_read, overall.total_vtcm_write];
        let [dram_read, dram_write, vtcm_read, vtcm_write] = traffic.map(count);
        profile.figures = metrics([count(overall.timeline_cycles), dram_read, dram_write, vtcm_read, vtcm_write]);
        if let Some(idle) = overall.percent_idle.0 {
            let description = "The share of the execution in which no unit of the NPU was busy";
            profile.metrics.push(Metric::new("idle_percent", Unit::Percent, MetricRole::Other, description));
            profile.figures.insert("idle_percent".to_owned(), idle.to_f64());
        }
        if let Some(peak) = count(overall.peak_vtcm_alloc) {
            profile.memory = vec![MemoryUse::new("NPU", [("VTCM".to_owned(), peak)].into())];
        }
    }

    /// The profile of a summary that has no log beside it.
    pub fn profile(&self, traces: &[OpTrace]) -> Profile {
        let own_rows = self.rows.iter().filter(|row| !row.is_boundary() && !row.is_service());
        let trace = OpTrace::best(traces, &own_rows.map(|row| &*row.name).collect::<Vec<_>>());
        let mut profile = Profile::new("qhas", vec![self.path.clone()]);
        profile.device = Device::new(DeviceKind::Npu, None);
        profile.sources.extend(trace.into_iter().flat_map(OpTrace::files).cloned());
        profile.runs.count = Some(1);
        self.losses.report(&mut profile.health, &mut profile.findings);
        self.add_figures(&mut profile);

        let listed = self.rows.iter().fold(0_u64, |sum, row| sum.saturating_add(row.cycles));
        let covered = self.rows.iter().map(|row| row.percent).sum::<Option<f64>>();
        let covered = covered.filter(|&percent| percent > 0.0 && percent < WHOLE_PERCENT);
        let active = covered.map_or(listed, |percent| (listed as f64 * 100.0 / percent).round() as u64);
        // `time_us` includes the wait for the NPU, which can be several times the work.
        let working_ns = self.overall.graph_execute_us.0.and_then(|time| time.nanos(TimeUnit::Micros));
        let working_ns = working_ns.filter(|&time| time > 0);
        if let Some(percent) = covered {
            let mut whole = Totals::cycles(1, active);
            whole.time_ns = working_ns;
            profile.whole = Some(whole);
            let (path, rows) = (self.path.display(), self.rows.len());
            let message = format!("{path}: its {rows} rows cover {percent:.1}% of the active cycles");
            let advice =
                "Shares are of the whole execution. For the other rows, use the summary as the viewer wrote it.";
            profile.findings.push(Finding::warning(wmk_input::codes::TRUNCATED, message, advice));
        }
        profile.estimate_basis =
            working_ns.map(|_| "`graph_execute_us`, shared out in proportion to busy cycles".to_owned());

        for row in &self.rows {
            let node = Node { name: row.name.clone(), sources: Vec::new(), is_boundary: row.is_boundary() };
            let traced = trace.and_then(|trace| trace.nodes.get(&row.name));
            let (mut operator, _) = naming::operator(&node, Some(&row.op_type), traced);
            let mut totals = Totals::cycles(1, row.cycles);
            if let Some(working_ns) = working_ns {
                totals.time_ns = Some(crate::profile::share(working_ns, row.cycles, active));
                operator.time_basis = TimeBasis::Estimated;
            }
            operator.totals = Some(totals);
            operator.device = Some(DeviceKind::Npu);
            operator.metrics = metrics(row.metrics);
            profile.add_operator(operator);
        }
        profile
    }
}

fn metrics(values: [Option<u64>; 5]) -> BTreeMap<String, f64> {
    METRICS.iter().zip(values).filter_map(|((name, ..), value)| Some(((*name).to_owned(), value? as f64))).collect()
}
