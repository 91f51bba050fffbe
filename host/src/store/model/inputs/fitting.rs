//! Pads, cuts and stacks the user's samples to the shapes that a model is run at.

use std::path::PathBuf;
use std::rc::Rc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::values::Number;
use wmk_analysis::inputs::{Axis, size_of_element};
use wmk_analysis::prose::list;
use wmk_onnx::Value;
use wmk_plugin_api::Tensor;

use super::stored::Stored;

/// The user's values for one run.
pub struct Sample {
    /// In the order of the batch.
    members: Vec<Member>,
    /// For each of the model's inputs, unless it has no array.
    pub shapes: Vec<Option<Vec<u64>>>,
}

#[derive(Clone)]
struct Member {
    stored: Rc<Stored>,
    /// The one row of its batch that is taken. None for all.
    row: Option<u64>,
}

/// The model's inputs, with what is asked of each axis.
pub struct Fitting<'a> {
    inputs: &'a [Value],
    axes: Vec<Vec<Axis>>,
    all: Vec<Rc<Stored>>,
}

impl<'a> Fitting<'a> {
    pub fn new(inputs: &'a [Value], axes: Vec<Vec<Axis>>, all: Vec<Stored>) -> Self {
        let mut fitting = Self { inputs, axes, all: all.into_iter().map(Rc::new).collect() };
        // An axis on which the samples differ is a length, even where the model has one size for it.
        for input in 0..inputs.len() {
            let shapes: Vec<_> = fitting.all.iter().filter_map(|stored| fitting.shape_of(stored, input)).collect();
            for (index, axis) in fitting.axes[input].iter_mut().enumerate() {
                axis.is_length |= !axis.is_batch && shapes.iter().any(|it| it.get(index) != shapes[0].get(index));
            }
        }
        fitting
    }

    /// An array's shape, with a batch of one if it lacks that axis.
    fn shape_of(&self, stored: &Stored, input: usize) -> Option<Vec<u64>> {
        let mut shape = stored.arrays[input].as_ref()?.shape.clone();
        if let Some(axis) = self.batch_axis(input).filter(|_| shape.len() + 1 == self.axes[input].len()) {
            shape.insert(axis, 1);
        }
        Some(shape)
    }

    fn batch_axis(&self, input: usize) -> Option<usize> {
        self.axes[input].iter().position(|axis| axis.is_batch)
    }

    /// The size of a stored sample's batch, and the size that is asked for, if all its arrays agree on both.
    fn batch_of(&self, stored: &Stored) -> Option<(u64, u64)> {
        let of_input = |input: usize| {
            let axis = self.batch_axis(input)?;
            let shape = self.shape_of(stored, input).filter(|shape| shape.len() == self.axes[input].len())?;
            Some((shape[axis], self.axes[input][axis].size))
        };
        let mut sizes = (0..self.inputs.len()).filter_map(of_input);
        let first = sizes.next()?;
        sizes.all(|other| other == first).then_some((first.0, first.1?))
    }

    /// One sample for each run, and a note for each way in which they differ from what was stored.
    pub fn samples(self) -> Result<(Vec<Sample>, Vec<String>)> {
        let mut notes = Vec::new();
        let groups = match self.regrouped()? {
            Some(groups) => {
                notes.push(format!("the samples were put in batches of {}", groups[0].len()));
                groups
            }
            None => self.all.iter().map(|stored| vec![Member { stored: stored.clone(), row: None }]).collect(),
        };
        let sample = |members: Vec<Member>| {
            let shapes =
                (0..self.inputs.len()).map(|input| self.fitted_shape(&members, input)).collect::<Result<_>>()?;
            Ok(Sample { members, shapes })
        };
        let samples = groups.into_iter().map(sample).collect::<Result<Vec<_>>>()?;
        notes.extend(self.note_lengths(&samples, "padded", u64::lt));
        notes.extend(self.note_lengths(&samples, "cut", u64::gt));
        Ok((samples, notes))
    }

    /// The rows of all samples, in batches of the size that is asked for. None if they have that size already.
    fn regrouped(&self) -> Result<Option<Vec<Vec<Member>>>> {
        const MOST_ROWS: u64 = 1_000_000;
        let batches: Option<Vec<_>> = self.all.iter().map(|stored| self.batch_of(stored)).collect();
        let Some(batches) = batches.filter(|all| all.iter().any(|(own, asked)| own != asked)) else { return Ok(None) };
        let size = batches[0].1;
        let count = batches.iter().fold(0, |count: u64, (own, _)| count.saturating_add(*own));
        if count == 0 || size == 0 {
            return Ok(None);
        }
        if count.max(size) > MOST_ROWS {
            return Err(Error::usage(format!("--input-data: the samples or the batch have over {MOST_ROWS} rows"))
                .advise("Give fewer samples, or a smaller batch."));
        }
        let rows_of = |(stored, &(own, _)): (&Rc<Stored>, &(u64, u64))| {
            Vec::from_iter((0..own).map(|row| Member { stored: stored.clone(), row: Some(row) }))
        };
        let rows: Vec<Member> = self.all.iter().zip(&batches).flat_map(rows_of).collect();
        // The last batch is filled with its own rows again, so that no row is in two batches.
        let filled = |rows: &[Member]| rows.iter().cycle().take(size as usize).cloned().collect();
        Ok(Some(rows.chunks(size as usize).map(filled).collect()))
    }

    fn fitted_shape(&self, members: &[Member], input: usize) -> Result<Option<Vec<u64>>> {
        let axes = &self.axes[input];
        let mut fitted: Option<Vec<u64>> = None;
        for Member { stored, row } in members {
            let Some(mut shape) = self.shape_of(stored, input) else { return Ok(None) };
            let may_be = |(axis, &size): (&Axis, &u64)| {
                axis.size.is_none_or(|asked| asked == size) || axis.is_length || (axis.is_batch && row.is_some())
            };
            let fits = shape.len() == axes.len() && axes.iter().zip(&shape).all(may_be);
            if !fits && self.inputs[input].shape.is_some() {
                return Err(self.misfit(stored, input));
            }
            for (index, axis) in axes.iter().enumerate() {
                let longest = fitted.as_ref().map_or(0, |so_far| so_far[index]).max(shape[index]);
                shape[index] = axis.size.unwrap_or(longest);
            }
            fitted = Some(shape);
        }
        Ok(fitted)
    }

    fn misfit(&self, stored: &Stored, input: usize) -> Error {
        let shape = stored.arrays[input].as_ref().map(|array| &array.shape[..]).unwrap_or_default();
        let expected: Vec<&str> = self.axes[input].iter().map(|axis| &*axis.title).collect();
        Error::usage(format!(
            "--input-data: `{}` in {} has the shape {shape:?}, but the model takes [{}]",
            self.inputs[input].name,
            stored.title(),
            expected.join(", ")
        ))
    }

    /// Says which inputs were `done` to on some samples. `needs_it` gets a sample's own size and the fitted one.
    fn note_lengths(&self, samples: &[Sample], done: &str, needs_it: fn(&u64, &u64) -> bool) -> Option<String> {
        let has_had_it = |sample: &Sample, input: usize| {
            let owns = sample.members.iter().filter_map(|member| self.shape_of(&member.stored, input));
            let mut sizes =
                owns.flat_map(|own| own.into_iter().zip(sample.shapes[input].iter().flatten()).zip(&self.axes[input]));
            sizes.any(|((own, fitted), axis)| !axis.is_batch && needs_it(&own, fitted))
        };
        let inputs =
            Vec::from_iter((0..self.inputs.len()).filter(|&input| samples.iter().any(|it| has_had_it(it, input))));
        let count = samples.iter().filter(|sample| inputs.iter().any(|&input| has_had_it(sample, input))).count();
        let names = list(&Vec::from_iter(inputs.iter().map(|&input| &self.inputs[input].name)));
        (count > 0).then(|| format!("{names}: {done} to fit, in {count} of {} samples", samples.len()))
    }
}

impl Sample {
    pub fn first(&self) -> &Stored {
        &self.members[0].stored
    }

    /// Tells it from the others: its first file, with the row if that file has several samples.
    pub fn source(&self) -> PathBuf {
        let mut path = self.first().path.clone().into_os_string();
        if let Some(row @ 1..) = self.members[0].row {
            path.push(format!("[{row}]"));
        }
        path.into()
    }

    /// The elements of `tensor`, which is the model's `input` at this position. `padding` fills what no array does.
    pub fn bytes(
        &self,
        position: usize,
        input: (&Value, &[Axis]),
        tensor: &Tensor,
        padding: Number,
    ) -> Result<Vec<u8>> {
        let (input, axes) = input;
        let width = size_of_element(tensor.element_type);
        let count = tensor.shape.iter().product::<u64>() as usize;
        let mut bytes = padding.to_le_bytes(tensor.element_type)[..width].repeat(count);
        let batch_axis = axes.iter().position(|axis| axis.is_batch);
        // An input with no batch axis has the first member's values.
        let members = if batch_axis.is_some() { &self.members[..] } else { &self.members[..1] };
        for (place, Member { stored, row }) in members.iter().enumerate() {
            let Some(array) = &stored.arrays[position] else { continue };
            let source = array.bytes(tensor.element_type).map_err(|reason| stored.refusal(input, reason))?;
            let mut shape = array.shape.clone();
            if let Some(axis) = batch_axis.filter(|_| shape.len() < tensor.shape.len()) {
                shape.insert(axis, 1);
            }
            let span = |(axis, (&from_size, &to_size)): (usize, (&u64, &u64))| {
                let whole = Span { from_size, to_size, from: 0, to: 0, count: from_size.min(to_size) };
                match row.filter(|_| Some(axis) == batch_axis) {
                    Some(row) => Span { from: row, to: place as u64, count: 1, ..whole },
                    None => whole,
                }
            };
            let spans: Vec<Span> = shape.iter().zip(&tensor.shape).enumerate().map(span).collect();
            copy_block(source, &mut bytes, &spans);
        }
        Ok(bytes)
    }
}

/// Cuts a tensor's file down to `shape`, from the start of each axis.
pub fn crop(tensor: &mut Tensor, shape: &[u64]) -> std::io::Result<()> {
    let span = |(&from_size, &to_size): (&u64, &u64)| Span {
        from_size,
        to_size,
        from: 0,
        to: 0,
        count: from_size.min(to_size),
    };
    let spans: Vec<Span> = tensor.shape.iter().zip(shape).map(span).collect();
    let mut bytes = vec![0; shape.iter().product::<u64>() as usize * size_of_element(tensor.element_type)];
    copy_block(&std::fs::read(&tensor.path)?, &mut bytes, &spans);
    tensor.shape = shape.to_vec();
    std::fs::write(&tensor.path, bytes)
}

/// Along one axis, `count` places go from `from` in the source to `to` in the destination.
struct Span {
    from_size: u64,
    to_size: u64,
    from: u64,
    to: u64,
    count: u64,
}

fn copy_block(source: &[u8], destination: &mut [u8], spans: &[Span]) {
    let is_whole = |span: &Span| span.count == span.from_size && span.count == span.to_size;
    if spans.iter().all(is_whole) && source.len() == destination.len() {
        return destination.copy_from_slice(source);
    }
    let [span, inner @ ..] = spans else { return };
    if source.is_empty() || destination.is_empty() {
        return;
    }
    let from = source.chunks(source.len() / span.from_size as usize).skip(span.from as usize);
    let step = destination.len() / span.to_size as usize;
    let to = destination.chunks_mut(step).skip(span.to as usize);
    from.zip(to).take(span.count as usize).for_each(|(from, to)| copy_block(from, to, inner));
}
