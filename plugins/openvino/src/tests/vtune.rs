use wmk_plugin_api::{Class, DeviceKind, Totals};

use super::*;

const GPU_SUMMARY: &str = "Computing Task  Total Time  Instance Count
--------------  ----------  --------------
gemm_kernel         0.052s             300
[Others]            0.006s             200
";

#[test]
fn an_npu_summary_has_whole_graphs_and_host_calls_are_no_operators() {
    let capture = only(&[&sample("vtune_npu/summary.txt")]);
    assert_eq!(capture.operator_totals("zeAppendGraphExecute"), Totals::time(1_000, 2_500_000_000));
    let profile = &capture.profile;
    assert_eq!((profile.operators.len(), &profile.scopes[0].name[..]), (2, "zeFenceHostSynchronize"));
    assert_eq!((profile.device.kind, profile.figures["ddr_bytes"]), (Some(DeviceKind::Npu), 2.5e9));
    assert!(has_finding(&capture, "graph_level_only"));
}

#[test]
fn a_csv_is_read_by_column_name_whatever_its_delimiter() {
    let tabs = sample("vtune_gpu/hotspots.csv");
    for text in [format!("vtune: Using result path\n{tabs}vtune: done\n"), tabs.replace('\t', ",")] {
        let capture = only(&[&text]);
        assert_eq!(capture.operator_totals("gemm_kernel"), Totals::time(300, 52_000_000));
        assert_eq!(operator(&capture, "zeCommandListAppendMemoryCopy").class, Class::Transfer);
        assert_eq!(operator(&capture, "softmax_kernel").metrics["xve_array_active"], 22.0);
        assert_eq!((capture.profile.operators.len(), capture.profile.health.skipped), (4, 0));
        assert!(!has_finding(&capture, "graph_level_only"));
    }
}

#[test]
fn the_tasks_that_a_summary_leaves_out_stay_part_of_the_whole() {
    assert_eq!(only(&[GPU_SUMMARY]).profile.whole, Some(Totals::time(500, 58_000_000)));
}

#[test]
fn a_summary_beside_its_csv_counts_once() {
    let capture = only(&[GPU_SUMMARY, &sample("vtune_gpu/hotspots.csv")]);
    assert_eq!((time(&capture, "gemm_kernel"), capture.profile.sources.len()), (52_000_000, 2));
}

#[test]
fn a_task_in_several_tables_counts_once() {
    let limited = "Computing Task  Total Time\n--------------  ----------\n\
                   gemm_kernel         0.052s\nrare_kernel         0.002s\n";
    let capture = only(&[&format!("{limited}\n{GPU_SUMMARY}\n{limited}")]);
    assert_eq!(capture.operator_totals("gemm_kernel"), Totals::time(300, 52_000_000));
    assert_eq!(time(&capture, "rare_kernel"), 2_000_000);
    assert_eq!(capture.profile.whole.unwrap().time_ns, Some(58_000_000));
}

#[test]
fn a_table_ends_at_the_next_section_and_not_at_a_damaged_row() {
    let host = "Host Task  Task Time\n---------  ---------\nclFinish      0.060s\n";
    for next in ["Platform\n    Cores:             8\n", "Total Wall Time:    4.125s\nPlatform\n", host] {
        let profile = only(&[&format!("{GPU_SUMMARY}{next}")]).profile;
        assert_eq!((profile.operators.len(), profile.health.skipped), (1, 0), "{next}");
    }
    for damaged in ["lost\n", "lost                     ?               1\n"] {
        let profile = only(&[&GPU_SUMMARY.replace("gemm_", &format!("{damaged}gemm_"))]).profile;
        assert_eq!((profile.operators.len(), profile.health.skipped), (1, 1), "{damaged}");
    }
}

#[test]
fn a_table_of_a_csv_summary_ends_where_the_level_drops() {
    let profile = only(&["Hierarchy Level,Metric Name,Metric Value\n0,Tasks,\n1,Computing Task,Total Time\n\
                          1,gemm_kernel,0.5\n0,Platform,\n1,Cores,8\n"])
    .profile;
    assert_eq!((profile.operators.len(), profile.health.skipped), (1, 0));
}

#[test]
fn an_offload_report_is_ranked_by_execution_and_has_no_count_of_calls() {
    let text = "Computing Task  Total Time  Execution Time\n--------------  ----------  --------------\n\
                upload              4.000s          0.250s\n";
    for report in [text, "Computing Task,Total Time,Execution Time\nupload,4.0,0.25\n"] {
        let capture = only(&[report]);
        assert_eq!(capture.operator_totals("upload"), Totals::time(0, 250_000_000));
        assert_eq!(operator(&capture, "upload").metrics["offload_time_ns"], 4e9);
    }
}
