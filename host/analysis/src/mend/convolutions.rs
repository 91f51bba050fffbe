//! Turns long 1-D convolutions upright.
//!
//! A compiler that splits images by rows takes a signal for one row, and runs out of memory on a few seconds of sound.

use super::site::{Results, list, rewrite_each};
use super::{Mend, Site, Subject};
use crate::report::StepCode;

/// Shorter signals fit as one row. The first layers of wav2vec2 do at 3,199 places, and don't at 9,599.
const LONG_SIGNAL: u64 = 2048;

pub fn turn(subject: &Subject) -> Option<Mend> {
    rewrite_each(subject, &Vec::from_iter(subject.nodes()), StepCode::TurnConvolutions, upright)
}

fn upright<'s>(site: &'s Site<'s>) -> Results<'s> {
    let is_convolution = matches!(site.node.op_type(), "Conv" | "ConvTranspose");
    let (&[_, _, length], result_dims @ &[_, _, result_length]) = (site.dims(0)?, site.result_dims(0)?) else {
        return None;
    };
    if !is_convolution || length.max(result_length) < LONG_SIGNAL {
        return None;
    }
    let mut inputs = site.inputs();
    for (position, input) in inputs.iter_mut().enumerate().take(2) {
        *input = input.reshape(&[site.dims(position)?, &[1]].concat());
    }
    let widened = |name, width| Some((name, list(&[*site.list(name)?.first()?, width])));
    let of_width = [("kernel_shape", 1), ("strides", 1), ("dilations", 1), ("output_padding", 0), ("output_shape", 1)];
    let mut attributes = Vec::from_iter(of_width.into_iter().filter_map(|(name, width)| widened(name, width)));
    if let Some(&[before, after]) = site.list("pads") {
        attributes.push(("pads", list(&[before, 0, after, 0])));
    }
    Some(vec![site.same(&inputs, &attributes)?[0].reshape(result_dims)])
}
