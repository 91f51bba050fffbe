//! Whether the plugin will work with a later host.

use serde_json::{Value, json};
use wmk_plugin_api::{Capability, ErrorKind, Manifest, PROTOCOL, Probe, Request};

use super::captures::{Read, same};
use crate::bench::{Bench, Verdict, describe, encode, require};
use crate::check::Check;

pub fn check(bench: &mut Bench, manifest: &Manifest, read: Option<&Read>) {
    let mut unknown = vec![json!({"protocol": PROTOCOL, "verb": "calibrate"})];
    let optional = [
        (Capability::Live, Request::Devices(Default::default())),
        (Capability::Live, Request::Open(Default::default())),
        (Capability::Compile, Request::Targets(Default::default())),
        (Capability::Compile, Request::Compile(Default::default())),
        (Capability::Environment, Request::Environment(Default::default())),
        (Capability::Inspect, Request::Inspect(Default::default())),
    ];
    let undeclared = optional.into_iter().filter(|(capability, _)| !manifest.can(*capability));
    unknown.extend(undeclared.map(|(_, request)| encode(request)));
    let verdict = unknown.into_iter().try_for_each(|request| unsupported(bench, request));
    bench.record(Check::UnknownVerbs, verdict);

    let mut known = vec![Request::Describe];
    if let Some(Read { claim, .. }) = read {
        let mut probe = Probe::default();
        probe.files = claim.files.clone();
        known.extend([Request::Probe(probe), Request::Import(bench.import_request(&claim.files, Some(&claim.format)))]);
    }
    // Output that changes by itself says nothing about the fields.
    known.truncate(if bench.has_failed(Check::Deterministic) { 1 } else { known.len() });
    let verdict = known.into_iter().try_for_each(|request| unchanged(bench, encode(request)));
    bench.record(Check::UnknownFields, verdict);
}

fn about(request: &Value) -> impl Fn(String) -> String + use<> {
    let verb = request["verb"].as_str().unwrap_or_default().to_owned();
    move |detail| format!("`{verb}`: {detail}")
}

fn unsupported(bench: &mut Bench, request: Value) -> Verdict {
    let about = about(&request);
    let answer = bench.call(request, &[]).map_err(&about)?;
    let error = answer.error().and_then(|error| Ok(error.ok_or("it succeeded")?)).map_err(&about)?;
    require(error.kind == ErrorKind::Unsupported, || about(describe(error)))
}

fn unchanged(bench: &mut Bench, request: Value) -> Verdict {
    let mut later = request.clone();
    later["protocol"] = json!(format!("{}.{}.0", PROTOCOL.major, PROTOCOL.minor + 50));
    // Keys are sorted, so these come first and last. They trip a reader that only searches the text for a key.
    later["added"] = json!({"verb": "finish", "files": ["\"]}"], "depth": [[{"x": -1.5e3}], null]});
    later["zone"] = json!(true);
    let about = about(&request);
    let plain = bench.call(request, &[]).map_err(&about)?;
    let later = bench.call(later, &[]).map_err(&about)?;
    later.reply::<Value>().and_then(|_| same(&plain, &later)).map_err(about)
}
