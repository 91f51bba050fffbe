//! Opens models from files, folders and checkpoints.

use std::fs;

use wmk_onnx::samples;

use super::hub::mock::{COMMIT, MockHub, repository};

const CHECKPOINT: [(&str, &[u8]); 4] =
    [("config.json", b"{}"), ("model.safetensors", b"weights"), ("pytorch_model.bin", b"pickle"), ("modeling.py", b"")];

#[test]
fn a_mistyped_path_never_reaches_the_hub() {
    let hub = MockHub::serving(Vec::new());
    for spec in ["models/net.onnx", "net.onnx", "./a/b", "a/b/c", "src/absent", "C:\\nets\\a", "acme/net:../x.onnx", ""]
    {
        assert!(hub.refusal(spec).contains("does not exist"), "{spec}");
    }
    assert!(hub.requests().is_empty());
}

#[test]
fn a_folder_stands_for_its_model_or_its_pipeline() {
    let (hub, folder) = (MockHub::serving(Vec::new()), tempfile::tempdir().unwrap());
    let spec = folder.path().to_str().unwrap();
    let opened = || hub.open(spec).unwrap().into_iter().map(|model| (model.name, model.component)).collect::<Vec<_>>();
    assert!(hub.refusal(spec).contains("no .onnx file"));
    fs::write(folder.path().join("decoder.onnx"), "").unwrap();
    assert!(hub.refusal(spec).contains("empty"));
    for name in ["decoder.onnx", "encoder.onnx"] {
        samples::split_net().save(folder.path().join(name)).unwrap();
    }
    assert_eq!(opened(), ["encoder", "decoder"].map(|stem| (format!("{stem}.onnx"), Some(stem.to_owned()))));
    samples::split_net().save(folder.path().join("model.onnx")).unwrap();
    assert_eq!(opened(), [("model.onnx".to_owned(), None)]);
}

#[test]
fn a_checkpoint_is_not_downloaded_without_a_python_to_export_it() {
    let mut hub = MockHub::serving(repository("main", COMMIT, &CHECKPOINT));
    hub.exporter = Some(hub.folder.path().join("absent"));
    assert!(hub.refusal("acme/net").contains("there is no Python at"));
    assert!(!hub.requests().concat().contains("safetensors"));
    let hub = MockHub::serving(repository("main", COMMIT, &CHECKPOINT[3..]));
    assert!(hub.refusal("acme/net").contains("no Transformers or timm checkpoint"));
}

/// A stand-in for Python, which writes two models and then does `ending`. `tests/cli/models.rs` runs the real one.
#[cfg(unix)]
fn stand_in_exporter(hub: &MockHub, ending: &str) -> Option<std::path::PathBuf> {
    use std::os::unix::fs::PermissionsExt;
    let (script, model) = (hub.folder.path().join("python"), hub.folder.path().join("net"));
    samples::split_net().save(&model).unwrap();
    let copies = format!("cp '{0}' onnx/encoder.onnx; cp '{0}' onnx/decoder.onnx", model.display());
    fs::write(&script, format!("#!/bin/sh\n{copies}\n{ending}\n")).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    Some(script)
}

#[test]
#[cfg(unix)]
fn an_export_is_whole_or_absent_and_is_made_once() {
    let mut hub = MockHub::serving(repository("main", COMMIT, &CHECKPOINT));
    hub.exporter = stand_in_exporter(&hub, "echo out of memory; exit 9");
    assert!(hub.refusal("acme/net").contains("out of memory"));
    assert!(hub.open_offline("acme/net").is_err());

    hub.exporter = stand_in_exporter(&hub, r#"echo '{"done": {"task": "translation"}}' > answer.json"#);
    assert_eq!(hub.open("acme/net").unwrap().len(), 2);
    let requests = hub.requests().concat();
    assert_eq!(requests.matches("safetensors").count(), 1);
    assert!(!requests.contains("modeling.py") && !requests.contains("pytorch_model.bin"));

    hub.exporter = None;
    let decoder = hub.open_offline("acme/net:decoder.onnx").unwrap().remove(0);
    assert_eq!((&*decoder.name, decoder.revision.as_deref()), ("acme/net:decoder.onnx", Some(COMMIT)));
    assert!(hub.refusal("acme/net:coder.onnx").contains("decoder.onnx, encoder.onnx"));
}
