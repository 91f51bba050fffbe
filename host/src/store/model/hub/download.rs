//! One file's download: resumed where it breaks off, and checked before it is kept.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use url::Url;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::units;

use super::Hub;
use super::http::{Answer, Patience};
use crate::store::fetch;
use crate::store::model::inputs::config;
use crate::system::console;

/// Less than this isn't kept for a later run to resume, and isn't announced.
const SMALL_FILE_BYTES: u64 = 1 << 20;

pub struct Download<'a> {
    pub hub: &'a Hub,
    pub url: Url,
    /// For messages.
    pub name: String,
}

impl Download<'_> {
    /// Saves the file that `answer` starts, in `folder`. A large file whose digest is known is named after it, and
    /// what arrived of it is left there for the next run.
    pub fn save(&self, answer: Answer, folder: &Path) -> Result<PathBuf> {
        let (length, sha256) = (answer.body.content_length(), answer.sha256.clone());
        let path = folder.join(format!("{}.part", sha256.as_deref().unwrap_or("file")));
        if length.is_none_or(|length| length >= SMALL_FILE_BYTES) || self.name.ends_with(".onnx") {
            let size = length.map(|length| format!(" ({})", units::bytes(length as f64))).unwrap_or_default();
            console::note(&format!("Downloading {}{size}", self.name));
        }
        let received = self.receive(answer, &path);
        let is_resumable = sha256.is_some() && size_of(&path) >= SMALL_FILE_BYTES;
        if let (Err(error), true) = (&received, is_resumable) {
            return Err(error.clone().advise("Run the command again, and it resumes there."));
        }
        received.and_then(|()| self.verify(&path, sha256.as_deref())).map_err(|error| {
            let _ = fs::remove_file(&path);
            error.advise("Nothing was kept. Check the network and any proxy, and try again.")
        })?;
        Ok(path)
    }

    fn receive(&self, mut answer: Answer, path: &Path) -> Result<()> {
        let unwritable = |error| Error::unwritable(path, error);
        let broke_off = |reason: String| self.failure(&format!("broke off: {reason}"));
        let (length, commit) = (answer.body.content_length(), answer.commit.clone());
        let mut file = File::options().create(true).append(true).open(path).map_err(unwritable)?;
        let mut patience = Patience::new(self.hub);
        let mut most = size_of(path);
        if answer.sha256.is_some() && most > 0 && length.is_some_and(|length| most < length) {
            answer = patience.get(&self.url, most).map_err(broke_off)?;
        }
        let bar = fetch::progress(length);
        loop {
            let resumes = |range: &str| range.starts_with(&format!("bytes {}-", size_of(path)));
            match answer.status.as_u16() {
                // A server may ignore the range, and start again.
                200 => File::create(path).map(drop).map_err(unwritable)?,
                206 if answer.header("content-range").is_some_and(resumes) => {}
                _ => return Err(broke_off(format!("asked for the rest, the hub answered {}", answer.status))),
            }
            if answer.commit.is_some() && answer.commit != commit {
                return Err(broke_off("the repository changed meanwhile".to_owned()));
            }
            bar.set_position(size_of(path));
            let broken = copy(&mut bar.wrap_read(answer.body.into_reader()), &mut file).map_err(unwritable)?;
            let is_short = length.is_some_and(|length| size_of(path) < length);
            let Some(reason) = broken.or(is_short.then(|| "it ended early".to_owned())) else {
                return file.sync_all().map_err(unwritable);
            };
            // A slow link that keeps moving is never given up.
            if size_of(path) > most {
                most = size_of(path);
                patience = Patience::new(self.hub);
            }
            bar.suspend(|| patience.wait(&reason, None)).map_err(broke_off)?;
            answer = patience.get(&self.url, size_of(path)).map_err(broke_off)?;
        }
    }

    fn verify(&self, path: &Path, sha256: Option<&str>) -> Result<()> {
        let open = || File::open(path).map_err(|error| Error::unreadable(path, error));
        if let Some(expected) = sha256 {
            let is_right = fetch::sha256(open()?).is_ok_and(|digest| digest == expected);
            return if is_right { Ok(()) } else { Err(self.failure("does not have the SHA-256 that the hub gave")) };
        }
        // A captive portal or a proxy answers with its own page, and with status 200.
        let mut start = Vec::new();
        open()?.take(256).read_to_end(&mut start).map_err(|error| Error::unreadable(path, error))?;
        match String::from_utf8_lossy(&start).trim_start_matches('\u{feff}').trim_start().to_lowercase() {
            text if ["<!doctype html", "<html", "<head", "<body"].iter().any(|tag| text.starts_with(tag)) => {
                Err(self.failure("is an HTML page, not the file"))
            }
            text if text.starts_with("version https://git-lfs") => Err(self.failure("is a Git LFS pointer")),
            _ if is_false_json(&self.name, path) => Err(self.failure("is an error message, not the file")),
            _ => Ok(()),
        }
    }

    fn failure(&self, what: &str) -> Error {
        Error::usage(format!("the download of {} {what}", self.name))
    }
}

/// Whether the JSON file called `name` holds no JSON, or only what a proxy says of an error.
pub fn is_false_json(name: &str, path: &Path) -> bool {
    const OF_ERRORS: [&str; 7] = ["error", "errors", "detail", "message", "msg", "code", "status"];
    let is_error = |fields: &serde_json::Map<_, _>| {
        let of_errors = fields.keys().filter(|key| OF_ERRORS.contains(&&*key.to_lowercase())).count();
        of_errors * 4 > fields.len()
    };
    name.ends_with(".json") && config::json(path).map_or(true, |json| json.as_object().is_none_or(is_error))
}

/// Gives the reason if `source` broke off. An error is the file's.
fn copy(source: &mut impl Read, file: &mut File) -> std::io::Result<Option<String>> {
    let mut buffer = vec![0; 1 << 18];
    loop {
        match source.read(&mut buffer) {
            Ok(0) => return Ok(None),
            Ok(count) => file.write_all(&buffer[..count])?,
            Err(error) => return Ok(Some(error.to_string())),
        }
    }
}

fn size_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}
