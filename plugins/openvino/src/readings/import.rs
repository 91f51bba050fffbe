//! From a live run's readings to a profile.
//!
//! On a CPU or GPU a reading is each layer's mean since compiling, so the cost of the runs after W warm-up runs out
//! of N is `N * mean(N) - W * mean(W)`, and no single run can be told apart. On an NPU it is the latest run alone.

use std::path::Path;

use wmk_plugin_api::{
    DeviceKind, Error, Finding, Profile, Result, Sample, Scope, ScopeKind, Sink, Subject, TimeBasis, Totals,
};

use super::FORMAT;
use super::file::{Readings, read};
use crate::queueing::Queue;
use crate::{codes, gpu, layer, metrics};

pub fn import(path: &Path, warmup: Option<u32>, sink: &mut Sink) -> Result<()> {
    let readings = read(path)?;
    let warmup = readings.warmup(warmup);
    let measured = readings.runs.get(warmup..).filter(|runs| !runs.is_empty()).ok_or_else(|| {
        let count = readings.runs.len();
        let cause = readings.losses.cause().unwrap_or_else(|| "ask for fewer with --warmup".to_owned());
        Error::empty(format!(
            "{}: none of its {count} runs is left after {warmup} warm-up runs: {cause}",
            path.display()
        ))
    })?;

    let mut profile = Profile::new(FORMAT, vec![path.to_owned()]);
    profile.device = readings.header.device.clone();
    profile.versions = readings.header.versions.clone();
    profile.runs.count = Some(measured.len() as u32);
    profile.runs.excluded = warmup as u32;
    profile.runs.first_is_warm = warmup > 0;
    readings.losses.report(&mut profile.health, &mut profile.findings);

    let mut scope = Scope::new("inference", ScopeKind::Run);
    scope.overlapping = profile.device.kind != Some(DeviceKind::Cpu) || readings.header.runs_overlap();
    let scope = profile.add_scope(scope);
    let layers_ns = match profile.device.kind {
        Some(DeviceKind::Npu) => readings.add_samples(warmup, scope, &mut profile, sink),
        _ => readings.add_means(warmup, scope, &mut profile),
    };
    if profile.operators.is_empty() {
        return Err(Error::empty(format!(
            "OpenVINO's counters in {} are all zero: profiling was off when the model was compiled (PERF_COUNT=NO, or a \
             model from CACHE_DIR), or no layer takes a microsecond",
            path.display()
        )));
    }
    for (run, (_, reading)) in (0..).zip(measured) {
        sink.sample(Sample::time(scope, reading.wall_ns.cast_signed()).in_run(run));
    }
    let latency_ns = measured.iter().fold(0u64, |sum, (_, reading)| sum.saturating_add(reading.wall_ns));
    let (requests, streams) = (readings.header.requests.unwrap_or(1).into(), readings.header.streams.into());
    if let Some(queue) = Queue::find(requests, Some(streams), latency_ns, layers_ns) {
        queue.report(scope, latency_ns, layers_ns, &mut profile);
    }
    metrics::declare(&mut profile);
    sink.profile(profile);
    Ok(())
}

impl Readings {
    /// Returns the time of all layers.
    fn add_means(&self, warmup: usize, scope: Subject, profile: &mut Profile) -> u64 {
        let is_gpu = profile.device.kind == Some(DeviceKind::Gpu);
        let calls = (self.runs.len() - warmup) as u64;
        let last: Vec<_> = self.figures(self.runs.len() - 1).collect();
        let mut listed: Vec<_> = last.iter().map(|&(layer, ..)| self.layers[layer].clone()).collect();
        if is_gpu {
            gpu::correct_rows(&mut listed);
            gpu::add_host_layers(&listed, profile);
        }
        let (from_means, from_runs) = (self.totals_from_means(warmup, profile), self.totals_from_runs(warmup));
        let has_times = last.iter().any(|(_, mean, _)| mean.is_some_and(|mean| mean > 0));
        let (mut untimed, mut layers_ns) = (0, 0u64);
        for (position, (row, &(layer, mean, host_mean))) in listed.iter().zip(&last).enumerate() {
            if is_gpu && gpu::runs_on_host(row) {
                continue;
            }
            let is_single_run = is_gpu && gpu::is_added_by_optimiser(row);
            let time_ns = match is_single_run {
                true => Some(from_runs[layer]).filter(|&total| total > 0),
                false => mean.filter(|&mean| mean > 0).map(|_| from_means[layer]),
            };
            let mut operator = row.operator(profile.device.kind);
            let Some(time_ns) = time_ns else {
                *if mean.is_some() { &mut untimed } else { &mut profile.health.invalid } += 1;
                // One too quick for the timer is listed without a time, so that the model's MACs add up.
                if has_times && row.is_conv_or_matmul() {
                    profile.add_operator(operator);
                }
                continue;
            };
            layer::add_fused(&mut operator, &listed[position + 1..]);
            operator.time_basis = TimeBasis::Averaged;
            operator.totals = Some(Totals::time(calls, time_ns));
            operator.parent = Some(scope);
            if is_gpu {
                operator.metrics.extend(host_mean.map(|mean| (metrics::HOST_TIME.to_owned(), mean as f64)));
            }
            profile.add_operator(operator);
            layers_ns = layers_ns.saturating_add(time_ns);
        }
        profile.figures.insert(metrics::UNTIMED_LAYERS.to_owned(), untimed as f64);
        layers_ns
    }

    /// Each layer's time in the measured runs, taking its figures for running means.
    fn totals_from_means(&self, warmup: usize, profile: &mut Profile) -> Vec<u64> {
        let scaled = |run: usize, runs: usize| {
            let mut totals = vec![0; self.layers.len()];
            self.figures(run)
                .for_each(|(layer, mean, _)| totals[layer] = mean.unwrap_or(0).saturating_mul(runs as u64));
            totals
        };
        let count = self.runs.len();
        if warmup == 0 {
            return scaled(count - 1, count);
        }
        // With runs side by side, nothing says how many of them lie behind a mean.
        if self.header.runs_overlap() {
            profile.findings.push(Finding::warning(
                codes::WARMUP_INCLUDED,
                "with several streams or requests at once, layer times are means that include the warm-up",
                "Profile under the default latency hint, which runs one request on one stream.",
            ));
            return scaled(count - 1, count - warmup);
        }
        let parts = scaled(count - 1, count).into_iter().zip(scaled(warmup - 1, warmup));
        parts.map(|(all, warmup)| all.saturating_sub(warmup)).collect()
    }

    /// Each layer's time in the measured runs, taking each figure for one run's.
    fn totals_from_runs(&self, warmup: usize) -> Vec<u64> {
        let mut totals = vec![0u64; self.layers.len()];
        for (layer, time, _) in (warmup..self.runs.len()).flat_map(|run| self.figures(run)) {
            totals[layer] = totals[layer].saturating_add(time.unwrap_or(0));
        }
        totals
    }

    /// Returns the time of all layers.
    fn add_samples(&self, warmup: usize, scope: Subject, profile: &mut Profile, sink: &mut Sink) -> u64 {
        let measured = warmup..self.runs.len();
        if measured.clone().flat_map(|run| self.figures(run)).all(|(_, span, _)| span.unwrap_or(0) == 0) {
            return 0;
        }
        let mut layers_ns = 0u64;
        let mut engines = vec![(0u64, 0u64); self.layers.len()];
        for (number, run) in (0..).zip(measured) {
            for (layer, span, engine) in self.figures(run) {
                let (Some(span), Some(engine)) = (span, engine) else {
                    profile.health.invalid += 1;
                    continue;
                };
                sink.sample(Sample::time(Subject::operator(layer as u32), span.cast_signed()).in_run(number));
                layers_ns = layers_ns.saturating_add(span);
                engines[layer] = (engines[layer].0 + 1, engines[layer].1.saturating_add(engine));
            }
        }
        for (layer, (calls, engine_ns)) in self.layers.iter().zip(engines) {
            let mut operator = layer.operator(Some(DeviceKind::Npu));
            operator.parent = Some(scope);
            operator.metrics.insert(metrics::ENGINE_TIME.to_owned(), engine_ns as f64 / calls as f64);
            profile.add_operator(operator);
        }
        profile.findings.push(crate::npu::ranked_by_span());
        layers_ns
    }
}
