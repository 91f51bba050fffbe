//! Where the vendor's figures would mislead if they were taken as they stand.

use wmk_plugin_api::Class;

use super::*;

const STEPS: &str = "Step,Computing,Communication(Not Overlapped),Free\n1,100,5,10\n";

/// The dispatch runs for 80 µs, of which 10 are hidden under the product.
fn with_fused_collective() -> Capture {
    let tasks = "Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us)\n\
        1,all_reduce_grad/mm,MatMulV2,AI_CORE,0,30\n1,dispatch,MoeDistributeDispatchV2,MIX_AIV,20,80\n";
    only(&[("kernel_details.csv", tasks), ("step_trace_time.csv", STEPS)])
}

fn with_inflated_core_time() -> Capture {
    let text = "Name,Type,Accelerator Core,Start Time(us),Duration(us),aicore_time(us),aiv_time(us),aic_mte2_ratio\n\
        mm,MatMulV2,AI_CORE,0,20,7000,0,0.002\nmm,MatMulV2,AI_CORE,30,20,20.3,0,0.7\nmm,MatMulV2,MIX_AIC,60,20,20,900,0.01\n";
    only(&[("any", text)])
}

#[test]
fn a_fused_collective_is_communication_in_the_step_totals_too() {
    let profile = with_fused_collective().profile;
    assert!(profile.operators.iter().map(|operator| operator.class).eq([Class::Compute, Class::Communication]));
    assert_eq!((profile.steps[0].computing_ns, profile.steps[0].communication_ns), (30_000, 75_000));

    let totals = "OP Type,Core Type,Count,Total Time(us)\nAdd,AI_CORE,1,25\nMatmulAllReduce,MIX_AIC,1,75\n";
    let profile = only(&[("op_statistic.csv", totals), ("step_trace_time.csv", STEPS)]).profile;
    assert_eq!((profile.steps[0].computing_ns, profile.steps[0].communication_ns), (25_000, 80_000));
}

#[test]
fn the_counters_of_a_task_with_an_inflated_core_time_are_left_out() {
    let capture = with_inflated_core_time();
    let ratios: Vec<_> =
        capture.profile.operators.iter().map(|operator| operator.metrics.get("aic_mte2_ratio")).collect();
    assert_eq!((ratios, capture.operator_totals("mm").calls), (vec![Some(&0.7), None], 3));
    assert!(capture.profile.findings[0].message.ends_with("over twice their duration (2)"));
}

#[test]
fn sdma_is_listed_only_where_the_links_behind_it_are_not() {
    let links = |text: String| Vec::from_iter(only(&[("any", text)]).profile.links.into_iter().map(|link| link.name));
    let both = r#""SDMA": {"Transit Size(MB)": 1, "Transit Time(ms)": 1}, "HCCS""#;
    let clean = sample("communication.json");
    assert_eq!([links(clean.replace("\"HCCS\"", both)), links(clean.replace("HCCS", "SDMA"))], [["HCCS"], ["SDMA"]]);
}

#[test]
fn an_operator_has_the_precision_of_its_data() {
    assert_eq!(product(&sample_rank()).precision.as_deref(), Some("fp16"));
}

#[test]
fn the_manifest_lists_the_codes_that_are_raised() {
    wmk_damage::check_findings::<Ascend>(&[with_fused_collective(), with_inflated_core_time()]);
}
