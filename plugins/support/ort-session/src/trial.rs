//! The least model that needs a provider: one number in, and one out.

use ort::session::Session;
use ort::session::builder::SessionBuilder;
use wmk_onnx::{Builder, ElementType, dims};
use wmk_plugin_api::{Error, Result};

use crate::compile::append_provider;
use crate::message::cause;
use crate::{Runtime, Setup};

impl Runtime {
    /// Fails with the reason if the provider of `setup` can't start, as when its device's driver doesn't suit it.
    pub fn check_starts(&self, setup: &Setup) -> Result<()> {
        session(self, setup).map(drop)
    }
}

pub(crate) fn session(runtime: &Runtime, setup: &Setup) -> Result<Session> {
    let failed = |error: ort::Error| Error::unavailable(format!("{} cannot start: {}", setup.provider, cause(&error)));
    let mut net = Builder::new("trial");
    let input = net.input("x", ElementType::F32, dims![1]);
    let output = net.node("Neg", "negate", &[&input]);
    net.output(&output, ElementType::F32, dims![1]);
    let builder = SessionBuilder::new(&runtime.environment).map_err(failed)?;
    let builder = builder.with_intra_threads(1).map_err(|error| failed(error.into()))?;
    append_provider(runtime, builder, setup)?.commit_from_memory(&net.to_bytes()).map_err(failed)
}
