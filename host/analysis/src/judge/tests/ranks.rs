use wmk_plugin_api::{Collective, Step};

use super::*;

/// A job whose ranks compute for 10 ms give or take `noise`, times their `slowness`, and then meet, 40 times.
fn job(slowness: &[f64], noise: f64, seed: u64) -> Vec<Sketch> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut ranks = vec![Sketch::default(); slowness.len()];
    for meeting in 0..40 {
        let arrival = |slowness: &f64| (1e7 * slowness * (1.0 + noise * (2.0 * random.f64() - 1.0))) as u64;
        let arrivals: Vec<_> = slowness.iter().map(arrival).collect();
        let end = arrivals.iter().max().unwrap() + 200_000;
        for ((rank, sketch), arrival) in (0..).zip(&mut ranks).zip(arrivals) {
            let (mut collective, mut step) = (Collective::default(), Step::default());
            collective.id = format!("all_reduce {meeting}");
            collective.elapsed_ns = end - arrival;
            step.name = Some(meeting.to_string());
            step.computing_ns = arrival;
            step.communication_ns = end - arrival;
            collective.step.clone_from(&step.name);
            sketch.profile.rank = Some(rank);
            sketch.profile.collectives.push(collective);
            sketch.profile.steps.push(step);
        }
    }
    ranks
}

fn slow_ranks(job: &[Sketch]) -> Vec<u32> {
    let overall = completed(job.iter().map(Sketch::analysed).collect()).overall;
    assert_eq!(codes(&overall.findings).contains(&"slow_rank"), !overall.slow_ranks.is_empty());
    overall.slow_ranks.iter().map(|slow| slow.rank.unwrap()).collect()
}

const ONE_SLOW: [f64; 8] = [1.0, 1.0, 1.0, 1.0, 1.0, 1.3, 1.0, 1.0];

#[test]
fn one_slow_rank_is_found_among_eight_or_two() {
    for seed in 0..10 {
        assert_eq!(slow_ranks(&job(&ONE_SLOW, 0.05, seed)), [5]);
        assert_eq!(slow_ranks(&job(&[1.3, 1.0], 0.05, seed)), [0]);
    }
}

#[test]
fn two_slow_ranks_are_both_found_the_slower_first() {
    assert_eq!(slow_ranks(&job(&[1.0, 1.3, 1.0, 1.0, 1.0, 1.0, 1.5, 1.0], 0.02, 0)), [6, 1]);
}

#[test]
fn ranks_that_differ_only_by_noise_have_no_slow_one() {
    for (ranks, noise) in [(2, 0.02), (2, 0.3), (4, 0.1), (8, 0.02), (8, 0.3)] {
        for seed in 0..10 {
            assert!(slow_ranks(&job(&vec![1.0; ranks], noise, seed)).is_empty(), "{ranks} {noise} {seed}");
        }
    }
}

#[test]
fn steps_stand_in_where_there_are_only_sends_and_receives() {
    let mut job = job(&ONE_SLOW, 0.05, 0);
    for collective in job.iter_mut().flat_map(|rank| &mut rank.profile.collectives) {
        collective.point_to_point = true;
        collective.elapsed_ns = 1;
    }
    assert_eq!(slow_ranks(&job), [5]);
}

#[test]
fn two_jobs_are_not_compared_with_each_other() {
    let both = [job(&[1.0, 1.0], 0.01, 0), job(&[1.0, 1.0], 0.4, 1), job(&[1.0, 1.0], 0.4, 2)].concat();
    assert!(slow_ranks(&both).is_empty());
}

#[test]
fn one_long_wait_makes_no_slow_rank() {
    let mut job = job(&[1.0; 4], 0.02, 0);
    job[1..].iter_mut().for_each(|rank| rank.profile.collectives[7].elapsed_ns += 200_000_000);
    assert!(slow_ranks(&job).is_empty());
}

#[test]
fn a_rank_that_is_a_little_late_every_time_is_slow() {
    assert_eq!(slow_ranks(&job(&[1.0, 1.0, 1.04, 1.0], 0.002, 0)), [2]);
}

#[test]
fn the_stages_of_a_pipeline_are_not_slow_ranks() {
    let mut job = job(&[1.3, 1.3, 1.0, 1.0], 0.02, 0);
    job.iter_mut().for_each(|rank| rank.profile.collectives.clear());
    assert!(slow_ranks(&job).is_empty());
}

#[test]
fn a_rank_that_computes_longer_is_slow_though_its_wait_drowns_in_transit() {
    for (slowness, expected) in [(&ONE_SLOW, &[5][..]), (&[1.0; 8], &[])] {
        let mut job = job(slowness, 0.02, 0);
        for rank in &mut job {
            rank.profile.collectives.clear();
            rank.profile.steps.iter_mut().for_each(|step| step.communication_ns += 20_000_000);
        }
        assert_eq!(slow_ranks(&job), expected);
    }
}

#[test]
fn ranks_that_never_communicate_wait_for_nobody() {
    let mut job = job(&ONE_SLOW, 0.02, 0);
    for rank in &mut job {
        rank.profile.collectives.clear();
        rank.profile.steps.iter_mut().for_each(|step| step.communication_ns = 0);
    }
    assert!(slow_ranks(&job).is_empty());
}

#[test]
fn a_warmup_leaves_out_the_first_steps_and_their_collectives() {
    let mut rank = job(&[1.0, 1.0], 0.0, 0).remove(0);
    rank.profile.runs.count = Some(40);
    rank.profile.steps[0].free_ns = 1_000_000_000;
    let operator = rank.operator("add");
    rank.events.samples.extend((0..40).map(|run| wmk_plugin_api::Sample::time(operator, 100).in_run(run)));
    let whole = rank.analysed();
    assert_eq!(whole.runs.measured, Some(39));
    assert!(whole.shares.unwrap().free > 50.0 && whole.steps.len() == 40);

    let warm = rank.analysed_with(&crate::reduce::Options { warmup: Some(1), ..Default::default() });
    assert_eq!((warm.shares.unwrap().free, warm.steps.len(), warm.runs.measured), (0.0, 39, Some(39)));
    assert_eq!(warm.communication.unwrap().operations.len(), 39);
}
