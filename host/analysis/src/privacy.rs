//! Keeps the user's home folder out of everything that wmk writes, since reports and pages get passed on.
//!
//! Inside wmk, paths are absolute. They are scrubbed once on the way out, and restored on the way in.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::report::{Diff, Report};

/// The user's home folder, in each spelling that a path may have: as it is set, and with its links resolved.
pub struct HomeFolder(Vec<String>);

impl HomeFolder {
    pub fn new(spellings: impl IntoIterator<Item = PathBuf>) -> Self {
        // A home at the root of the disk names nobody, and would match every path.
        let below_root = spellings.into_iter().filter(|path| path.parent().is_some());
        Self(below_root.map(|path| path.to_string_lossy().trim_end_matches(['/', '\\']).to_owned()).collect())
    }

    /// The names of operators and of the graph's nodes are left alone: a node called `/root/Conv` is no path.
    pub fn scrub_report(&self, report: &mut Report) {
        self.scrub(&mut report.overall.highest);
        self.scrub(&mut report.overall.slow_ranks);
        report.overall.findings.edit(|findings| self.scrub(findings));
        self.scrub(&mut report.failures);
        for fix in report.fix.iter_mut() {
            self.scrub(&mut fix.saved);
            self.scrub(&mut fix.options);
            self.scrub(&mut fix.left);
            fix.steps.iter_mut().for_each(|step| self.scrub(&mut step.message));
        }
        self.scrub(&mut report.unread_files);
        for profile in &mut report.profiles {
            self.scrub(&mut profile.label);
            self.scrub(&mut profile.source);
            self.scrub(&mut profile.versions);
            self.scrub(&mut profile.live);
            self.scrub(&mut profile.compiled);
            profile.findings.edit(|findings| self.scrub(findings));
            self.scrub(&mut profile.advice);
            self.scrub(&mut profile.explain.health);
            let fallbacks = profile.placement.iter_mut().flat_map(|placement| &mut placement.fallbacks);
            fallbacks.for_each(|fallback| self.scrub(&mut fallback.reason));
        }
    }

    pub fn scrub_diff(&self, diff: &mut Diff) {
        self.scrub(&mut diff.findings);
        self.scrub(&mut diff.gate);
        self.scrub(&mut diff.gates);
        for comparison in &mut diff.comparisons {
            self.scrub(&mut comparison.before);
            self.scrub(&mut comparison.after);
            self.scrub(&mut comparison.setup);
            self.scrub(&mut comparison.findings);
        }
    }

    /// Writes `~` for the home folder in every text of `part`.
    pub fn scrub<T: Serialize + DeserializeOwned>(&self, part: &mut T) {
        if let Ok(mut json) = serde_json::to_value(&*part)
            && self.scrub_json(&mut json)
            && let Ok(scrubbed) = serde_json::from_value(json)
        {
            *part = scrubbed;
        }
    }

    /// Returns whether anything changed.
    fn scrub_json(&self, json: &mut Value) -> bool {
        let all = |values: &mut dyn Iterator<Item = &mut Value>| {
            values.filter_map(|it| self.scrub_json(it).then_some(())).count() > 0
        };
        match json {
            Value::Array(items) => all(&mut items.iter_mut()),
            Value::Object(fields) => all(&mut fields.values_mut()),
            Value::String(text) if self.0.iter().any(|home| text.contains(home)) => {
                *text = self.0.iter().fold(std::mem::take(text), |text, home| with_tilde(&text, home));
                true
            }
            _ => false,
        }
    }

    /// Turns the paths of a saved report back into ones that can be opened.
    pub fn restore(&self, report: &mut Report) {
        let Some(home) = self.0.last() else { return };
        for profile in &mut report.profiles {
            let files = profile.source.iter_mut().flat_map(|source| &mut source.files);
            let live = profile.live.iter_mut().flat_map(|live| &mut live.raw_dir);
            for path in files.chain(live).chain(profile.compiled.iter_mut().flat_map(|it| &mut it.raw_dir)) {
                if let Ok(rest) = path.strip_prefix("~") {
                    *path = Path::new(home).join(rest);
                }
            }
        }
    }
}

/// Replaces `home` where it is the whole start of a path, so that `/home/al` leaves `/home/alice` and `/x/home/al` alone.
fn with_tilde(text: &str, home: &str) -> String {
    let is_in_name = |letter: char| letter.is_alphanumeric() || "-_".contains(letter);
    let (mut scrubbed, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(home) {
        let (before, after) = (&text[..start], &text[start + home.len()..]);
        if !before.ends_with(is_in_name) && !after.trim_start_matches('.').starts_with(is_in_name) {
            scrubbed.extend([&text[copied..start], "~"]);
            copied = start + home.len();
        }
    }
    scrubbed + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_home_folder_becomes_a_tilde() {
        let home = HomeFolder::new(["/home/al/", "/disk/home/al", "/"].map(PathBuf::from));
        let mut texts =
            ["in /home/al/x.csv, /disk/home/al.", "/home/alice/x /srv/home/al /home/al.b"].map(String::from);
        home.scrub(&mut texts);
        assert_eq!(texts, ["in ~/x.csv, ~.", "/home/alice/x /srv/home/al /home/al.b"]);
    }
}
