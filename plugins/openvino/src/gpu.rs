//! The GPU device's counters, whose rows don't always mean what their names and types say.
//!
//! ```text
//! logits               FullyConnected   undef                           optimised out, and yet it ran:
//! logits/sink_port_0   Result           fully_connected_gpu_bf_tiled    its kernel and time are on the output's row
//! kept.out0            NonMaxSuppressionIEInternal   CPU                ran on the host, which the GPU doesn't time
//! reorder:conv_0_reorder_1   Reorder    reorder_data__f16               added by the optimiser; not a running mean
//! ```

use wmk_plugin_api::{DeviceKind, Fallback, FallbackCause, Operator, Placement, Profile};

use crate::files::key;
use crate::layer::{self, Layer};

/// Kernel names start with the type of their layer.
const KERNEL_TYPES: &[(&str, &str)] = &[
    ("convolution_", "Convolution"),
    ("deconvolution_", "Deconvolution"),
    ("fully_connected_", "FullyConnected"),
    ("gemm_", "MatMul"),
];

/// Whether these are the GPU device's rows, which alone have two underscores before a kernel's precision.
pub fn wrote<'a>(mut layers: impl Iterator<Item = &'a Layer>) -> bool {
    layers.any(|layer| layer.exec_type.contains("__") && layer.kernel_precision().is_some())
}

/// Gives each row the name and type of the layer that really ran in it.
pub fn correct_rows(layers: &mut [Layer]) {
    for index in 0..layers.len() {
        if let Some((name, node_type)) = layer_behind_output(&layers[index], layers) {
            layers[index].name = name;
            layers[index].node_type = node_type;
        }
        let layer = &mut layers[index];
        // A conversion's suffix is all that tells it from the layer whose output it converts.
        if layer.node_type != "Convert" {
            layer.name.truncate(layer::without_gpu_suffix(&layer.name).len());
        }
    }
}

/// Where an output needs no conversion, the plugin lists the last layer's kernel and time in the `Result` row.
fn layer_behind_output(row: &Layer, layers: &[Layer]) -> Option<(String, String)> {
    let is_transfer = !row.has_kernel() || row.exec_type.starts_with("reorder_data");
    if row.node_type != "Result" || is_transfer {
        return None;
    }
    let name = row.name.rsplit_once("/sink_port_").map_or(&*row.name, |(name, _)| name);
    // The row of that name may be a bias or an activation that was fused into the kernel.
    let of_kernel = KERNEL_TYPES.iter().find(|(prefix, _)| row.exec_type.starts_with(prefix)).map(|(_, name)| *name);
    let of_row = || {
        let is_twin = |other: &&Layer| !other.has_kernel() && layer::without_gpu_suffix(&other.name) == name;
        layers.iter().find(is_twin).map(|twin| &*twin.node_type)
    };
    Some((name.to_owned(), of_kernel.or_else(of_row).unwrap_or_default().to_owned()))
}

/// Whether the optimiser added the layer. It is named `<type>:<name>`, and its figures are the latest run's alone.
pub fn is_added_by_optimiser(layer: &Layer) -> bool {
    layer.name.split_once(':').is_some_and(|(prefix, _)| {
        !prefix.is_empty() && !prefix.contains(char::is_uppercase) && key(prefix) == key(&layer.node_type)
    })
}

pub fn runs_on_host(layer: &Layer) -> bool {
    layer.exec_type == "CPU" && !matches!(&*layer.node_type, "Parameter" | "Input" | "Result")
}

pub fn fallback(layer: &Layer) -> Fallback {
    let mut fallback =
        Fallback::new(layer::without_gpu_suffix(&layer.name), layer.node_type.trim_end_matches("IEInternal"));
    fallback.cause = FallbackCause::Unsupported;
    fallback.reason = Some("OpenVINO's GPU plugin runs it on the host, and doesn't time that".to_owned());
    fallback
}

/// Lists the layers that ran on the host as fallbacks, and as operators without a time: the figure in such a row
/// leaves out the wait for the GPU and the copies in both directions.
pub fn add_host_layers(layers: &[Layer], profile: &mut Profile) {
    for layer in layers.iter().filter(|layer| runs_on_host(layer)) {
        let mut operator: Operator = layer.operator(Some(DeviceKind::Cpu));
        operator.implementation = None;
        profile.add_operator(operator);
        profile.placement.get_or_insert_with(Placement::default).fallbacks.push(fallback(layer));
    }
}
