use wmk_testkit::sandbox;

use super::checkout;

#[test]
fn the_committed_schemas_are_those_of_the_code() {
    let sandbox = sandbox!();
    for name in ["report", "diff", "sweep", "manifest", "request", "message", "reply", "conformance"] {
        let schema = sandbox.run(&format!("schema {name}")).exits(0).stdout;
        let path = checkout(&format!("docs/schema/{name}.json"));
        if std::env::var_os("WMK_UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &schema).unwrap();
        }
        let committed = std::fs::read_to_string(path).unwrap();
        assert!(committed.lines().eq(schema.lines()), "{name}.json is stale: run this test with WMK_UPDATE_SCHEMAS=1");
    }
}

#[test]
fn every_first_party_manifest_obeys_the_schema() {
    let schema = sandbox!().run("schema manifest").json();
    let paths = checkout("plugins").read_dir().unwrap().map(|entry| entry.unwrap().path().join("plugin.json"));
    let manifests: Vec<_> = paths.filter_map(|path| wmk_manifest::read(&path).ok()).collect();
    assert!(!manifests.is_empty());
    for manifest in manifests {
        jsonschema::validate(&schema, &serde_json::from_str(&manifest).unwrap()).unwrap();
    }
    assert!(!jsonschema::is_valid(&schema, &serde_json::json!({"name": "no version"})));
}
