//! The options of onnxruntime-qnn 2.7.0. It ignores an unknown key in silence, and only logs most bad values.

use wmk_ort_session::{KnownOptions, Values};

const LARGEST: u64 = u32::MAX as u64;

/// The provider hands the device a memory handle only for a tensor that its own allocator made.
const NOT_ALLOCATED_FROM: Values = Values::NoEffect(
    "it spares a copy only for tensors from the provider's allocator, and wmk's are in ordinary memory",
);

pub const KNOWN_OPTIONS: KnownOptions = KnownOptions {
    owner: "The QNN provider",
    is_partial: false,
    keys: &[
        ("backend_path", Values::Any),
        ("device_id", Values::Range(0, LARGEST)),
        ("disable_file_mapped_weights", Values::SWITCH),
        ("dump_json_qnn_graph", Values::SWITCH),
        ("enable_dx12_shared_memory_allocator", NOT_ALLOCATED_FROM),
        ("enable_framework_op_trace", Values::SWITCH),
        ("enable_htp_fp16_clamp_overflow", Values::SWITCH),
        (
            "enable_htp_fp16_precision",
            Values::NoEffect("since QNN 2.35 the NPU computes floats in fp16 whatever it says"),
        ),
        ("enable_htp_graph_splitting", Values::SWITCH),
        ("enable_htp_shared_memory_allocator", NOT_ALLOCATED_FROM),
        ("enable_htp_spill_fill_buffer", Values::SWITCH),
        ("enable_vtcm_backup_buffer_sharing", Values::SWITCH),
        ("extended_udma", Values::SWITCH),
        ("framework_op_trace_dir", Values::Any),
        ("htp_arch", Values::OneOf(&["0", "68", "69", "73", "75", "79", "81"])),
        ("htp_bf16_enable", Values::SWITCH),
        ("htp_graph_finalization_optimization_mode", Values::OneOf(&["0", "1", "2", "3"])),
        ("htp_performance_mode", Values::Any),
        ("json_qnn_graph_dir", Values::Any),
        ("offload_graph_io_quantization", Values::SWITCH),
        ("op_affinity", Values::Any),
        ("op_packages", Values::Any),
        ("profiling_level", Values::Any),
        (
            "qnn_context_priority",
            Values::OneOf(&[
                "low",
                "normal_low",
                "normal",
                "normal_high",
                "high",
                "high_plus",
                "critical",
                "critical_plus",
            ]),
        ),
        ("qnn_saver_path", Values::Any),
        ("rpc_control_latency", Values::Range(0, LARGEST)),
        ("soc_model", Values::Any),
        // 0 is all that the chip has, and the compiler takes more than that in silence. No target here has over 8 MB.
        ("vtcm_mb", Values::Range(0, 8)),
    ],
};
