//! This machine's sensors: the operating system's own, and those that manifests declare.

mod declared;
mod library;
mod linux;
#[cfg(test)]
mod tests;
#[cfg(any(windows, test))]
mod windows;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;
use wmk_analysis::sustain::Channel;
use wmk_plugin_api::{DeviceKind, Sensor, SensorQuantity};

use super::hardware;

/// Gives a reading in the unit of its channel's quantity, or none if it can't be had just now.
type Reader = Box<dyn FnMut() -> Option<f64> + Send>;

pub struct Probe {
    pub channel: Channel,
    pub read: Reader,
}

pub struct Found {
    pub probes: Vec<Probe>,
    /// They are files under `WMK_DEVICE_TREE`.
    pub stand_in: bool,
}

/// Call it once the model is open, since a driver lists only the processes that use it. `device` is what runs it.
pub fn find(declared: &[Sensor], device: DeviceKind) -> Found {
    let tree = hardware::stand_in_tree();
    let mut probes = match &tree {
        Some(root) => in_tree(root, declared),
        #[cfg(windows)]
        None => windows::probes(crate::system::counters::open, std::process::id()),
        #[cfg(not(windows))]
        None => in_tree(Path::new("/sys"), declared),
    };
    if tree.is_none() {
        probes.extend(declared.iter().filter_map(|it| declared::of_drm_client(it, Path::new("/proc/self/fdinfo"))));
        // Asking a sleeping GPU wakes it, which would spoil the figures of a run elsewhere.
        probes.extend(declared.iter().filter(|it| it.device == device).flat_map(library::probes));
    }
    number_repeats(&mut probes);
    Found { probes, stand_in: tree.is_some() }
}

fn in_tree(root: &Path, declared: &[Sensor]) -> Vec<Probe> {
    let tree = Tree(root);
    let (of_vendors, their_folders) = declared::of_files(tree, declared);
    linux::probes(tree, &their_folders).into_iter().chain(of_vendors).collect()
}

fn number_repeats(probes: &mut [Probe]) {
    let mut seen = HashMap::new();
    for Probe { channel, .. } in probes {
        let quantity = if channel.is_of_energy() { SensorQuantity::Energy } else { channel.quantity };
        let count: &mut usize = seen.entry((channel.name.clone(), quantity)).or_default();
        channel.name = numbered(&channel.name, *count);
        *count += 1;
    }
}

/// The first of a name keeps it, and the second is `name#2`.
fn numbered(name: &str, index: usize) -> String {
    if index == 0 { name.to_owned() } else { format!("{name}#{}", index + 1) }
}

fn channel(name: impl Into<String>, quantity: SensorQuantity) -> Channel {
    let interval_s = match quantity {
        SensorQuantity::Energy | SensorQuantity::Power => 0.1,
        SensorQuantity::Clock | SensorQuantity::BusyShare => 0.25,
        _ => 0.5,
    };
    Channel { name: name.into(), quantity, interval_s, ..Channel::default() }
}

/// A folder shaped like `/sys`.
#[derive(Clone, Copy)]
struct Tree<'a>(&'a Path);

impl Tree<'_> {
    /// The paths that match a pattern with `/` between its parts, in order.
    fn matching(self, pattern: &str) -> Vec<PathBuf> {
        pattern.split('/').fold(vec![self.0.to_owned()], |folders, part| {
            let part = WildMatch::new(part);
            let entries = folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
            let found = entries.filter(|entry| part.matches(&entry.file_name().to_string_lossy()));
            let mut paths: Vec<PathBuf> = found.map(|entry| entry.path()).collect();
            paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
            paths
        })
    }

    /// A probe that reads `path` with `read`. None if there is no such file.
    fn probe(
        self,
        mut channel: Channel,
        path: PathBuf,
        read: impl Fn(&Path) -> Option<f64> + Send + 'static,
    ) -> Option<Probe> {
        match std::fs::File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(error) => channel.problem = Some(self.why_unreadable(&path, &error)),
            Ok(_) => {}
        }
        Some(Probe { channel, read: Box::new(move || read(&path)) })
    }

    /// As [`probe`](Self::probe), for a file of decimal text.
    fn scaled(self, channel: Channel, path: PathBuf, scale: f64) -> Option<Probe> {
        self.probe(channel, path, move |path| Some(number(path)? * scale))
    }

    fn why_unreadable(self, path: &Path, error: &io::Error) -> String {
        let shown = format!("/sys/{}", path.strip_prefix(self.0).unwrap_or(path).display());
        match error.kind() {
            io::ErrorKind::PermissionDenied => {
                format!("it needs the right to read {shown}, which root has, and can give with `chmod a+r`")
            }
            _ => format!("{shown} can't be opened: {error}"),
        }
    }
}

fn text(path: &Path) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim_start_matches('\u{feff}').trim().to_owned())
}

fn number(path: &Path) -> Option<f64> {
    text(path)?.parse().ok()
}
