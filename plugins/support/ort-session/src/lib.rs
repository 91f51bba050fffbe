//! An ONNX Runtime session for the plugins that run models through it.
//!
//! [`Runtime`] is the loaded library, a [`Setup`] chooses the provider, and [`OrtSession`] answers the host's `run`
//! and `finish`. When the host asks for a profile, ONNX Runtime's own is left in the raw folder as [`PROFILE_FILE`].
//!
//! ```no_run
//! use wmk_ort_session::{OrtSession, Runtime, Setup, find_library};
//! use wmk_plugin_api::{Device, DeviceKind, Error, Open, Opened, Result, Session};
//!
//! const PROVIDER: &str = "AcmeExecutionProvider";
//!
//! fn open(request: &Open) -> Result<(Box<dyn Session>, Opened)> {
//!     let runtime = Runtime::load(&request.runtimes["onnxruntime"])?;
//!     let library = find_library(&request.runtimes["acme"], "onnxruntime_providers_acme")
//!         .ok_or_else(|| Error::unavailable("Acme's provider is not installed"))?;
//!     runtime.register(PROVIDER, &library)?;
//!
//!     // These are defaults: the user's `--ep-options` override them.
//!     let setup = Setup::registered(PROVIDER, DeviceKind::Npu).option("performance_mode", "burst");
//!     // This fails if the provider takes no node. It fills in times, versions, options and placement.
//!     let (session, mut opened) = OrtSession::open(runtime, request, setup)?;
//!     opened.device = Device::new(DeviceKind::Npu, None);
//!     Ok((Box::new(session), opened))
//! }
//! ```
#![warn(missing_docs)]

#[allow(unsafe_code)]
mod bindings;
mod compile;
mod external_data;
mod known_options;
#[allow(unsafe_code)]
mod library;
mod message;
mod model_file;
#[allow(unsafe_code)]
mod on_device;
mod options;
mod output_files;
mod placement;
mod runtime;
mod session;
mod setup;
#[allow(unsafe_code)]
mod tensors;
mod trial;
#[allow(unsafe_code)]
mod value;

pub use compile::CompiledModel;
pub use known_options::{KnownOptions, UNKNOWN_OPTION, Values};
pub use library::{check_loads, find_library, set_variable};
pub use placement::{AssignedNode, Partition};
pub use runtime::{ProviderDevice, Runtime};
pub use session::{OrtSession, PROFILE_FILE};
pub use setup::{CPU_PROVIDER, Setup};
