//! A sample as the user stored it: an `.npz` file, an `.npy` file, a folder of `NAME.npy` files, or one of ONNX's
//! `test_data_set_N` folders, whose `input_K.pb` is the model's K-th input.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::prose::{listed, word};
use wmk_onnx::Value;
use wmk_plugin_api::ElementType;
use zip::ZipArchive;

use super::array::{Array, Location, Reason};
use super::data::{Data, has_ending};

/// What `numpy.savez` calls the first array that has no name.
const UNNAMED: &str = "arr_0";

/// Where a sample's arrays are, by name.
struct Listed {
    path: PathBuf,
    arrays: Vec<(String, Location)>,
}

pub struct Stored {
    pub path: PathBuf,
    /// One for each of the model's inputs.
    pub arrays: Vec<Option<Array>>,
    unused: Vec<String>,
}

/// The samples at `path`. One that can't be opened is an error, and so is one that lacks an input which another has,
/// since noise would stand in for it.
pub fn open_all(path: &Path, inputs: &[Value]) -> Result<Vec<Stored>> {
    let all = list(path, inputs)?.into_iter().map(|listed| Stored::open(listed, inputs)).collect::<Result<Vec<_>>>()?;
    for (index, input) in inputs.iter().enumerate() {
        let (having, lacking): (Vec<_>, Vec<_>) = all.iter().partition(|sample| sample.arrays[index].is_some());
        if let ([other, ..], [_, ..]) = (&having[..], &lacking[..]) {
            let lacking = listed(&Vec::from_iter(lacking.iter().map(|sample| sample.title())));
            return Err(Error::usage(format!(
                "--input-data: `{}` is in {}, but not in {lacking}",
                input.name,
                other.title()
            ))
            .advise("Give every sample the same arrays, and check the spelling of their names."));
        }
    }
    Ok(all)
}

/// Whether the first sample at `path` has an array that is named after one of `inputs`.
pub fn holds_any(path: &Path, inputs: &[Value]) -> bool {
    let first = list(path, inputs).ok().and_then(|all| all.into_iter().next());
    first.is_some_and(|first| first.arrays.iter().any(|(name, _)| is_input(name, inputs)))
}

fn is_input(name: &str, inputs: &[Value]) -> bool {
    inputs.iter().any(|input| input.name == name)
}

fn list(path: &Path, inputs: &[Value]) -> Result<Vec<Listed>> {
    let files = Data::find(path)?.files;
    if !has_ending(&files[0], &["npy", "pb"]) {
        return files.into_iter().map(list_archive).collect();
    }
    let mut by_folder = BTreeMap::<&Path, Vec<&PathBuf>>::new();
    files.iter().for_each(|file| by_folder.entry(file.parent().unwrap_or(path)).or_default().push(file));
    let mut samples = Vec::new();
    for (folder, files) in by_folder {
        let named: Vec<_> = files.iter().filter_map(|file| named_array(file, inputs)).collect();
        if named.iter().any(|(name, _)| is_input(name, inputs)) {
            samples.push(Listed { path: if path.is_dir() { folder } else { path }.to_owned(), arrays: named });
            continue;
        }
        let unnamed = |file: &PathBuf| vec![(UNNAMED.to_owned(), Location::Npy(file.clone()))];
        let arrays = files.into_iter().filter(|file| has_ending(file, &["npy"]));
        samples.extend(arrays.map(|file| Listed { path: file.clone(), arrays: unnamed(file) }));
    }
    if samples.is_empty() {
        return Err(Error::usage(format!(
            "--input-data: {} has no input_N.pb for an input of the model",
            path.display()
        ))
        .advise("Give a test_data_set folder that was made for this model, or the folder above it."));
    }
    Ok(samples)
}

/// None for the expected outputs in a `test_data_set` folder.
fn named_array(file: &Path, inputs: &[Value]) -> Option<(String, Location)> {
    let stem = file.file_stem()?.to_string_lossy();
    if has_ending(file, &["npy"]) {
        return Some((stem.into_owned(), Location::Npy(file.to_owned())));
    }
    let position: usize = stem.strip_prefix("input_")?.parse().ok()?;
    let own_name = wmk_onnx::read_tensor(file).ok().map(|tensor| tensor.name).filter(|name| is_input(name, inputs));
    let name = own_name.or_else(|| Some(inputs.get(position)?.name.clone())).unwrap_or(stem.into_owned());
    Some((name, Location::Proto(file.to_owned())))
}

fn list_archive(path: PathBuf) -> Result<Listed> {
    let shown = path.display();
    let file = File::open(&path).map_err(|error| Error::usage(format!("cannot read {shown}: {error}")))?;
    let zip = ZipArchive::new(BufReader::new(file)).map_err(|error| {
        Error::usage(format!("{shown} is not an .npz file ({error}). Write it with numpy.savez(FILE, NAME=array)."))
            .advise("Other samples are known by their endings, such as .npy, .jpg, .png, .wav and .txt.")
    })?;
    let names = zip.file_names().map(|name| name.unwrap_or_default());
    let names = names.map(|name| name.strip_suffix(".npy").unwrap_or(&name).to_owned());
    let arrays = names.enumerate().map(|(entry, name)| (name, Location::Npz(path.clone(), entry))).collect();
    Ok(Listed { path, arrays })
}

impl Listed {
    fn check_names(&self, inputs: &[Value]) -> Result<()> {
        let shown = self.path.display();
        let names: Vec<&String> = self.arrays.iter().map(|(name, _)| name).collect();
        let missing: Vec<&String> = inputs.iter().map(|input| &input.name).filter(|it| !names.contains(it)).collect();
        if !inputs.is_empty() && missing.len() == inputs.len() {
            let present = match &names[..] {
                [] => "none".to_owned(),
                [only] if *only == UNNAMED => "one array with no name".to_owned(),
                _ => listed(&names),
            };
            return Err(Error::usage(format!("{shown} has no array named {}. It holds: {present}.", listed(&missing)))
                .advise("Name each array after an input of the model: numpy.savez(FILE, NAME=array), or NAME.npy."));
        }
        let unused = || names.iter().filter(|name| !is_input(name, inputs));
        let near_miss = |&input: &&String| Some((input.clone(), unused().find(|name| gist(name) == gist(input))?));
        missing.iter().find_map(near_miss).map_or(Ok(()), |(input, array)| {
            Err(Error::usage(format!("{shown} has an array `{array}`, and the model's input is `{input}`"))
                .advise("Name the array exactly as the input is named."))
        })
    }
}

impl Stored {
    fn open(mut listed: Listed, inputs: &[Value]) -> Result<Self> {
        if let ([(name, _)], [only]) = (&mut listed.arrays[..], inputs)
            && name == UNNAMED
        {
            name.clone_from(&only.name);
        }
        listed.check_names(inputs)?;
        let unused =
            listed.arrays.iter().map(|(name, _)| name.clone()).filter(|name| !is_input(name, inputs)).collect();
        let mut stored = Self { path: listed.path, arrays: Vec::new(), unused };
        for input in inputs {
            let location = listed.arrays.iter().find(|(name, _)| *name == input.name).map(|(_, it)| it.clone());
            let array = location.map(Array::open).transpose().map_err(|reason| stored.refusal(input, reason))?;
            stored.arrays.push(array);
        }
        Ok(stored)
    }

    /// What messages call it.
    pub fn title(&self) -> String {
        super::preprocess::name_of(&self.path)
    }

    pub fn refusal(&self, input: &Value, reason: Reason) -> Error {
        Error::usage(format!("--input-data: cannot use the array `{}` of {}: {reason}", input.name, self.title()))
    }

    /// Which arrays are converted to the model's `types`, which are not used, and which inputs have none. `typed` holds
    /// the inputs that `--input` sets.
    pub fn notes(&self, inputs: &[Value], types: &[ElementType], typed: &BTreeMap<&str, &str>) -> Vec<String> {
        let mut notes = Vec::new();
        let mut seeded = Vec::new();
        for ((Value { name, .. }, array), wanted) in inputs.iter().zip(&self.arrays).zip(types) {
            match (array, typed.contains_key(name.as_str())) {
                (Some(_), true) => notes.push(format!("--input takes the place of `{name}`")),
                (Some(Array { element, .. }), false) if element != wanted => {
                    notes.push(format!("`{name}` was converted from {} to {}", word(element), word(wanted)));
                }
                (None, false) => seeded.push(name),
                _ => {}
            }
        }
        if !seeded.is_empty() {
            notes.push(format!("seeded values stand in for {}", listed(&seeded)));
        }
        if !self.unused.is_empty() {
            notes.push(format!("the model has no input named {}", listed(&self.unused)));
        }
        notes
    }
}

/// A name without its letter case, punctuation or plural.
fn gist(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "").trim_end_matches('s').to_owned()
}
