use wmk_plugin_api::{Class, MatMul, MetricRole};

use super::*;

fn tasks(text: &str) -> Capture {
    only(&[("any name", text)])
}

#[test]
fn a_rank_has_its_tasks_once_with_steps_and_traffic() {
    let capture = sample_rank();
    let profile = &capture.profile;
    assert_eq!((profile.rank, profile.runs.count, &*profile.versions["CANN"]), (Some(3), Some(2), "8.3.RC1"));
    assert_eq!((capture.operator_totals(PRODUCT).time_ns, profile.operators.len()), (Some(100_000), 4));
    assert_eq!(capture.events.spans[0].start, 1_760_000_000_000_000_125);
    let step = &profile.steps[0];
    assert_eq!((step.computing_ns, step.communication_ns, step.free_ns), (58_500, 100_000, 41_500));

    let [collective, _] = &profile.collectives[..] else { panic!("{:?}", profile.collectives) };
    assert_eq!((&*collective.op_type, collective.elapsed_ns, collective.wait_ns), ("allReduce", 100_000, Some(30_000)));
    let links: Vec<_> = profile.links.iter().map(|link| (&*link.name, link.bytes, link.transit_ns)).collect();
    assert_eq!(links, [("HCCS", 2 << 20, 120_000)]);
    assert_eq!(profile.findings, []);
}

#[test]
fn a_product_has_its_shapes_dimensions_and_mean_pipe_ratios() {
    let capture = sample_rank();
    let product = product(&capture);
    assert_eq!(
        (&*product.inputs[1].dims, product.inputs[1].element_type.as_deref()),
        ([256, 512].as_slice(), Some("FLOAT16"))
    );
    assert_eq!((&product.matmul, product.metrics["aic_mac_ratio"]), (&Some(MatMul::new(1, 64, 512, 256)), 0.75));
    let pipes = capture.profile.metrics.iter().filter(|metric| metric.role == MetricRole::Pipe);
    assert!(pipes.map(|metric| &metric.name).eq(["aic_mac_ratio", "aic_mte2_ratio", "aiv_vec_ratio"]));
}

/// Semicolons, decimal commas and quotes everywhere, as a European spreadsheet saves it.
fn saved_again(text: &str) -> String {
    let mut quoted = false;
    let cells = |line: &str| {
        let cells = line.split(|c| {
            quoted ^= c == '"';
            c == ',' && !quoted
        });
        let cell = |cell: &str| {
            if cell.starts_with('"') { cell.to_owned() } else { format!("\"{}\"", cell.replace('.', ",")) }
        };
        cells.map(cell).collect::<Vec<_>>().join(";") + "\r\n"
    };
    format!("\u{feff}sep=;\r\n{}", text.lines().map(cells).collect::<String>())
}

fn shuffled(text: &str) -> String {
    let (header, rows) = text.split_once('\n').unwrap();
    let mut rows: Vec<_> = rows.lines().rev().collect();
    if rows.len() > 2 {
        fastrand::Rng::with_seed(5).shuffle(&mut rows);
    }
    format!("{header}\n{}\n", rows.join("\n"))
}

#[test]
fn row_order_and_saving_again_change_nothing() {
    for name in ["kernel_details.csv", "step_trace_time.csv", "op_statistic.csv"] {
        let clean = sample(name);
        assert_eq!(tasks(&shuffled(&clean)), tasks(&clean), "{name}");
        assert_eq!(tasks(&saved_again(&clean)), tasks(&clean), "{name}");
    }
}

#[test]
fn a_table_read_on_several_threads_equals_its_reformatted_self() {
    let clean = sample("kernel_details.csv");
    let (header, rows) = clean.split_once('\n').unwrap();
    let repeats = 4_000;
    let later = |repeat: u64| rows.replace("1760000000000", &(1_760_000_000_000u64 + repeat).to_string());
    let long = format!("{header}\n{}", (0..repeats).map(later).collect::<String>());
    assert!(long.len() > 3 << 20);
    let capture = tasks(&long);
    assert_eq!(capture.operator_totals(PRODUCT).time_ns, Some(100_000 * repeats));
    assert!(capture == tasks(&saved_again(&shuffled(&long))));
}

#[test]
fn a_cut_off_file_gives_what_it_holds() {
    let (table, json) = (sample("kernel_details.csv"), sample("communication.json"));
    let capture = tasks(&table[..table.find("51.5").unwrap() + 1]);
    assert_eq!((capture.operator_totals(PRODUCT).time_ns, codes(&capture)), (Some(48_500), vec!["truncated"]));
    let capture = tasks(&json[..json.find("586_1_1").unwrap() + 99]);
    assert_eq!(
        (capture.operator_totals("hcom_allReduce__586_0_1").time_ns, codes(&capture)),
        (Some(100_000), vec!["truncated"])
    );
}

#[test]
fn impossible_times_and_counters_are_counted_and_left_out() {
    let text = sample("kernel_details.csv").replace(",10.0,", ",-10.0,").replace(",0.7,", ",294.6,");
    let capture = tasks(&text);
    assert_eq!((capture.profile.health.skipped, product(&capture).metrics["aic_mac_ratio"]), (2, 0.8));
    assert_eq!(codes(&capture), ["skipped_rows", "implausible_counters"]);
}

#[test]
fn without_the_digits_of_its_start_times_a_table_still_ranks() {
    let capture = tasks("Name,Type,Accelerator Core,Start Time(us),Duration(us)\nadd,Add,AI_CORE,1.76E+15,2.5\n");
    assert_eq!((capture.operator_totals("add").time_ns, capture.events.spans.len()), (Some(2_500), 0));
    assert!(capture.profile.findings[0].message.contains("`Start Time(us)` has lost its last digits"));
}

#[test]
fn at_level_0_names_stand_for_types_and_a_collective_counts_once() {
    let capture = tasks(
        "Name,Type,Accelerator Core,Start Time(us),Duration(us)\nAdd,N/A,N/A,10,2\n\
         hcom_allGather__1_2_1,N/A,N/A,20,9\nAivKernel,N/A,COMMUNICATION,21,7\n",
    );
    let types: Vec<_> = capture.profile.operators.iter().map(|operator| (&*operator.op_type, operator.class)).collect();
    assert_eq!(
        types,
        [("Add", Class::Compute), ("AivKernel", Class::Communication), ("hcom_allGather_", Class::Communication)]
    );
    assert_eq!((capture.operator_totals("AivKernel").calls, capture.profile.collectives.len()), (0, 1));
}

#[test]
fn a_type_that_ran_on_two_cores_adds_up() {
    let capture = tasks(&(sample("op_statistic.csv") + "5,Relu,MIX_AIV,1,5.0,5.0,5.0,5.0,4\n"));
    assert_eq!(capture.operator_totals("Relu").time_ns, Some(25_000));
}

#[test]
fn transit_times_of_zero_beside_real_traffic_are_unknown() {
    let clean = sample("communication.json");
    let zeroed = clean.replace("\"Transit Time(ms)\": 0.06,", "\"Transit Time(ms)\": 0,");
    assert_eq!([clean, zeroed].map(|text| tasks(&text).profile.collectives[0].transit_ns), [Some(60_000), None]);
}

#[test]
fn ratios_that_fall_short_give_the_whole_of_a_table_with_rows_missing() {
    let whole = |rows: &str| {
        let capture = tasks(&format!("OP Type,Core Type,Count,Total Time(us),Ratio(%)\n{rows}"));
        capture.profile.whole.and_then(|whole| whole.time_ns)
    };
    assert_eq!(whole("Add,AI_CORE,1,50,50\nRelu,AI_CORE,1,30,30\n"), Some(100_000));
    assert_eq!(whole("Add,AI_CORE,1,50,62.499\nRelu,AI_CORE,1,30,37.5\n"), None);
}
