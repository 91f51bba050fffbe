//! Makes a wmk plugin of any of ONNX Runtime's providers, from a manifest alone. `example/` is a whole one.
//!
//! The manifest's first runtime is ONNX Runtime. A second one holds the provider's library. With no second one, the
//! provider is built into the first, under the manifest's provider name.
#![warn(missing_docs)]

mod attached;
pub mod capture;
mod library;
mod offers;
mod webgpu;

use std::marker::PhantomData;
use std::path::PathBuf;

pub use attached::Attached;
use wmk_input::samples;
use wmk_ort_session::Runtime;
pub use wmk_ort_session::{KnownOptions, Setup, Values};
use wmk_plugin_api::{
    Claim, Devices, DevicesFound, Error, Import, Imported, Manifest, Open, Opened, Plugin, Result, Runtimes, Session,
    Sink,
};

/// What a plugin adds to its provider.
pub trait Provider {
    /// The JSON of its [`Manifest`].
    const MANIFEST: &str;

    /// Adds default options, or lists those that the provider knows. The user's `--ep-options` override the defaults.
    fn setup(setup: Setup) -> Setup {
        setup
    }
}

/// The plugin of the provider `P`, for [`export_plugin!`](wmk_plugin_api::export_plugin).
pub struct ProviderPlugin<P>(PhantomData<P>);

impl<P> Default for ProviderPlugin<P> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<P: Provider> Plugin for ProviderPlugin<P> {
    const MANIFEST: &str = P::MANIFEST;
    const SAMPLES: &[(&str, &[u8])] = samples!["run/ort_profile.json", "run/ort_device.json"];
    const SAMPLE_ANSWERS: &str = include_str!("../samples/answers.json");

    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        Ok(capture::claim_runs(files, &manifest::<P>()?.name))
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        capture::import(request, sink)
    }

    fn devices(&self, request: &Devices) -> Result<DevicesFound> {
        let manifest = manifest::<P>()?;
        let declared = manifest.provider.as_ref().map_or(&[][..], |provider| &provider.devices);
        Ok(attach(&manifest, &request.runtimes)?.devices(declared))
    }

    fn open(&self, request: &Open) -> Result<(Box<dyn Session>, Opened)> {
        let manifest = manifest::<P>()?;
        attach(&manifest, &request.runtimes)?.open(request, &manifest.name, P::setup)
    }
}

fn manifest<P: Provider>() -> Result<Manifest> {
    serde_json::from_str(P::MANIFEST).map_err(|error| Error::failed(format!("the plugin's manifest is wrong: {error}")))
}

fn attach(manifest: &Manifest, runtimes: &Runtimes) -> Result<Attached> {
    let folder = |runtime: &wmk_plugin_api::Runtime| {
        runtimes.get(&runtime.name).ok_or_else(|| Error::unavailable(format!("{} is not installed", runtime.name)))
    };
    match (&manifest.runtimes[..], &manifest.provider) {
        ([runtime, library, ..], _) => Attached::from_library(Runtime::load(folder(runtime)?)?, folder(library)?),
        ([runtime], Some(provider)) => Attached::built_in(Runtime::load(folder(runtime)?)?, &provider.name),
        _ => Err(Error::failed("the plugin's manifest needs a `provider`, and ONNX Runtime under `runtimes`")),
    }
}
