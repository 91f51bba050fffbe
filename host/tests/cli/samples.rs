//! `--input-data` as people have it: pictures, sound, lines of text and loose arrays.

use serde_json::{Value, json};
use wmk_onnx::samples::{conv_net, token_net};
use wmk_onnx::{Builder, ElementType, dims};
use wmk_testkit::{Sandbox, sandbox};

use crate::precision::with_python;

const QUICK: &str = "--ep cpu --iterations 1 --warmup 0 --format json";

pub fn npy(shape: &[u64], values: &[f32]) -> Vec<u8> {
    let shape = String::from_iter(shape.iter().map(|size| format!("{size}, ")));
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape}), }}\n");
    let mut bytes = [b"\x93NUMPY\x01\0".as_slice(), &[header.len() as u8, 0], header.as_bytes()].concat();
    bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    bytes
}

/// A bitmap of one colour, 40 pixels square.
fn picture([red, green, blue]: [u8; 3]) -> Vec<u8> {
    let fields = [54 + 4800, 0, 54, 40, 40, 40, 1 | 24 << 16, 0, 4800, 0, 0, 0, 0].map(u32::to_le_bytes);
    [b"BM".as_slice(), fields.as_flattened(), &[blue, green, red].repeat(1600)].concat()
}

/// Mono, in 16 bits.
fn sound(rate: u32, frames: u32) -> Vec<u8> {
    let format = [16, 1 | 1 << 16, rate, rate * 2, 2 | 16 << 16].map(u32::to_le_bytes);
    let wave = Vec::from_iter((0..frames).flat_map(|at| (((at as f32 / 9.0).sin() * 9000.0) as i16).to_le_bytes()));
    let sizes = [36 + frames * 2, frames * 2].map(u32::to_le_bytes);
    [b"RIFF".as_slice(), &sizes[0], b"WAVEfmt ", format.as_flattened(), b"data", &sizes[1], &wave].concat()
}

fn input_shape(sandbox: &Sandbox, options: &str) -> Value {
    sandbox.run(&format!("perf -m model/net.onnx {QUICK} --input-data {options}")).exits(0).json()["model"]["inputs"][0]
        ["shape"]
        .take()
}

fn save(sandbox: &Sandbox, net: &Builder) {
    sandbox.write("model/net.onnx", net.to_bytes());
}

/// Gives its input back, or else zeros.
fn passing(factor: f32) -> Builder {
    let mut net = Builder::new("passing");
    let x = net.input("pixel_values", ElementType::F32, dims![1, 3, 8, 8]);
    let factor = net.floats("factor", &[], &[factor]);
    let y = net.node("Mul", "scale", &[&x, &factor]);
    net.output(&y, ElementType::F32, dims![1, 3, 8, 8]);
    net
}

#[test]
fn pictures_in_subfolders_get_the_mean_and_scale_and_a_damaged_one_is_named() {
    let sandbox = with_python();
    save(&sandbox, &passing(1.0));
    sandbox.write("zeros.onnx", passing(0.0).to_bytes());
    sandbox.write("pictures/cats/a.bmp", picture([255, 0, 0]));
    sandbox.write("pictures/dogs/b.bmp", picture([51, 51, 51]));
    let line =
        format!("diff model/net.onnx zeros.onnx --rounds 2 {QUICK} --input-data pictures --mean 0.2 --scale 0.1");
    let accuracy = sandbox.run(&line).exits(0).json()["comparisons"][0]["accuracy"].take();
    assert_eq!(accuracy["samples"], 2);
    // Red is 1, which lies 8 scales above the mean.
    assert!((accuracy["outputs"][0]["max_absolute_error"].as_f64().unwrap() - 8.0).abs() < 1e-4, "{accuracy}");
    sandbox.write("pictures/dogs/c.jpg", "not a picture");
    sandbox.run(&line).exits(2).says("c.jpg");
}

#[test]
fn sound_is_resampled_for_the_models_own_preprocessor() {
    let mut net = Builder::new("listening");
    let x = net.input("input_values", ElementType::F32, dims!["batch_size", "sequence_length"]);
    let y = net.node("Tanh", "squash", &[&x]);
    net.output(&y, ElementType::F32, dims!["batch_size", "sequence_length"]);
    let sandbox = with_python();
    save(&sandbox, &net);
    let settings = json!({"feature_extractor_type": "Wav2Vec2FeatureExtractor", "sampling_rate": 16000});
    sandbox.write("model/preprocessor_config.json", settings.to_string());
    sandbox.write("sounds/a.wav", sound(8000, 2000));
    sandbox.write("sounds/b.wav", sound(16000, 100));
    assert_eq!(input_shape(&sandbox, "sounds"), json!([1, 4000]));
    assert_eq!(input_shape(&sandbox, "sounds --batch-size 2 --dim sequence_length=640"), json!([2, 640]));
}

#[test]
fn lines_of_text_are_tokenised_and_go_with_a_sweep() {
    let sandbox = with_python();
    save(&sandbox, &token_net());
    sandbox.write("model/vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nfine\nfilm\n");
    sandbox.write("model/tokenizer_config.json", json!({"tokenizer_class": "BertTokenizer"}).to_string());
    sandbox.write("lines.txt", "\u{feff}a fine film\r\nfilm\r\n\r\nfine fine\r\n");
    assert_eq!(input_shape(&sandbox, "lines.txt"), json!([1, 5]));
    let line = "sweep -m model/net.onnx --input-data lines.txt --vary sequence_length=4,16 --vary batch=1,3 --rounds 2";
    let sweep = sandbox.run(&format!("{line} {QUICK}")).exits(0).json();
    assert!(wmk_testkit::items(&sweep["settings"]).iter().all(|setting| setting["latency_ns"].is_object()), "{sweep}");
}

#[test]
fn an_unnamed_array_gets_its_batch_axis_and_a_short_one_is_named() {
    let sandbox = sandbox!();
    save(&sandbox, &conv_net());
    let array = npy(&[3, 32, 32], &[0.5; 3 * 32 * 32]);
    sandbox.write("arrays/good.npy", &array);
    assert_eq!(input_shape(&sandbox, "arrays"), json!([1, 3, 32, 32]));
    sandbox.write("arrays/short.npy", &array[..200]);
    sandbox.run(&format!("diff model/net.onnx model/net.onnx {QUICK} --input-data arrays")).exits(2).says("short.npy");
}
