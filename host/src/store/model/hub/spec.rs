//! Tells a repository's name from a path.

use std::path::Path;

use wmk_analysis::error::{Error, Result};

use crate::store::model::stays_inside;

/// A name that ends so is a path, even if it has the form of a repository.
const FILE_ENDINGS: [&str; 12] =
    ["onnx", "ort", "pb", "pt", "pth", "bin", "safetensors", "gguf", "tflite", "xml", "json", "npz"];

/// `OWNER/NAME[@REVISION][:FILE]`.
#[derive(Clone, Debug, PartialEq)]
pub struct HubSpec {
    pub repository: String,
    /// A branch, a tag or a commit.
    pub revision: Option<String>,
    pub file: Option<String>,
}

impl HubSpec {
    /// `None` for a path that exists. What looks like a mistyped path is an error, and is never sent to the hub.
    /// `default_revision` is that of `--revision`.
    pub fn parse(spec: &Path, default_revision: Option<&str>) -> Result<Option<Self>> {
        if spec.symlink_metadata().is_ok() {
            return Ok(None);
        }
        let text = spec.to_string_lossy();
        let (versioned, file) = split(&text, ':');
        let (repository, revision) = split(versioned, '@');
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        let has_ending = text.rsplit_once('.').is_some_and(|(_, end)| FILE_ENDINGS.contains(&&*end.to_lowercase()));
        let missing = Error::usage(format!("the model {text} does not exist"));
        match repository.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name)) {
            _ if file.is_none() && has_ending => Err(missing),
            None => Err(missing.advise("A model on Hugging Face is written OWNER/NAME[@REVISION][:FILE].")),
            Some((owner, _)) if file.is_none() && revision.is_none() && Path::new(owner).is_dir() => {
                Err(missing.advise("Its folder does. If you mean a repository on Hugging Face, add @main or :FILE."))
            }
            Some(_) if file.is_some_and(|file| !stays_inside(file)) => {
                Err(missing.advise("After the colon comes a file of the repository."))
            }
            Some(_) => Ok(Some(Self {
                repository: repository.to_owned(),
                revision: revision.or(default_revision).map(checked_revision).transpose()?,
                file: file.map(|file| file.trim_start_matches("./").to_owned()),
            })),
        }
    }

    pub fn revision_or_main(&self) -> &str {
        self.revision.as_deref().unwrap_or("main")
    }

    /// The revision, if it is a commit.
    pub fn commit(&self) -> Option<String> {
        self.revision.clone().filter(|revision| is_commit(revision))
    }

    /// Whether the user named a branch or a tag, which may have moved since the last download.
    pub fn asks_for_latest(&self) -> bool {
        self.revision.as_deref().is_some_and(|revision| !is_commit(revision))
    }
}

pub fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(left, right)| (left, Some(right)))
}

/// Git allows none of these in a name, and the revision becomes part of a path in Hugging Face's cache.
fn checked_revision(revision: &str) -> Result<String> {
    if stays_inside(revision) && !revision.contains(|letter: char| letter.is_control() || " :?*[\\".contains(letter)) {
        return Ok(revision.to_owned());
    }
    Err(Error::usage(format!("`{revision}` is not a revision")).advise("Give a branch, a tag or a commit."))
}
