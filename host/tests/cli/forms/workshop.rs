//! Calls the real scripts as wmk does, and runs what they make.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use wmk_onnx::{Builder, Model};
use wmk_plugin_api::Manifest;
use wmk_testkit::{Outcome, Sandbox, items};

/// Runs a model on a sample, and prints its first output. The option keeps a CPU without VNNI exact.
const RUN: &str = "
import json, sys, onnxruntime, calibration
options = onnxruntime.SessionOptions()
options.add_session_config_entry('session.x64quantprecision', '1')
sample = calibration.read_sample(json.loads(sys.argv[2]))
result = onnxruntime.InferenceSession(sys.argv[1], options).run(None, sample)[0]
print(json.dumps(result.ravel().tolist()))
";

/// Asks for `variant.onnx`, with these free steps.
pub fn job(steps: &[&str]) -> Value {
    let plan = json!({
        "output": "variant.onnx", "steps": steps, "wide_tensors": [], "wide_nodes": [], "narrow_nodes": [], "float_nodes": [],
    });
    json!({"plan": plan, "checks": true})
}

/// A sandbox with a model in `net.onnx`, and the Python that wmk installs.
pub struct Workshop {
    pub sandbox: Sandbox,
    python: PathBuf,
    pub samples: Vec<Value>,
}

impl Workshop {
    pub fn new(net: &Builder) -> Self {
        let sandbox = crate::precision::with_python();
        let environments = sandbox.shared().join("home/python");
        wmk_onnx::samples::conv_net().save(sandbox.path("installer.onnx")).unwrap();
        sandbox.run("perf -m installer.onnx --ep cpu --precision fp16 --iterations 1").exits(0);
        let folders = environments.read_dir().unwrap().flatten();
        let newest = folders
            .filter(|folder| folder.file_name().to_string_lossy().starts_with("precision-"))
            .max_by_key(|folder| folder.metadata().unwrap().modified().unwrap());
        let python = newest.unwrap().path().join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
        net.save(sandbox.path("net.onnx")).unwrap();
        Self { sandbox, python, samples: Vec::new() }
    }

    /// Writes one input of a sample.
    pub fn tensor(&self, name: &str, element_type: &str, shape: &[u64], bytes: Vec<u8>) -> Value {
        let path = self.sandbox.write(format!("{name}-{}.bin", fastrand::u64(..)), bytes);
        json!({"name": name, "element_type": element_type, "shape": shape, "path": path})
    }

    pub fn floats(&self, name: &str, shape: &[u64], values: &[f32]) -> Value {
        self.tensor(name, "f32", shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    /// Adds a sample for a model whose only input is `x`.
    pub fn with_x(mut self, shape: &[u64], values: &[f32]) -> Self {
        self.samples.push(json!([self.floats("x", shape, values)]));
        self
    }

    fn python(&self, arguments: &[&str]) -> Outcome {
        let mut command = Command::new(&self.python);
        command.args(["-B", "-c"]).args(arguments).current_dir(self.sandbox.path(""));
        command.env("PYTHONPATH", Path::new(env!("CARGO_MANIFEST_DIR")).join("python"));
        Outcome::of(command.env("ORT_DISABLE_TELEMETRY", "1")).exits(0)
    }

    /// The script's answer when asked for `variant.onnx`. `more` holds further fields of the request.
    pub fn ask(&self, plugin: &str, precision: &str, more: Value) -> Value {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../plugins/{plugin}/plugin.json"));
        let manifest: Manifest = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let mut request = json!({
            "model": "net.onnx",
            "job": job(&[]),
            "study": null,
            "has_real_samples": true,
            "fixed_dims": {},
            "precision": precision,
            "form": manifest.provider.unwrap().quantization,
            "samples": self.samples,
            "sample_names": Vec::from_iter((0..self.samples.len()).map(|index| format!("{index}.npz"))),
        });
        request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.sandbox.write("request.json", request.to_string());
        self.python(&["import exchange; exchange.answer_request('precision')"]);
        self.sandbox.json("answer.json")
    }

    pub fn make_with(&self, plugin: &str, precision: &str, more: Value) -> Model {
        let answer = self.ask(plugin, precision, more);
        assert!(answer["done"]["has_attention"].is_boolean(), "{plugin} {precision}: {answer}");
        wmk_onnx::read(self.sandbox.path("variant.onnx")).unwrap()
    }

    pub fn make(&self, plugin: &str, precision: &str) -> Model {
        self.make_with(plugin, precision, json!({}))
    }

    pub fn notes(&self) -> String {
        self.sandbox.json("answer.json")["done"]["notes"].to_string()
    }

    pub fn output(&self, model: &str, sample: &Value) -> Vec<f64> {
        let printed = self.python(&[RUN, model, &sample.to_string()]).json();
        items(&printed).iter().map(|value| value.as_f64().unwrap()).collect()
    }

    /// The variant's SQNR on the first sample, over the output's elements from `start` on.
    pub fn sqnr_db_from(&self, start: usize) -> f64 {
        let expected = self.output("net.onnx", &self.samples[0]);
        let actual = self.output("variant.onnx", &self.samples[0]);
        assert_eq!(expected.len(), actual.len());
        let power: f64 = expected[start..].iter().map(|value| value.powi(2)).sum();
        let noise: f64 = expected.iter().zip(&actual).skip(start).map(|(one, other)| (one - other).powi(2)).sum();
        10.0 * (power / noise).log10()
    }

    pub fn sqnr_db(&self) -> f64 {
        self.sqnr_db_from(0)
    }

    /// Qualcomm's compiler is for x86-64 only.
    pub fn assert_whole(&self, flags: &str) {
        if cfg!(target_arch = "x86_64") {
            let targets = "--target qcs6490 --target snapdragon-x-elite";
            self.sandbox
                .run(&format!("check -m variant.onnx {targets} --batch-size 1 --require-accelerator {flags}"))
                .exits(0);
        }
    }
}
