//! What users stored with an earlier release, or will store with a later one.

use std::path::Path;

use serde_json::{Value, json};
use wmk_testkit::{Outcome, items, sandbox};

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen");
/// Worked out again on opening, so a later release may say more or say it better.
const JUDGEMENTS: [&str; 3] = ["findings", "advice", "winner"];

fn frozen(name: &str) -> Value {
    let file = std::fs::File::open(Path::new(FROZEN).join(name)).unwrap();
    serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(file))).unwrap()
}

/// Asserts that every stored value is still there. More may have been added.
fn assert_holds(opened: &Value, stored: &Value, place: &str) {
    match stored {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(key, _)| !JUDGEMENTS.contains(&key.as_str())) {
                assert_holds(&opened[key], value, &format!("{place}.{key}"));
            }
        }
        Value::Array(stored) => {
            assert_eq!(items(opened).len(), stored.len(), "{place}");
            items(opened).iter().zip(stored).for_each(|(opened, stored)| assert_holds(opened, stored, place));
        }
        Value::Number(number) if number.is_f64() => {
            let (opened, stored) = (opened.as_f64().unwrap(), number.as_f64().unwrap());
            assert!((opened - stored).abs() <= 1e-9 * stored.abs(), "{place}: {opened} was {stored}");
        }
        _ => assert_eq!(opened, stored, "{place}"),
    }
}

#[test]
fn every_frozen_report_opens_whole() {
    let sandbox = sandbox!();
    let names = ["latency", "profile", "cycles", "queues", "ranks", "scopes"].map(|kind| format!("1.0/{kind}.json.gz"));
    for name in names {
        let open = |options: &str| {
            Outcome::of(sandbox.command(["analyze", &format!("{FROZEN}/{name}")]).args(options.split(' ')))
        };
        assert_holds(&open("--format json").exits(0).json(), &frozen(&name), &name);
        open("--explain --html page.html").exits(0);
    }
}

#[test]
fn a_frozen_raw_folder_gives_the_operators_that_its_run_did() {
    let opened = Outcome::of(&mut sandbox!().command(["analyze", &format!("{FROZEN}/1.0/raw"), "--format=json"]))
        .exits(0)
        .json();
    let stored = frozen("1.0/profile.json.gz");
    let costs = |profile: &Value| {
        items(&profile["operators"])
            .iter()
            .map(|it| json!([it["name"], it["time_ns"]["total"], it["cycles"]["total"]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(items(&opened["profiles"]).len(), 3);
    for profile in items(&opened["profiles"]) {
        let same = items(&stored["profiles"]).iter().find(|stored| stored["label"] == profile["label"]).unwrap();
        assert_eq!(costs(profile), costs(same));
    }
}

#[test]
fn a_later_minor_version_opens_and_a_later_major_one_is_refused() {
    let sandbox = sandbox!();
    let mut report = frozen("1.0/profile.json.gz");
    report["schema_version"] = "1.9.0".into();
    report["power"] = json!({"watts": [4.5]});
    report["settings"]["by"] = "phase".into();
    let profile = &mut report["profiles"][0];
    profile["device"]["kind"] = "dsp".into();
    profile["budget"]["parts"][0]["kind"] = "prefill".into();
    profile["operators"][0]["class"] = "sampling".into();
    profile["operators"][0]["joules"] = 0.25.into();
    let name = profile["operators"][0]["name"].as_str().unwrap().to_owned();
    sandbox.write("minor.json", report.to_string());
    sandbox.run("analyze minor.json").exits(0).prints(&name);

    sandbox.write("major.json", json!({"schema_version": "2.0.0", "profiles": {"laid out": "anew"}}).to_string());
    sandbox.run("analyze major.json").exits(2).says("schema version is 2.0.0").says("update wmk");
}
