//! Which adapter WebGPU runs on.
//!
//! Where no GPU's driver suits it, the provider takes a software one without a word, and nothing says which it took. So
//! it is shown only the drivers of the kind that was asked for.

#[cfg(windows)]
mod on_direct3d;
#[cfg(not(windows))]
mod on_vulkan;
#[cfg(not(windows))]
#[allow(unsafe_code)]
mod vulkan;

use std::sync::LazyLock;

use wmk_ort_session::set_variable;
use wmk_plugin_api::Opened;

#[cfg(windows)]
pub use self::on_direct3d::{adapter, choose};
#[cfg(not(windows))]
pub use self::on_vulkan::{adapter, choose};

pub const PROVIDER: &str = "WebGpuExecutionProvider";
/// The name was shortened in 1.27.
pub const MEMORY: &[&str] = &["WebGPU_Buf", "WebGPU_Buffer"];
const ALLOW_SOFTWARE: &str = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER";

/// As it was before [`list_software`].
static USER_ALLOWS_SOFTWARE: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os(ALLOW_SOFTWARE).is_some_and(|it| it == "1"));

pub fn user_allows_software() -> bool {
    *USER_ALLOWS_SOFTWARE
}

/// The plugin provider lists no device otherwise, on a machine or in a container that shows no GPU.
pub fn list_software() {
    LazyLock::force(&USER_ALLOWS_SOFTWARE);
    set_variable(ALLOW_SOFTWARE, "1");
}

/// WebGPU takes a few operators on int64 only when it is told to.
pub fn add_steps(opened: &mut Opened) {
    const STEP: &str = "If its tensors are int64 and their values fit 32 bits, the provider option `enableInt64=1` \
        puts it on the GPU. Set it in your application too.";
    if opened.options.contains_key("enableInt64") {
        return;
    }
    let fallbacks = opened.placement.iter_mut().flat_map(|placement| &mut placement.fallbacks);
    for fallback in fallbacks.filter(|it| matches!(&*it.op_type, "Cast" | "Unsqueeze" | "Expand" | "Range")) {
        fallback.step = Some(STEP.to_owned());
    }
}
