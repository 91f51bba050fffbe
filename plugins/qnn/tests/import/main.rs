//! Reading each of QNN's formats. `samples/README.md` says where the samples are from; all other input is generated.

mod ai_hub;
mod folders;
mod logs;
mod names;
mod ort_events;
mod summaries;

use wmk_plugin_api::{Capture, Finding, Import, Operator, Plugin, Result, testing};
use wmk_plugin_qnn::Qnn;

const NPU: &str = include_str!("../../samples/npu.csv");
const VIEWER_CSV: &str = include_str!("../../samples/viewer.csv");
const VIEWER_TEXT: &str = include_str!("../../samples/viewer.txt");
const QHAS: &str = include_str!("../../samples/qhas.json");
const SPLIT_CSV: &str = include_str!("../../samples/split/profile.csv");
const SPLIT_TRACE: &str = include_str!("../../samples/split/qnn_op_trace.json");
const SPLIT_ORT: &str = include_str!("../../samples/split/ort_profile.json");

const CONV: &str = "/stem/Conv_token_1_2";

/// Imports a folder of these files, whose names say nothing. Also gives the findings that belong to no profile.
fn folder(contents: &[impl AsRef<[u8]>]) -> Result<(Vec<Capture>, Vec<Finding>)> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..contents.len()).map(|index| folder.path().join(index.to_string())).collect();
    paths.iter().zip(contents).for_each(|(path, content)| std::fs::write(path, content).unwrap());
    let [claim] = <[_; 1]>::try_from(Qnn.probe(&paths)?).expect("a folder should be one claim");
    let (captures, imported) = testing::import::<Qnn>(&Import::new(claim, folder.path().to_owned()))?;
    Ok((captures, imported.findings))
}

/// The only profile of these files, all of which must be used.
fn merged(contents: &[&str]) -> Capture {
    let (mut captures, findings) = folder(contents).unwrap();
    assert_eq!((captures.len(), findings), (1, Vec::new()));
    captures.remove(0)
}

fn one(content: &str) -> Capture {
    merged(&[content])
}

fn operator<'a>(capture: &'a Capture, name: &str) -> &'a Operator {
    capture.profile.operators.iter().find(|operator| operator.name == name).expect(name)
}

fn cycles(capture: &Capture) -> Vec<(String, Option<u64>)> {
    let cycles = |operator: &Operator| (operator.name.clone(), capture.operator_totals(&operator.name).cycles);
    capture.profile.operators.iter().map(cycles).collect()
}

fn has_finding(capture: &Capture, code: &str) -> bool {
    capture.profile.findings.iter().any(|finding| finding.code == code)
}

/// One execution on the emulator, as the provider writes it: 100 cycles for each of these rows' ends.
fn execution(nodes: &[impl AsRef<str>]) -> String {
    let rows: String =
        nodes.iter().map(|node| format!("0,NODE,100,CYCLES,BACKEND,SUB-EVENT,{}\n", node.as_ref())).collect();
    format!(
        "0,BACKEND,0,COUNT,BACKEND,ROOT,Number of HVX threads used\n{rows}\
         0,BACKEND,40,US,BACKEND,ROOT,Accelerator (execute) time\n0,EXECUTE,50,US,BACKEND,ROOT,QNN (execute) time\n"
    )
}

#[test]
fn damaged_samples_give_a_sound_profile_or_a_refusal() {
    wmk_damage::check_plugin::<Qnn>("qnn");
}

#[test]
fn each_sample_reads_as_its_stated_answer() {
    testing::assert_sample_answers::<Qnn>(tempfile::tempdir().unwrap().path());
}
