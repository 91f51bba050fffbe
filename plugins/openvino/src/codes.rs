//! The codes of the findings that this plugin raises. `plugin.json` says what each means.

pub const GRAPH_LEVEL_ONLY: &str = "graph_level_only";
pub const LOOKUP_OVERESTIMATED: &str = "lookup_overestimated";
pub const MAYBE_SIMULATED: &str = "maybe_simulated";
pub const NAMES_CUT: &str = "names_cut";
pub const NOT_ESTIMATED: &str = "not_estimated";
pub const NPU_ENGINE_TIME: &str = "npu_engine_time";
pub const NPU_LAYER_SPANS: &str = "npu_layer_spans";
pub const NPU_WAITS_FOR_MEMORY: &str = "npu_waits_for_memory";
pub const QDQ_OPTIMIZATION_OFF: &str = "qdq_optimization_off";
pub const QUEUED_REQUESTS: &str = "queued_requests";
pub const SHAVE_ESTIMATES: &str = "shave_estimates";
pub const STATEFUL_MODEL: &str = "stateful_model";
pub const UNKNOWN_OPTION: &str = "unknown_option";
pub const WARMUP_INCLUDED: &str = "warmup_included";
