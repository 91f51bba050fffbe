//! Labels that tell profiles apart by what differs between them.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use wmk_analysis::report::{Profile, Report};

/// For each saved report, a few words that no other has: its model, else its dimensions, options, tags or file.
pub fn what_differs(reports: &[(Report, PathBuf)]) -> Vec<String> {
    let facts: Vec<_> = reports.iter().map(|(report, _)| facts_of(report)).collect();
    let differing = |own: &Vec<String>| {
        let is_shared = |fact: &&String| facts.iter().all(|other| other.contains(fact));
        own.iter().filter(|fact| !is_shared(fact)).take(3).cloned().collect::<Vec<_>>().join(", ")
    };
    let tails = |length: usize| {
        let tail = |path: &PathBuf| path.iter().skip(path.iter().count().saturating_sub(length)).collect::<PathBuf>();
        reports.iter().map(|(_, path)| tail(path).display().to_string()).collect::<Vec<_>>()
    };
    let are_distinct = |names: &Vec<String>| names.iter().collect::<BTreeSet<_>>().len() == names.len();
    [facts.iter().map(differing).collect()]
        .into_iter()
        .chain((1..8).map(tails))
        .find(are_distinct)
        .unwrap_or_else(|| tails(1))
}

fn facts_of(report: &Report) -> Vec<String> {
    let dims = report.model.iter().flat_map(|model| &model.dims).map(|(name, size)| format!("{name}={size}"));
    let options = report.profiles.iter().flat_map(|profile| &profile.live).flat_map(|live| &live.options);
    let settings: BTreeSet<_> = options.chain(&report.tags).map(|(key, value)| format!("{key}={value}")).collect();
    report.model.iter().map(|model| model.name.clone()).chain(dims).chain(settings).collect()
}

/// Tells equal labels apart by their folders, and failing that by a number.
pub fn make_unique(profiles: &mut [Profile]) {
    let mut by_label: HashMap<String, Vec<&mut Profile>> = HashMap::new();
    for profile in profiles {
        by_label.entry(profile.label.clone()).or_default().push(profile);
    }
    for (label, twins) in by_label.into_iter().filter(|(_, twins)| twins.len() > 1) {
        let file_of = |profile: &Profile| profile.source.as_ref().and_then(|source| source.files.first().cloned());
        let files: Vec<PathBuf> = twins.iter().map(|profile| file_of(profile).unwrap_or_default()).collect();
        let distinct = (0..8).find_map(|up| {
            let names: Option<Vec<_>> = files.iter().map(|file| file.iter().rev().nth(up)).collect();
            names.filter(|names| names.iter().collect::<std::collections::HashSet<_>>().len() == names.len())
        });
        for (index, profile) in twins.into_iter().enumerate() {
            profile.label = match &distinct {
                Some(names) => format!("{label} ({})", names[index].to_string_lossy()),
                None => format!("{label} #{}", index + 1),
            };
        }
    }
}
