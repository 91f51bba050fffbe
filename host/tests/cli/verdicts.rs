//! Verdicts on generated Ascend files, each with a planted fault.

use std::fmt::Write;

use serde_json::{Map, Value, json};
use wmk_testkit::{Sandbox, finding, items, sandbox};

const OUTPUT: &str = "ASCEND_PROFILER_OUTPUT";

/// A rank with one step of these times of computing, communication and nothing, in microseconds.
fn write_step(sandbox: &Sandbox, rank: usize, [computing, communication, free]: [u32; 3]) {
    sandbox.write(format!("job/{rank}_ascend_pt/profiler_info_{rank}.json"), json!({"rank_id": rank}).to_string());
    let header = "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free";
    let table = format!("{header}\n1,{computing},{communication},0,{communication},{free}\n");
    sandbox.write(format!("job/{rank}_ascend_pt/{OUTPUT}/step_trace_time.csv"), table);
}

/// Ranks that compute for these times, give or take 2%, before each of twenty collectives.
fn write_job(sandbox: &Sandbox, computing_us: [u32; 8]) {
    let mut random = fastrand::Rng::with_seed(1);
    let rounds: Vec<_> = (0..20).map(|_| computing_us.map(|time| time * random.u32(98..=102) / 100)).collect();
    for rank in 0..computing_us.len() {
        let (mut operations, mut step) = (Map::new(), [0, 0, 1000]);
        for (round, arrivals) in rounds.iter().enumerate() {
            let wait = arrivals.iter().max().unwrap() - arrivals[rank];
            let [elapsed, wait_ms] = [wait + 300, wait].map(|time| f64::from(time) / 1000.0);
            let times = json!({"Elapse Time(ms)": elapsed, "Transit Time(ms)": 0.3, "Wait Time(ms)": wait_ms});
            operations.insert(format!("hcom_allReduce__1_{round}_1@7"), json!({"Communication Time Info": times}));
            step = [step[0] + arrivals[rank], step[1] + wait + 300, step[2]];
        }
        write_step(sandbox, rank, step);
        let file = json!({"step1": {"collective": operations}});
        sandbox.write(format!("job/{rank}_ascend_pt/{OUTPUT}/communication.json"), file.to_string());
    }
}

/// Thirty kernels of 1 ms, 10 µs apart but for `gap_us` before the twentieth, in the order of `rows`.
fn write_kernels(sandbox: &Sandbox, gap_us: u64, rows: impl Iterator<Item = u64>) {
    let mut table = "Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us)\n".to_owned();
    for index in rows {
        let start = 1_700_000_000_000_000 + index * 1010 + if index >= 20 { gap_us } else { 0 };
        writeln!(table, "2,kernel_{index},MatMul,AI_CORE,{start}.000\t,1000.000").unwrap();
    }
    sandbox.write("job/kernel_details.csv", table);
}

fn analyse(sandbox: &Sandbox, options: &str) -> Value {
    sandbox.run(&format!("analyze job --format json {options}")).exits(0).json()
}

fn warnings(report: &Value) -> Vec<&Value> {
    let parts = items(&report["profiles"]).iter().chain([&report["overall"]]);
    parts.flat_map(|part| items(&part["findings"])).filter(|finding| finding["severity"] != "info").collect()
}

#[test]
fn each_verdict_starts_just_past_its_threshold() {
    let sandbox = sandbox!();
    for (step, verdict) in [
        ([8000, 0, 2000], "none"),
        ([7999, 0, 2001], "host_bound"),
        ([8500, 0, 1500], "none"),
        ([8501, 0, 1499], "compute_bound"),
        ([8000, 1000, 1000], "none"),
        ([8000, 1001, 999], "communication_bound"),
    ] {
        write_step(&sandbox, 0, step);
        let overall = &analyse(&sandbox, "")["overall"];
        assert_eq!(overall["verdict"], verdict, "{step:?}");
        assert_eq!(finding(overall, verdict).is_some(), verdict != "none");
    }
}

#[test]
fn both_faults_are_told_and_a_threshold_can_be_changed() {
    let sandbox = sandbox!();
    write_step(&sandbox, 0, [800, 7100, 2100]);
    let overall = &analyse(&sandbox, "")["overall"];
    assert_eq!(overall["verdict"], "host_bound");
    assert!(finding(overall, "host_bound").is_some() && finding(overall, "communication_bound").is_some());
    assert_eq!(analyse(&sandbox, "--threshold free=25")["overall"]["verdict"], "communication_bound");
}

#[test]
fn one_slow_rank_of_eight_is_named() {
    let sandbox = sandbox!();
    write_job(&sandbox, [9000, 9000, 9000, 9000, 9000, 14_000, 9000, 9000]);
    let overall = &analyse(&sandbox, "")["overall"];
    let slow: Vec<_> = items(&overall["slow_ranks"]).iter().map(|slow| (&slow["rank"], &slow["last_in"])).collect();
    assert_eq!(slow, [(&json!(5), &json!(20))]);
    assert_eq!(overall["verdict"], "communication_bound");
    sandbox.run("analyze job").exits(0).prints("wait for rank 5");
}

#[test]
fn a_healthy_job_raises_no_warning() {
    let sandbox = sandbox!();
    write_job(&sandbox, [9000; 8]);
    let report = analyse(&sandbox, "");
    assert_eq!((&report["overall"]["verdict"], warnings(&report)), (&json!("compute_bound"), vec![]));
    assert_eq!(report["overall"]["slow_ranks"], json!([]));
}

#[test]
fn one_long_gap_is_found_between_its_kernels() {
    let sandbox = sandbox!();
    write_kernels(&sandbox, 0, 0..30);
    assert_eq!(warnings(&analyse(&sandbox, "")), [&Value::Null; 0]);

    write_kernels(&sandbox, 50_000, 0..30);
    let profile = &analyse(&sandbox, "")["profiles"][0];
    let gap = &profile["host"]["gaps"][0];
    assert_eq!(profile["verdict"], "host_bound");
    assert_eq!(json!([gap["before"], gap["after"], gap["duration_ns"]]), json!(["kernel_19", "kernel_20", 50_010_000]));
}

#[test]
fn the_order_of_rows_changes_nothing() {
    let sandbox = sandbox!();
    write_kernels(&sandbox, 50_000, 0..30);
    let in_order = analyse(&sandbox, "");
    write_kernels(&sandbox, 50_000, (0..30).map(|index| index * 7 % 30));
    assert_eq!(analyse(&sandbox, ""), in_order);
}
