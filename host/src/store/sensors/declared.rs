//! The sensors that manifests declare as files.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;
use wmk_analysis::report::EnergyScope;
use wmk_analysis::sustain::Channel;
use wmk_plugin_api::{Sensor, SensorDrmClient, SensorField};

use super::{Probe, Tree, channel, number, numbered, text};

/// That of the machine's device number `index`.
pub fn channel_of(sensor: &Sensor, index: usize) -> Channel {
    let usual = channel(numbered(&sensor.channel, index), sensor.quantity);
    Channel {
        covers: sensor.covers.clone(),
        scope: EnergyScope::Device,
        device: Some(sensor.device),
        interval_s: usual.interval_s.max(sensor.interval_ms.unwrap_or(0) as f64 / 1e3),
        ..usual
    }
}

/// The number that `bytes` start with.
pub fn decode(field: SensorField, bytes: &[u8]) -> Option<f64> {
    let value = bytes.get(..field.bytes.into())?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    Some((value & field.mask.unwrap_or(u64::MAX)) as f64)
}

/// With the folders that they are in.
pub fn of_files(tree: Tree, sensors: &[Sensor]) -> (Vec<Probe>, Vec<PathBuf>) {
    let mut probes: Vec<Probe> = Vec::new();
    let mut taken = Vec::new();
    for (sensor, file) in sensors.iter().filter_map(|sensor| Some((sensor, sensor.file.as_ref()?))) {
        let is_its_device = |folder: &PathBuf| {
            let holds =
                |(name, texts): (&String, &Vec<String>)| text(&folder.join(name)).is_some_and(|it| texts.contains(&it));
            file.when.iter().all(holds) && folder.join(&file.name).exists()
        };
        for (index, folder) in tree.matching(&file.folder).into_iter().filter(is_its_device).enumerate() {
            let channel = channel_of(sensor, index);
            if probes
                .iter()
                .any(|known| known.channel.name == channel.name && known.channel.quantity == channel.quantity)
            {
                continue;
            }
            let (field, scale) = (sensor.field, sensor.scale.unwrap_or(1.0));
            let read =
                move |path: &Path| Some(field.map_or_else(|| number(path), |field| binary(path, field))? * scale);
            probes.extend(tree.probe(channel, folder.join(&file.name), read));
            taken.push(folder);
        }
    }
    (probes, taken)
}

fn binary(path: &Path, field: SensorField) -> Option<f64> {
    let mut file = std::fs::File::open(path).ok()?;
    let mut bytes = vec![0; field.bytes.into()];
    file.seek(SeekFrom::Start(field.offset)).ok()?;
    file.read_exact(&mut bytes).ok()?;
    decode(field, &bytes)
}

/// ```text
/// drm-driver:         acme
/// drm-engine-npu:     14003870 ns
/// drm-total-memory:   67588 KiB
/// ```
pub fn of_drm_client(sensor: &Sensor, fdinfo: &Path) -> Option<Probe> {
    let SensorDrmClient { driver, key, .. } = sensor.drm_client.as_ref()?;
    let (driver, key) = (WildMatch::new(driver), WildMatch::new(key));
    let highest = move |path: &PathBuf| {
        let text = text(path)?;
        let lines = || text.lines().filter_map(|line| line.split_once(':'));
        lines().find(|(name, value)| *name == "drm-driver" && driver.matches(value.trim()))?;
        lines().filter(|(name, _)| key.matches(name)).filter_map(|(_, value)| with_unit(value)).reduce(f64::max)
    };
    let files: Vec<PathBuf> = Tree(fdinfo).matching("*").into_iter().filter(|it| highest(it).is_some()).collect();
    let scale = sensor.scale.unwrap_or(1.0);
    let read = move || Some(files.iter().filter_map(&highest).reduce(f64::max)? * scale);
    read().is_some().then(|| Probe { channel: channel_of(sensor, 0), read: Box::new(read) })
}

fn with_unit(value: &str) -> Option<f64> {
    let mut words = value.split_whitespace();
    let number: f64 = words.next()?.parse().ok()?;
    Some(match words.next() {
        Some("KiB") => number * 1024.0,
        Some("MiB") => number * 1024.0 * 1024.0,
        _ => number,
    })
}
