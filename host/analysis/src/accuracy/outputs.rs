//! Two models' outputs, paired by name.

use wmk_plugin_api::{ElementType, Tensor};

use super::tally::Tally;
use super::values::{Values, in_blocks};
use crate::report::{OutputDistance, TensorError};

/// Exporters' words for a row of numbers whose largest one means nothing.
const NOT_SCORES: [&str; 9] = ["embed", "hidden", "feature", "pool", "state", "latent", "box", "audio", "wave"];

/// The outputs of a candidate against those of a reference, over any number of samples.
#[derive(Default)]
pub struct Outputs(Vec<Output>);

#[derive(Default)]
struct Output {
    name: String,
    tally: Tally,
    top_classes: TopClasses,
}

impl Outputs {
    /// Adds one sample of an output that both sides gave.
    pub fn add(&mut self, expected: Values, found: Values) {
        let Output { tally, top_classes, .. } = self.named(&expected.tensor.name);
        let classes = class_count(expected.tensor);
        let outcome = in_blocks(expected, found, |offset, expected, found| {
            if let Some(classes) = classes {
                top_classes.add(classes, offset, expected, found);
            }
            tally.add(expected, found);
        });
        tally.problem = tally.problem.take().or(outcome.err());
    }

    /// Records why an output has no figures.
    pub fn refuse(&mut self, name: &str, problem: String) {
        self.named(name).tally.problem.get_or_insert(problem);
    }

    pub fn errors(&self) -> Vec<TensorError> {
        let error = |Output { name, tally, top_classes: TopClasses { rows, agreeing, .. } }: &Output| TensorError {
            top1_agreement: (*rows > 0 && tally.problem.is_none()).then(|| *agreeing as f64 / *rows as f64),
            ..tally.to_error(name)
        };
        self.0.iter().map(error).collect()
    }

    /// The same figures, as providers side by side have them.
    pub fn distances(&self) -> Vec<OutputDistance> {
        self.0.iter().map(|output| output.tally.to_distance(&output.name)).collect()
    }

    fn named(&mut self, name: &str) -> &mut Output {
        match self.0.iter().position(|output| output.name == name) {
            Some(index) => &mut self.0[index],
            None => self.0.push_mut(Output { name: name.to_owned(), ..Output::default() }),
        }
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

/// Counts the rows whose largest score is in the same place on both sides.
#[derive(Default)]
struct TopClasses {
    /// The best class so far in the current row and its score, on each side.
    best: [(u64, f64); 2],
    rows: u64,
    agreeing: u64,
}

impl TopClasses {
    fn add(&mut self, classes: u64, offset: u64, expected: &[f64], found: &[f64]) {
        for (position, (&a, &b)) in (offset..).zip(expected.iter().zip(found)) {
            let class = position % classes;
            for (best, score) in self.best.iter_mut().zip([a, b]) {
                if class == 0 || score > best.1 || score.is_nan() {
                    *best = (class, score);
                }
            }
            if class + 1 == classes {
                let [expected, found] = self.best.map(|(class, score)| (!score.is_nan()).then_some(class));
                self.rows += 1;
                self.agreeing += u64::from(expected == found);
            }
        }
    }
}
