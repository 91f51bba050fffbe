//! Tests of the real binary, with the real plugins and runtimes. They are one program, since linking is slow.

mod accuracy;
mod advice;
mod analyze;
#[cfg(target_arch = "x86_64")]
mod as_shipped;
mod browser;
mod cache;
#[cfg(target_arch = "x86_64")]
mod causes;
#[cfg(target_arch = "x86_64")]
mod check;
mod chromium;
mod compatibility;
mod diff;
mod exports;
mod faults;
#[cfg(target_arch = "x86_64")]
mod fix;
mod formats;
mod forms;
mod goals;
mod housekeeping;
mod judge;
mod limits;
mod llm;
mod llm_layouts;
mod memory;
mod models;
mod onnxruntime;
mod openvino;
mod perf;
mod precision;
#[cfg(target_arch = "x86_64")]
mod qnn;
#[cfg(target_os = "linux")]
mod remote;
mod resilience;
mod rewrites;
mod runtimes;
mod ryzenai;
mod samples;
mod sdk;
mod source_nodes;
#[cfg(target_arch = "x86_64")]
mod steps;
mod sustained;
mod sweep;
mod verdicts;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod webgpu;
