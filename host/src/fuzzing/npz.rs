//! The reader of `--input-data`.

use std::io::{Cursor, Write};

use wmk_analysis::inputs::InputOptions;
use wmk_onnx::{Builder, ElementType};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::store::model::inputs;

const TYPES: [ElementType; 6] =
    [ElementType::F32, ElementType::F16, ElementType::BF16, ElementType::I64, ElementType::U8, ElementType::BOOL];

/// Arrays, and an archive.
pub fn seeds() -> Vec<Vec<u8>> {
    let array = |code: &str, order: &str, shape: &str| {
        let header = format!("{{'descr': '{code}', 'fortran_order': {order}, 'shape': ({shape}), }}");
        // The padding lets a longer shape stay inside the header.
        [b"\x93NUMPY\x01\0\x78\0", format!("{header:120}").as_bytes(), &[1; 24]].concat()
    };
    let arrays = [array("<f4", "False", "2, 3"), array(">i2", "True", "2, 3, 2"), array("|b1", "False", "24,")];
    arrays.iter().cloned().chain([archive(&arrays[0], CompressionMethod::Deflated)]).collect()
}

/// Feeds a model from `input`. A bare array is put in an archive first, since damage seldom passes a checksum.
pub fn check(input: &[u8]) {
    let mut net = Builder::new("net");
    let (element, x) = (TYPES[super::choices(input).usize(..TYPES.len())], "x");
    net.input(x, element, Vec::new());
    net.output(x, element, Vec::new());
    net.graph_mut().inputs[0].shape = None;
    let model = super::onnx::model(&net.to_bytes()).expect("the model should be sound");

    let folder = tempfile::tempdir().expect("there should be a temporary folder");
    let path = folder.path().join("inputs.npz");
    let bytes = if input.starts_with(b"PK") { input.to_vec() } else { archive(input, CompressionMethod::Stored) };
    std::fs::write(&path, bytes).expect("the archive should be written");
    drop(inputs::prepare(&model, &InputOptions { data: Some(path), ..InputOptions::default() }, folder.path()));
}

fn archive(array: &[u8], method: CompressionMethod) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("x.npy", SimpleFileOptions::default().compression_method(method)).expect("a file should start");
    zip.write_all(array).expect("memory should take the array");
    zip.finish().expect("memory should take the archive").into_inner()
}
