//! Every finding that the host raises. Plugins list theirs in their manifests, and docs/findings.md is generated from
//! both. Codes appear in users' scripts, so they never change.

use wmk_plugin_api::{Finding, Severity};

/// A kind of finding.
#[derive(Clone, Copy, Debug)]
pub struct Code {
    pub name: &'static str,
    /// The highest severity that it is raised with.
    pub severity: Severity,
    pub meaning: &'static str,
}

impl Code {
    pub fn raise(self, message: impl Into<String>, advice: impl Into<String>) -> Finding {
        self.raise_as(self.severity, message, advice)
    }

    /// Raises a milder case of it.
    pub fn raise_as(self, severity: Severity, message: impl Into<String>, advice: impl Into<String>) -> Finding {
        Finding::new(severity, self.name, message, advice)
    }

    pub fn is(self, finding: &Finding) -> bool {
        finding.code == self.name
    }

    pub fn is_in(self, findings: &[Finding]) -> bool {
        findings.iter().any(|finding| self.is(finding))
    }
}

pub fn is_any(codes: &[Code], name: &str) -> bool {
    codes.iter().any(|code| code.name == name)
}

/// A busy machine comes before all else, since it puts the rest in doubt.
pub fn put_gravest_first(findings: &mut [Finding]) {
    findings.sort_by_key(|finding| (!BUSY_MACHINE.is(finding), finding.severity));
}

pub const OF_VERDICTS: [Code; 4] = [HOST_BOUND, COMPUTE_BOUND, TRANSFER_BOUND, COMMUNICATION_BOUND];

macro_rules! codes {
    ($($constant:ident $name:literal $severity:ident $meaning:literal,)*) => {
        $(pub const $constant: Code = Code { name: $name, severity: Severity::$severity, meaning: $meaning };)*
        pub const ALL: &[Code] = &[$($constant),*];
    };
}

codes! {
    // What a time is worth
    EMULATED "emulated" Warning "Software played the device, so its times and cycles say nothing about hardware.",
    SIMULATED "simulated" Info "The times are estimates by the vendor's cost model. Nothing ran.",
    BUSY_MACHINE "busy_machine" Warning "Other work disturbed the measurement, even when repeated. Advice that rests on times is withheld.",
    NOISY_MEASUREMENT "noisy_measurement" Warning "The middle half of the runs spans over a quarter of the median.",
    PROFILING_DISTORTION "profiling_distortion" Warning "Profiling slows a run by over a quarter, so operators' times are too high.",
    OUTLIER_CALLS "outlier_calls" Warning "One slow call makes up most of an operator's total. No advice is given on that operator.",
    COLD_RUN "cold_run" Info "The capture has only one or two runs with no warm-up, so no advice rests on its times.",
    OUTSIDE_OPERATORS "outside_operators" Warning "Operators explain less than half of a run, so no advice is given on them.",
    IMPLAUSIBLE_TIMES "implausible_times" Warning "A plugin's times contradict wmk's own clock, or its operators add up to far more than the run.",
    WARMUP_LEFT_OUT "warmup_left_out" Info "The first run was left out as warm-up.",
    WARMUP_KEPT "warmup_kept" Warning "The warm-up that was asked for couldn't be left out.",

    // Sustained runs
    THROTTLED "throttled" Warning "Runs slowed for good during `--duration`, and a temperature, a clock or a throttle counter bears that out.",
    UNEXPLAINED_SLOWDOWN "unexplained_slowdown" Warning "Runs slowed for good during `--duration`, and neither a sensor nor other work shows why.",
    IDLE_NPU "idle_npu" Warning "By its driver, the NPU stayed idle through a run that claims it.",
    ENERGY_UNMEASURED "energy_unmeasured" Info "No sensor gave a figure for energy, or none that covers all that is compared. Nothing is estimated.",

    // The capture
    FAILED_SESSION "failed_session" Error "The profiled session failed part of the way.",
    TRUNCATED "truncated" Warning "The capture is cut off, or lists only some operators.",
    DROPPED_RECORDS "dropped_records" Warning "The profiler lost records before writing the capture.",
    SKIPPED_ROWS "skipped_rows" Warning "Rows that couldn't be read, or events with impossible times, were left out.",
    LOST_PRECISION "lost_precision" Warning "A spreadsheet has rounded the file's long numbers, such as its timestamps.",
    AMBIGUOUS_NUMBER "ambiguous_number" Warning "Nothing in the table settles whether a comma or a point is its decimal mark.",
    UNKNOWN_RECORDS "unknown_records" Info "The capture has records of a kind that the plugin doesn't know.",
    INCONSISTENT_CAPTURE "inconsistent_capture" Warning "The capture contradicts itself, as when a child outlasts its parent.",
    GRAPH_LEVEL_ONLY "graph_level_only" Warning "Some rows are whole graphs or partitions, not layers.",
    STEPS_MISMATCH "steps_mismatch" Info "The vendor's step totals and its events cover different work.",
    SKIPPED_FILE "skipped_file" Warning "A file in a folder couldn't be read.",
    MISSING_PLUGIN "missing_plugin" Warning "A file looks like the format of a plugin that isn't installed.",

    // Placement
    CPU_FALLBACK "cpu_fallback" Warning "Nodes ran on the CPU although an accelerator was asked for.",
    SPLIT_GRAPH "split_graph" Warning "Nodes on the CPU cut the model into several partitions.",
    DYNAMIC_SHAPES "dynamic_shapes" Warning "Shapes that aren't fixed keep nodes off the accelerator.",
    FALLBACK_TIME "fallback_time" Warning "Nodes on the CPU split nothing, but take a tenth or more of the operators' time.",
    MODEL_REFUSED "model_refused" Warning "The chip's compiler takes no part of the model.",
    NEEDS_FIXED_SHAPES "needs_fixed_shapes" Warning "The file has dynamic dimensions, and an NPU takes it only once they are fixed.",
    OUT_OF_RANGE "out_of_range" Warning "A tensor leaves the range of the chip's number format, and the emulator confirms that the outputs are wrong.",
    RANGE_RISK "range_risk" Warning "A tensor leaves the range of the chip's number format, and nothing could show what that does to the outputs.",
    RANGE_UNCHECKED "range_unchecked" Info "The model didn't run on the CPU, so nothing shows whether its values fit the chip's number format.",
    UNCHECKED_TARGET "unchecked_target" Info "A vendor's current chip was left out of `check`, because its compiler isn't here.",
    UNUSED_NPU "unused_npu" Warning "The machine probably has an NPU that the run did not use.",

    // Verdicts
    HOST_BOUND "host_bound" Warning "The device is idle for more than the threshold.",
    COMPUTE_BOUND "compute_bound" Info "The device computes for more than the threshold.",
    TRANSFER_BOUND "transfer_bound" Warning "The device is busy for more than the threshold, but over half of that is copying.",
    COMMUNICATION_BOUND "communication_bound" Warning "Communication that no compute hides takes more than the threshold.",
    SLOW_RANK "slow_rank" Warning "The other ranks keep waiting for one.",
    UNEVEN_DEVICES "uneven_devices" Info "One device was busy for less than half as long as another.",
    POOL_WAITS "pool_waits" Warning "Allocations had to wait for a memory pool.",

    // Advice
    CALL_OVERHEAD "call_overhead" Info "Dispatch and waiting take over half of a run.",
    LAYOUT_CHANGES "layout_changes" Warning "Transposes and reorders take a tenth or more of the operators' cost.",
    QUANTIZE_PAIRS "quantize_pairs" Warning "Quantising and dequantising inside the model take a tenth or more of the operators' cost.",
    CASTS "casts" Warning "Changes of element type take a tenth or more of the operators' cost.",
    IO_TRANSFER "io_transfer" Warning "Moving inputs and outputs takes a tenth or more of the operators' cost.",
    DRAM_SPILL "dram_spill" Warning "Results that don't fit in the device's local memory go to DRAM.",
    LOW_RATE "low_rate" Info "In every run, a layer is far slower than layers just like it, or than its peers for a reason that wmk can name.",
    DENORMAL_WEIGHTS "denormal_weights" Warning "A slow layer has weights so small that the CPU takes a slow path for them.",
    MEMORY_BOUND "memory_bound" Info "Operators that mostly move memory take a fifth or more of the operators' time.",
    TINY_OPERATORS "tiny_operators" Info "Many operators are so small that launching them is most of their cost.",
    FLOAT_IN_QUANTIZED_MODEL "float_in_quantized_model" Warning "A convolution or matrix product of a quantised model ran in floating point.",
    FP16_RAN_AS_FP32 "fp16_ran_as_fp32" Warning "A model in fp16 was computed in fp32.",

    // The model and its run
    PROVIDER_FAILED "provider_failed" Error "A provider, target or model gave no result. The others did.",
    REPEATED_OPTION "repeated_option" Warning "A provider option was given twice with different values.",
    UNPLACED_OPERATORS "unplaced_operators" Warning "Part of the cost couldn't be tied to nodes of the model.",
    UNKNOWN_SHAPES "unknown_shapes" Info "The model's inner shapes are unknown, so efficiency figures are missing.",
    KV_CACHE "kv_cache" Info "The model has a KV cache, and was measured at shapes that may be neither prefill nor decode.",
    SEPARATE_CACHE_BUFFERS "separate_cache_buffers" Warning "The model's config asks for a KV cache that is updated in place, and the provider copied it.",
    GROWING_CACHE "growing_cache" Warning "The decode step returns a longer KV cache than it takes, so what an NPU compiled can't take the next token.",
    CONFIG_APPLIED "config_applied" Info "The model's folder asks for a provider option, or leaves a stage on the CPU, and wmk followed that.",
    WORK_DEPENDS_ON_VALUES "work_depends_on_values" Warning "How much work the model does depends on its inputs' values, and those were generated.",
    POOR_VARIANT "poor_variant" Warning "The outputs of the model that `--precision` made are broken, even on the CPU.",
    ADAPTED_VARIANT "adapted_variant" Info "The model that `--precision` made has more bits in places than were asked for, or another opset.",
    SEEDED_CALIBRATION "seeded_calibration" Info "The model was quantised on generated inputs: good for speed and placement, not for accuracy.",

    // Accuracy
    OUTPUTS_DIFFER "outputs_differ" Warning "The outputs differ from the reference's by more than rounding.",
    OUTPUTS_UNPAIRED "outputs_unpaired" Warning "An output has no counterpart of the same shape, so it wasn't compared.",
    OUTPUTS_BLANK "outputs_blank" Warning "An output is empty or NaN on both sides, so comparing it shows nothing.",
    SCORED_ON_CALIBRATION "scored_on_calibration" Warning "Accuracy was measured on the only sample, which the model was calibrated on.",
    ACCURACY_LOSS "accuracy_loss" Warning "One node adds a fifth or more of its signal in noise, or makes the first NaN or infinity.",
    ACCURACY_FAILED "accuracy_failed" Warning "The outputs or inner tensors couldn't be compared.",
    SEEDED_INPUTS "seeded_inputs" Info "Accuracy was measured on generated inputs.",
    EXPOSURE_CHANGED_OUTPUTS "exposure_changed_outputs" Info "Exposing inner tensors changed the outputs, so the runtime fused differently.",
    INT8_SATURATION "int8_saturation" Info "This CPU has no VNNI, so an int8 model's products may saturate, and its accuracy may be better elsewhere.",
    EMULATED_ACCURACY "emulated_accuracy" Info "Accuracy comes from an emulator, whose agreement with a real chip hasn't been checked.",

    // Comparisons
    MOVED_DEVICE "moved_device" Warning "Nodes moved between the accelerator and the CPU.",
    PARTITIONS_CHANGED "partitions_changed" Warning "The number of partitions differs.",
    DIFFERENT_BATCH "different_batch" Warning "The sides ran different batch sizes, so their latencies are of different work.",
    PARTLY_EXPLAINED "partly_explained" Info "The operators' changes add up to much more or less than the headline change.",
    DOUBTFUL_ALIGNMENT "doubtful_alignment" Warning "Operators with the same name differ in type or shapes, as after an export renumbered its nodes.",
    POORLY_ALIGNED "poorly_aligned" Info "Much of a side's cost has no counterpart on the other.",
    NO_COMMON_FIGURE "no_common_figure" Warning "The sides have no latency, step time or operator cost in a common unit.",
    DRIFT_NOT_MEASURED "drift_not_measured" Info "The sides were measured at different times, so the interval allows for the machine's drift.",
    NOISY_ROUNDS "noisy_rounds" Info "The rounds were too noisy to settle the answer.",
    UNMARKED_RUNS "unmarked_runs" Info "Neither capture marks its runs, so whole captures are compared.",
    UNLIKE_LATENCIES "unlike_latencies" Warning "One latency holds the cost of profiling, and the other doesn't.",
    NO_OPERATORS "no_operators" Info "A side has no operators, so the change can't be traced to any.",
    SHARES_ONLY "shares_only" Warning "The sides count costs differently, so only shares are compared.",
    ESTIMATED "estimated" Warning "Some times are estimated from cycles.",
    UNPAIRED_PROFILE "unpaired_profile" Warning "A provider, target or rank is on one side only.",
    LOST_COMPONENT "lost_component" Warning "A model of the first side's pipeline has no result on the second.",
    PROFILING_FAILED "profiling_failed" Warning "The latencies were compared, but the operators couldn't be profiled.",
}
