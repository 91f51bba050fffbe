//! Several samples: the files in the folder of `--input-data`, or seeded ones of different kinds.

use std::fs::File;
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};

use wmk_analysis::accuracy::Values;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{InputOptions, Variety};
use wmk_analysis::prose::listed;
use wmk_onnx::Value;
use wmk_plugin_api::Tensor;

use super::npz::Archive;
use super::{Inputs, config, prepare_for, still_open};
use crate::store::model::Model;

/// Where accuracy is judged, one sample in this many is kept out of calibration.
const HELD_OUT_OF: usize = 4;

/// Writes the inputs of each of the user's samples into `folder`. Without any, it makes those of `varieties`.
pub fn prepare(model: &Model, options: &InputOptions, varieties: Range<u64>, folder: &Path) -> Result<Vec<Inputs>> {
    model.check_weights()?;
    let (config, _) = config::read(&model.path);
    let options = still_open(model, options);
    let of_file = |file| InputOptions { data: Some(file), ..options.clone() };
    let of_variety =
        |number| InputOptions { variety: Variety { number, ..options.variety.clone() }, ..options.clone() };
    let files = files(&options)?;
    check_alike(&files, &model.onnx.graph.inputs)?;
    let each: Vec<InputOptions> = match options.data {
        Some(_) => files.into_iter().map(of_file).collect(),
        None => varieties.map(of_variety).collect(),
    };
    let sample =
        |(index, options)| prepare_for(&model.onnx.graph, &config, options, &folder.join(format!("sample-{index}")));
    each.iter().enumerate().map(sample).collect()
}

/// The files that `--input-data` stands for, in the order of their names.
pub fn files(options: &InputOptions) -> Result<Vec<PathBuf>> {
    let Some(folder) = options.data.as_ref().filter(|path| path.is_dir()) else {
        return Ok(Vec::from_iter(options.data.clone()));
    };
    let entries = folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| Error::unreadable(folder, error))?.into_iter();
    // macOS leaves a `._NAME` beside each file that it copies.
    let paths = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')).map(|entry| entry.path());
    let is_npz = |path: &PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npz"));
    let mut files: Vec<_> = paths.filter(is_npz).collect();
    if files.is_empty() {
        return Err(Error::usage(format!("--input-data: the folder {} holds no .npz file", folder.display()))
            .advise("Write each sample with numpy.savez(FILE, NAME=array)."));
    }
    files.sort();
    Ok(files)
}

/// Refuses a sample that can't be opened, or that lacks an input which another has. Noise would stand in for it.
pub(super) fn check_alike(files: &[PathBuf], inputs: &[Value]) -> Result<()> {
    let shapes = files.iter().map(|file| Ok(Archive::open(file, inputs)?.shapes())).collect::<Result<Vec<_>>>()?;
    let name = |file: &PathBuf| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    for (index, input) in inputs.iter().enumerate() {
        let (having, lacking): (Vec<_>, Vec<_>) = files.iter().zip(&shapes).partition(|(_, it)| it[index].is_some());
        if let ([(other, _), ..], [_, ..]) = (&having[..], &lacking[..]) {
            let lacking: Vec<_> = lacking.iter().map(|(file, _)| name(file)).collect();
            let (input, other) = (&input.name, name(other));
            return Err(Error::usage(format!(
                "--input-data: `{input}` is in {other}, but not in {}",
                listed(&lacking)
            ))
            .advise("Give every sample the same arrays, and check the spelling of their names."));
        }
    }
    Ok(())
}

/// Takes out the samples to score on, which are never all of them.
pub fn hold_out(samples: &mut Vec<Inputs>) {
    let every = HELD_OUT_OF.min(samples.len()).max(2);
    let mut position = 0;
    samples.retain(|_| {
        position += 1;
        position % every != 0
    });
}

/// Refuses a user's sample that holds NaN or an infinity, which would stretch a quantiser's range to no end.
pub fn check_finite(sample: &Inputs) -> Result<()> {
    let Some(file) = &sample.file else { return Ok(()) };
    // An additive mask hides with an infinity.
    let mut data = sample.tensors.iter().filter(|tensor| !tensor.name.to_lowercase().contains("mask"));
    let Some(tensor) = data.find(|tensor| holds(tensor, |value| !value.is_finite())) else { return Ok(()) };
    Err(Error::usage(format!("--input-data: `{}` in {} holds NaN or an infinity", tensor.name, file.display()))
        .advise("Nothing can be calibrated on that. Mend that sample, or take it out."))
}

/// Whether any element of the tensor's file is so.
pub fn holds(tensor: &Tensor, is_so: impl Fn(f64) -> bool) -> bool {
    let mut is_found = false;
    for_each_value(tensor, |value| is_found |= is_so(value));
    is_found
}

/// A file that can't be read has no values here. Whoever runs or compares it says so.
pub fn for_each_value(tensor: &Tensor, mut each: impl FnMut(f64)) {
    if let Ok(file) = File::open(&tensor.path) {
        let _ =
            Values { tensor, bytes: &mut BufReader::new(file) }.for_each(|block| block.iter().for_each(|&it| each(it)));
    }
}
