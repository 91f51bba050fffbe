//! The console output of `migraphx-driver perf`. Times are means over the middle half of the runs.
//!
//! ```text
//! Running performance report ...
//! @3 = gpu::code_object[symbol_name=mlir_dot,global=256,](x,@2) -> float_type, {4, 3}, {3, 1} # MatMul_0: 0.0125ms, 88%
//! ^ instruction  ^ operator and attributes        ^ inputs      ^ type, lengths, strides   ^ ONNX nodes, if kept
//! @4 = select_module(x), [dim_1, dim_4] -> ...: 1.01ms, 51%         includes the instructions of these submodules
//! dim_1:@0 = gpu::gemm(x) -> ...: -nanms, -nan%                     never ran
//! Summary:
//! gpu::code_object::mlir_dot: 0.0125ms / 1 = 0.0125ms, 88%         older versions: `NAME: 0.0125ms, 88%`
//! Total time: 0.011ms (Min: 0.010ms, Max: 0.014ms, Mean: 0.011ms, Median: 0.011ms)
//! ```
//!
//! The summary repeats the instructions, and is used only where they are missing.

use std::path::Path;

use rustc_hash::FxHashMap;
use wmk_input::{Head, Lines, Losses, Number, Unit, kernel};
use wmk_plugin_api::{
    Class, Device, DeviceKind, Error, LatencySummary, MatMul, Operator, Profile, Result, Role, Shape, TimeBasis, Totals,
};

use crate::files::Format;

const START: &str = "Running performance report";

pub fn is_report(head: &Head) -> bool {
    // A large model's listing fills the head before the report starts.
    let is_perf_run = head.contains("Running [ MIGraphX Version") && head.contains(" perf ");
    let is_timed = |line: &str| line.contains("gpu::") && timed(line).is_some();
    is_perf_run || head.contains(START) || head.contains("check_context::migraphx") || head.text().lines().any(is_timed)
}

/// The operators that run submodules.
const CONTAINERS: [&str; 4] = ["select_module", "if", "loop", "run_on_target"];

struct Instruction {
    /// Such as `@3`, or `dim_4:@3` in a submodule.
    id: String,
    submodules: Vec<String>,
    operator: Operator,
}

struct Report {
    instructions: Vec<Instruction>,
    summary: Vec<Operator>,
    shapes: FxHashMap<String, Shape>,
    latency: Option<LatencySummary>,
    losses: Losses,
}

/// One profile for each report in the file.
pub fn read(path: &Path) -> Result<Vec<Profile>> {
    let (mut lines, mut reports) = (Lines::open(path)?, vec![Report::new(path)]);
    let (mut version, mut last_line) = (None, 0);
    while let Some(line) = lines.next_line()? {
        let text = line.plain();
        if text.contains(START) {
            reports.push(Report::new(path));
        } else if let Some((_, rest)) = text.split_once("MIGraphX Version: ") {
            version = rest.split_whitespace().next().map(str::to_owned);
        } else if let Some(report) = reports.last_mut() {
            report.add(text.trim(), line.number);
        }
        last_line = line.number;
    }
    reports.retain(|report| !report.instructions.is_empty() || !report.summary.is_empty());
    if reports.is_empty() {
        let advice = "Save the whole output of `migraphx-driver perf MODEL`.";
        return Err(Error::empty(format!("{}: there are no timed instructions\n{advice}", path.display())));
    }
    let several = reports.len() > 1;
    let profiles = reports.into_iter().zip(1..).map(|(report, number)| {
        let mut profile = report.finish(path, last_line);
        profile.name = several.then(|| format!("report {number}"));
        profile.versions.extend(version.clone().map(|version| ("MIGraphX".to_owned(), version)));
        profile
    });
    Ok(profiles.collect())
}

/// Splits `WHAT: TIMES, 12%` from its right end, since names and attributes hold colons too.
fn timed(line: &str) -> Option<(&str, &str)> {
    let (rest, _percent) = line.trim_end().strip_suffix('%')?.rsplit_once(", ")?;
    rest.rsplit_once(": ").filter(|(_, times)| times.ends_with("ms"))
}

/// The time at the start of `text`.
fn nanos(text: &str) -> Option<u64> {
    Number::parse(text.split_once("ms")?.0)?.nanos(Unit::Millis)
}

fn between<'a>(text: &'a str, open: &str, close: char) -> Option<&'a str> {
    text.split_once(open)?.1.split(close).next()
}

impl Report {
    fn new(path: &Path) -> Self {
        let (instructions, summary, shapes) = Default::default();
        Self { instructions, summary, shapes, latency: None, losses: Losses::new(path) }
    }

    fn add(&mut self, line: &str, number: u64) {
        if let Some((_, rest)) = line.split_once("Total time: ") {
            let part = |name| rest.split_once(name).and_then(|(_, time)| nanos(time)).map(|time| time as f64);
            let mut latency = LatencySummary::default();
            latency.mean = part("Mean: ").or(nanos(rest).map(|time| time as f64));
            latency.min = part("Min: ");
            latency.p50 = part("Median: ");
            latency.max = part("Max: ");
            self.latency = Some(latency).filter(|latency| latency.mean.is_some());
        }
        let Some((what, times)) = timed(line) else { return };
        self.losses.read(1);
        if times.to_ascii_lowercase().trim_start_matches('-').starts_with("nan") {
            return;
        }
        let Some(time) = nanos(times) else { return self.losses.skip(number, || format!("`{times}` is not a time")) };
        if let Some((id, rest)) = what.split_once(" = ") {
            let instruction = self.instruction(id.rsplit(' ').next().unwrap_or(id), rest, time);
            self.instructions.push(instruction);
        } else if !CONTAINERS.contains(&what) {
            let calls = between(times, "/ ", ' ').and_then(|calls| calls.parse().ok());
            self.summary.push(operator(what, what, Totals::time(calls.unwrap_or(1), time)));
        }
    }

    fn instruction(&mut self, id: &str, text: &str, time: u64) -> Instruction {
        let (call, result) = text.rsplit_once(" -> ").unwrap_or((text, ""));
        let name = call.split(['[', '(']).next().unwrap_or(call);
        let name = if name.starts_with("@param") { "@param" } else { name };
        let op_type = match between(call, "symbol_name=", ',') {
            Some(symbol) => format!("{name}::{}", symbol.split(']').next().unwrap_or(symbol)),
            None => name.to_owned(),
        };
        let mut operator = operator(&format!("{id} {op_type}"), &op_type, Totals::time(1, time));

        let (shape, nodes) = result.split_once(" # ").unwrap_or((result, ""));
        operator.origin.nodes = nodes.split(", ").filter(|node| !node.is_empty()).map(str::to_owned).collect();
        let inputs = call.rsplit_once('(').map_or("", |(_, inputs)| inputs.split(')').next().unwrap_or(inputs));
        operator.inputs = inputs.split(',').filter_map(|input| self.shapes.get(input.trim()).cloned()).collect();
        let lengths =
            between(shape, "{", '}').unwrap_or_default().split(',').filter(|length| !length.trim().is_empty());
        let element_type = shape.split_once("_type").map(|(name, _)| name.trim_start_matches('[').to_owned());
        let output = Shape::new(lengths.map(|length| length.trim().parse().unwrap_or(-1)).collect(), element_type);
        if name.ends_with("gemm") {
            operator.matmul = operator.inputs.first().and_then(|left| product(&left.dims, &output.dims));
        }
        self.shapes.insert(id.to_owned(), output.clone());
        operator.outputs = vec![output];
        operator.precision = precision(&operator).map(str::to_owned);
        let submodules = between(call, "), [", ']').unwrap_or_default().split(", ").filter(|name| !name.is_empty());
        Instruction { id: id.to_owned(), submodules: submodules.map(str::to_owned).collect(), operator }
    }

    fn finish(mut self, path: &Path, last_line: u64) -> Profile {
        let mut profile = Profile::new(Format::Migraphx.id(), vec![path.to_owned()]);
        let is_complete = self.latency.is_some() || !(self.instructions.is_empty() || self.summary.is_empty());
        if !is_complete {
            self.losses.cut_at(last_line);
        }
        self.losses.report(&mut profile.health, &mut profile.findings);
        profile.operators =
            if self.instructions.is_empty() { self.summary } else { with_self_times(self.instructions) };
        profile.runs.count = Some(1);
        profile.latency = self.latency;
        if profile.operators.iter().any(|operator| operator.op_type.contains("gpu::")) {
            profile.device = Device::new(DeviceKind::Gpu, None);
        }
        profile.operators.iter_mut().for_each(|operator| operator.device = profile.device.kind);
        profile
    }
}

/// Takes the time of each submodule's instructions out of the instruction that runs it.
fn with_self_times(mut instructions: Vec<Instruction>) -> Vec<Operator> {
    let mut runners: FxHashMap<String, usize> = FxHashMap::default();
    for (index, instruction) in instructions.iter_mut().enumerate() {
        runners.extend(instruction.submodules.drain(..).map(|name| (name, index)));
    }
    let mut nested = vec![0u64; instructions.len()];
    for Instruction { id, operator, .. } in &instructions {
        // The names of modules and of parameters hold colons too, so the longest prefix that names a module counts.
        if let Some(&runner) = id.rmatch_indices(':').find_map(|(at, _)| runners.get(&id[..at])) {
            let time = operator.totals.as_ref().and_then(|totals| totals.time_ns);
            nested[runner] = nested[runner].saturating_add(time.unwrap_or(0));
        }
    }
    let less_nested = |(Instruction { mut operator, .. }, nested): (Instruction, u64)| {
        if let Some(time) = operator.totals.as_mut().and_then(|totals| totals.time_ns.as_mut()) {
            *time = time.saturating_sub(nested);
        }
        operator
    };
    instructions.into_iter().zip(nested).map(less_nested).collect()
}

/// A fused kernel's inputs come in no fixed order, so its precision is known only where they all have one type.
fn precision(operator: &Operator) -> Option<&'static str> {
    let (first, others) = operator.inputs.split_first().filter(|_| operator.class == Class::Compute)?;
    let is_uniform = others.iter().all(|input| input.element_type == first.element_type);
    kernel::precision(first.element_type.as_deref().filter(|_| is_uniform)?)
}

fn operator(name: &str, op_type: &str, totals: Totals) -> Operator {
    let mut operator = Operator::new(name, op_type);
    operator.totals = Some(totals);
    operator.time_basis = TimeBasis::Averaged;
    (operator.class, operator.role) = match op_type {
        "hip::copy_to_gpu" => (Class::Transfer, Some(Role::Input)),
        "hip::copy_from_gpu" => (Class::Transfer, Some(Role::Output)),
        "hip::copy" | "hip::fill" => (Class::Transfer, Some(Role::Copy)),
        // These only hand a buffer on, or wait.
        "load" => (Class::Other, None),
        _ if ["@", "hip::", "check_context"].iter().any(|start| op_type.starts_with(start)) => (Class::Other, None),
        _ => (Class::Compute, None),
    };
    operator
}

/// Lengths are logical, whatever the strides, so the left input is always `m` by `k`.
fn product(left: &[i64], output: &[i64]) -> Option<MatMul> {
    let ([.., rows, k], [batch @ .., m, n]) = (left, output) else { return None };
    let length = |length: &i64| u64::try_from(*length).ok();
    let batch = batch.iter().try_fold(1u64, |product, count| product.checked_mul(length(count)?))?;
    (rows == m).then_some(MatMul::new(batch, length(m)?, length(n)?, length(k)?))
}
