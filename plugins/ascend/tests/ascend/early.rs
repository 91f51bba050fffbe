//! A long table's tasks are sent while it is read. Shuffled rows are held to the end, and must give the same answer.

use wmk_plugin_api::{Collector, Sink, Span, Transport};

use super::*;

const HEADER: &str = "Step Id,Device_id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Notes";
/// The rows of this many steps fill several blocks.
const STEPS: u64 = 40;
const LAYERS: u64 = 100;

fn row(step: u64, device: u64, name: &str, core: &str, start: u64, duration: u64) -> String {
    format!("{step},{device},{name},{name},{core},{start},{duration},{}", "x".repeat(300))
}

/// Each layer has two tasks that start together, a fused collective, and a collective that its driver starts before.
fn rows(device: u64) -> Vec<String> {
    let layer = |number: u64| {
        let (step, at) = (1 + number / LAYERS, 1000 + number * 100);
        [
            row(step, device, "Mul", "AI_CORE", at, 7),
            row(step, device, "Add", "AI_CORE", at, 7),
            row(step, device, "MatmulAllReduce", "MIX_AIC", at + 10, 5 + number % 9),
            row(step, device, "AivKernel", "COMMUNICATION", at + 30, 40),
            row(step, device, &format!("hcom_allGather__1_{}_1", number % 700), "HCCL", at + 31, 15 + number % 9),
        ]
    };
    (0..STEPS * LAYERS).flat_map(layer).collect()
}

fn files(rows: &[String]) -> [(&'static str, String); 2] {
    let steps = (1..=STEPS).map(|step| format!("{step},9000,500,500\n")).collect::<String>();
    [
        ("kernel_details.csv", format!("{HEADER}\n{}\n", rows.join("\n"))),
        ("step_trace_time.csv", format!("Step,Computing,Communication(Not Overlapped),Free\n{steps}")),
    ]
}

/// What the host makes of a profile, whichever way its operators are numbered.
fn meaning(Capture { profile, events, .. }: &Capture) -> impl PartialEq + use<> {
    let call = |span: &Span| {
        let name = profile.name_of(span.subject).map(str::to_owned);
        (name, span.start, span.duration, span.run, span.flags, profile.tracks[span.track.0 as usize].name.clone())
    };
    let mut profile = profile.clone();
    profile.operators.sort_by(|a, b| a.name.cmp(&b.name));
    (profile, Vec::from_iter(events.spans.iter().map(call)))
}

/// Notes whether the plugin took back what it had sent.
struct Watcher<T> {
    host: T,
    has_taken_back: bool,
}

impl<T: Transport> Transport for Watcher<T> {
    fn message(&mut self, json: &[u8]) {
        self.has_taken_back |= serde_json::from_slice::<serde_json::Value>(json).unwrap()["discard"] == true;
        self.host.message(json);
    }

    fn batch(&mut self, kind: u32, record_size: u32, bytes: &[u8]) {
        self.host.batch(kind, record_size, bytes);
    }
}

/// Holds the answer against that of the shuffled rows, and returns it with whether it took a second reading.
fn read(mut rows: Vec<String>) -> (Vec<Capture>, bool) {
    let (folder, paths) = folder(&files(&rows));
    let [claim] = Ascend.probe(&paths).unwrap().try_into().unwrap();
    let mut captures = Vec::new();
    let mut watcher = Watcher { host: Collector::new(|capture| captures.push(capture)), has_taken_back: false };
    Ascend.import(&Import::new(claim, folder.path().to_owned()), &mut Sink::new(&mut watcher)).unwrap();
    let has_taken_back = watcher.has_taken_back;
    captures.iter_mut().for_each(|capture| capture.profile.sources.clear());

    fastrand::Rng::with_seed(5).shuffle(&mut rows);
    let (held, _) = import(&files(&rows)).unwrap();
    assert!(captures.iter().map(meaning).eq(held.iter().map(meaning)));
    (captures, has_taken_back)
}

#[test]
fn rows_in_order_are_read_once() {
    let (captures, has_taken_back) = read(rows(0));
    let [capture] = &captures[..] else { panic!("{} profiles", captures.len()) };
    assert!(!has_taken_back);
    assert_eq!((capture.profile.runs.count, codes(capture)), (Some(STEPS as u32), vec!["fused_communication"]));
    // The driver's middle lies in its collective where that takes 19 µs or more.
    let lone_drivers = (0..STEPS * LAYERS).filter(|number| 15 + number % 9 < 19).count();
    assert_eq!(capture.operator_totals("AivKernel").calls, lone_drivers as u64);
}

#[test]
fn a_second_device_waits_for_the_first_unless_its_profile_comes_before() {
    for (devices, is_read_again) in [([0, 1], false), ([1, 0], true)] {
        let (captures, has_taken_back) = read(devices.into_iter().flat_map(rows).collect());
        assert_eq!((names(&captures), has_taken_back), (vec!["device 0", "device 1"], is_read_again));
    }
}

#[test]
fn a_last_row_that_belongs_among_those_sent_has_the_table_read_again() {
    let end = 1000 + STEPS * LAYERS * 100;
    let last_rows = [
        (row(1, 0, "hcom_broadcast__2_0_1", "HCCL", 1049, 3), true),
        (row(0, 0, "Relu", "AI_CORE", end, 3), true),
        (row(2, 0, "Relu", "AI_CORE", end, 3), false),
    ];
    for (last, is_read_again) in last_rows {
        let (_, has_taken_back) = read([rows(0), vec![last.clone()]].concat());
        assert_eq!(has_taken_back, is_read_again, "{last:.40}");
    }
}

#[test]
fn a_table_that_breaks_half_way_leaves_no_tasks_in_the_next_best_file() {
    let [(name, table), steps] = files(&rows(0));
    let broken = [table.as_bytes(), b"\xff\n1,0,Add,Add,AI_CORE,9,9,\n"].concat();
    let (captures, imported) = import(&[(name, broken), (steps.0, steps.1.into_bytes())]).unwrap();
    assert_eq!((captures[0].events.spans.len(), captures[0].profile.steps.len()), (0, STEPS as usize));
    assert_eq!(imported.findings[0].code, "skipped_file");
}
