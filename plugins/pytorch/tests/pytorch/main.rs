//! The CPU traces here were recorded with PyTorch. The GPU traces are generated.

mod causes;
mod cpu;
mod gpu;
mod memory;
mod quirks;

use wmk_plugin_api::{Capture, ErrorKind, Operator, Result, testing};
use wmk_plugin_pytorch::Pytorch;

const CPU: &str = include_str!("../../samples/cpu.json");
const GPU: &str = include_str!("../../samples/gpu.json");

fn analyze(text: &str) -> Result<Capture> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("any name"), text).unwrap();
    let [mut capture] = testing::analyze::<Pytorch>(&[folder.path()], folder.path())?.try_into().unwrap();
    capture.profile.sources.clear();
    Ok(capture)
}

/// The GPU sample without the events whose line holds any of these texts.
fn gpu_without(texts: &[&str]) -> Capture {
    let lines: Vec<_> = GPU.lines().filter(|line| !texts.iter().any(|text| line.contains(text))).collect();
    analyze(&lines.join("\n")).unwrap()
}

/// A trace of these events, each given as its category, name, start, duration and arguments.
fn trace(events: &[(&str, &str, f64, f64, &str)]) -> Capture {
    let event = |(category, name, start, duration, args): &(&str, &str, f64, f64, &str)| {
        format!(
            r#"{{"ph":"X","cat":"{category}","name":"{name}","pid":1,"tid":1,"ts":{start},"dur":{duration},"args":{{{args}}}}}"#
        )
    };
    analyze(&format!(r#"{{"schemaVersion":1,"traceEvents":[{}]}}"#, Vec::from_iter(events.iter().map(event)).join(",")))
        .unwrap()
}

/// A trace under construction, with times in microseconds from a clock that has long been running.
#[derive(Default)]
struct Sketch {
    events: Vec<(&'static str, String, f64, f64, String)>,
}

impl Sketch {
    fn add(&mut self, category: &'static str, name: &str, start: u32, duration: u32, args: &str) -> &mut Self {
        self.events.push((category, name.to_owned(), 5e9 + f64::from(start), duration.into(), args.to_owned()));
        self
    }

    fn range(&mut self, name: &str, start: u32, duration: u32) -> &mut Self {
        self.add("user_annotation", name, start, duration, "")
    }

    /// A call of the runtime, whose time is its correlation too.
    fn call(&mut self, name: &str, start: u32, duration: u32) -> &mut Self {
        self.add("cuda_runtime", name, start, duration, &format!(r#""correlation": {start}"#))
    }

    /// A kernel of the call made at `launch`.
    fn kernel(&mut self, name: &str, launch: u32, start: u32, duration: u32) -> &mut Self {
        let category = if name.starts_with("Memcpy") { "gpu_memcpy" } else { "kernel" };
        self.add(category, name, start, duration, &format!(r#""correlation": {launch}"#))
    }

    fn launched(&mut self, name: &str, launch: u32, start: u32, duration: u32) -> &mut Self {
        self.call("cudaLaunchKernel", launch, 2).kernel(name, launch, start, duration)
    }

    fn read(&self) -> Capture {
        trace(&Vec::from_iter(self.events.iter().map(|it| (it.0, &*it.1, it.2, it.3, &*it.4))))
    }
}

fn of_type<'a>(capture: &'a Capture, op_type: &str) -> Vec<&'a Operator> {
    capture.profile.operators.iter().filter(|operator| operator.op_type == op_type).collect()
}

fn codes(capture: &Capture) -> Vec<&str> {
    capture.profile.findings.iter().map(|finding| &*finding.code).collect()
}

#[test]
fn the_samples_give_their_answers() {
    testing::assert_sample_answers::<Pytorch>(tempfile::tempdir().unwrap().path());
}

#[test]
fn the_manifest_lists_the_codes_that_are_raised() {
    let mut captures = vec![analyze(GPU).unwrap(), gpu_without(&["\"stream\"", "Input Dims"])];
    captures.extend(quirks::one_of_each());
    wmk_damage::check_findings::<Pytorch>(&captures);
}

#[test]
fn reformatting_and_reordering_change_nothing() {
    for text in [CPU, GPU] {
        let mut value: serde_json::Value = serde_json::from_str(text).unwrap();
        value["traceEvents"].as_array_mut().unwrap().reverse();
        let saved_again = serde_json::to_string_pretty(&value).unwrap().replace('\n', "\r\n");
        let (found, expected) = (analyze(&saved_again).unwrap(), analyze(text).unwrap());
        assert_eq!((found.profile.operators, found.events.spans), (expected.profile.operators, expected.events.spans));
    }
}

#[test]
fn no_path_reaches_the_profile() {
    assert!(GPU.contains("someone") && !format!("{:?}", analyze(GPU).unwrap()).contains("someone"));
}

#[test]
fn a_cut_off_trace_gives_what_it_holds() {
    let capture = analyze(&GPU[..GPU.find("ncclDevKernel").unwrap()]).unwrap();
    assert_eq!((of_type(&capture, "aten::addmm").len(), capture.profile.health.truncated), (2, true));
}

#[test]
fn a_trace_without_work_says_what_to_change() {
    let error = analyze(r#"{"schemaVersion": 1, "traceEvents": []}"#).unwrap_err();
    assert!(error.kind == ErrorKind::Empty && error.message.contains("\nRun the model inside"), "{error}");
}

#[test]
fn a_trace_of_torch_npu_is_left_to_its_own_plugin() {
    let text =
        r#"[{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "ts": "1", "dur": 2, "args": {"Sequence number": 0}}]"#;
    assert_eq!(analyze(text).unwrap_err().kind, ErrorKind::NotMine);
}

#[test]
fn damaged_samples_give_a_sound_profile_or_a_refusal() {
    wmk_damage::check_plugin::<Pytorch>("pytorch");
}
