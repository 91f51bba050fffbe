//! Whether the library is a plugin, and is the one that it says it is.

use std::collections::BTreeSet;
use std::path::Path;

use wmk_plugin_api::{Capability, Manifest, PROTOCOL, Request, platform};

use super::captures::difference;
use crate::bench::{Bench, Verdict, encode, require};
use crate::check::Check;
use crate::{Layout, Options, Transcript};

pub fn check(bench: &mut Bench, options: &Options) -> Option<Manifest> {
    let loaded = bench.load().and_then(|transcript| match transcript {
        Transcript::Loaded { layout, .. } => Ok(layout),
        Transcript::Refused(reason) => Err(reason),
    });
    match bench.record(Check::Abi, loaded)? {
        Layout::Absent => bench.skip_one(Check::Layout, "the library exports no layout, as is usual in C"),
        Layout::Matches => bench.record(Check::Layout, Ok(()))?,
        Layout::Differs(how) => bench.record(Check::Layout, Err(how))?,
    }
    let greeting = handshake(bench);
    let manifest = bench.record(Check::Handshake, greeting)?;
    match &options.manifest {
        Some(path) => drop(bench.record(Check::Manifest, compare(path, &manifest))),
        None => bench.skip_one(Check::Manifest, "the library has no plugin.json with it"),
    }
    bench.record(Check::Declarations, declarations(&manifest, &options.library));
    Some(manifest)
}

fn handshake(bench: &mut Bench) -> Verdict<Manifest> {
    let manifest: Manifest = bench.call(encode(Request::Describe), &[])?.reply()?;
    require(manifest.is_compatible(), || {
        format!("the plugin speaks protocol {}, and this wmk speaks {PROTOCOL}", manifest.protocol)
    })?;
    Ok(manifest)
}

fn compare(path: &Path, described: &Manifest) -> Verdict {
    let unreadable = |error: &dyn std::error::Error| format!("cannot read {}: {error}", path.display());
    let json = std::fs::read(path).map_err(|error| unreadable(&error))?;
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
    let mut filed: Manifest = serde_json::from_slice(json).map_err(|error| unreadable(&error))?;
    // Packaging adds the platform to the file alone.
    if let Some(stated) = std::mem::replace(&mut filed.platform, described.platform.clone()) {
        require(stated == platform(), || format!("plugin.json is for {stated}, and this is {}", platform()))?;
    }
    difference(&filed, described).map_or(Ok(()), |place| Err(format!("in plugin.json and in `describe`, {place}")))
}

fn declarations(manifest: &Manifest, library: &Path) -> Verdict {
    let name = &manifest.name;
    let is_plain = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_');
    require(!name.is_empty() && name.chars().all(is_plain), || {
        format!("the name `{name}` is not lower-case letters, digits, `-` and `_`")
    })?;
    let stem = library.file_stem().unwrap_or_default().to_string_lossy();
    let expected = format!("wmk_plugin_{}", name.replace('-', "_"));
    require(stem.strip_prefix("lib").unwrap_or(&stem) == expected, || {
        format!("the library of `{name}` must be called {expected}, and is {stem}")
    })?;

    require(manifest.can(Capability::Import), || "`import` is not declared; live runs need it too".to_owned())?;
    require(!manifest.formats.is_empty(), || "`formats` is empty".to_owned())?;
    let mut ids = BTreeSet::new();
    for format in &manifest.formats {
        let id = &format.id;
        require(!id.is_empty() && ids.insert(id), || format!("the format id `{id}` is empty or used twice"))?;
    }
    let provider = manifest.provider.as_ref().filter(|ep| !ep.name.is_empty() && !ep.devices.is_empty());
    require(provider.is_some() == manifest.can(Capability::Live), || {
        "`live` and a `provider` with a name and devices must be declared together".to_owned()
    })?;
    require(manifest.targets.is_empty() != manifest.can(Capability::Compile), || {
        "`compile` and `targets` must be declared together".to_owned()
    })?;
    require(manifest.model_formats.is_empty() != manifest.can(Capability::Inspect), || {
        "`inspect` and `model_formats` must be declared together".to_owned()
    })?;
    for capability in
        [Capability::CompileCache, Capability::RunTensors, Capability::SharedBuffers, Capability::VaryingShapes]
    {
        require(!manifest.can(capability) || manifest.can(Capability::Live), || {
            format!("{} is declared without `live`", serde_json::json!(capability))
        })?;
    }
    for wheel in manifest.runtimes.iter().flat_map(|runtime| runtime.wheels.values()) {
        let is_digest = wheel.sha256.len() == 64 && wheel.sha256.bytes().all(|digit| digit.is_ascii_hexdigit());
        require(is_digest && wheel.size > 0 && wheel.file.ends_with(".whl"), || {
            format!("the pin of `{}` needs a wheel's file name, its SHA-256 and its size", wheel.file)
        })?;
    }
    Ok(())
}
