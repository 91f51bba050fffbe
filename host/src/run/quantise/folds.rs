//! Shares the user's samples out between calibration, the search and the judgement.

use wmk_analysis::accuracy::Goal;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::units::{percent, plural};

/// One sample in this many is held out.
const HELD_OUT_OF: usize = 4;
/// An SQNR is steady on this many samples, and an emulator takes seconds for each.
const PLENTY: usize = 48;
/// One each to calibrate and to search on says nothing.
const FEWEST_FOR_A_GOAL: usize = 8;
/// With fewer, calibration can't spare any, and the search uses its samples.
const FEWEST_TO_SEARCH_APART: usize = 32;

/// Positions among the samples.
#[derive(Clone, Debug, Default)]
pub struct Folds {
    pub calibration: Vec<usize>,
    /// Empty if the search uses the calibration's.
    pub search: Vec<usize>,
    /// Each judges one result. There is a second only if samples abound, for a result that misses on the first.
    pub held_out: Vec<Vec<usize>>,
}

impl Folds {
    /// Never holds out all of them.
    pub fn without_goal(count: usize) -> Self {
        let every = HELD_OUT_OF.min(count).max(2);
        let (mut held_out, calibration): (Vec<_>, _) = (0..count).partition(|position| (position + 1) % every == 0);
        held_out.truncate(PLENTY);
        Self { calibration, search: Vec::new(), held_out: Vec::from_iter(Some(held_out).filter(|it| !it.is_empty())) }
    }

    /// `answers` is how many each sample gives, such as one for each token.
    pub fn for_goals(count: usize, goals: &[Goal], answers: f64) -> Result<Self> {
        let needs = |goal: &Goal| goal.fewest_samples_at(answers);
        let Some(hardest) = goals.iter().max_by_key(|goal| needs(goal)) else { return Ok(Self::without_goal(count)) };
        let fewest = (2 * needs(hardest)).max(FEWEST_FOR_A_GOAL);
        if count < fewest {
            return Err(too_few(*hardest, count, fewest));
        }
        let size = (count / HELD_OUT_OF).min(PLENTY.max(2 * needs(hardest))).max(needs(hardest));
        // Folders are often sorted by class.
        let mut positions: Vec<usize> = (0..count).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut positions);
        let mut take = |size: usize| {
            let mut fold = positions.split_off(positions.len() - size);
            fold.sort_unstable();
            fold
        };
        let has_room = |folds: usize| count >= FEWEST_TO_SEARCH_APART && count >= folds * size;
        let held_out = (0..if has_room(4) { 2 } else { 1 }).map(|_| take(size)).collect();
        let search = take(if has_room(3) { size } else { 0 });
        positions.sort_unstable();
        Ok(Self { calibration: positions, search, held_out })
    }
}

fn too_few(goal: Goal, count: usize, fewest: usize) -> Error {
    let what = match goal {
        Goal::Agreement(share) => format!("that {} of the answers stay", percent(share)),
        Goal::Sqnr(db) => format!("an SQNR of {db} dB"),
    };
    Error::usage(format!("{}: {} can't show {what}", goal.flag(), plural(count as u64, "sample"))).advise(format!(
        "Give --input-data at least {fewest}, since the result is judged on some that nothing else has seen."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folds_share_no_sample_and_hold_enough_for_the_goal() {
        for count in [200, 299, 300, 400, 5000] {
            let Folds { calibration, search, held_out } =
                Folds::for_goals(count, &[Goal::Agreement(0.99)], 1.0).unwrap();
            assert!(held_out.iter().all(|fold| fold.len() >= 100) && calibration.len() >= 50, "{count}");
            let mut all = [calibration, search, held_out.concat()].concat();
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(0..count));
        }
    }

    #[test]
    fn too_few_samples_are_refused_unless_each_gives_many_answers() {
        let goals = [Goal::Sqnr(30.0), Goal::Agreement(0.99)];
        assert!(Folds::for_goals(199, &goals, 1.0).unwrap_err().message.contains("199 samples can't show that 99"));
        assert!(Folds::for_goals(8, &goals, 32.0).is_ok());
        assert!(Folds::for_goals(7, &goals[..1], 1.0).is_err());
    }
}
