//! Every profile here is generated, in the runtime's own spelling.

mod damage;
mod early;
mod kernels;
mod layouts;
mod memory;
mod names;
mod runs;

use std::collections::BTreeMap;

use wmk_plugin_api::{Capture, Events, Result, validate};

use crate::Trace;
use crate::sessions::Session;

const CPU: &str = "CPUExecutionProvider";

fn event(category: &str, thread: i64, start: i64, duration: i64, name: &str, args: &str) -> String {
    let ids = format!(r#""cat" : "{category}","pid" :9,"tid" :{thread}"#);
    format!(r#"{{{ids},"dur" :{duration},"ts" :{start},"ph" : "X","name" :"{name}","args" : {{{args}}}}}"#)
}

fn node_on(provider: &str, thread: i64, start: i64, duration: i64, name: &str, op_type: &str) -> String {
    let args = format!(r#""provider" : "{provider}","op_name" : "{op_type}""#);
    event("Node", thread, start, duration, &format!("{name}_kernel_time"), &args)
}

fn node(start: i64, duration: i64, name: &str, op_type: &str) -> String {
    node_on(CPU, 1, start, duration, name, op_type)
}

fn run(start: i64, duration: i64) -> String {
    event("Session", 1, start, duration, "model_run", "")
}

fn file(events: &[String]) -> String {
    format!("[\n{}\n]\n", events.join(",\n"))
}

fn read_in_parts(content: impl AsRef<[u8]>, parts: u64) -> Result<Trace> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &content).unwrap();
    let (recording, losses) = crate::read::in_chunks(file.path(), 1 + content.as_ref().len() as u64 / parts, |_| {})?;
    let trace = Trace::assemble(Session { recording, files: vec![("profile.json".into(), losses)] })?;
    let mut events = Events::default();
    events.spans = trace.spans.clone();
    events.flows = trace.flows.clone();
    assert_eq!(validate(&Capture::new(trace.profile.clone(), events)), []);
    Ok(trace)
}

fn read(content: impl AsRef<[u8]>) -> Trace {
    read_in_parts(content, 1).unwrap()
}

/// Each operator's own microseconds.
fn self_times(trace: &Trace) -> Vec<(&str, i64)> {
    let mut times = BTreeMap::new();
    for span in &trace.spans {
        let parent = trace.spans.get(span.parent.0 as usize).map(|parent| (parent.subject, -span.duration));
        for (subject, time) in parent.into_iter().chain([(span.subject, span.duration)]) {
            if let Some(operator) = subject.as_operator() {
                *times.entry(&*trace.profile.operators[operator].name).or_default() += time / 1000;
            }
        }
    }
    times.into_iter().collect()
}

/// The run of each call of `name`, in file order.
fn runs_of(trace: &Trace, name: &str) -> Vec<u32> {
    let calls = trace.spans.iter().filter(|span| trace.profile.name_of(span.subject) == Some(name));
    calls.map(|span| span.run).collect()
}

fn finding<'a>(trace: &'a Trace, code: &str) -> Option<&'a str> {
    trace.profile.findings.iter().find(|finding| finding.code == code).map(|finding| &*finding.message)
}
