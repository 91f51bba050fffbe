//! What users stored with an earlier release, or will store with a later one.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use wmk_testkit::{Outcome, items, sandbox};

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen");
/// Worked out again on opening, so a later release may say more or say it better.
const JUDGEMENTS: [&str; 4] = ["findings", "advice", "winner", "wins"];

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
    let releases = [
        ("1.0", "latency profile cycles queues ranks scopes"),
        ("1.1", "check simulated accuracy llm pipeline pytorch"),
        ("1.2", "fix cut goal fix-llm stages tokens machines webgpu sustained"),
    ];
    let files = |(release, kinds): (&'static str, &'static str)| {
        kinds.split(' ').map(move |kind| format!("{release}/{kind}.json.gz"))
    };
    for name in releases.into_iter().flat_map(files) {
        let open = |options: &str| {
            Outcome::of(sandbox.command(["analyze", &format!("{FROZEN}/{name}")]).args(options.split(' ')))
        };
        assert_holds(&open("--format json").exits(0).json(), &frozen(&name), &name);
        open("--explain --html page.html").exits(0);
    }
}

#[test]
fn a_frozen_diff_and_sweep_keep_every_field() {
    fn assert_kept<T: serde::Serialize + serde::de::DeserializeOwned>(name: &str) {
        let opened: T = serde_json::from_value(frozen(name)).unwrap();
        assert_holds(&json!(opened), &frozen(name), name);
    }
    for release in ["1.1", "1.2"] {
        assert_kept::<wmk_analysis::report::Diff>(&format!("{release}/diff.json.gz"));
        assert_kept::<wmk_analysis::report::Sweep>(&format!("{release}/sweep.json.gz"));
    }
}

#[test]
fn every_released_flag_is_still_there() {
    let sandbox = sandbox!();
    let lists = [include_str!("../frozen/interface-1.0/flags.txt"), include_str!("../frozen/interface-1.2/flags.txt")];
    for line in lists.into_iter().flat_map(str::lines) {
        let (command, flags) = line.split_once(':').unwrap();
        let help = sandbox.run(format!("{command} --help").trim()).exits(0).stdout;
        let words: Vec<_> = help.split([' ', ',', '\n']).map(|word| word.trim_end_matches('.')).collect();
        flags.split_whitespace().for_each(|flag| assert!(words.contains(&flag), "wmk {command} {flag}"));
    }
}

/// Every field and enum value that a schema allows, such as `.profiles.device.kind=npu`.
fn paths(root: &Value, schema: &Value, path: &str, found: &mut BTreeSet<String>) {
    found.insert(path.to_owned());
    if let Some(target) = schema["$ref"].as_str() {
        paths(root, root.pointer(&target[1..]).unwrap(), path, found);
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        paths(root, field, &format!("{path}.{name}"), found);
    }
    let listed = |key: &str| schema[key].as_array().into_iter().flatten();
    found.extend(listed("enum").chain([&schema["const"]]).filter_map(|it| Some(format!("{path}={}", it.as_str()?))));
    let inner =
        [&schema["items"], &schema["additionalProperties"]].into_iter().chain(listed("anyOf")).chain(listed("oneOf"));
    inner.filter(|it| it.is_object()).for_each(|inner| paths(root, inner, path, found));
}

#[test]
fn every_released_field_and_value_is_still_in_its_schema() {
    for (release, name) in [("1.0", "report"), ("1.0", "diff"), ("1.2", "report"), ("1.2", "diff"), ("1.2", "sweep")] {
        let current = sandbox!().run(&format!("schema {name}")).exits(0).json();
        let [released, current] =
            [frozen(&format!("interface-{release}/{name}.schema.json.gz")), current].map(|schema| {
                let mut found = BTreeSet::new();
                paths(&schema, &schema, "", &mut found);
                found
            });
        assert!(released.len() > 100, "{name}: {released:?}");
        assert_eq!(Vec::from_iter(released.difference(&current)), [""; 0], "{name}");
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

    let profile = &mut report["profiles"][0];
    profile["operators"][0]["precision"] = "mxfp4".into();
    profile["placement"] = json!({"causes": [{"code": "needs_firmware", "advice": "Update it."}]});
    profile["accuracy"] = json!({"culprits": [{"cause": "drift", "advice": "Cool it."}]});
    sandbox.write("words.json", report.to_string());
    let opened = &sandbox.run("analyze words.json --format json").exits(0).json()["profiles"][0];
    let stored = &report["profiles"][0];
    for place in [
        "/operators/0/precision",
        "/placement/causes/0/code",
        "/placement/causes/0/advice",
        "/accuracy/culprits/0/cause",
    ] {
        assert_eq!(opened.pointer(place), stored.pointer(place), "{place}");
    }

    sandbox.write("major.json", json!({"schema_version": "2.0.0", "profiles": {"laid out": "anew"}}).to_string());
    sandbox.run("analyze major.json").exits(2).says("schema version is 2.0.0").says("update wmk");
}
