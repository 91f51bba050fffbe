//! From a live run's readings to a profile.
//!
//! On a CPU or GPU a reading is each layer's mean since compiling, so the cost of the runs after W warm-up runs out
//! of N is `N * mean(N) - W * mean(W)`, and no single run can be told apart. On an NPU it is the latest run alone.

use std::collections::HashMap;
use std::path::Path;

use wmk_input::{Lines, Losses};
use wmk_plugin_api::{
    DeviceKind, Error, Finding, MAX_DURATION, Profile, Result, Sample, Scope, ScopeKind, Sink, Subject, TimeBasis,
    Totals,
};

use super::{Entry, FORMAT, Header, Reading, VERSION};
use crate::layer::{self, Layer};
use crate::metrics;

struct Readings {
    header: Header,
    /// Every layer that was ever listed, in the order of first appearance.
    layers: Vec<Layer>,
    /// For each list in the file, where its layers are in `layers`.
    lists: Vec<Vec<usize>>,
    /// Each with the index of its list.
    runs: Vec<(usize, Reading)>,
    losses: Losses,
}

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
    scope.overlapping = profile.device.kind != Some(DeviceKind::Cpu) || readings.header.streams > 1;
    let scope = profile.add_scope(scope);
    if profile.device.kind == Some(DeviceKind::Npu) {
        readings.add_samples(warmup, scope, &mut profile, sink);
    } else {
        readings.add_means(warmup, scope, &mut profile);
    }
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
    metrics::declare(&mut profile);
    sink.profile(profile);
    Ok(())
}

fn read(path: &Path) -> Result<Readings> {
    let broken = |line: u64, cause: &str| Error::broken(format!("{}: line {line}: {cause}", path.display()));
    let mut lines = Lines::open(path)?;
    let header: Header = loop {
        let line = lines.next_line()?.ok_or_else(|| broken(1, "the header is missing"))?;
        if line.text.trim_start().starts_with('{') {
            break serde_json::from_str(line.text).map_err(|error| broken(line.number, &error.to_string()))?;
        }
    };
    if header.wmk_openvino_readings != VERSION {
        return Err(broken(1, "a later plugin wrote this file; update the openvino plugin"));
    }
    let (layers, lists, runs) = Default::default();
    let mut readings = Readings { header, layers, lists, runs, losses: Losses::new(path) };
    let mut places = HashMap::new();
    while let Some(line) = lines.next_line()? {
        match serde_json::from_str(line.text) {
            Ok(Entry::Layers(layers)) => readings.add_list(layers, &mut places),
            Ok(Entry::Run(reading)) => readings.add_run(reading).map_err(|cause| broken(line.number, cause))?,
            Err(_) if line.text.trim().is_empty() => {}
            Err(_) if line.unterminated => readings.losses.cut_at(line.number),
            // Skipping a run would miscount the runs behind every later mean.
            Err(error) => return Err(broken(line.number, &error.to_string())),
        }
    }
    if lines.losses().is_cut() {
        readings.losses.cut_at(0);
    }
    Ok(readings)
}

impl Readings {
    /// Names may repeat, so a layer is known by its name, its type, and how many such came before it in its list.
    fn add_list(&mut self, layers: Vec<Layer>, places: &mut HashMap<(String, String, usize), usize>) {
        let mut repeats = HashMap::new();
        let place = |layer: Layer| {
            let repeat =
                *repeats.entry((layer.name.clone(), layer.node_type.clone())).and_modify(|n| *n += 1).or_insert(0);
            *places.entry((layer.name.clone(), layer.node_type.clone(), repeat)).or_insert_with(|| {
                self.layers.push(layer);
                self.layers.len() - 1
            })
        };
        let list = layers.into_iter().map(place).collect();
        self.lists.push(list);
    }

    fn add_run(&mut self, reading: Reading) -> Result<(), &'static str> {
        if self.lists.is_empty() {
            self.lists.push(Vec::new());
        }
        let list = self.lists.len() - 1;
        if reading.real_us.len() != self.lists[list].len() || reading.cpu_us.len() != reading.real_us.len() {
            return Err("the run doesn't have one figure for each layer");
        }
        if reading.wall_ns > MAX_DURATION.cast_unsigned() {
            return Err("the run's wall time is out of range");
        }
        self.losses.read(1);
        self.runs.push((list, reading));
        Ok(())
    }

    fn warmup(&self, asked: Option<u32>) -> usize {
        let marked = self.runs.iter().take_while(|(_, reading)| reading.warmup).count();
        asked.map_or(marked.max(usize::from(self.runs.len() >= 3)), |count| count as usize)
    }

    /// The layers of one reading, with their real and CPU time. `None` for a time that is out of range.
    fn figures(&self, run: usize) -> impl Iterator<Item = (usize, Option<u64>, Option<u64>)> {
        let (list, reading) = &self.runs[run];
        let nanos = |micros: &i64| (0..=MAX_DURATION / 1000).contains(micros).then(|| micros.cast_unsigned() * 1000);
        let times = reading.real_us.iter().zip(&reading.cpu_us);
        self.lists[*list].iter().zip(times).map(move |(&layer, (real, cpu))| (layer, nanos(real), nanos(cpu)))
    }

    fn add_means(&self, warmup: usize, scope: Subject, profile: &mut Profile) {
        let (count, calls) = (self.runs.len(), (self.runs.len() - warmup) as u64);
        // Runs are spread over the streams, so how many lie behind a mean is unknown, and it is taken as it is.
        let is_separable = self.header.streams <= 1;
        let mut warmup_ns = vec![0; self.layers.len()];
        if warmup > 0 && is_separable {
            for (layer, mean, _) in self.figures(warmup - 1) {
                warmup_ns[layer] = mean.unwrap_or(0).saturating_mul(warmup as u64);
            }
        } else if warmup > 0 {
            profile.findings.push(Finding::warning(
                "warmup_included",
                format!("with {} streams, layer times are one stream's means, warm-up included", self.header.streams),
                "Profile with NUM_STREAMS=1, which the default latency hint gives.",
            ));
        }
        let last: Vec<_> = self.figures(count - 1).collect();
        let listed: Vec<_> = last.iter().map(|&(layer, ..)| self.layers[layer].clone()).collect();
        let has_times = last.iter().any(|(_, mean, _)| mean.is_some_and(|mean| mean > 0));
        let mut untimed = 0;
        for (position, &(layer, mean, host_mean)) in last.iter().enumerate() {
            let Some(mean) = mean.filter(|&mean| mean > 0) else {
                *if mean.is_some() { &mut untimed } else { &mut profile.health.invalid } += 1;
                // A product too quick for the timer is listed without a time, so that the model's work adds up.
                if has_times && listed[position].is_product() {
                    profile.add_operator(listed[position].operator(profile.device.kind));
                }
                continue;
            };
            let behind_mean = if is_separable { count as u64 } else { calls };
            let mut operator = listed[position].operator(profile.device.kind);
            layer::add_fused(&mut operator, &listed[position + 1..]);
            operator.time_basis = TimeBasis::Averaged;
            operator.totals =
                Some(Totals::time(calls, mean.saturating_mul(behind_mean).saturating_sub(warmup_ns[layer])));
            operator.parent = Some(scope);
            if profile.device.kind == Some(DeviceKind::Gpu) {
                operator.metrics.extend(host_mean.map(|mean| (metrics::HOST_TIME.to_owned(), mean as f64)));
            }
            profile.add_operator(operator);
        }
        profile.figures.insert(metrics::UNTIMED_LAYERS.to_owned(), untimed as f64);
    }

    fn add_samples(&self, warmup: usize, scope: Subject, profile: &mut Profile, sink: &mut Sink) {
        let measured = warmup..self.runs.len();
        if measured.clone().flat_map(|run| self.figures(run)).all(|(_, span, _)| span.unwrap_or(0) == 0) {
            return;
        }
        let mut engines = vec![(0u64, 0u64); self.layers.len()];
        for (number, run) in (0..).zip(measured) {
            for (layer, span, engine) in self.figures(run) {
                let (Some(span), Some(engine)) = (span, engine) else {
                    profile.health.invalid += 1;
                    continue;
                };
                sink.sample(Sample::time(Subject::operator(layer as u32), span.cast_signed()).in_run(number));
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
    }
}
