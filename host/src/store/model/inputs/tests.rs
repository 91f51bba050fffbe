use std::fs;

use wmk_onnx::{Builder, Dim, ElementType as Onnx, dims, samples};

use super::*;

/// The inputs, and the bytes of each.
fn feed(mut net: Builder, options: &InputOptions) -> Result<(Inputs, Vec<Vec<u8>>)> {
    let folder = tempfile::tempdir().unwrap();
    let inputs = prepare_for(net.graph_mut(), options, folder.path())?;
    let bytes = inputs.tensors.iter().map(|tensor| fs::read(&tensor.path).unwrap()).collect();
    Ok((inputs, bytes))
}

fn taking(element: Onnx, shape: Vec<Dim>) -> Builder {
    let mut net = Builder::new("net");
    net.input("x", element, shape);
    net
}

fn options(batch_size: Option<u64>, dims: &[(&str, u64)]) -> InputOptions {
    InputOptions { batch_size, dims: dims.iter().map(|&(name, value)| (name.into(), value)).collect(), data: None }
}

fn shape(net: Builder, options: &InputOptions) -> Vec<u64> {
    feed(net, options).unwrap().0.tensors[0].shape.clone()
}

fn integers(bytes: &[u8]) -> Vec<i64> {
    bytes.as_chunks().0.iter().map(|&chunk| i64::from_le_bytes(chunk)).collect()
}

/// Feeds a generated `.npz` of arrays given as name, type code, the rest of the header, and data.
fn feed_npz(net: Builder, arrays: &[(&str, &str, &str, &[u8])]) -> Result<(Inputs, Vec<Vec<u8>>)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut archive = zip::ZipWriter::new(file.reopen().unwrap());
    for (name, code, rest, data) in arrays {
        let header = format!("{{'descr': '{code}', {rest}, }}\n");
        archive.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        archive
            .write_all(&[b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat())
            .unwrap();
    }
    archive.finish().unwrap();
    feed(net, &InputOptions { data: Some(file.path().to_owned()), ..InputOptions::default() })
}

#[test]
fn token_ids_are_seeded_and_within_the_vocabulary_and_masks_are_ones() {
    let (inputs, bytes) = feed(samples::token_net(), &InputOptions::default()).unwrap();
    assert_eq!(inputs.named_dims(), BTreeMap::from([("batch_size".into(), 1), ("sequence_length".into(), 128)]));
    let ids = integers(&bytes[0]);
    assert!(ids.iter().all(|&id| (0..samples::VOCABULARY as i64).contains(&id)) && ids.iter().any(|&id| id > 50));
    assert_eq!(integers(&bytes[1]), [1; 128]);
    assert_eq!(feed(samples::token_net(), &InputOptions::default()).unwrap().1, bytes);
}

#[test]
fn images_default_to_224_by_name_or_by_place() {
    let default = |dims| shape(taking(Onnx::F32, dims), &InputOptions::default());
    assert_eq!(default(dims!["batch", "num_channels", "height", "width"]), [1, 3, 224, 224]);
    assert_eq!(default(dims![-1, -1, -1, -1]), [1, 3, 224, 224]);
    assert_eq!(default(dims!["?", "?", "?", 3]), [1, 224, 224, 3]);
    assert_eq!(default(dims!["seq", "batch", 8]), [128, 1, 8]);
}

#[test]
fn defaults_yield_to_the_options() {
    assert_eq!(shape(samples::token_net(), &options(Some(4), &[("sequence_length", 16)])), [4, 16]);
    assert_eq!(shape(taking(Onnx::F32, dims![-1, -1]), &options(Some(2), &[("x.1", 5)])), [2, 5]);
    assert_eq!(shape(samples::split_net(), &options(Some(1), &[])), [1, 3, 16, 16]);
}

#[test]
fn a_decoders_mask_covers_its_past_and_its_new_tokens() {
    let mut net = taking(Onnx::I64, dims![1, "total_sequence_length"]);
    net.input("input_ids", Onnx::I64, dims![1, "sequence_length"]);
    net.input("past", Onnx::F32, dims![1, 2, "past_sequence_length", 4]);
    assert_eq!(shape(net, &options(None, &[("sequence_length", 1)])), [1, 129]);
}

#[test]
fn options_that_cannot_apply_are_refused() {
    for (net, options, reason) in [
        (samples::token_net(), options(None, &[("seq", 8)]), "Its dynamic ones: batch_size, sequence_length"),
        (samples::token_net(), options(Some(2), &[("batch_size", 3)]), "two values"),
        (samples::token_net(), options(Some(0), &[]), "at least 1"),
        (samples::token_net(), options(Some(u64::MAX), &[]), "more than 4 GiB"),
        (samples::split_net(), options(Some(2), &[]), "image is [1, 3, 16, 16]"),
        (taking(Onnx::STRING, dims![1]), options(None, &[]), "of type string"),
    ] {
        let message = feed(net, &options).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn arrays_set_the_dimensions_and_are_converted_to_the_models_layout() {
    let transposed = [0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 255, 250];
    let arrays =
        [("x", ">i2", "'fortran_order': True, 'shape': (2, 3)", &transposed[..]), ("y", "|u1", "'shape': ()", &[0])];
    let (inputs, bytes) = feed_npz(taking(Onnx::I64, dims!["batch", 3]), &arrays).unwrap();
    assert_eq!(integers(&bytes[0]), [1, 2, 3, 4, 5, -6]);
    assert_eq!(inputs.named_dims()["batch"], 2);
    assert_eq!(inputs.notes.len(), 2, "{:?}", inputs.notes);
}

#[test]
fn arrays_that_do_not_fit_are_refused() {
    let half = 0.5_f32.to_le_bytes();
    for (array, reason) in [
        (("z", "|u1", "'shape': (1, 1)", &[0][..]), "no array named x. It holds: z"),
        (("x", "|u1", "'shape': (1, 2)", &[0, 0]), "the shape [1, 2], but the model takes [batch, 1]"),
        (("x", "|u1", "'shape': (1,)", &[0]), "the shape [1], but"),
        (("x", "|u1", "'shape': (3, 1)", &[0]), "does not match its shape"),
        (("x", "|u1", "'shape': (99999999999999, 1)", &[0]), "more than 4 GiB"),
        (("x", "|u1", "'shape': (1, 1)", &[200]), "holds 200, but the model takes i8"),
        (("x", "<f4", "'shape': (1, 1)", &half), "holds 0.5"),
        (("x", "|O", "'shape': (1, 1)", &[]), "not a plain number"),
    ] {
        let message = feed_npz(taking(Onnx::I8, dims!["batch", 1]), &[array]).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}
