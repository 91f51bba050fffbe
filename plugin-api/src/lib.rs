//! The contract between `wmk` and its plugins.
//!
//! A plugin is a `cdylib` that implements [`Plugin`] and calls [`export_plugin!`]. It recognises a vendor's files
//! ([`Plugin::probe`]) and turns them into a [`Profile`] and its events ([`Plugin::import`]). It may also run models
//! ([`Plugin::open`]); a live run only writes the vendor's files, which `wmk` then imports like any other capture.
//!
//! ```
//! use std::path::PathBuf;
//! use wmk_plugin_api::{Claim, Error, Import, Imported, Operator, Plugin, Profile, Result, Sample, Sink};
//!
//! #[derive(Default)]
//! struct Acme;
//!
//! impl Plugin for Acme {
//!     const MANIFEST: &str = r#"{"name": "acme", "version": "1.0.0", "protocol": "1.0.0",
//!         "capabilities": ["import"], "formats": [{"id": "log", "title": "Acme timing log"}]}"#;
//!
//!     fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
//!         let is_ours = |path: &&PathBuf| std::fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"acme\n"));
//!         Ok(files.iter().filter(is_ours).map(|path| Claim::new("log", vec![path.clone()])).collect())
//!     }
//!
//!     fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
//!         for path in &request.files {
//!             let text = std::fs::read_to_string(path).map_err(|error| Error::io(path, &error))?;
//!             let mut profile = Profile::new("log", vec![path.clone()]);
//!             for (name, time) in text.lines().filter_map(|line| line.split_once(' ')) {
//!                 let time_ns = time.parse().map_err(|_| Error::broken(format!("`{time}` is not a time")))?;
//!                 let operator = profile.add_operator(Operator::new(name, "Kernel"));
//!                 sink.sample(Sample::time(operator, time_ns));
//!             }
//!             sink.profile(profile);
//!         }
//!         Ok(Imported::default())
//!     }
//! }
//!
//! wmk_plugin_api::export_plugin!(Acme);
//!
//! # fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let log = folder.path().join("timing.log");
//! std::fs::write(&log, "acme\nconv 900\nrelu 40\n")?;
//! let captures = wmk_plugin_api::testing::analyze::<Acme>(&[log], folder.path())?;
//! assert_eq!(captures[0].operator_totals("conv").time_ns, Some(900));
//! # Ok(())
//! # }
//! ```
//!
//! Types are `#[non_exhaustive]`, so that the protocol can grow: start from `new` or `default`, then set fields.
#![warn(missing_docs)]

pub mod abi;
mod answer;
mod capture;
mod collector;
mod compile;
mod error;
mod events;
mod live;
mod manifest;
mod message;
mod plugin;
mod profile;
mod quantization;
mod sensor;
#[doc(hidden)]
pub mod serve;
mod setup;
mod sink;
#[doc(hidden)]
pub mod source;
pub mod testing;
mod validate;

pub use answer::{SampleAnswer, SamplesWritten, SelfCost};
pub use capture::{Capture, Events};
pub use collector::Collector;
pub use compile::*;
pub use error::{Error, ErrorKind, Result};
pub use events::*;
pub use live::*;
pub use manifest::*;
pub use message::*;
pub use plugin::{Plugin, Session};
pub use profile::*;
pub use quantization::*;
pub use sensor::*;
pub use setup::*;
pub use sink::{Sink, Transport};
pub use validate::{Rule, Violation, validate};
