//! Exported models seldom record inner shapes. One unoptimised run on the CPU reveals them all, and is cached.

use std::fs::File;

use wmk_plugin_api::{Capability, DeviceKind};

use super::index::Index;
use super::shapes::Observed;
use crate::cleanup::Scratch;
use crate::error::{Error, Result};
use crate::fetch;
use crate::import::{self, Importer};
use crate::measure::target::Target;
use crate::measure::{Bench, Purpose};
use crate::plugins::Plugins;
use crate::report::{Operator, Profile};

pub fn observe(index: &Index, bench: &Bench, plugins: &Plugins) -> Result<Observed> {
    let _span = tracing::info_span!("inner shapes").entered();
    let path = bench.home.cache().join("shapes").join(cache_key(bench)?);
    if let Some(known) = std::fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
        return Ok(known);
    }
    let profile = run_once(bench, plugins)?;
    let observed = Observed::of(index, &profile.operators, |operator| has_steady_shapes(&profile, operator));
    fetch::remember(&path, &serde_json::to_vec(&observed).unwrap_or_default());
    Ok(observed)
}

/// Shapes can depend on the inputs' values too, as after a NonZero or in a Loop.
fn cache_key(bench: &Bench) -> Result<String> {
    let mut text = format!("{} {}", env!("CARGO_PKG_VERSION"), bench.model.sha256);
    for tensor in &bench.inputs.tensors {
        let digest =
            File::open(&tensor.path).and_then(fetch::sha256).map_err(|e| Error::unreadable(&tensor.path, e))?;
        text += &format!(" {:?} {digest}", tensor.shape);
    }
    Ok(fetch::key(text))
}

fn run_once(bench: &Bench, plugins: &Plugins) -> Result<Profile> {
    let plugin = plugins.usable.iter().find(|plugin| plugin.manifest.can(Capability::Unoptimized));
    let plugin = plugin.ok_or_else(|| Error::unavailable("the CPU provider's plugin is not installed"))?;
    let target = Target { plugin, device: DeviceKind::Cpu, label: "inner shapes".into(), options: Default::default() };
    let raw = Scratch::new()?;
    let purpose = Purpose { raw_dir: Some(raw.path().to_owned()), unoptimized: true, ..Purpose::default() };
    bench.pass(&target, bench.plan(Some(0), Some(1), true), purpose)?;
    Importer::new(plugins, import::Options { timeout: bench.timeout, ..Default::default() })?
        .read_run(plugin, raw.path())
}

/// A row has the shapes of its costliest calls. They are those of all its calls if the table by shape counts as many.
fn has_steady_shapes(profile: &Profile, operator: &Operator) -> bool {
    let is_alike = |op_type: &String, inputs: &Vec<_>| *op_type == operator.op_type && *inputs == operator.inputs;
    let in_rows = || profile.operators.iter().filter(|row| is_alike(&row.op_type, &row.inputs)).map(|row| row.calls);
    let in_table = || profile.shapes.iter().filter(|row| is_alike(&row.op_type, &row.inputs)).map(|row| row.calls);
    operator.calls == 1 || in_rows().sum::<u64>() == in_table().sum::<u64>()
}
