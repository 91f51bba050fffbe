//! The checks, in groups that each build on the one before.

mod answers;
mod captures;
mod damage;
mod identity;
mod runtime;
mod sensors;
mod tolerance;

use std::io;

use wmk_plugin_api::{Capability, Manifest};

use crate::Options;
use crate::bench::Bench;
use crate::check::Check;

/// Returns the plugin's manifest, if it got as far as giving one.
pub fn run(bench: &mut Bench, options: &Options) -> io::Result<Option<Manifest>> {
    let manifest = identity::check(bench, options);
    if let Some(manifest) = &manifest {
        sensors::check(bench, manifest);
        let mut claims = Vec::new();
        if manifest.can(Capability::Import) {
            claims = captures::check(bench, manifest, &options.captures)?;
            damage::check(bench, &claims)?;
        }
        tolerance::check(bench, manifest, claims.first());
        runtime::check(bench, manifest, options)?;
    }
    // Nothing else fails for a plugin that declares nothing.
    if !bench.has_result(Check::Profile) {
        bench.record::<()>(Check::Profile, Err("no profile came from any capture".to_owned()));
    }
    Ok(manifest)
}
