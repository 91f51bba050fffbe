//! What a simulated schedule's user should know: the known holes in the compiler's cost model, and time lost to memory.

use wmk_plugin_api::{Finding, Severity};

use super::simulated::Estimate;
use super::trace::{Engine, Trace, TracedLayer};
use crate::codes;

/// A part of the latency below this is smaller than the estimate's own error, which was 10% at best.
const NOTABLE_SHARE: f64 = 0.1;
/// An engine with a quarter of the latency decides the estimate. Float ResNet-50 waits 44% for memory on Lunar Lake.
const LARGE_SHARE: f64 = 0.25;
/// How many layers a finding names.
const NAMED_LAYERS: usize = 2;

struct Schedule<'a> {
    layers: Vec<(&'a TracedLayer, &'a Estimate)>,
    latency_ns: f64,
}

pub fn findings(trace: &Trace, estimates: &[Estimate]) -> Vec<Finding> {
    let (start, end) = trace.extent();
    let layers = trace.layers.iter().zip(estimates).filter(|(layer, _)| !layer.is_housekeeping()).collect();
    let schedule = Schedule { layers, latency_ns: (end - start).max(1) as f64 };
    [schedule.not_estimated(), schedule.lookups(), schedule.shave_estimates(), schedule.waits_for_memory()]
        .into_iter()
        .flatten()
        .collect()
}

impl Schedule<'_> {
    /// The share of the latency that `part` sums to, and the layers with most of it.
    fn sum(&self, part: impl Fn(&TracedLayer, &Estimate) -> f64) -> (f64, String) {
        let mut parts: Vec<_> = self.layers.iter().map(|(layer, estimate)| (part(layer, estimate), *layer)).collect();
        parts.retain(|&(part, _)| part > 0.0);
        parts.sort_by(|a, b| b.0.total_cmp(&a.0));
        let share = parts.iter().map(|(part, _)| part).sum::<f64>() / self.latency_ns;
        (share, list(&parts.into_iter().map(|(_, layer)| layer).collect::<Vec<_>>()))
    }

    fn not_estimated(&self) -> Option<Finding> {
        let without_cost = self.layers.iter().filter(|(_, estimate)| estimate.tasks_without_cost > 0);
        let mut layers: Vec<_> = without_cost.map(|&(layer, _)| layer).collect();
        // Nearly every model converts its inputs and outputs, and that is quick.
        let is_conversion = |layer: &TracedLayer| matches!(&*layer.layer_type, "Parameter" | "Result" | "Convert");
        layers.sort_by_key(|layer| is_conversion(layer));
        let raise = if is_conversion(layers.first()?) { Finding::routine } else { Finding::warning };
        Some(raise(
            codes::NOT_ESTIMATED,
            format!("the compiler has no cost for some or all of the computing in {}", list(&layers)),
            "The estimate leaves that work out. `--show tasks_not_estimated` counts it by layer.",
        ))
    }

    fn lookups(&self) -> Option<Finding> {
        let (share, layers) = self.sum(|_, estimate| estimate.share.lookup_ns);
        let severity = if share >= NOTABLE_SHARE { Severity::Warning } else { Severity::Info };
        let percent = share * 100.0;
        (percent >= 1.0).then(|| {
            Finding::new(
                severity,
                codes::LOOKUP_OVERESTIMATED,
                format!(
                    "{percent:.0}% of the estimate is table look-ups, whose cost the compiler derives from the whole \
                     table's size, not from the rows fetched: {layers}"
                ),
                "They are almost surely quicker on the chip. Measure there before you work on them.",
            )
        })
    }

    fn shave_estimates(&self) -> Option<Finding> {
        let (share, layers) = self.sum(|layer, estimate| {
            let [dpu, shave] = [Engine::Dpu, Engine::Shave].map(|engine| layer.engine_ns[engine as usize].unwrap_or(0));
            if shave > dpu { estimate.share.computing_ns } else { 0.0 }
        });
        (share >= LARGE_SHARE).then(|| {
            Finding::info(
                codes::SHAVE_ESTIMATES,
                format!("{:.0}% of the estimate is software kernels on the Shave cores: {layers}", share * 100.0),
                "The compiler's cost for one such kernel can differ 100-fold between chips, so don't compare \
                 generations on this model.",
            )
        })
    }

    fn waits_for_memory(&self) -> Option<Finding> {
        // A look-up's time is not to be trusted, and inputs and outputs are no matter of the model's size.
        let (share, layers) = self.sum(|layer, estimate| match &*layer.layer_type {
            "Parameter" | "Result" => 0.0,
            _ => estimate.share.transfer_only_ns - estimate.share.lookup_ns,
        });
        let in_float = self.layers.iter().filter(|(layer, _)| layer.precision == Some("fp16"));
        let float_ns: f64 = in_float.map(|(_, estimate)| estimate.share.transfer_only_ns).sum();
        let step = match float_ns / self.latency_ns >= share / 2.0 {
            true => "In int8, weights and activations are half the size: try `--precision int8`. ",
            false => "",
        };
        (share >= LARGE_SHARE).then(|| {
            Finding::info(
                codes::NPU_WAITS_FOR_MEMORY,
                format!(
                    "for {:.0}% of the estimate nothing computes while weights or activations are moved, most of all \
                     for {layers}",
                    share * 100.0
                ),
                format!("{step}`--show transfer_only_ns --show spill_bytes` gives it by layer."),
            )
        })
    }
}

fn list(layers: &[&TracedLayer]) -> String {
    let names: Vec<_> =
        layers.iter().take(NAMED_LAYERS).map(|layer| format!("{} ({})", layer.name, layer.layer_type)).collect();
    match layers.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
