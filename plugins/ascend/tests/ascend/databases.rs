use super::*;

/// A database with these tables, each given as its name, columns and rows.
fn database(tables: &[[&str; 3]]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("generated.db");
    let create = |[name, columns, rows]: &[&str; 3]| {
        format!("CREATE TABLE {name} ({columns}); INSERT INTO {name} VALUES {rows};")
    };
    rusqlite::Connection::open(&path).unwrap().execute_batch(&tables.iter().map(create).collect::<String>()).unwrap();
    std::fs::read(path).unwrap()
}

fn analysis() -> Vec<u8> {
    let [first, second] =
        [0, 1].map(|n| format!("'step{}', 'hcom_allReduce__586_{n}_1', '18000000000000000586'", 7 + n));
    database(&[
        [
            "StepTraceTime",
            "step, computing, communication_not_overlapped, overlapped, free",
            "('8', 61.5, 100, 0, 8.5), ('7', 58.5, 100, 0, 41.5)",
        ],
        [
            "CommAnalyzerTime",
            "step, hccl_op_name, group_name, type, elapse_time, transit_time, wait_time",
            &format!("({first}, 'collective', 0.1, 0.06, 0.03), ({second}, 'collective', 0.1, 0.06, 0.03)"),
        ],
        [
            "CommAnalyzerBandwidth",
            "step, hccl_op_name, group_name, transport_type, transit_size, transit_time, package_size",
            &format!(
                "({first}, 'HCCS', 1.048576, 0.06, 1), ({first}, 'HCCS', 1.048576, 0.06, 2), ({second}, 'HCCS', 1.048576, 0.06, 1)"
            ),
        ],
    ])
}

fn profiler() -> Vec<u8> {
    let strings = format!(
        r#"(1,'{PRODUCT}'), (2,'MatMulV2'), (3,'AI_CORE'), (4,'"256,64;256,512"'), (5,'"64,512"'), (6,'aic_mac_ratio'),
           (7,'hcom_allReduce__586_0_1'), (8,'hcom_allReduce_'), (9,'launch'), (10,'aic_total_cycles')"#
    );
    database(&[
        ["STRING_IDS", "id, value", &strings],
        ["RANK_DEVICE_MAP", "rankId, deviceId", "(3, 5)"],
        [
            "COMPUTE_TASK_INFO",
            "globalTaskId, name, opType, taskType, inputShapes, outputShapes",
            "(1,1,2,3,4,5), (2,1,2,3,4,5)",
        ],
        [
            "TASK",
            "globalTaskId, startNs, endNs, deviceId, streamId, connectionId",
            "(1,1000,49500,5,2,31), (2,201000,252500,5,2,32), (3,60000,90000,5,2,33)",
        ],
        ["TASK_PMU_INFO", "globalTaskId, name, value", "(1,6,0.8), (2,6,0.7), (1,10,90000)"],
        ["COMMUNICATION_OP", "opName, opType, startNs, endNs", "(7,8,71000,171000)"],
        ["CANN_API", "connectionId, name, startNs, endNs, globalTid", "(31,9,500,700,70), (99,9,1,2,70)"],
    ])
}

#[test]
fn analysis_db_gives_the_steps_and_traffic_of_the_text_files() {
    let (text, found) = (sample_rank().profile, only(&[("any", analysis())]).profile);
    assert_eq!((found.steps, found.collectives, found.links), (text.steps, text.collectives, text.links));
}

#[test]
fn the_profiler_database_gives_operators_counters_and_launches() {
    let (text, capture) = (sample_rank(), only(&[("any", profiler())]));
    assert_eq!((capture.profile.rank, capture.profile.operators.len()), (Some(3), 2));
    assert_eq!(capture.operator_totals(PRODUCT), text.operator_totals(PRODUCT));
    assert_eq!((&product(&capture).matmul, product(&capture).metrics["aic_mac_ratio"]), (&product(&text).matmul, 0.75));
    let [flow] = capture.events.flows[..] else { panic!("{:?}", capture.events.flows) };
    assert_eq!([flow.from, flow.to].map(|id| capture.events.span(id).unwrap().start), [500, 1000]);
}

#[test]
fn databases_beside_the_text_files_add_nothing() {
    let text = ["kernel_details.csv", "step_trace_time.csv", "communication.json"]
        .map(|name| (name, sample(name).into_bytes()));
    let both = [text.as_slice(), &[("analysis.db", analysis()), ("ascend_pytorch_profiler_3.db", profiler())]].concat();
    assert_eq!(only(&both), only(&text));
}

#[test]
fn the_profiler_database_gives_steps_devices_and_sound_counters() {
    let strings = "(1,'mm'), (2,'aic_mac_ratio'), (3,'aic_total_time'), (4,'hcom_allReduce__1_0_1'), (5,'launch')";
    let bytes = database(&[
        ["STRING_IDS", "id, value", strings],
        ["STEP_TIME", "id, startNs, endNs", "(7,0,100), (8,100,200)"],
        ["COMPUTE_TASK_INFO", "globalTaskId, name", "(1,1), (2,1), (3,1)"],
        [
            "TASK",
            "globalTaskId, startNs, endNs, deviceId, connectionId",
            "(1,110,120,0,31), (2,130,140,0,32), (3,130,140,1,33), (4,150,160,1,34)",
        ],
        ["CANN_API", "connectionId, name, startNs, endNs", "(31,5,90,95)"],
        ["COMMUNICATION_OP", "opName, startNs, endNs, connectionId", "(4,150,170,34)"],
        ["TASK_PMU_INFO", "globalTaskId, name, value", "(1,2,0.01), (1,3,900.5), (2,2,0.8), (2,3,9.5)"],
    ]);
    let [first, second] = import(&[("any", bytes)]).unwrap().0.try_into().unwrap();
    let runs = first.events.spans.iter().filter(|span| span.subject.as_operator().is_some()).map(|span| span.run);
    assert_eq!((Vec::from_iter(runs), first.profile.operators[0].metrics["aic_mac_ratio"]), (vec![0, 1], 0.8));
    assert_eq!([first.profile.collectives.len(), second.profile.collectives.len()], [0, 1]);
}
