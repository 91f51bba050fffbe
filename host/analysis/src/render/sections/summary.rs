//! The lines above and below a profile's main table.

use wmk_plugin_api::{DeviceKind, TimeBasis};

use super::ranking::metric_value;
use crate::rank::type_name;
use crate::render::View;
use crate::render::document::Document;
use crate::report::{
    Budget, BudgetKind, Compilation, DeviceUse, Grouping, Latency, Live, Measure, Nanos, Operator, Profile, Settings,
};
use crate::{codes, prose, units};

const MOST_TYPES: usize = 6;

pub fn head(document: &mut Document, profile: &Profile, view: &View) {
    let device = profile.device.name.clone().or(profile.device.kind.map(|kind| kind.to_string()));
    let plugin = (profile.live.is_none() && profile.compiled.is_none()).then(|| profile.plugin.clone());
    let details = [plugin, device, profile.precision.clone().map(String::from)];
    document.title(&profile.label, details.into_iter().flatten().collect::<Vec<_>>().join(" · "));
    if profile.device.emulated {
        document.banner("Emulated: placement and names are real, but times and cycles say nothing about the hardware.");
    }
    if profile.device.simulated {
        document.banner("Simulated: times are estimates by the vendor's cost model, usually optimistic. Nothing ran.");
    }
    // `check` has opened with them.
    for caveat in profile.caveats.iter().filter(|_| profile.compiled.is_none()) {
        document.banner(format!("The model {}.", caveat.summary));
    }
    for finding in profile.findings.iter().filter(|finding| codes::OUTSIDE_OPERATORS.is(finding)) {
        document.finding(finding.severity, &finding.message, &finding.advice);
    }
    document.fact("Compiled", profile.compiled.iter().flat_map(compile_phrases));
    document.fact("Latency", profile.latency_ns.iter().flat_map(|latency| latency_phrases(latency, profile)));
    let on_device = profile.live.as_ref().and_then(|live| live.on_device_latency_ns.as_ref()?.p50);
    let phrase = |ns| format!("{} median, with inputs and outputs kept in its memory", units::time(ns));
    document.fact("On device", on_device.map(phrase));
    document.fact("Runs", run_phrases(profile));
    document.fact("Start-up", profile.live.iter().flat_map(start_up_phrases));
    if view.explain {
        document.fact("Versions", profile.versions.iter().map(|(name, version)| format!("{name} {version}")));
        document.fact(
            "Options",
            profile.live.iter().flat_map(|live| &live.options).map(|(key, value)| format!("{key}={value}")),
        );
    }
    let has = |basis| profile.operators.iter().any(|operator| operator.time_basis == Some(basis));
    let estimated = profile.estimate_basis.as_deref().unwrap_or("from cycles");
    let bases = [
        has(TimeBasis::Estimated).then(|| format!("those marked ~ are estimated: {estimated}")),
        has(TimeBasis::Averaged).then(|| "the runtime's own averages".to_owned()),
        has(TimeBasis::Host).then(|| "taken by the host around work on a device".to_owned()),
    ];
    document.fact("Times", bases.into_iter().flatten());
}

fn latency_phrases(latency: &Latency, profile: &Profile) -> Vec<String> {
    let live = profile.live.as_ref();
    if profile.device.simulated {
        return Vec::from_iter(profile.typical_latency_ns().map(|ns| format!("{} estimated", units::time(ns))));
    }
    // In a batch of one, samples are runs.
    let samples = live.and_then(|live| live.samples_per_s.filter(|&rate| Some(rate) != live.throughput_per_s));
    let samples = samples.map(|rate| format!("{} samples/s", units::significant(rate)));
    let in_flight = live.and_then(|live| live.requests_in_flight).map(|count| format!("{count} requests in flight"));
    let middle = latency.p50.map(|p50| (p50, "median")).or(latency.mean.map(|mean| (mean, "mean")));
    let spread = [("min", latency.min), ("p90", latency.p90), ("p99", latency.p99), ("max", latency.max)];
    let spread = spread.into_iter().filter(|_| latency.samples.len() != 1);
    let throughput =
        live.and_then(|live| live.throughput_per_s).map(|rate| format!("{} runs/s", units::significant(rate)));
    (middle.map(|(ns, name)| format!("{} {name}", units::time(ns))).into_iter())
        .chain(spread.filter_map(|(name, ns)| Some(format!("{name} {}", units::time(ns?)))))
        .chain([throughput, samples, in_flight].into_iter().flatten())
        .collect()
}

fn run_phrases(profile: &Profile) -> Vec<String> {
    let Some(measured) = profile.runs.measured.filter(|_| !profile.device.simulated) else { return Vec::new() };
    let warmup = profile.runs.warmup.filter(|&runs| runs > 0).map(|runs| format!("{runs} left out as warm-up"));
    let overhead = profile.live.as_ref().and_then(|live| match live.profiling_overhead? {
        _ if live.overhead_within_noise => Some("profiling overhead within the noise".to_owned()),
        share => Some(format!("+{} with profiling on", units::percent(share))),
    });
    [format!("{} measured", units::exact(measured.into()))].into_iter().chain(warmup).chain(overhead).collect()
}

fn start_up_phrases(live: &Live) -> Vec<String> {
    let compile = if live.compile_cached { "compile (cached)" } else { "compile" };
    let times = [("load", live.load_ns), (compile, live.compile_ns), ("first run", Some(live.first_run_ns))];
    let memory = live.peak_memory_bytes.map(|bytes| format!("peak memory {}", units::bytes(bytes as f64)));
    times.into_iter().filter_map(|(name, ns)| Some(format!("{name} {}", ns?))).chain(memory).collect()
}

fn compile_phrases(it: &Compilation) -> Vec<String> {
    let when = if it.cached { "when first compiled; cached now" } else { "cold" };
    let sizes = [("binary", it.binary_bytes), ("spill buffer", it.spill_bytes)];
    let sizes = sizes.into_iter().filter_map(|(name, size)| Some(format!("{name} {}", units::bytes(size? as f64))));
    it.compile_ns.map(|ns| format!("{ns} {when}")).into_iter().chain(sizes).collect()
}

pub fn totals(document: &mut Document, profile: &Profile, settings: &Settings, view: &View) {
    let is_typed =
        profile.op_types.len() < profile.operators.len() && profile.op_types.iter().any(|it| !it.op_type.is_empty());
    if settings.by == Grouping::Operator && is_typed {
        document.fact("Types", type_phrases(profile));
    }
    if let Some(placement) = &profile.placement {
        let is_plain = profile.device.kind == Some(DeviceKind::Cpu) && (profile.live.is_none() || !view.explain);
        let devices = placement.devices.iter().filter(|_| !is_plain).map(|used| device_phrase(used, profile));
        let summary = super::placement::summary(profile);
        let is_whole = summary.is_some() && profile.unplanned_fallbacks().is_empty();
        document.fact(
            "Placement",
            summary.into_iter().chain(devices.filter(|_| !is_whole && !profile.operators.is_empty())),
        );
    }
    document.fact("Budget", profile.budget.iter().flat_map(|budget| budget_phrases(budget, profile)));
    document.fact("Memory", memory_phrases(profile));
    let figures = profile
        .metrics
        .iter()
        .filter_map(|it| Some(format!("{} {}", it.name, metric_value(*profile.figures.get(&it.name)?, it.unit))));
    document.fact("Figures", figures);
}

fn memory_phrases(profile: &Profile) -> Vec<String> {
    let Some(peak) = &profile.memory_peak else { return Vec::new() };
    let operator = |id: u32| profile.operators.iter().find(|row| row.id == id);
    let name = |row: &Operator| prose::short_name(row.shown_name());
    let at_peak = operator(peak.operator).map(|row| {
        let elsewhere = row.device.filter(|_| row.device != profile.device.kind);
        let device = super::cell(elsewhere, |kind| format!(" on the {}", prose::device(kind)));
        format!("{} in use{device} at the peak, in {}", units::bytes(peak.bytes as f64), name(row))
    });
    let largest = peak.largest_allocator.and_then(operator).and_then(|row| {
        Some(format!("{} allocates the most, {}", name(row), units::bytes(row.allocated_bytes? as f64)))
    });
    at_peak.into_iter().chain(largest).collect()
}

fn type_phrases(profile: &Profile) -> Vec<String> {
    let lead = profile.op_types.first().and_then(|group| group.measure);
    let types: Vec<_> = profile.op_types.iter().filter(|group| group.measure == lead).collect();
    let (named, others) = types.split_at(if types.len() > MOST_TYPES + 1 { MOST_TYPES } else { types.len() });
    let rest: f64 = others.iter().map(|group| group.share).sum();
    let named = named.iter().map(|group| {
        format!("{} {}", crate::prose::short_name(type_name(&group.op_type)), units::percent(group.share))
    });
    named.chain((!others.is_empty()).then(|| format!("{} more {}", others.len(), units::percent(rest)))).collect()
}

fn device_phrase(used: &DeviceUse, profile: &Profile) -> String {
    let nodes = used.nodes.map(|nodes| units::plural(nodes, "node"));
    let operators = (used.operators > 0).then(|| units::plural(used.operators, "operator"));
    let costs = [Measure::Cycles, Measure::TimeNs].map(|measure| {
        let rows = profile.operators.iter().filter(|row| row.device == Some(used.device));
        rows.filter_map(|row| Some(row.cost_in(measure)?.per_run))
            .reduce(|a, b| a + b)
            .map(|cost| units::cost(cost, measure))
    });
    format!("{}: {}", used.device, [nodes, operators].into_iter().chain(costs).flatten().collect::<Vec<_>>().join(", "))
}

fn budget_phrases(budget: &Budget, profile: &Profile) -> Vec<String> {
    let a_run = |ns: Nanos| units::time(ns.as_f64() / f64::from(profile.runs.measured.unwrap_or(1).max(1)));
    let run = if profile.device.simulated { "a simulated run" } else { "a profiled run" };
    let parts = budget.parts.iter().map(|part| {
        let name = match part.kind {
            BudgetKind::AcceleratorOperators => "accelerator operators",
            BudgetKind::Operators => "operators",
            BudgetKind::CpuFallback => "CPU fallback",
            BudgetKind::Transfers => "transfers",
            BudgetKind::Communication => "communication",
            BudgetKind::DispatchOverhead => "dispatch overhead",
            BudgetKind::Waiting => "waiting on the device",
            BudgetKind::Profiling => "cost of profiling",
            BudgetKind::Unaccounted => "[unaccounted]",
        };
        format!("{name} {}", units::percent(part.share))
    });
    let overlap = budget.overlap_ns.share_of(budget.total_ns).unwrap_or(0.0);
    let overlap = (overlap >= 0.0005).then(|| format!("less overlap {}", units::percent(overlap)));
    let is_notable = budget.hidden_ns.share_of(budget.total_ns) > Some(0.01);
    let hidden = is_notable.then(|| format!("{} more runs beside those", a_run(budget.hidden_ns)));
    [format!("{} {run}", a_run(budget.total_ns))].into_iter().chain(parts).chain(overlap).chain(hidden).collect()
}
