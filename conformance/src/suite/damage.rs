//! Whether foreign and damaged files get a typed error.

use std::io;
use std::path::{Path, PathBuf};

use wmk_plugin_api::{ErrorKind, Imported};

use super::captures::{Read, about, relocate};
use crate::Answer;
use crate::bench::{Bench, Verdict, describe, require};
use crate::check::Check;

/// Files that lie about in users' folders, named as captures often are.
const FOREIGN: [(&str, &[u8]); 7] = [
    ("notes.txt", b"Ran the model twice on Tuesday.\nThe second run took 12.5 ms.\n"),
    ("results.csv", b"city,year,rainfall\nOslo,2021,763\nLima,2021,16\n"),
    ("config.json", br#"{"name": "demo", "hidden_size": 384, "layers": [1, 2, 3]}"#),
    ("trace.json", br#"[{"id": 1, "name": "alpha"}, {"id": 2, "name": "beta"}]"#),
    ("build.log", b"[ INFO ] configuring\n[ INFO ] compiling 3 files\n[ INFO ] done\n"),
    ("report.xml", b"<?xml version=\"1.0\"?>\n<report><row value=\"1\"/></report>\n"),
    ("plot.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0"),
];

/// Where files are cut, in thousandths of their length.
const CUTS: [usize; 5] = [20, 170, 500, 730, 960];
/// How far a cut is moved back, in bytes: past a line's end, and past its last field.
const NUDGES: [usize; 3] = [0, 3, 13];
/// How many of a claim's files are damaged one by one, the largest first.
const FILES: usize = 4;

pub fn check(bench: &mut Bench, claims: &[Read]) -> io::Result<()> {
    foreign(bench)?;
    for read in claims {
        let contents = read.claim.files.iter().map(std::fs::read).collect::<io::Result<Vec<_>>>();
        // A plugin that removed its own input has already failed `work-folder`.
        let Ok(contents) = contents else { continue };
        let folder = bench.folder("damaged")?;
        let root = folder.join(read.capture.file_name().unwrap_or_default());
        let files = read.claim.files.iter().map(|file| relocate(file, &read.capture, &root)).collect();
        let copy = Copy { read, files, contents };
        copy.check(bench)?;
        let _ = std::fs::remove_dir_all(folder);
    }
    Ok(())
}

fn foreign(bench: &mut Bench) -> io::Result<()> {
    let folder = bench.folder("foreign")?;
    let model = wmk_onnx::samples::split_net().to_bytes();
    for (name, content) in FOREIGN.into_iter().chain([("model.onnx", &*model)]) {
        let files = [folder.join(name)];
        std::fs::write(&files[0], content)?;
        let verdict = bench.probe(&files).and_then(|probed| {
            require(probed.claims.is_empty(), || format!("it was claimed as `{}`", probed.claims[0].format))?;
            // Users force files on a plugin with `--plugin`.
            refused(&bench.import(&files, None)?)
        });
        if bench.record(Check::OtherFormats, verdict.map_err(about(&files[0]))).is_none() {
            break;
        }
    }
    Ok(())
}

/// A claim's files in a place where they can be damaged.
struct Copy<'a> {
    read: &'a Read,
    files: Vec<PathBuf>,
    contents: Vec<Vec<u8>>,
}

impl Copy<'_> {
    fn check(&self, bench: &mut Bench) -> io::Result<()> {
        self.try_out(bench, Check::EmptyInput, "when missing", refused);
        self.write_all(|_| Vec::new())?;
        self.try_out(bench, Check::EmptyInput, "when empty", refused);
        self.write_all(|content| noise(content.len().clamp(256, 1 << 20)))?;
        self.try_out(bench, Check::GarbageInput, "as random bytes", refused);
        self.write_all(<[u8]>::to_vec)?;

        let mut largest: Vec<_> = self.files.iter().zip(&self.contents).collect();
        largest.sort_by_key(|(_, content)| std::cmp::Reverse(content.len()));
        for (file, content) in largest.into_iter().take(FILES) {
            let name = file.file_name().unwrap_or_default().display();
            self.cut_off(bench, file, content)?;
            let kept = content.len() / 2;
            std::fs::write(file, [&content[..kept], &noise((content.len() - kept).min(1 << 20))].concat())?;
            let how = format!("with random bytes in {name} from byte {kept}");
            self.try_out(bench, Check::GarbageInput, &how, refused_or_sound);
            std::fs::write(file, content)?;
        }
        Ok(())
    }

    /// A cut may fall where no reader could tell, as between two rows. So a plugin fails only if it reports none of
    /// the cuts that it reads past, and one of them is still silent when moved into the row or record before.
    fn cut_off(&self, bench: &mut Bench, file: &Path, content: &[u8]) -> io::Result<()> {
        let name = file.file_name().unwrap_or_default().display();
        let (mut silent_cut, mut is_reported) = (None, false);
        for length in CUTS.map(|cut| content.len() * cut / 1000) {
            let mut is_silent = true;
            for length in NUDGES.map(|nudge| length.saturating_sub(nudge)) {
                std::fs::write(file, &content[..length])?;
                let how = format!("with {name} cut to {length} bytes");
                let answer = self.try_out(bench, Check::CutOffInput, &how, refused_or_sound);
                let read = answer.filter(|answer| matches!(answer.error(), Ok(None)));
                is_reported |= read.as_ref().is_some_and(|read| signs_of_loss(read) > signs_of_loss(&self.read.answer));
                is_silent = !is_reported && read.is_some_and(|read| calls(&read) != calls(&self.read.answer));
                if !is_silent {
                    break;
                }
            }
            silent_cut = silent_cut.or(is_silent.then_some(length));
        }
        if let Some(length) = silent_cut.filter(|_| !is_reported) {
            let detail =
                format!("with {name} cut to {length} bytes, calls were lost, with no count in `health` and no finding");
            bench.record::<()>(Check::CutOffInput, Err(about(&self.read.capture)(detail)));
        }
        Ok(())
    }

    fn write_all(&self, damage: impl Fn(&[u8]) -> Vec<u8>) -> io::Result<()> {
        self.files.iter().zip(&self.contents).try_for_each(|(file, content)| {
            std::fs::create_dir_all(file.parent().unwrap_or(Path::new(".")))?;
            std::fs::write(file, damage(content))
        })
    }

    fn try_out(&self, bench: &mut Bench, check: Check, how: &str, judge: fn(&Answer) -> Verdict) -> Option<Answer> {
        // A plugin that hangs would cost a whole timeout for each try.
        if bench.has_failed(check) {
            return None;
        }
        let answer = bench.probe(&self.files).and_then(|_| bench.import(&self.files, Some(&self.read.claim.format)));
        let verdict = answer.and_then(|answer| judge(&answer).map(|()| answer));
        bench.record(check, verdict.map_err(|detail| about(&self.read.capture)(format!("{how}: {detail}"))))
    }
}

pub fn refused(answer: &Answer) -> Verdict {
    use ErrorKind::*;
    let error = answer.error()?.ok_or("the call succeeded")?;
    let is_typed = matches!(error.kind, NotMine | Broken | NeedsConversion | Limit | Invalid | Empty);
    require(is_typed, || format!("{} doesn't say that the input is at fault", describe(error)))?;
    require(!error.message.trim().is_empty(), || "the error has no message".to_owned())
}

fn refused_or_sound(answer: &Answer) -> Verdict {
    if answer.error()?.is_some() {
        return refused(answer);
    }
    require(!answer.profiles.is_empty(), || "the import succeeded with no profile".to_owned())?;
    let fatal = answer.profiles.iter().flat_map(|seen| &seen.violations).find(|violation| violation.rule.is_fatal());
    fatal.map_or(Ok(()), |violation| Err(violation.detail.clone()))
}

fn calls(answer: &Answer) -> u64 {
    answer.profiles.iter().flat_map(|seen| &seen.costs).fold(0, |sum, cost| sum.saturating_add(cost.calls))
}

/// How many findings and counted losses an import has.
fn signs_of_loss(answer: &Answer) -> u128 {
    let findings = answer.reply::<Imported>().map_or(0, |imported| imported.findings.len());
    answer.profiles.iter().map(|seen| &seen.profile).fold(findings as u128, |sum, profile| {
        let health = &profile.health;
        let counts = [health.skipped, health.invalid, health.truncated.into(), profile.findings.len() as u64];
        sum + counts.map(u128::from).iter().sum::<u128>()
    })
}

/// The same bytes each time, so that a failure can be repeated.
pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}
