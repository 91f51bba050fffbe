//! Whether a host can read the sensors that the manifest declares.

use wmk_plugin_api::{Capability, Manifest};

use crate::bench::{Bench, Verdict, require};
use crate::check::Check;

pub fn check(bench: &mut Bench, manifest: &Manifest) {
    match manifest.can(Capability::Sensors) || !manifest.sensors.is_empty() {
        true => drop(bench.record(Check::Sensors, declarations(manifest))),
        false => bench.skip_one(Check::Sensors, "the plugin doesn't declare `sensors`"),
    }
}

fn declarations(manifest: &Manifest) -> Verdict {
    require(manifest.can(Capability::Sensors) && !manifest.sensors.is_empty(), || {
        "the capability `sensors` and a list of `sensors` must be declared together".to_owned()
    })?;
    let defect = manifest.sensors.iter().find_map(|sensor| Some((&sensor.channel, sensor.defect()?)));
    defect.map_or(Ok(()), |(channel, defect)| Err(format!("the sensor `{channel}` can't be read: {defect}")))
}
