//! What is asked of each axis of an input, for samples to be padded, cut or stacked to.

use wmk_onnx::{Dim, Graph, Value};

use super::defaults::is_audio;
use super::dims::{self, Dimension, dimension_name};
use super::{DataOrigin, InputOptions, ModelConfig};
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct Axis {
    /// The size that the model or the user has fixed. With none, each sample keeps its own.
    pub size: Option<u64>,
    /// That, or else the size that seeded values would have.
    pub usual_size: u64,
    /// Samples are stacked along it.
    pub is_batch: bool,
    /// A sample may be padded or cut along it. On any other axis, another size is a mistake.
    pub is_length: bool,
    /// For messages: its size, or else its name.
    pub title: String,
}

/// The axes of each of the graph's inputs. `original` is the graph before any dimension was written into it.
pub fn asked(graph: &Graph, original: &Graph, config: &ModelConfig, options: &InputOptions) -> Result<Vec<Vec<Axis>>> {
    let dimensions = dims::chosen(graph, config, options)?;
    let once_open = dims::chosen(original, config, &InputOptions::default())?;
    let of_input = |input: &Value| {
        let before = original.inputs.iter().find(|before| before.name == input.name).unwrap_or(input);
        let has_open_batch =
            (0..dims::axes(before).len()).any(|axis| find(&once_open, before, axis).is_some_and(|it| it.is_batch));
        let describe = |(index, dim): (usize, &Dim)| {
            let dimension = find(&dimensions, input, index);
            let fixed = if let Dim::Fixed(size) = dim { Some(*size) } else { None };
            let size = fixed.or(dimension.filter(|it| it.source.is_users()).map(|it| it.value));
            let open = find(&once_open, before, index);
            let is_batch = open.map_or(index == 0 && dims::axes(input).len() > 1 && !has_open_batch, |it| it.is_batch);
            let may_vary = open.is_some() || is_sequence(input, index) || options.origin != DataOrigin::User;
            Axis {
                size,
                usual_size: size.or(dimension.map(|it| it.value)).unwrap_or(1),
                is_batch,
                is_length: may_vary && !is_batch,
                title: size.map(|size| size.to_string()).or(dimension.map(|it| it.name.clone())).unwrap_or_default(),
            }
        };
        dims::axes(input).iter().enumerate().map(describe).collect()
    };
    Ok(graph.inputs.iter().map(of_input).collect())
}

fn find<'d>(dimensions: &'d [Dimension], input: &Value, axis: usize) -> Option<&'d Dimension> {
    let name = dimension_name(input, axis)?;
    dimensions.iter().find(|dimension| dimension.name == name)
}

/// Whether it counts tokens or samples of sound, which a file with fixed shapes no longer says.
fn is_sequence(input: &Value, axis: usize) -> bool {
    let has_tokens = input.name.ends_with("_ids") || input.name.ends_with("attention_mask");
    (has_tokens || is_audio(input)) && axis + 1 == dims::axes(input).len()
}
