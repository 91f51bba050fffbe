//! Asks the plugins which files they read, and settles rival claims.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{Capability, Claim, Probe, Probed, Request};

use super::files::Files;
use crate::store::plugins::{Plugin, Plugins, catalogue};
use crate::system::threads;
use crate::worker::{self, Launch};

/// Probing reads only the beginnings of files, so a plugin that takes longer than this and a share a file has hung.
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);
const PROBE_TIMEOUT_A_FILE: Duration = Duration::from_millis(100);

pub struct Claims<'a> {
    pub by_plugin: Vec<(&'a Plugin, Vec<Claim>)>,
    pub unclaimed: Vec<PathBuf>,
    /// Plugins that could not be asked.
    pub faults: Vec<Error>,
}

/// A `forced` plugin is the only one asked. If it claims nothing, it gets every file all the same.
pub fn settle<'a>(
    plugins: &'a Plugins,
    forced: Option<&'a Plugin>,
    files: &Files,
    timeout: Duration,
) -> Result<Claims<'a>> {
    let _span = tracing::info_span!("probe").entered();
    let mut probe = Probe::default();
    probe.files = files.all.iter().cloned().collect();
    let timeout = timeout.min(PROBE_TIMEOUT + PROBE_TIMEOUT_A_FILE * probe.files.len() as u32);
    let readers = plugins.usable.iter().filter(|plugin| plugin.manifest.can(Capability::Import));
    let asked: Vec<&Plugin> = match forced {
        _ if probe.files.is_empty() => Vec::new(),
        Some(plugin) => vec![plugin],
        None => readers.collect(),
    };
    let answers = ask_all(&asked, &Request::Probe(probe.clone()), timeout);

    let (mut offers, mut faults) = (Vec::new(), Vec::new());
    for (index, answer) in answers.into_iter().enumerate() {
        match answer {
            Ok(probed) => offers.extend(probed.claims.into_iter().map(|claim| (index, claim))),
            Err(error) if forced.is_some() => return Err(error),
            Err(error) => faults.push(error),
        }
    }
    if forced.is_some() && offers.is_empty() && !asked.is_empty() {
        offers.push((0, Claim::new("", probe.files.clone())));
    }
    let mut unclaimed = files.all.clone();
    let mut by_plugin: Vec<_> = asked.into_iter().map(|plugin| (plugin, Vec::new())).collect();
    for (index, claim) in winners(offers, &mut unclaimed) {
        by_plugin[index].1.push(claim);
    }
    by_plugin.retain(|(_, claims)| !claims.is_empty());
    Ok(Claims { by_plugin, unclaimed: unclaimed.into_iter().collect(), faults })
}

/// Starting a worker takes longer than a probe, so wmk's own plugins share one. A partner's never does. If the shared
/// worker fails, each is asked alone, which shows whose fault it was.
fn ask_all(plugins: &[&Plugin], request: &Request, timeout: Duration) -> Vec<Result<Probed>> {
    let is_ours = |plugin: &&&Plugin| catalogue::all().iter().any(|known| known.name == plugin.manifest.name);
    let ours: Vec<_> = plugins.iter().filter(is_ours).collect();
    let mut shared = BTreeMap::new();
    if let [first, others @ ..] = &ours[..] {
        let others = others.iter().map(|plugin| plugin.library.clone()).collect();
        let answers = worker::call_each::<Probed>(&Launch::of(first), others, request.clone(), timeout);
        shared.extend(ours.iter().map(|plugin| &plugin.manifest.name).zip(answers.unwrap_or_default()));
    }
    let span = tracing::Span::current();
    threads::map(plugins, |plugin| match shared.get(&plugin.manifest.name) {
        Some(answer) => Ok(answer.clone()),
        None => span.in_scope(|| worker::call(&Launch::of(plugin), request.clone(), timeout)).map_err(|error| {
            error.during(format!("the `{}` plugin could not look at the files", plugin.manifest.name))
        }),
    })
}

/// The most specific claims that share no file, in order of their first file. Their files leave `free`.
fn winners(mut offers: Vec<(usize, Claim)>, free: &mut BTreeSet<PathBuf>) -> Vec<(usize, Claim)> {
    offers.sort_by_key(|(_, claim)| Reverse((claim.priority, claim.files.len())));
    offers.retain(|(_, claim)| {
        let stands = !claim.files.is_empty() && claim.files.iter().all(|file| free.contains(file));
        if stands {
            claim.files.iter().for_each(|file| _ = free.remove(file));
        }
        stands
    });
    offers.sort_by(|(_, a), (_, b)| a.files.cmp(&b.files));
    offers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_claim_takes_a_shared_file() {
        let claim = |priority, files: &[&str]| {
            let mut claim = Claim::new("", files.iter().map(PathBuf::from).collect());
            claim.priority = priority;
            claim
        };
        let offers = vec![
            (0, claim(Claim::GENERIC, &["a.json"])),
            (0, claim(Claim::GENERIC, &["b.json"])),
            (1, claim(Claim::VENDOR, &["a.csv", "a.json"])),
            (2, claim(Claim::VENDOR, &["never offered"])),
        ];
        let mut free = ["a.csv", "a.json", "b.json", "notes.txt"].map(PathBuf::from).into();
        let won = winners(offers, &mut free);
        assert_eq!(won, [(1, claim(Claim::VENDOR, &["a.csv", "a.json"])), (0, claim(Claim::GENERIC, &["b.json"]))]);
        assert_eq!(free, [PathBuf::from("notes.txt")].into());
    }
}
