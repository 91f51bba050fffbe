//! Runs a plugin inside a test's own process, through the same messages and batches as the host.

use std::path::{Path, PathBuf};

use crate::{Capture, Collector, Error, Import, Imported, Plugin, Request, Result, validate};

/// Probes `paths` (files, or folders with all that is under them) and imports every claim, with attributes.
///
/// # Errors
/// The plugin's own error, or [`ErrorKind::NotMine`](crate::ErrorKind::NotMine) if it claims nothing.
///
/// # Panics
/// If the plugin breaks the protocol or the schema's invariants.
pub fn analyze<P: Plugin>(paths: &[impl AsRef<Path>], work_dir: &Path) -> Result<Vec<Capture>> {
    let mut files = Vec::new();
    for path in paths {
        list_files(path.as_ref(), &mut files)?;
    }
    files.sort();
    let claims = P::default().probe(&files)?;
    if claims.is_empty() {
        return Err(Error::not_mine("the plugin claimed none of the files"));
    }
    let mut captures = Vec::new();
    for claim in claims {
        let request = Import { attributes: true, ..Import::new(claim, work_dir.to_owned()) };
        captures.extend(import::<P>(&request)?.0);
    }
    Ok(captures)
}

/// Sends one import request.
///
/// # Errors
/// The plugin's own error.
///
/// # Panics
/// If the plugin breaks the protocol or the schema's invariants.
pub fn import<P: Plugin>(request: &Import) -> Result<(Vec<Capture>, Imported)> {
    let mut captures = Vec::new();
    let mut collector = Collector::new(|capture| captures.push(capture));
    crate::serve::answer::<P>(Ok(Request::Import(request.clone())), &mut collector);
    let reply = collector.finish().expect("the plugin should keep to the protocol")?;
    for capture in &captures {
        let violations = validate(capture);
        assert!(violations.is_empty(), "the profile is not valid: {violations:#?}");
    }
    Ok((captures, serde_json::from_value(reply).expect("the reply should be an `Imported`")))
}

/// Writes the plugin's [`Plugin::SAMPLES`] into `dir`.
///
/// # Errors
/// If a file can't be written.
pub fn write_samples<P: Plugin>(dir: &Path) -> Result<()> {
    crate::serve::write_samples(P::SAMPLES, dir)
}

/// Writes the plugin's samples into `dir`, reads each back, and holds it against its stated answer.
///
/// # Panics
/// If a sample has no answer in [`Plugin::SAMPLE_ANSWERS`], can't be read, or reads differently.
pub fn assert_sample_answers<P: Plugin>(dir: &Path) {
    let (samples, work_dir) = (dir.join("samples"), dir.join("work"));
    write_samples::<P>(&samples).expect("the samples should be written");
    std::fs::create_dir_all(&work_dir).expect("the work folder should be made");
    let answers = crate::serve::sample_answers(P::SAMPLE_ANSWERS).expect("the answers should be well formed").answers;
    for entry in samples.read_dir().expect("there should be samples").flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let answer = answers.get(&name).unwrap_or_else(|| panic!("{name} has no answer"));
        let captures = analyze::<P>(&[entry.path()], &work_dir).unwrap_or_else(|error| panic!("{name}: {error}"));
        let runs = captures.iter().filter_map(|capture| capture.profile.runs.count).map(u64::from).sum();
        let operators = captures.iter().flat_map(|capture| {
            capture.profile.operators.iter().map(|operator| &*operator.name).zip(capture.self_costs())
        });
        answer.check(runs, operators).unwrap_or_else(|difference| panic!("{name}: {difference}"));
    }
}

fn list_files(path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let unreadable = |error| Error::io(path, &error);
    path.read_dir().map_err(unreadable)?.try_for_each(|entry| list_files(&entry.map_err(unreadable)?.path(), files))
}
