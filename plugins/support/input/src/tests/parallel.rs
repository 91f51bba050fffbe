use crate::parallel::in_order;

#[test]
fn results_come_in_the_order_of_the_jobs_however_long_each_takes() {
    let square_slowly = |job: u64| {
        std::thread::sleep(std::time::Duration::from_micros(job % 7 * 50));
        job * job
    };
    let mut results = Vec::new();
    let take = |result| {
        results.push(result);
        Ok::<(), ()>(())
    };
    in_order(0..200, 4, |_| square_slowly, take).unwrap();
    assert_eq!(results, Vec::from_iter((0..200).map(|job| job * job)));
}

#[test]
fn an_error_stops_endless_jobs() {
    let refuse_fifty = |result: u64| if result == 50 { Err(result) } else { Ok(()) };
    assert_eq!(in_order(0.., 4, |_| |job| job, refuse_fifty), Err(50));
}

#[test]
#[should_panic]
fn a_workers_panic_is_passed_on_and_hangs_nothing() {
    _ = in_order(0..100, 4, |_| |job| assert_ne!(job, 51), Ok::<(), ()>);
}
