use wmk_plugin_api::{Class, ErrorKind};

use super::*;

/// The sample's tasks under msprof's names, and so without steps.
fn op_summary() -> String {
    let renames = [
        (
            ",Name,Type,Accelerator Core,Start Time(us),Duration(us)",
            ",Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us)",
        ),
        ("Step Id", "Model ID"),
    ];
    renames.into_iter().fold(sample("kernel_details.csv"), |text, (old, new)| text.replacen(old, new, 1))
}

#[test]
fn msprofs_folder_inside_a_rank_and_copies_of_a_file_count_once() {
    let capture = only(&[
        ("a_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv", sample("kernel_details.csv")),
        ("a_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details (1).csv", sample("kernel_details.csv")),
        ("a_ascend_pt/PROF_1/mindstudio_profiler_output/op_summary_20260101120000.csv", op_summary()),
        ("a_ascend_pt/PROF_1/mindstudio_profiler_output/op_summary_20260101130000.csv", op_summary()),
    ]);
    assert_eq!(capture.operator_totals(PRODUCT).calls, 2);
}

#[test]
fn slices_read_like_the_whole_table_and_a_missing_one_is_reported() {
    let whole = op_summary();
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    let first = ("op_summary_slice_0_20260101120000.csv", lines[..3].concat());
    let second = ("op_summary_slice_1_20260101120007.csv", lines[0].to_owned() + &lines[3..].concat());
    assert_eq!(codes(&only(std::slice::from_ref(&second))), ["truncated"]);
    assert_eq!(only(&[first, second]), only(&[("op_summary.csv", &whole)]));
}

#[test]
fn devices_that_share_a_table_get_a_profile_each() {
    let (captures, _) = import(&[("op_summary.csv", op_summary().replace("8,5,", "8,6,"))]).unwrap();
    assert_eq!(names(&captures), ["device 5", "device 6"]);
    assert_eq!(captures[1].operator_totals(PRODUCT).time_ns, Some(51_500));
}

#[test]
fn ranks_copied_into_one_folder_pair_up_by_their_numbers() {
    let steps = sample("step_trace_time.csv");
    let files = [
        ("rank0_steps.csv", steps.clone()),
        ("rank1_steps.csv", steps),
        ("profiler_info_0.json", info(0)),
        ("profiler_info_1.json", info(1)),
    ];
    assert_eq!(names(&import(&files).unwrap().0), ["rank 0", "rank 1"]);
}

#[test]
fn a_cluster_file_adds_only_the_ranks_that_have_no_folder() {
    let cluster = ("out/cluster.csv", std::fs::read_to_string(sample_path("cluster_step_trace_time.csv")).unwrap());
    let (captures, _) = import(std::slice::from_ref(&cluster)).unwrap();
    assert_eq!((names(&captures), captures[0].profile.steps.len()), (vec!["rank 2", "rank 3"], 2));
    let (captures, _) = import(&[cluster, ("a/step_trace_time.csv", sample("step_trace_time.csv"))]).unwrap();
    assert_eq!(names(&captures), ["rank 3", "rank 2"]);
}

const UNUSABLE: [(&str, &str, &str); 3] = [
    ("b/step_trace_time.csv", "", "the file is empty"),
    ("c/steps.csv", "Step,Computing,Free\n1,5,5\n", "no column `Communication(Not Overlapped)`"),
    ("d/steps.csv", "Step,Computing,Communication(Not Overlapped),Free\n1,0,0,0\n", "total zero"),
];

#[test]
fn unusable_files_are_skipped_with_a_finding() {
    let good = sample("step_trace_time.csv");
    let files =
        [[("a/step_trace_time.csv", &*good)].as_slice(), &UNUSABLE.map(|(name, text, _)| (name, text))].concat();
    let (captures, imported) = import(&files).unwrap();
    assert_eq!((captures.len(), imported.findings.len()), (1, 3));
    for (finding, (_, _, cause)) in imported.findings.iter().zip(UNUSABLE) {
        assert!(finding.message.contains(cause), "{}", finding.message);
    }
}

#[test]
fn no_usable_file_is_an_error() {
    let error = import(&UNUSABLE.map(|(name, text, _)| (name, text))).unwrap_err();
    assert!(error.kind == ErrorKind::Broken && error.message.starts_with("none of 3"), "{error}");
}

#[test]
fn a_damaged_table_gives_way_to_the_next_best() {
    let (captures, imported) =
        import(&[("kernel_details.csv", "\0\0"), ("op_statistic.csv", &sample("op_statistic.csv"))]).unwrap();
    assert_eq!((captures[0].operator_totals("MatMulV2").time_ns, imported.findings.len()), (Some(100_000), 1));
}

#[test]
fn a_thousand_ranks_are_a_thousand_profiles() {
    let steps = sample("step_trace_time.csv");
    let rank = |rank| {
        [(format!("{rank}/profiler_info.json"), info(rank)), (format!("{rank}/renamed/steps.csv"), steps.clone())]
    };
    let (captures, _) = import(&(0..1000).flat_map(rank).collect::<Vec<_>>()).unwrap();
    let mut ranks: Vec<_> = captures.iter().map(|capture| capture.profile.rank.unwrap()).collect();
    ranks.sort_unstable();
    assert!(ranks.into_iter().eq(0..1000));
}

#[test]
fn communication_statistics_join_their_rank_and_count_only_without_tasks() {
    let totals = ("totals.csv", "OP Type,Count,Total Time(us),Ratio(%)\nhcom_broadcast_,3,75,100\n".to_owned());
    let (tasks, types) = (("op_summary.csv", op_summary()), ("op_statistic.csv", sample("op_statistic.csv")));
    assert_eq!(only(&[tasks.clone(), types.clone(), totals.clone()]), only(&[tasks]));

    let capture = only(&[types, totals.clone()]);
    assert_eq!(capture.operator_totals("MatMulV2").time_ns, Some(100_000));
    assert_eq!(capture.operator_totals("hcom_broadcast_").time_ns, Some(75_000));
    assert_eq!(only(&[totals]).profile.operators[0].class, Class::Communication);
}
