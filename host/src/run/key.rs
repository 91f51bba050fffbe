//! What a compiled model depends on, and what the results of running it do.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{ElementType, OtherProvider};

use super::{Environment, Place, Variant};
use crate::store::cache::{Entry, Key, Kind};
use crate::store::runtime;

/// The code that answers for a place.
#[derive(Serialize)]
struct PlaceKey<'a> {
    name: &'a str,
    options: &'a BTreeMap<String, String>,
    /// The digest of each option that names a file.
    option_files: Vec<String>,
    /// Changes whenever the library of another provider does.
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<String>,
    wmk: &'static str,
    /// With its runtimes.
    plugin: String,
    hardware: &'a [String],
}

#[derive(Serialize)]
struct CompileKey<'a> {
    model: &'a str,
    inputs: Vec<(&'a str, ElementType, &'a [u64])>,
    shared_buffers: &'a BTreeMap<String, String>,
    place: PlaceKey<'a>,
}

#[derive(Serialize)]
struct RunKey<'a> {
    model: &'a str,
    /// A copy with named nodes has the identity of its original.
    has_ambiguous_nodes: bool,
    inputs: String,
    shared_buffers: &'a BTreeMap<String, String>,
    place: PlaceKey<'a>,
}

impl<'a> PlaceKey<'a> {
    fn of(place: &'a Place, environment: &Environment) -> Result<Self> {
        let digest = |path: &Path| environment.cache.digest(path).map_err(|error| Error::unreadable(path, error));
        let files = place.options.values().map(Path::new).filter(|path| path.is_file());
        let library = match place.other.as_ref().map(|other| &other.provider) {
            Some(OtherProvider::Library(path)) if path.is_file() => Some(digest(path)?),
            Some(OtherProvider::Library(folder)) => Some(runtime::fingerprint(folder, &environment.home)),
            _ => None,
        };
        Ok(Self {
            library,
            name: &place.label,
            options: &place.options,
            option_files: files.map(digest).collect::<Result<_>>()?,
            wmk: env!("CARGO_PKG_VERSION"),
            plugin: place.machine.fingerprint(place.plugin, environment.limits)?,
            // A chip that is named needs none of the machine's devices.
            hardware: if place.chip.is_some() { &[] } else { &place.machine.facts().hardware },
        })
    }
}

/// The entry for what a variant's place compiles. None if the cache is off, or can't be written.
pub fn cache_entry<'a>(environment: &'a Environment, variant: &Variant) -> Result<Option<Entry<'a>>> {
    let Variant { workload, place, .. } = variant;
    if !environment.cache.keeps_answers {
        return Ok(None);
    }
    let place_key = PlaceKey::of(place, environment)?;
    let open = || {
        let key = CompileKey {
            model: workload.model.identity(&environment.cache)?,
            inputs: workload.inputs.tensors.iter().map(|it| (&*it.name, it.element_type, &*it.shape)).collect(),
            shared_buffers: &workload.shared_buffers,
            place: place_key,
        };
        environment.cache.open(Key::new(Kind::Compiled, &workload.model.name, &key).made_for(&place.label))
    };
    Ok(open().inspect_err(|error| tracing::info!("{error}")).ok())
}

/// For an answer that follows from running each of `variants` on the inputs that it is timed on.
pub fn key_of_run(environment: &Environment, kind: Kind, variants: &[&Variant]) -> Result<Key> {
    let mut runs = Vec::new();
    for Variant { workload, place, .. } in variants {
        runs.push(RunKey {
            model: workload.model.identity(&environment.cache)?,
            has_ambiguous_nodes: workload.model.onnx.has_ambiguous_nodes(),
            inputs: workload.inputs.identity()?,
            shared_buffers: &workload.shared_buffers,
            place: PlaceKey::of(place, environment)?,
        });
    }
    let model = variants.last().map_or("", |variant| &variant.workload.model.name);
    Ok(Key::new(kind, model, &runs))
}
