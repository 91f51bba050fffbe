//! Where `wmk fix` saves its files. They appear together, or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};

use super::model::Model;
use crate::system::cleanup;
use crate::system::staged::{self, Staged};

/// `--save`: a file if it ends in `.onnx`, else a folder.
pub struct Destination {
    folder: PathBuf,
    /// That of the file.
    stem: Option<String>,
    /// What must never be replaced: the model's files, the samples, and the command's other outputs.
    protected: Vec<PathBuf>,
    staged: Vec<(PathBuf, Staged)>,
}

impl Destination {
    pub fn new(path: &Path) -> Result<Self> {
        let is_file = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")) && !path.is_dir();
        if path.exists() && !path.is_dir() && (!is_file || staged::is_special(path)) {
            return Err(Error::unwritable(path, "--save takes a file that ends in .onnx, or a folder"));
        }
        let stem = path.file_stem().filter(|_| is_file).map(|stem| stem.to_str().map(str::to_owned));
        let stem =
            stem.map(|stem| stem.ok_or_else(|| Error::unwritable(path, "its name is not Unicode"))).transpose()?;
        let folder = if is_file { path.parent().unwrap_or(Path::new("")) } else { path };
        Ok(Self { folder: folder.to_owned(), stem, protected: Vec::new(), staged: Vec::new() })
    }

    pub fn protect(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.protected.extend(paths);
    }

    /// What the names of a model's files begin with.
    pub fn stem_for(&self, model: &Model) -> String {
        let own = || model.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        match (&self.stem, &model.component) {
            (Some(stem), Some(component)) => format!("{stem}_{component}"),
            (stem, component) => stem.clone().or(component.clone()).unwrap_or_else(own),
        }
    }

    /// The folder, below its own, and the stem for a model's binary. In a folder they lie deeper than any model, so
    /// that the folder still opens as one pipeline.
    pub fn compiled_for(&self, stem: &str, target: &str) -> (PathBuf, String) {
        match self.stem {
            Some(_) => (PathBuf::new(), format!("{stem}.{target}")),
            None => (Path::new("compiled").join(target), stem.to_owned()),
        }
    }

    /// Finds out whether a file of this name can be saved.
    pub fn check(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.folder.join(name);
        let absolute = |path: &Path| std::path::absolute(path).ok();
        let is_same = |other: &PathBuf| {
            same_file::is_same_file(other, &path).unwrap_or_else(|_| absolute(other) == absolute(&path))
        };
        if self.protected.iter().any(is_same) {
            return Err(Error::unwritable(
                &path,
                "that would replace the model, a sample or the report; choose another --save",
            ));
        }
        staged::check_writable(&path).map(|()| path)
    }

    pub fn add(
        &mut self,
        name: impl AsRef<Path>,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.check(name)?;
        let staged = Staged::write(&path, content)?.sync()?;
        self.staged.push((path, staged));
        Ok(())
    }

    pub fn add_copy(&mut self, name: impl AsRef<Path>, source: &Path) -> Result<()> {
        let mut file = File::open(source).map_err(|error| Error::unreadable(source, error))?;
        self.add(name, |out| io::copy(&mut file, out).map(drop))
    }

    /// Puts every file in its place, and returns their paths.
    pub fn commit(self) -> Result<Vec<PathBuf>> {
        let commit = |(path, staged): (PathBuf, Staged)| staged.commit().map(|()| path);
        cleanup::uninterrupted(|_| self.staged.into_iter().map(commit).collect())
    }
}
