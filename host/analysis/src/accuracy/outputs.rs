//! Two models' outputs, paired by name.

use wmk_plugin_api::{ElementType, Tensor};

use super::parts::Parts;
use super::scores::Scores;
use super::tally::Tally;
use super::top_classes::TopClasses;
use super::values::{Values, in_blocks};
use crate::report::{OutputDistance, TensorError};
use crate::stats::ratio;

/// Exporters' words for a row of numbers whose largest one means nothing.
const NOT_SCORES: [&str; 9] = ["embed", "hidden", "feature", "pool", "state", "latent", "box", "audio", "wave"];

/// The outputs of a candidate against those of a reference, over any number of samples.
#[derive(Default)]
pub struct Outputs {
    outputs: Vec<Output>,
    parts: Parts,
    /// Of the sample that is being added.
    mask: Option<TokenMask>,
}

/// Which tokens of a sample are real, and which are padding.
pub struct TokenMask {
    /// The batch and the sequence.
    pub shape: [u64; 2],
    pub is_real: Vec<bool>,
}

#[derive(Default)]
struct Output {
    name: String,
    whole: Scores,
    /// Empty unless it is concatenated.
    parts: Vec<Scores>,
    /// Empty unless it has a row for each token.
    unpadded: Scores,
    has_padding: bool,
    top_classes: TopClasses,
    problem: Option<String>,
}

impl Outputs {
    /// `parts` are those of the reference.
    pub fn new(parts: Parts) -> Self {
        Self { parts, ..Self::default() }
    }

    /// Sets the mask of the sample whose outputs are added next.
    pub fn set_mask(&mut self, mask: Option<TokenMask>) {
        self.mask = mask;
    }

    /// Adds one sample of an output that both sides gave.
    pub fn add(&mut self, expected: Values, found: Values) {
        let tensor = expected.tensor;
        let layout = self.parts.of(tensor);
        let classes = class_count(tensor).filter(|_| layout.is_none());
        let mask = self.mask.as_ref().filter(|mask| tensor.shape.len() > 2 && tensor.shape.starts_with(&mask.shape));
        let row_length: u64 = tensor.shape.iter().skip(2).product();
        let Output { whole, parts, unpadded, has_padding, top_classes, problem, .. } =
            named(&mut self.outputs, &tensor.name);
        *has_padding |= mask.is_some_and(|mask| mask.is_real.contains(&false));
        parts.resize_with(layout.map_or(parts.len(), |layout| layout.names.len()), Scores::default);
        let outcome = in_blocks(expected, found, |offset, expected, found| {
            if let Some(classes) = classes {
                top_classes.add(classes, offset, expected, found);
            }
            let add_some = |scores: &mut Scores, is_wanted: &dyn Fn(u64) -> bool| {
                let [mut expected, mut found] = [&*expected, &*found].map(|values| -> Vec<f64> {
                    (offset..).zip(values).filter(|(position, _)| is_wanted(*position)).map(|(_, it)| *it).collect()
                });
                scores.add(tensor.element_type, &mut expected, &mut found);
            };
            for (part, scores) in parts.iter_mut().enumerate() {
                add_some(scores, &|position| layout.is_some_and(|layout| layout.part(position) == part));
            }
            if let Some(mask) = mask {
                add_some(unpadded, &|position| mask.is_real.get((position / row_length) as usize) == Some(&true));
            }
            whole.add(tensor.element_type, expected, found);
        });
        *problem = problem.take().or(outcome.err());
    }

    /// Records why an output has no figures.
    pub fn refuse(&mut self, name: &str, problem: String) {
        named(&mut self.outputs, name).problem.get_or_insert(problem);
    }

    pub fn errors(&self) -> Vec<TensorError> {
        let is_zero = |output: &Output| {
            let tally = output.whole.settle();
            output.problem.is_none() && tally.signal == 0.0 && tally.noise() == 0.0
        };
        // A detector that finds nothing may fill its outputs with zeros.
        let are_all_zero = self.outputs.iter().all(is_zero);
        self.outputs.iter().map(|output| self.error(output, are_all_zero)).collect()
    }

    /// The same figures, as providers side by side have them.
    pub fn distances(&self) -> Vec<OutputDistance> {
        let distance = |(output, error): (&Output, TensorError)| {
            let TensorError { name, cosine_similarity, max_absolute_error, non_finite, problem, .. } = error;
            let noise = output.worst_part().map_or_else(|| output.whole.settle(), |(_, part)| part).finite_noise();
            let relative_error = Some(noise.sqrt()).filter(|it| it.is_finite() && problem.is_none());
            OutputDistance { name, relative_error, max_absolute_error, cosine_similarity, non_finite, problem }
        };
        self.outputs.iter().zip(self.errors()).map(distance).collect()
    }

    fn error(&self, output: &Output, are_all_zero: bool) -> TensorError {
        let mut tally = output.whole.settle();
        let blank = match tally.elements {
            0 => Some("it is empty on both sides"),
            _ if tally.is_blank() => Some("it is NaN or infinite throughout, on both sides"),
            _ => are_all_zero.then_some("it is all zeros on both sides, as is every output"),
        };
        tally.problem = output.problem.clone().or(blank.map(str::to_owned));
        let mut error = tally.to_error(&output.name);
        error.blank = blank.is_some() && output.problem.is_none();
        if tally.problem.is_some() {
            return error;
        }
        let unpadded = Some(output.unpadded.settle()).filter(|tally| output.has_padding && !tally.is_blank());
        error.unpadded_sqnr_db = unpadded.map(|tally| super::sqnr_db(tally.noise()));
        let TopClasses { rows, agreeing, .. } = output.top_classes;
        error.top1_agreement = ratio(agreeing as f64, rows as f64);
        error.top1_rows = Some(rows).filter(|&rows| rows > 0);
        if let Some((layout, (index, part))) = self.parts.named(&output.name).zip(output.worst_part()) {
            let of_part = part.to_error(&output.name);
            error.sqnr_db = of_part.sqnr_db;
            error.unpadded_sqnr_db = None;
            error.equal_share = of_part.equal_share;
            error.part = Some(layout.names[index].clone());
            error.node = Some(layout.node.clone());
        }
        error
    }
}

impl Output {
    /// With its position, if it is worse than the whole.
    fn worst_part(&self) -> Option<(usize, Tally)> {
        let parts = self.parts.iter().map(Scores::settle).enumerate();
        let worst = parts.max_by(|(_, a), (_, b)| a.noise().total_cmp(&b.noise()));
        worst.filter(|(_, part)| part.noise() > self.whole.settle().noise())
    }
}

fn named<'a>(outputs: &'a mut Vec<Output>, name: &str) -> &'a mut Output {
    match outputs.iter().position(|output| output.name == name) {
        Some(index) => &mut outputs[index],
        None => outputs.push_mut(Output { name: name.to_owned(), ..Output::default() }),
    }
}

/// The length of a row, if the output looks like class scores: `[batch, classes]`, maybe with axes of 1 after it, or
/// `[batch, tokens, classes]` under a name that says so.
fn class_count(tensor: &Tensor) -> Option<u64> {
    use ElementType::*;
    let name = tensor.name.to_lowercase();
    let says_scores = ["logit", "prob"].iter().any(|word| name.contains(word));
    let may_be_scores = match tensor.element_type {
        F16 | Bf16 | F32 | F64 | I8 | U8 | U16 => says_scores || !NOT_SCORES.iter().any(|word| name.contains(word)),
        _ => false,
    };
    let classes = match tensor.shape[..] {
        [_, classes] | [_, classes, 1, 1] => classes,
        [classes] | [_, _, classes] if says_scores => classes,
        _ => return None,
    };
    (may_be_scores && classes > 1).then_some(classes)
}
