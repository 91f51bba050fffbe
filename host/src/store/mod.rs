//! What is on this machine, and fetching what isn't: plugins, runtimes, models, caches, reports and hardware.
//! Nothing here starts a worker.

pub mod artifacts;
pub mod cache;
pub mod derived;
pub mod fetch;
pub mod hardware;
pub mod home;
pub mod model;
pub mod named;
pub mod plugins;
pub mod python;
pub mod releases;
pub mod reports;
pub mod run_note;
pub mod runtime;
pub mod saved;
pub mod sensors;
