//! Tests of the real binary, with the real plugins and runtimes. They are one program, since linking is slow.

mod advice;
mod browser;
mod chromium;
mod diff;
mod onnxruntime;
#[cfg(target_arch = "x86_64")]
mod analyze;
mod formats;
mod openvino;
mod perf;
#[cfg(target_arch = "x86_64")]
mod qnn;
mod runtimes;
mod ryzenai;
mod sdk;
mod source_nodes;
mod verdicts;
mod resilience;
mod sdk;
mod source_nodes;
mod verdicts;
