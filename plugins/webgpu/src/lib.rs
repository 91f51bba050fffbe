//! Live runs on any vendor's GPU, through the build of ONNX Runtime that has WebGPU's provider in it. Unlike the plugin
//! provider, that build gives the kernels' own times.

use wmk_ort_provider::{KnownOptions, Provider, ProviderPlugin, Setup, Values};

const CACHE_MODE: Values = Values::OneOf(&["disabled", "lazyRelease", "simple", "bucket"]);

const OPTIONS: KnownOptions = KnownOptions {
    owner: "WebGPU's provider",
    is_partial: true,
    keys: &[
        ("defaultBufferCacheMode", CACHE_MODE),
        ("enableGraphCapture", Values::NoEffect("a captured graph takes only tensors that are on the GPU already")),
        ("enableInt64", Values::SWITCH),
        ("forceCpuNodeNames", Values::Any),
        ("maxStorageBufferBindingSize", Values::Any),
        ("powerPreference", Values::OneOf(&["high-performance", "low-power"])),
        ("preferredLayout", Values::OneOf(&["NCHW", "NHWC"])),
        ("storageBufferCacheMode", CACHE_MODE),
        ("uniformBufferCacheMode", CACHE_MODE),
        ("validationMode", Values::OneOf(&["disabled", "wgpuOnly", "basic", "full"])),
    ],
};

/// The provider.
pub struct WebGpu;

impl Provider for WebGpu {
    const MANIFEST: &str = include_str!(concat!(env!("OUT_DIR"), "/plugin.json"));

    fn setup(setup: Setup) -> Setup {
        setup.knowing(OPTIONS)
    }
}

wmk_plugin_api::export_plugin!(ProviderPlugin<WebGpu>);
