//! Several samples: those of `--input-data`, or seeded ones of different kinds.

use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::path::Path;

use wmk_analysis::accuracy::Values;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{InputOptions, Variety};
use wmk_plugin_api::Tensor;

use super::Inputs;
use super::maker::Maker;
use crate::store::model::Model;

/// Writes the inputs of each of the user's samples into `folder`. Without any, it makes those of `varieties`.
pub fn prepare(model: &Model, options: &InputOptions, varieties: Range<u64>, folder: &Path) -> Result<Vec<Inputs>> {
    let maker = Maker::of(model, options)?;
    let folder = |index: u64| folder.join(format!("sample-{index}"));
    if options.data.is_some() {
        let of_user = |(sample, index)| maker.write(Some(&sample), &options.variety, &folder(index));
        return maker.samples()?.0.into_iter().zip(0..).map(of_user).collect();
    }
    varieties.map(|number| maker.write(None, &Variety { number, ..options.variety.clone() }, &folder(number))).collect()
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
