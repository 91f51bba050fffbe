//! Reads generated models, whole and damaged.

mod replace;
mod rewrite;

use std::io::{Cursor, Read, Seek, SeekFrom};

use wmk_onnx::{Attribute, Builder, Data, Dim, ElementType, Error, Model, dims, samples};

fn read(bytes: &[u8]) -> Result<Model, Error> {
    wmk_onnx::read_from(Cursor::new(bytes))
}

struct Counted(Cursor<Vec<u8>>, usize);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1 += count)
    }
}

impl Seek for Counted {
    fn seek(&mut self, to: SeekFrom) -> std::io::Result<u64> {
        self.0.seek(to)
    }
}

#[test]
fn keeps_nodes_attributes_shapes_and_small_constants() {
    let mut net = samples::token_net();
    let model = read(&net.to_bytes()).unwrap();
    assert_eq!(model.opset(), Some(17));
    assert_eq!(model.graph.nodes, net.graph_mut().nodes);
    assert_eq!(model.graph.inputs[0].shape, Some(dims!["batch_size", "sequence_length"]));
    let table = &model.graph.initializers[0];
    let axes = model.graph.initializers.last().unwrap();
    assert_eq!((&table.dims[..], &table.data), (&[samples::VOCABULARY, 32][..], &Data::Skipped));
    assert_eq!(axes.data, Data::Inline(2_i64.to_le_bytes().to_vec()));
}

#[test]
fn seeks_past_weights_and_embedded_contexts() {
    let mut net = samples::split_net();
    net.constant("big", ElementType::U8, &[8 << 20], vec![0; 8 << 20]);
    net.node_with("EPContext", "context", &[], [("ep_cache_context", "x".repeat(4 << 20).as_str().into())]);
    let mut stream = Counted(Cursor::new(net.to_bytes()), 0);
    let model = wmk_onnx::read_from(&mut stream).unwrap();
    assert!(stream.1 < 64 << 10, "read {} bytes", stream.1);
    assert_eq!(model.graph.nodes.last().unwrap().attribute("ep_cache_context"), Some(&Attribute::Skipped));
}

#[test]
fn initializers_listed_as_inputs_are_not_inputs() {
    let mut net = samples::split_net();
    net.input("/first/Conv.bias", ElementType::F32, dims![8]);
    let inputs = read(&net.to_bytes()).unwrap().graph.inputs;
    assert_eq!(inputs.iter().map(|input| input.name.as_str()).collect::<Vec<_>>(), ["image"]);
}

#[test]
fn a_negative_dimension_is_dynamic() {
    let mut net = samples::split_net();
    net.input("extra", ElementType::F32, dims![u64::MAX, 0]);
    assert_eq!(read(&net.to_bytes()).unwrap().graph.inputs[1].shape, Some(vec![Dim::Unknown, Dim::Fixed(0)]));
}

#[test]
fn names_the_files_of_external_data() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    samples::conv_net().save_with_external_data(&path, "weights.bin").unwrap();
    let size = folder.path().join("weights.bin").metadata().unwrap().len();
    assert_eq!(Vec::from_iter(wmk_onnx::read(&path).unwrap().external_files()), [("weights.bin", size)]);
}

fn nested(depth: usize) -> Vec<u8> {
    let wrap = |body: Builder, _| {
        let mut outer = Builder::new("outer");
        outer.node_with("If", "", &["condition"], [("then_branch", body.into())]);
        outer
    };
    (0..depth).fold(samples::split_net(), wrap).to_bytes()
}

#[test]
fn reads_subgraphs_up_to_a_depth() {
    assert_eq!(read(&nested(30)).unwrap().graph.with_subgraphs().len(), 31);
    assert!(matches!(read(&nested(100)), Err(Error::Limit(_))));
}

#[test]
fn says_what_a_wrong_file_is() {
    let message = |bytes: &[u8]| read(bytes).unwrap_err().to_string();
    assert_eq!(message(b""), "the file is empty");
    assert!(message(b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 3\n").contains("Git LFS"));
    assert!(message(b"PK\x03\x04 and so on").contains("PyTorch"));
    assert!(message(b"<!doctype html>").contains("HTML"));
    assert!(message(&[8, 8]).contains("no ONNX graph"));
    assert!(message(&samples::conv_net().to_bytes()[..5000]).contains("cut short"));
}

#[test]
fn damaged_files_are_read_or_refused_without_a_panic() {
    let whole = samples::split_net().to_bytes();
    let mut random = fastrand::Rng::with_seed(7);
    let refused = (0..3000).filter(|_| {
        let mut bytes = whole.clone();
        for _ in 0..4 {
            bytes[random.usize(..whole.len())] = random.u8(..);
        }
        read(&bytes).is_err()
    });
    assert!((1..3000).contains(&refused.count()));
}

#[test]
fn keeps_a_nodes_metadata() {
    let mut net = samples::split_net();
    net.graph_mut().nodes[1].metadata.push(("namespace".into(), "first.relu".into()));
    let nodes = read(&net.to_bytes()).unwrap().graph.nodes;
    assert_eq!((nodes[0].metadata("namespace"), nodes[1].metadata("namespace")), (None, Some("first.relu")));
}

#[test]
fn a_context_is_an_external_file_unless_it_is_embedded() {
    let mut net = Builder::new("compiled");
    for (location, embedded) in [("model_qnn.bin", 0), ("a compiled graph", 1)] {
        net.node_with("EPContext", "", &[], [("ep_cache_context", location.into()), ("embed_mode", embedded.into())]);
    }
    assert_eq!(Vec::from_iter(read(&net.to_bytes()).unwrap().external_files()), [("model_qnn.bin", 0)]);
}

#[test]
fn knows_the_narrowest_element_types() {
    let types = [24, 26, 28].map(|code| (ElementType(code).to_string(), ElementType(code).bits()));
    assert_eq!(types, [("float8e8m0".into(), Some(8)), ("int2".into(), Some(2)), ("float6e3m2".into(), Some(6))]);
}
