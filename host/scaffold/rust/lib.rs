//! A wmk plugin that reads timing logs:
//!
//! ```text
//! acme timing log
//! 0 stem Conv 91000    one call: its run, the operator's name and type, and its time in nanoseconds
//! ```

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use wmk_plugin_api::{Claim, Error, Import, Imported, MAX_DURATION, Operator, Plugin, Profile, Result, Sample, Sink};

const MAGIC: &[u8] = b"acme timing log";

#[derive(Default)]
struct TimingLogs;

wmk_plugin_api::export_plugin!(TimingLogs);

impl Plugin for TimingLogs {
    const MANIFEST: &str = include_str!("../plugin.json");
    const SAMPLES: &[(&str, &[u8])] = &[("sample.log", include_bytes!("../samples/sample.log"))];
    // Added up from the sample's lines, and not by this plugin. `wmk conformance` holds the reader to it.
    const SAMPLE_ANSWERS: &str =
        r#"{"sample.log": {"runs": 2, "calls": 6, "time_ns": 231000, "top_operator": "stem"}}"#;

    // Goes by content, and reads only the beginning: wmk offers every file of a folder to every plugin.
    fn probe(&self, files: &[PathBuf]) -> Result<Vec<Claim>> {
        let ours = files.iter().filter(|path| open(path).is_ok());
        Ok(ours.map(|path| Claim::new("log", vec![path.clone()])).collect())
    }

    fn import(&self, request: &Import, sink: &mut Sink) -> Result<Imported> {
        for path in &request.files {
            let profile = read(path, sink)?;
            sink.profile(profile);
        }
        Ok(Imported::default())
    }
}

fn open(path: &Path) -> Result<BufReader<File>> {
    let mut file = File::open(path).map_err(|error| Error::io(path, &error))?;
    let mut head = [0; MAGIC.len()];
    if file.read_exact(&mut head).is_err() || head != MAGIC {
        return Err(Error::not_mine(format!("{} doesn't start with `acme timing log`", path.display())));
    }
    Ok(BufReader::new(file))
}

/// Sends each call to `sink`, and returns the profile that names the operators. Whatever is left out is counted.
fn read(path: &Path, sink: &mut Sink) -> Result<Profile> {
    let mut reader = open(path)?;
    let mut profile = Profile::new("log", vec![path.to_owned()]);
    let (mut operators, mut runs, mut line) = (HashMap::new(), 0, Vec::new());
    while reader.read_until(b'\n', &mut line).map_err(|error| Error::io(path, &error))? > 0 {
        match parse(&line) {
            _ if line.trim_ascii().is_empty() => {}
            // A last line with no end may lack digits.
            _ if !line.ends_with(b"\n") => profile.health.truncated = true,
            // Runs count up from 0.
            Some((run, name, op_type, time_ns)) if run <= runs => {
                let add = || profile.add_operator(Operator::new(name, op_type));
                let operator = *operators.entry((name.to_owned(), op_type.to_owned())).or_insert_with(add);
                sink.sample(Sample::time(operator, time_ns).in_run(run));
                runs = runs.max(run + 1);
                profile.health.records += 1;
            }
            _ => profile.health.skipped += 1,
        }
        line.clear();
    }
    if profile.operators.is_empty() {
        return Err(Error::empty(format!("{} holds no calls; run the model with timing switched on", path.display())));
    }
    profile.runs.count = Some(runs);
    Ok(profile)
}

fn parse(line: &[u8]) -> Option<(u32, &str, &str, i64)> {
    let fields: Vec<&str> = str::from_utf8(line).ok()?.split_whitespace().collect();
    let [run, name, op_type, time_ns] = fields[..] else { return None };
    let time_ns = time_ns.parse().ok().filter(|time| (0..=MAX_DURATION).contains(time))?;
    Some((run.parse().ok()?, name, op_type, time_ns))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_sample() {
        let captures = wmk_plugin_api::testing::analyze::<TimingLogs>(&["samples"], &std::env::temp_dir()).unwrap();
        assert_eq!(captures[0].profile.runs.count, Some(2));
        assert_eq!(captures[0].operator_totals("stem").time_ns, Some(179_000));
    }
}
