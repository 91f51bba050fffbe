//! Intel's NPU.

use wmk_plugin_api::Finding;

pub fn ranked_by_span() -> Finding {
    Finding::info(
        "npu_layer_spans",
        "NPU layers are ranked by their span, from first task to last; spans include waiting and may overlap",
        "Compare with the metric engine_time_ns, which sums the work itself over all tiles.",
    )
}
