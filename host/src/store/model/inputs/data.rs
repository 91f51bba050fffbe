//! What the path of `--input-data` holds.

use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};

pub const MOST_SAMPLES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Arrays,
    Images,
    Sound,
    Text,
}

/// The endings of each kind's files. Of several kinds in one folder, the first counts: the others are usually the
/// files that it was made from, or its labels.
const ENDINGS: [(Kind, &[&str]); 5] = [
    (Kind::Arrays, &["npz"]),
    (Kind::Arrays, &["npy", "pb"]),
    (Kind::Images, &["bmp", "gif", "jpeg", "jpg", "pgm", "png", "ppm", "tif", "tiff", "webp"]),
    (Kind::Sound, &["flac", "mp3", "ogg", "wav"]),
    (Kind::Text, &["txt", "text"]),
];

pub struct Data {
    pub kind: Kind,
    /// In the order of their names.
    pub files: Vec<PathBuf>,
}

impl Data {
    pub fn find(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            let known = ENDINGS.iter().find(|(_, endings)| has_ending(path, endings));
            return Ok(Self { kind: known.map_or(Kind::Arrays, |(kind, _)| *kind), files: vec![path.to_owned()] });
        }
        let all = files_below(path)?;
        let of_kind = |&(kind, endings): &(Kind, &[&str])| {
            let mut files: Vec<PathBuf> = all.iter().filter(|file| has_ending(file, endings)).cloned().collect();
            // Archives in a folder below others are usually kept apart on purpose.
            let is_on_top = |file: &PathBuf| file.parent() == Some(path);
            if endings == ["npz"] && files.iter().any(is_on_top) {
                files.retain(is_on_top);
            }
            (!files.is_empty()).then_some(Self { kind, files })
        };
        ENDINGS.iter().find_map(of_kind).ok_or_else(|| {
            Error::usage(format!("--input-data: the folder {} holds no sample", path.display())).advise(
                "Give images, WAV files, a .txt file with a sample on each line, .npz or .npy files, or ONNX's \
                 test_data_set folders.",
            )
        })
    }
}

pub fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    // macOS leaves a `._NAME` beside each file that it copies.
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    let entries =
        walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible);
    let mut files = Vec::new();
    for entry in entries.filter(|entry| entry.as_ref().err().is_none_or(|error| error.loop_ancestor().is_none())) {
        let entry = entry.map_err(|error| Error::unreadable(folder, error))?;
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        }
        if files.len() > MOST_SAMPLES {
            return Err(Error::usage(format!("--input-data: {} holds over {MOST_SAMPLES} files", folder.display()))
                .advise("Give a folder with some of them. A few hundred samples are enough."));
        }
    }
    Ok(files)
}
