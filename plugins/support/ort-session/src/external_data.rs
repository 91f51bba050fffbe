//! External data behind symbolic links, as in the Hugging Face cache, where `model.onnx_data` links to `blobs/HASH`.
//!
//! ONNX Runtime loads such data only from the folder that it is told the model is in. So it gets the folder where the
//! files really are, and a copy of the graph that names them as they are called there.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use wmk_onnx::Model;

pub(crate) struct Relocation {
    /// Holds every file of external data, at any depth.
    pub folder: PathBuf,
    /// Each location in the model, and the same file's within `folder`.
    pub locations: BTreeMap<String, String>,
}

impl Relocation {
    /// `None` if no link leads out of the model's `folder`. A location that itself leaves the folder, or a missing
    /// file, is left for the runtime to refuse.
    pub fn find(model: &Model, folder: &Path) -> Option<Self> {
        let is_plain = |part: Component| matches!(part, Component::Normal(_) | Component::CurDir);
        let resolve = |location: &str| {
            let file = Path::new(location).components().all(is_plain).then(|| folder.join(location))?;
            Some((location.to_owned(), dunce::canonicalize(file).ok()?))
        };
        let files: Vec<_> = model.external_files().into_keys().map(resolve).collect::<Option<_>>()?;
        let holds_all = |folder: &&Path| files.iter().all(|(_, file)| file.starts_with(folder));
        if holds_all(&&*dunce::canonicalize(folder).ok()?) {
            return None;
        }
        let folder = files.first()?.1.parent()?.ancestors().find(holds_all)?;
        let relative =
            |(old, file): &(String, PathBuf)| Some((old.clone(), file.strip_prefix(folder).ok()?.to_str()?.to_owned()));
        Some(Self { folder: folder.to_owned(), locations: files.iter().map(relative).collect::<Option<_>>()? })
    }
}
