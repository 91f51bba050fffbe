//! Past each limit of `docs/limits.md` there is a refusal, in little memory. The huge files are sparse.
//!
//! The limits that take minutes or gigabytes to reach are left out: the counts of files, profiles and events, and the
//! sizes of a message, an ONNX graph and an exec graph.
#![cfg(target_os = "linux")]

use std::io::{Cursor, Write};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Outcome, Sandbox, finding, sandbox};
use zip::write::SimpleFileOptions;

const CAP_KIB: u64 = 512 << 10;
const GIB: u64 = 1 << 30;
const KERNELS: &str = "Kernel_Name,Start_Timestamp,End_Timestamp\nscale,100,300\n";
const EVENTS: &str = r#"[{"cat":"Node","name":"a_kernel_time","ts":1,"dur":2,"args":{"op_name":"#;
const REPORT: &str = r#"{"schema_version": "1.0.0", "profiles": ["#;

/// Runs wmk, and so its workers, under the cap.
fn capped(sandbox: &Sandbox, line: &str) -> Outcome {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -v {CAP_KIB} && exec \"$0\" {line}")]).arg(sandbox.executable());
    shell.current_dir(sandbox.path("")).env("WMK_HOME", sandbox.home()).env("TMPDIR", sandbox.temp());
    // glibc reserves 64 MiB of addresses for each thread, which would tie the cap to the number of cores.
    Outcome::of(shell.env_remove("WMK_PLUGIN_PATH").env("MALLOC_ARENA_MAX", "1"))
}

/// Analyses a file that starts with `start`, and goes on with zeros up to `size`.
fn analyze(start: impl AsRef<[u8]>, size: u64) -> Outcome {
    let sandbox = sandbox!();
    let file = std::fs::File::options().append(true).open(sandbox.write("capture", &start)).unwrap();
    file.set_len(size.max(start.as_ref().len() as u64)).unwrap();
    capped(&sandbox, "analyze capture")
}

/// `start`, then `mebibytes` of zeros, at about a thousandth of the size.
fn bomb(start: &[u8], mebibytes: usize) -> Vec<u8> {
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    [gzip(start), gzip(&vec![0; 1 << 20]).repeat(mebibytes)].concat()
}

/// Zeros near the start would make the file look binary.
fn padded(start: &str) -> String {
    format!("{start}{}", "x".repeat(1000))
}

#[test]
fn the_cap_leaves_room_for_a_sound_capture() {
    analyze(KERNELS, 0).exits(0).prints("scale");
}

#[test]
fn a_huge_file_is_refused_unread() {
    let sandbox = sandbox!();
    let file = std::fs::File::options().append(true).open(sandbox.write("capture", KERNELS)).unwrap();
    file.set_len(65 * GIB).unwrap();
    capped(&sandbox, "analyze capture --plugin rocm").exits(2).says("larger than 64 GiB");
}

#[test]
fn a_gzip_bomb_is_refused() {
    // An IREE bundle whose header claims 4 GiB.
    let header = [&b"IRPF\x01\0\0\0\xff\xff\xff\xff"[..], &[0; 12]].concat();
    analyze(bomb(&header, 600), 0).exits(2).says("the limit for a gzip file of its size");
}

#[test]
fn an_endless_line_is_refused_in_a_table_and_in_text() {
    analyze(padded(KERNELS), 4 * GIB).exits(2).says("line 3 is longer than the limit of 16 MiB");
    analyze(padded("[Profiler thread 1]\n"), 4 * GIB).exits(2).says("line 2 is longer than the limit of 16 MiB");
}

#[test]
fn too_many_columns_are_refused() {
    let header = format!("Kernel_Name,Start_Timestamp,End_Timestamp{}\n", ",".repeat(16_384));
    analyze(header, 0).exits(2).says("more than 16384 columns");
}

#[test]
fn deep_json_is_refused() {
    analyze(format!("{EVENTS}{}", "[".repeat(100_000)), 0).exits(2).says("nested more than 128 deep");
    analyze(format!("{REPORT}{{\"explain\": {}", "[".repeat(100_000)), 0).exits(2).says("the report is damaged");
}

#[test]
fn an_endless_json_value_is_refused() {
    analyze(padded(&format!("{EVENTS}\"")), 4 * GIB).exits(2).says("over the limit of 128 MiB");
}

#[test]
fn a_huge_report_is_refused_unread_and_a_gzipped_one_early() {
    analyze(REPORT, 3 * GIB).exits(2).says("a report may hold 2 GiB");
    analyze(bomb(REPORT.as_bytes(), 120), 0).exits(2).says("unpacks to more than 64 MiB");
}

#[test]
fn what_lies_too_deep_in_a_folder_is_a_finding() {
    let sandbox = sandbox!();
    sandbox.write("in/kernels.csv", KERNELS);
    sandbox.write(format!("in/{}kernels.csv", "d/".repeat(70)), KERNELS);
    let report = capped(&sandbox, "analyze in --format json").exits(0).json();
    assert!(finding(&report["overall"], "skipped_file").unwrap()["message"].as_str().unwrap().contains("too deep"));
}

fn identity(name: &str, element: ElementType, shape: Vec<wmk_onnx::Dim>) -> Builder {
    let mut net = Builder::new("net");
    let x = net.input("x", element, shape.clone());
    let y = net.node("Identity", name, &[&x]);
    net.output(&y, element, shape);
    net
}

#[test]
fn a_model_past_a_limit_is_refused() {
    let plain = || identity("plain", ElementType::F32, dims![1]);
    let nested = (0..70).fold(plain(), |body, _| {
        let mut outer = plain();
        outer.node_with("If", "", &["x"], [("then_branch", body.into())]);
        outer
    });
    let cases = [
        (nested, "nested more than 200 deep"),
        (identity(&"n".repeat(2 << 20), ElementType::F32, dims![1]), "longer than 1 MiB"),
        (identity("wide", ElementType::F32, vec![1.into(); 65]), "more than 64 dimensions"),
        (identity("huge", ElementType::F32, dims![65_536, 65_536]), "more than 4 GiB"),
    ];
    let sandbox = sandbox!();
    for (model, limit) in cases {
        sandbox.write("model.onnx", model.to_bytes());
        capped(&sandbox, "perf -m model.onnx --ep cpu --offline").exits(2).says(limit);
    }
}

#[test]
fn input_data_past_a_limit_is_refused() {
    let array = |shape: u64| {
        let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({shape},), }}");
        [b"\x93NUMPY\x01\0\x64\0", format!("{header:100}").as_bytes()].concat()
    };
    let cases = [
        (array(u64::MAX), "takes more than 4 GiB"),
        (array(GIB), "takes more than 4 GiB"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "not a NumPy array"),
    ];
    let sandbox = sandbox!();
    sandbox.write("model.onnx", identity("plain", ElementType::U8, dims!["length"]).to_bytes());
    for (array, limit) in cases {
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        archive.start_file("x.npy", SimpleFileOptions::default()).unwrap();
        archive.write_all(&array).unwrap();
        sandbox.write("inputs.npz", archive.finish().unwrap().into_inner());
        capped(&sandbox, "perf -m model.onnx --ep cpu --offline --input-data inputs.npz").exits(2).says(limit);
    }
}

#[test]
fn a_long_chain_of_scopes_prints_in_linear_space() {
    let call = |depth: u64| format!("HIP_RUNTIME_API,call,1,{},{}\n", 1000 + depth, 9000 - depth);
    let sandbox = sandbox!();
    let calls: String = (0..2000).map(call).collect();
    sandbox.write("calls.csv", format!("Domain,Function,Thread_Id,Start_Timestamp,End_Timestamp\n{calls}"));
    let printed = capped(&sandbox, "analyze calls.csv --by scope --format markdown").exits(0).stdout;
    assert!((2000..5000).contains(&printed.lines().count()) && printed.len() < 1_000_000, "{}", printed.len());
}
