//! `--min-sqnr` and `--min-agreement`. Each passes only if every output was compared, and could have shown a miss.

use super::{describe, worst};
use crate::report::{Accuracy, GateStatus, TensorError};
use crate::units::{percent, plural};

/// Makes up for the rounding of a percentage.
const SLACK: f64 = 1e-9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// In decibels.
    Sqnr(f64),
    /// The share of answers that stay the same, from 0 to 1.
    Agreement(f64),
}

/// How many of an output's answers, each a top class or a sample's ids, are the reference's.
#[derive(Clone, Copy)]
pub struct Agreement<'a> {
    pub output: &'a str,
    pub share: f64,
    pub answers: u64,
}

impl<'a> Agreement<'a> {
    /// Of the output that agrees least. None if no output is an answer.
    pub fn of(accuracy: &'a Accuracy) -> Option<Self> {
        let of_output = |output: &'a TensorError| {
            let share = output.top1_agreement.or(output.equal_share)?;
            Some(Self { output: &output.name, share, answers: output.top1_rows.unwrap_or(accuracy.samples.into()) })
        };
        accuracy.outputs.iter().filter_map(of_output).min_by(|a, b| a.share.total_cmp(&b.share))
    }

    pub fn answers_in_a_sample(accuracy: &'a Accuracy) -> Option<f64> {
        Some(Self::of(accuracy)?.answers as f64 / f64::from(accuracy.samples))
    }
}

impl Goal {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Sqnr(_) => "--min-sqnr",
            Self::Agreement(_) => "--min-agreement",
        }
    }

    /// With fewer, a single changed answer would miss the goal, so that none changed says too little.
    pub fn fewest_answers(self) -> u64 {
        match self {
            Self::Agreement(share) if share < 1.0 => (1.0 / (1.0 - share) - SLACK.sqrt()).ceil() as u64,
            _ => 1,
        }
    }

    /// The samples that give that many answers, if each gives as many as in `like`, or else one.
    pub fn fewest_samples(self, like: Option<&Accuracy>) -> usize {
        self.fewest_samples_at(like.and_then(Agreement::answers_in_a_sample).unwrap_or(1.0).max(1.0))
    }

    pub fn fewest_samples_at(self, answers_in_each: f64) -> usize {
        (self.fewest_answers() as f64 / answers_in_each).ceil() as usize
    }

    /// `label` names where the outputs are from.
    pub fn gate(self, label: &str, accuracy: Option<&Accuracy>) -> (GateStatus, String) {
        match accuracy.map_or_else(|| Err(uncompared()), |accuracy| self.judge(accuracy)) {
            Ok(seen) => (GateStatus::Passed, format!("on {label}, {seen}")),
            Err(why) => (GateStatus::Failed, format!("on {label}, {why}")),
        }
    }

    /// What was seen, as an error if the goal isn't met.
    pub fn judge(self, accuracy: &Accuracy) -> Result<String, String> {
        let output = worst(&accuracy.outputs).ok_or_else(uncompared)?;
        let (name, seen) = (&output.name, describe(output));
        let db = output.sqnr_db.ok_or_else(|| match output.blank {
            true => format!("`{name}` shows nothing: {seen}; give real inputs with --input-data"),
            false => format!("`{name}` could not be compared: {seen}"),
        })?;
        let samples = plural(accuracy.samples.into(), if accuracy.seeded { "seeded sample" } else { "sample" });
        let met = match self {
            Self::Sqnr(least) if db >= least => format!("every output has an SQNR of at least {least} dB"),
            Self::Sqnr(least) if output.part.is_none() && output.equal_share.is_none() => {
                return Err(format!("`{name}` has an SQNR of {db:.1} dB, under {least}, over {samples}"));
            }
            Self::Sqnr(least) => return Err(format!("`{name}` is under {least} dB: {seen}")),
            Self::Agreement(_) if output.non_finite > 0 => return Err(format!("`{name}` has {seen}")),
            Self::Agreement(least) => self.judge_answers(accuracy, least)?,
        };
        match &accuracy.hidden_overflow {
            Some(node) => Err(format!("the CPU computed this fp16 model in fp32, and in fp16 it overflows at {node}")),
            None => Ok(format!("{met}, over {samples}")),
        }
    }

    fn judge_answers(self, accuracy: &Accuracy, least: f64) -> Result<String, String> {
        let Agreement { output, share, answers } = Agreement::of(accuracy).ok_or_else(|| NO_ANSWERS.to_owned())?;
        let seen = format!("`{output}` keeps {} of {}", percent(share), plural(answers, "answer"));
        let (goal, fewest) = (percent(least), self.fewest_answers());
        match () {
            () if share + SLACK < least => Err(format!("{seen}, under {goal}")),
            () if answers < fewest => Err(format!("{seen}, and it takes {fewest} to show {goal}: give more samples")),
            () => Ok(seen),
        }
    }
}

pub const NO_ANSWERS: &str = "no output has class scores or ids that could agree; use --min-sqnr";

fn uncompared() -> String {
    "the outputs could not be compared".to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classifier(changed: u64, rows: u64) -> Accuracy {
        let top1_agreement = Some(1.0 - changed as f64 / rows as f64);
        let output = TensorError { sqnr_db: Some(30.0), top1_agreement, top1_rows: Some(rows), ..Default::default() };
        Accuracy { outputs: vec![output], samples: rows as u32, ..Accuracy::default() }
    }

    #[test]
    fn agreement_is_met_at_the_goal_and_only_with_enough_answers() {
        let is_met = |changed, rows| Goal::Agreement(0.99).judge(&classifier(changed, rows)).is_ok();
        assert_eq!([is_met(1, 100), is_met(3, 300), is_met(0, 100)], [true; 3]);
        assert_eq!([is_met(2, 100), is_met(4, 300), is_met(0, 99)], [false; 3]);
        assert_eq!([0.9, 0.99, 0.999, 1.0].map(|share| Goal::Agreement(share).fewest_answers()), [10, 100, 1000, 1]);
    }

    #[test]
    fn samples_with_many_answers_show_an_agreement_sooner() {
        let tagger = Accuracy { samples: 5, ..classifier(0, 40) };
        let fewest = |like| Goal::Agreement(0.99).fewest_samples(like);
        assert_eq!([fewest(None), fewest(Some(&tagger))], [100, 13]);
    }

    #[test]
    fn agreement_fails_where_nothing_is_an_answer() {
        let outputs = vec![TensorError { sqnr_db: Some(90.0), ..Default::default() }];
        assert_eq!(Goal::Agreement(0.5).judge(&Accuracy { outputs, ..Accuracy::default() }), Err(NO_ANSWERS.into()));
    }
}
