//! What the GPU waits for, and the step that is given.

use super::*;

/// The cause and the step together.
fn explanation(sketch: &Sketch, code: &str) -> String {
    let found = sketch.read().profile.explanations.into_iter().find(|it| it.code == code).expect(code);
    format!("{} {}", found.cause, found.step)
}

#[track_caller]
fn assert_says(text: &str, wanted: &[&str], unwanted: &str) {
    assert!(wanted.iter().all(|it| text.contains(it)) && !text.contains(unwanted), "{text}");
}

/// A step whose only kernel comes after 9 ms of something else.
fn after(category: &'static str, name: &str) -> String {
    let mut sketch = Sketch::default();
    sketch.range("ProfilerStep#3", 0, 10_000).range("train_step", 1, 9990).add(category, name, 5, 9000, "");
    explanation(sketch.launched("gemm", 9010, 9020, 980), "host_bound")
}

#[test]
fn a_long_wait_is_laid_to_the_innermost_call() {
    let loader = |kind| after("user_annotation", &format!("enumerate(DataLoader)#_{kind}DataLoaderIter.__next__"));
    assert_says(
        &loader("SingleProcess"),
        &["100% goes to a DataLoader", "Set the DataLoader's `num_workers`"],
        "batch",
    );
    assert_says(&loader("MultiProcessing"), &["DataLoader's workers", "don't keep up"], "Set the");
    assert_says(&after("user_annotation", "tokenize"), &["own code in `tokenize`"], "train_step");
    assert_says(&after("cpu_op", "aten::sort"), &["aten::sort on the CPU"], "train_step");
    assert_says(&after("cuda_runtime", "cuModuleLoadData"), &["cuModuleLoadData", "first use"], "train_step");
    assert_says(&after("cuda_runtime", "cudaMalloc"), &["allocating"], "train_step");
    assert_says(&after("user_annotation", "compile_inner (dynamo_timed)"), &["compiling", "recompiles"], "batch");
}

#[test]
fn calls_that_wait_for_the_gpu_are_counted_by_the_step() {
    let mut sketch = Sketch::default();
    sketch.range("ProfilerStep#3", 0, 300).range("ProfilerStep#4", 300, 300);
    for at in (0..600).step_by(100) {
        sketch.launched("sum", at + 1, at + 5, 20).add("cpu_op", "aten::item", at + 10, 40, "");
        sketch.add("cpu_op", "aten::_local_scalar_dense", at + 11, 38, "").call("cudaStreamSynchronize", at + 12, 30);
    }
    assert_says(&explanation(&sketch, "host_bound"), &["3 calls of `.item()` a step", ".tolist()"], "larger batch");
}

#[test]
fn a_step_that_is_taken_already_is_not_given() {
    let launching = |call: &str, kernel: &str| {
        let mut sketch = Sketch::default();
        for at in (1..500).step_by(50) {
            sketch.call(call, at, 20).kernel(kernel, at, at + 25, 2);
        }
        explanation(&sketch, "host_bound")
    };
    assert_says(&launching("cudaLaunchKernel", "add"), &["launching", "torch.compile(model"], "already");
    assert_says(&launching("cuLaunchKernel", "triton_poi_fused_add_0"), &["is compiled", "reduce-overhead"], "Fuse");
    assert_says(&launching("cudaGraphLaunch", "add"), &["one graph already"], "reduce-overhead");
}

#[test]
fn pinning_is_advised_only_for_memory_that_is_pageable() {
    let copying = |memory: &str| {
        let mut sketch = Sketch::default();
        sketch.launched(&format!("Memcpy HtoD ({memory} -> Device)"), 1, 10, 900).launched("gemm", 5, 910, 50);
        explanation(&sketch, "transfer_bound")
    };
    assert_says(&copying("Pageable"), &["pin_memory=True", "non_blocking=True"], "Stream");
    assert_says(&copying("Pinned"), &["torch.cuda.Stream"], "pin_memory");
}

#[test]
fn a_convolutions_own_transposes_are_layout_changes() {
    let mut sketch = Sketch::default();
    sketch.launched("void cudnn::nchwToNhwcKernel<__half>(P)", 1, 10, 50);
    assert_eq!(sketch.read().profile.operators[0].role, Some(wmk_plugin_api::Role::Layout));
    assert!(explanation(&sketch, "layout_changes").contains("torch.channels_last"));
}
