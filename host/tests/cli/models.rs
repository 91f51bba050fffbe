//! Models that aren't one ONNX file: checkpoints, Hugging Face's cache, and OpenVINO IR.

use std::process::Command;

use wmk_onnx::samples::conv_net;
use wmk_testkit::{Outcome, Sandbox, items, sandbox};

const QUICK: &str = "--iterations 2 --warmup 1 --format json";
const COMMIT: &str = "1111111111111111111111111111111111111111";

const RELU_IR: &str = r#"<net name="relu" version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="?,8" element_type="f32"/>
  <output><port id="0" precision="FP32" names="x"><dim>-1</dim><dim>8</dim></port></output></layer>
<layer id="1" name="relu" type="ReLU" version="opset1"><input><port id="0"><dim>-1</dim><dim>8</dim></port></input>
  <output><port id="1" precision="FP32" names="y"><dim>-1</dim><dim>8</dim></port></output></layer>
<layer id="2" name="y" type="Result" version="opset1"><input><port id="0"><dim>-1</dim><dim>8</dim></port></input></layer>
</layers><edges>
<edge from-layer="0" from-port="0" to-layer="1" to-port="0"/><edge from-layer="1" from-port="1" to-layer="2" to-port="0"/>
</edges></net>"#;

/// Runs `line` with Hugging Face's cache in the sandbox's `hub` folder, and no network.
fn with_shared_cache(sandbox: &Sandbox, line: &str) -> Outcome {
    sandbox.write("hub/models--acme--net/refs/main", COMMIT);
    Outcome::of(
        sandbox.command(line.split_whitespace()).env("HF_HUB_CACHE", sandbox.path("hub")).env("HF_HUB_OFFLINE", "1"),
    )
}

#[test]
#[cfg(unix)]
fn a_model_behind_the_links_of_hugging_faces_cache_runs_and_reports_its_commit() {
    let sandbox = sandbox!();
    let [blobs, snapshot] =
        ["blobs", &format!("snapshots/{COMMIT}")].map(|name| sandbox.path("hub/models--acme--net").join(name));
    [&blobs, &snapshot].iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    conv_net().save_with_external_data(blobs.join("graph"), "net.data").unwrap();
    std::fs::rename(blobs.join("net.data"), blobs.join("weights")).unwrap();
    for (blob, name) in [("graph", "model.onnx"), ("weights", "net.data")] {
        std::os::unix::fs::symlink(format!("../../blobs/{blob}"), snapshot.join(name)).unwrap();
    }
    let line = format!("perf --profile -m acme/net --ep cpu --ep openvino:cpu {QUICK}");
    let report = with_shared_cache(&sandbox, &line).exits(0).json();
    assert_eq!((items(&report["profiles"]).len(), report["model"]["revision"].as_str()), (2, Some(COMMIT)));
    with_shared_cache(&sandbox, &format!("{line} --revision v2")).exits(2).says("acme/net@v2").says("HF_HUB_OFFLINE");
}

#[test]
fn a_checkpoint_names_the_flag_and_offline_forbids_the_tools() {
    let sandbox = sandbox!();
    sandbox.write("checkpoint/config.json", "{}");
    sandbox.write("checkpoint/model.safetensors", "");
    sandbox.run("perf -m checkpoint --ep cpu").exits(2).says("Add --export");
    sandbox.run("perf -m checkpoint --ep cpu --export --offline").exits(3).says("--offline forbids");
}

/// The stand-in for uv notes its arguments, and can install nothing.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn an_install_tries_torch_without_cuda_first_and_leaves_nothing_if_it_fails() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = sandbox!();
    sandbox.write("checkpoint/config.json", "{}");
    sandbox.write("checkpoint/model.safetensors", "");
    let script = "#!/bin/sh\necho \"$*\" >>\"$0.log\"\n[ \"$1\" != pip ] || { echo no index; exit 1; }\n";
    std::fs::set_permissions(sandbox.write("tools/uv", script), std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = sandbox.command("perf -m checkpoint --ep cpu --export".split(' '));
    command.env("PATH", sandbox.path("tools")).env_remove("WMK_CPU_TORCH").env_remove("WMK_PYTHON");
    Outcome::of(&mut command).exits(3).says("CPU-only build can't be had, so").says("| no index");
    let calls = std::fs::read_to_string(sandbox.path("tools/uv.log")).unwrap();
    let installs: Vec<_> = calls.lines().filter(|call| call.starts_with("pip install")).collect();
    assert!(installs[0].contains("--torch-backend=cpu torch==") && installs[1].contains("optimum=="), "{calls}");
    let left = walkdir::WalkDir::new(sandbox.home().join("python")).into_iter().flatten();
    assert!(left.filter(|entry| entry.file_type().is_file()).all(|entry| entry.file_name() == "lock"));
}

#[test]
fn openvino_ir_runs_on_openvino_and_others_say_why_they_cannot() {
    let sandbox = sandbox!();
    sandbox.write("ir/net.xml", RELU_IR);
    sandbox.run("perf -m ir/net.xml").exits(2).says("net.bin");
    sandbox.write("ir/net.bin", "");
    let report = sandbox.run(&format!("perf --profile -m ir --batch-size 30000 {QUICK}")).exits(0).json();
    assert!(report["profiles"][0]["live"]["provider"].as_str().unwrap().starts_with("openvino"));
    assert_eq!(report["model"]["inputs"][0]["shape"], serde_json::json!([30000, 8]));
    sandbox.run("perf -m ir/net.xml --ep cpu").exits(3).says("it is OpenVINO IR, which only openvino reads");
    let both = sandbox.run(&format!("perf -m ir/net.xml --ep cpu --ep openvino:cpu {QUICK}")).exits(3).json();
    assert_eq!((items(&both["profiles"]).len(), items(&both["failures"]).len()), (1, 1));
    let judged = sandbox.run(&format!("perf -m ir/net.xml --ep openvino:cpu --accuracy {QUICK}")).exits(0).stdout;
    assert!(judged.contains("only the CPU ran") && !judged.contains("damaged"), "{judged}");
    sandbox.run("perf -m ir/net.xml --precision int8").exits(2).says("not ONNX");
}

#[test]
#[ignore = "needs WMK_PYTHON to name a Python with PyTorch and Optimum"]
fn real_export_runs_none_of_the_checkpoints_code() {
    let (sandbox, python) = (sandbox!(), std::env::var_os("WMK_PYTHON").expect("WMK_PYTHON is not set"));
    let snapshot = sandbox.path(format!("hub/models--acme--net/snapshots/{COMMIT}"));
    let save = "import sys, transformers as t
config = t.GPT2Config(n_embd=16, n_layer=1, n_head=2, vocab_size=64, auto_map={'AutoModelForCausalLM': 'own.Model'})
t.GPT2LMHeadModel(config).save_pretrained(sys.argv[1])";
    assert!(
        Command::new(python).args(["-c", save]).arg(&snapshot).env("HF_HUB_OFFLINE", "1").status().unwrap().success()
    );
    std::fs::write(snapshot.join("own.py"), format!("open({:?}, 'w')", sandbox.path("ran"))).unwrap();

    let line = format!("perf --profile -m acme/net --ep cpu {QUICK}");
    let report =
        with_shared_cache(&sandbox, &format!("{line} --export")).exits(0).says("text-generation-with-past").json();
    assert_eq!(report["model"]["name"], "acme/net:model.onnx");
    assert!(!with_shared_cache(&sandbox, &line).exits(0).stderr.contains("Exporting"));

    sandbox.write("own/config.json", r#"{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}"#);
    for name in ["own.py", "model.safetensors"] {
        std::fs::copy(snapshot.join(name), sandbox.path("own").join(name)).unwrap();
    }
    sandbox.run("perf -m own --ep cpu --export").exits(2).says("which wmk never runs");
    assert!(!sandbox.path("ran").exists());
}
