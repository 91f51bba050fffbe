use wmk_plugin_api::{ErrorKind, Value};

use super::*;

/// Runs `script`, in which `$S` and `$R` stand for the kernels' names.
fn database(script: &str) -> TempDir {
    let folder = folder(&[]);
    let script = script.replace("$S", SCALE).replace("$R", REDUCE);
    rusqlite::Connection::open(folder.path().join("trace")).unwrap().execute_batch(&script).unwrap();
    folder
}

fn table(name: &str, columns: &str, rows: &str) -> String {
    format!("CREATE TABLE \"{name}\" AS WITH t({columns}) AS (VALUES {rows}) SELECT * FROM t;")
}

/// The tables of one rocpd capture. Version 4 is made from version 3, by moving times and places out.
fn rocpd(suffix: &str, version: u32) -> String {
    let tables = [
        (
            "string",
            "id, string",
            "(1,'hipLaunchKernel'), (2,'hipMemcpy'), (3,'MEMORY_COPY_HOST_TO_DEVICE'), (4,'roctxThreadRangeA'), (5,'MARKER_CORE_RANGE_API')",
        ),
        ("info_process", "id, pid, environment", "(1, 70, 'SECRET=1')"),
        ("info_thread", "id, tid", "(1, 71)"),
        ("info_agent", "id, type, logical_index, product_name", "(0,'CPU',0,'Sample CPU'), (1,'GPU',2,'Sample GPU')"),
        ("info_kernel_symbol", "id, display_name", "(7,'$S'), (8,'$R')"),
        ("info_pmc", "id, name, units, agent_id", "(1,'SQ_WAVES','',1), (2,'power','W',1)"),
        (
            "event",
            "id, stack_id, category_id, extdata",
            r#"(1,3,0,''), (2,3,0,''), (3,2,0,''), (4,2,0,''), (5,9,5,'{"message":"forward"}')"#,
        ),
        ("arg", "event_id, name, value", "(3,'sizeBytes','4096')"),
        ("pmc_event", "event_id, pmc_id, value", "(2,1,40.0), (2,1,24.0), (6,2,310.5)"),
    ];
    let events = [
        (
            "kernel_dispatch",
            "kernel_id, event_id, start, end",
            "(7,2,3001,3702), (8,NULL,4003,5003), (7,NULL,5105,5904)",
        ),
        ("memory_copy", "name_id, event_id, start, end, size, src_agent_id, dst_agent_id", "(3,4,2001,2501,4096,0,1)"),
        ("memory_allocate", "type, start, end, size, address", "('ALLOC',1101,1301,4096,28672)"),
        ("region", "name_id, event_id, start, end", "(1,1,2701,2901), (2,3,1501,2601), (4,5,2651,5001)"),
    ];
    let named = |name| format!("rocpd_{name}{suffix}");
    let mut script: String =
        tables.iter().chain(&events).map(|(name, columns, rows)| table(&named(*name), columns, rows)).collect();
    let place = ["pid", "tid", "agent_id", "queue_id", "stream_id"];
    script += &table(&named("track"), &format!("id, {}", place.join(", ")), "(1,1,1,1,1,1)");
    let time = if version == 3 { "timestamp" } else { "timestamp_id" };
    script += &table(&named("sample"), &format!("track_id, event_id, {time}"), "(1,6,3001), (1,7,3001)");
    if version == 4 {
        script += &format!("CREATE TABLE {} (id, value);", named("timestamp"));
        script += &table(&named("info_category"), "id, name", "(5,'MARKER_CORE_RANGE_API')");
    }
    for name in events.map(|(name, ..)| named(name)) {
        let added: &[&str] = if version == 3 { &place } else { &["track_id"] };
        script.extend(added.iter().map(|column| format!("ALTER TABLE {name} ADD {column} DEFAULT 1;")));
        for column in ["start", "end"].iter().filter(|_| version == 4) {
            script += &format!(
                "INSERT INTO {} SELECT -{column}, {column} FROM {name}; UPDATE {name} SET {column} = -{column};
                 ALTER TABLE {name} RENAME {column} TO {column}_id;",
                named("timestamp")
            );
        }
    }
    if version == 4 {
        script += &format!("UPDATE {} SET timestamp_id = -timestamp_id;", named("sample"));
    }
    script
}

#[test]
fn rocpd_gives_every_kind_of_track_and_links_by_stack_id() {
    let capture = only(database(&rocpd("_a1", 3)));
    assert_kernels(&capture);
    assert_eq!((events_by_track(&capture), waves(&capture)), ([3, 3, 4, 1, 1, 2], 64.0));
    assert_eq!(flows(&capture), [("hipLaunchKernel", SCALE), ("hipMemcpy", "MEMORY_COPY_HOST_TO_DEVICE")]);
    let profile = &capture.profile;
    assert!(profile.scopes.iter().any(|scope| scope.name == "forward"));
    assert!(profile.tracks.iter().any(|track| track.name == "Agent 2 power" && track.unit.as_deref() == Some("W")));
    let size = capture.events.attributes.iter().find(|found| profile.strings[found.key.0 as usize] == "sizeBytes");
    assert_eq!(size.unwrap().value(), Some(Value::Unsigned(4096)));
    assert!(!format!("{capture:?}").contains("SECRET"));
}

#[test]
fn rocpd_version_4_reads_like_version_3() {
    assert_eq!(only(database(&rocpd("_a1", 4))), only(database(&rocpd("_a1", 3))));
}

#[test]
fn each_set_of_tables_is_a_capture() {
    let captures = analyze(database(&(rocpd("_a1", 3) + &rocpd("_b2", 4)))).unwrap();
    captures.iter().for_each(assert_kernels);
    let names: Vec<_> = captures.iter().map(|capture| capture.profile.name.as_deref().unwrap()).collect();
    assert_eq!(names, ["capture 1, process 70", "capture 2, process 70"]);
}

#[test]
fn captures_that_share_tables_keep_their_own_ids() {
    let symbols = table("rocpd_info_kernel_symbol", "guid, id, display_name", "('a',1,'$S'), ('b',1,'$R')");
    let dispatches = table("rocpd_kernel_dispatch", "guid, kernel_id, start, end", "('a',1,10,30), ('b',1,10,50)");
    let [a, b] = analyze(database(&(symbols + &dispatches))).unwrap().try_into().unwrap();
    assert_eq!([a.operator_totals(SCALE).time_ns, b.operator_totals(REDUCE).time_ns], [Some(20), Some(40)]);
}

#[test]
fn rpd_names_copies_by_type_and_links_calls_to_operations() {
    let script = [
        table(
            "rocpd_string",
            "id, string",
            "(1,''), (2,'$S'), (3,'$R'), (4,'KernelExecution'), (5,'CopyHostToDevice'), (6,'hipMemcpy'), (7,'Barrier')",
        ),
        table(
            "rocpd_op",
            "id, gpuId, queueId, start, end, description_id, opType_id",
            "(1,2,0,3001,3702,2,4), (2,2,0,4003,5003,3,4), (3,2,0,5105,5904,2,4), (4,2,0,2001,2501,1,5), (5,2,0,'','',2,4), (6,2,0,6000,9000,1,7)",
        ),
        table("rocpd_api", "id, tid, start, end, apiName_id, args_id", "(9,70,1501,2601,6,1)"),
        table("rocpd_api_ops", "api_id, op_id", "(9,4)"),
        table("rocpd_copyapi", "api_ptr_id, stream, size", "(9,'0x0',4096)"),
        table("rocpd_monitor", "deviceType, deviceId, monitorType, start, value", "('gpu',0,'sclk',1000,'800')"),
    ];
    let capture = only(database(&script.concat()));
    assert_kernels(&capture);
    assert_eq!(
        (flows(&capture), events_by_track(&capture)),
        (vec![("hipMemcpy", "CopyHostToDevice")], [1, 4, 1, 1, 0, 1])
    );
    assert_eq!((capture.profile.operators.len(), capture.profile.health.skipped), (3, 1));
}

#[test]
fn legacy_kernels_count_once_in_either_table_or_both() {
    let rows = r#"(1,'"$S [clone .kd]"',2,0,3001,3702), (2,'$R',2,0,4003,5003), (3,'$S',2,0,5105,5904)"#;
    let kernels = table("KERN", "[Index], KernelName, [gpu-id], [queue-id], BeginNs, EndNs", rows);
    let traced = table("OPS", "[Index], Name, [dev-id], [queue-id], BeginNs, EndNs", rows)
        + &table("HIP", "[Index], Name, tid, BeginNs, EndNs", "(2,'hipLaunchKernel',70,3701,3901)");
    assert_kernels(&only(database(&kernels)));
    let both = only(database(&(kernels + &traced)));
    assert_kernels(&both);
    assert_eq!(flows(&both), [("hipLaunchKernel", REDUCE)]);
}

#[test]
fn other_databases_are_told_apart() {
    let kind = |name| analyze(database(&table(name, "id", "(1)"))).unwrap_err().kind;
    assert_eq!([kind("compute_kernel"), kind("OPS")], [ErrorKind::NeedsConversion, ErrorKind::NotMine]);
}

/// The sample capture, changed by a script in which `@` stands for the tables' prefix.
fn rocpd_with(changes: &str) -> Capture {
    only(database(&(rocpd("", 3) + &changes.replace('@', "rocpd_"))))
}

#[test]
fn rocpd_gives_a_renamed_kernel_its_new_name() {
    let capture = rocpd_with(
        "INSERT INTO @string VALUES (8,''), (9,'attention'); ALTER TABLE @kernel_dispatch ADD region_name_id DEFAULT 8;
         UPDATE @kernel_dispatch SET region_name_id = 9 WHERE start = 3001",
    );
    assert_eq!(["attention", SCALE].map(|name| capture.operator_totals(name).time_ns), [Some(701), Some(799)]);
}

#[test]
fn each_queue_has_scratch_memory_of_its_own() {
    let capture = rocpd_with(
        "INSERT INTO @memory_allocate (type, start, end, size, address, queue_id)
         VALUES ('ALLOC',10,11,100,0,1), ('ALLOC',20,21,100,0,2), ('FREE',30,31,0,0,1), ('ALLOC',40,41,30,0,3)",
    );
    assert_eq!(capture.profile.memory[0].high_water_bytes["allocations"], 4096 + 130);
}

#[test]
fn streamed_samples_of_one_dispatch_stay_apart() {
    let capture = rocpd_with(
        "DELETE FROM @pmc_event; DELETE FROM @sample; ALTER TABLE @pmc_event ADD sample_id; ALTER TABLE @sample ADD id;
         INSERT INTO @pmc_event VALUES (2,1,10,1), (2,1,15,2), (2,1,5,2);
         INSERT INTO @sample VALUES (1,2,3100,1), (1,2,3200,2)",
    );
    let readings: Vec<_> = capture.events.counters.iter().map(|sample| (sample.time, sample.value)).collect();
    assert_eq!((readings, waves(&capture)), (vec![(3100, 10.0), (3200, 20.0)], 30.0));
}

#[test]
fn a_sample_of_a_marker_is_an_instant() {
    let capture = rocpd_with(r#"INSERT INTO @event VALUES (7,0,5,'{"message":"begin"}')"#);
    let marker = capture.events.spans.iter().find(|span| capture.profile.name_of(span.subject) == Some("begin"));
    assert_eq!((marker.map(|span| (span.start, span.duration)), capture.profile.health.unknown), (Some((3001, 0)), 0));
}
