use std::fs;
use std::io::Write;

use wmk_onnx::{Builder, Dim, ElementType as Onnx, dims, samples};

use serde_json::{Value as Json, json};
use wmk_analysis::inputs::{ModelConfig, Step};

use super::*;

/// The inputs, and the bytes of each.
fn feed(net: Builder, options: &InputOptions) -> Result<(Inputs, Vec<Vec<u8>>)> {
    feed_with(net, &ModelConfig::default(), options)
}

fn feed_with(mut net: Builder, config: &ModelConfig, options: &InputOptions) -> Result<(Inputs, Vec<Vec<u8>>)> {
    let folder = tempfile::tempdir().unwrap();
    let graph = net.graph_mut();
    let maker = Maker::new(graph, graph, config.clone(), options.clone())?;
    let inputs = maker.write(maker.samples()?.0.first(), &options.variety, folder.path())?;
    let bytes = inputs.tensors.iter().map(|tensor| fs::read(&tensor.path).unwrap()).collect();
    Ok((inputs, bytes))
}

fn taking(element: Onnx, shape: Vec<Dim>) -> Builder {
    let mut net = Builder::new("net");
    net.input("x", element, shape);
    net
}

fn options(batch_size: Option<u64>, dims: &[(&str, u64)]) -> InputOptions {
    InputOptions {
        batch_size,
        dims: dims.iter().map(|&(name, value)| (name.into(), value)).collect(),
        ..InputOptions::default()
    }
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
        (("x", "|u1", "'shape': (1, 1, 1)", &[0]), "the shape [1, 1, 1], but"),
        (("x", "|u1", "'shape': (3, 1)", &[0]), "does not match its shape"),
        (("x", "|u1", "'shape': (99999999999999, 1)", &[0]), "more than 4 GiB"),
        (("x", "|u1", "'shape': (1, 1)", &[200]), "holds 200, but the model takes i8"),
        (("x", "<f4", "'shape': (1, 1)", &half), "holds 0.5"),
        (("x", "|O", "'shape': (1, 1)", &[]), "not a plain number"),
        (("x", "|u1", "'shape': (9999999999999, 9999999999999)", &[]), "more than 4 GiB"),
        (("x", "|u1", "'shape': ((((((((1,),),),),),),),)", &[]), "gives no shape"),
    ] {
        let message = feed_npz(taking(Onnx::I8, dims!["batch", 1]), &[array]).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

fn typed(values: &[(&str, &str)]) -> InputOptions {
    let values = values.iter().map(|&(name, text)| (name.into(), text.into())).collect();
    InputOptions { values, ..InputOptions::default() }
}

/// The inputs of Whisper's merged decoder, with one layer, a mask and positions.
fn merged_decoder() -> Builder {
    let mut net = Builder::new("decoder");
    net.input("input_ids", Onnx::I64, dims!["batch", "new"]);
    net.input("position_ids", Onnx::I64, dims!["batch", "new"]);
    net.input("attention_mask", Onnx::I64, dims!["batch", "all"]);
    net.input("past_key_values.0.decoder.key", Onnx::F32, dims!["batch", "heads", "past_length", "kv_cache_dim"]);
    net.input("past_key_values.0.encoder.key", Onnx::F32, dims!["batch", 2, "encoder_sequence_length", 4]);
    let switch = net.input("use_cache_branch", Onnx::BOOL, dims![1]);
    net.node("If", "branch", &[&switch]);
    net
}

fn shapes(inputs: &Inputs) -> Vec<&[u64]> {
    inputs.tensors.iter().map(|tensor| &tensor.shape[..]).collect()
}

#[test]
fn an_archive_may_hold_only_some_inputs() {
    let ids = [("input_ids", "|u1", "'shape': (1, 3)", &[7, 8, 9][..])];
    let (inputs, bytes) = feed_npz(samples::token_net(), &ids).unwrap();
    assert_eq!([integers(&bytes[0]), integers(&bytes[1])], [[7, 8, 9], [1, 1, 1]]);
    assert_eq!(inputs.notes[1], "--input-data: seeded values stand in for attention_mask");
}

#[test]
fn a_typed_value_fills_an_input_or_lists_its_elements() {
    let fed = |text| feed(taking(Onnx::I64, dims![3]), &typed(&[("x", text)]));
    assert_eq!(integers(&fed("-4").unwrap().1[0]), [-4; 3]);
    assert_eq!(integers(&fed("[1, 2e1, True]").unwrap().1[0]), [1, 20, 1]);
    assert_eq!(fed("5").unwrap().0.values["x"], "5");
    for (text, reason) in [("1,2", "has 2 values"), ("0.5", "not a value of its type, i64"), ("", "not a value")] {
        assert!(fed(text).unwrap_err().message.contains(reason), "{text}");
    }
    let refusal = |values| feed(taking(Onnx::BOOL, dims![]), &typed(values)).unwrap_err().message;
    assert!(refusal(&[("y", "1")]).contains("no such input. It has: x"));
    assert!(refusal(&[("x", "1"), ("x", "0")]).contains("two values"));
    assert!(refusal(&[("x", "2")]).contains("not a value"));
}

#[test]
fn indices_into_an_input_or_an_activation_stay_in_range() {
    for (is_direct, greatest) in [(true, 2), (false, 0)] {
        let mut net = taking(Onnx::I64, dims![64]);
        let table = net.input("table", Onnx::F32, dims![8, "columns"]);
        let table = if is_direct { table } else { net.node("Relu", "act", &[&table]) };
        net.node_with("Gather", "pick", &[&table, "x"], [("axis", (-1).into())]);
        let (_, bytes) = feed(net, &options(None, &[("columns", 3)])).unwrap();
        assert_eq!(integers(&bytes[0]).into_iter().max(), Some(greatest));
    }
}

#[test]
fn the_configs_give_a_caches_sizes_and_an_encoders_length() {
    let transformers = json!({"d_model": 48, "decoder_attention_heads": 6, "max_source_positions": 1500});
    let genai = json!({"model": {"decoder": {"head_size": 16, "num_key_value_heads": 3}}});
    for (genai, cache) in [(Json::Null, [1, 6, 128, 8]), (genai, [1, 3, 128, 16])] {
        let (inputs, _) =
            feed_with(merged_decoder(), &ModelConfig::new(&genai, &transformers, &Json::Null), &options(None, &[]))
                .unwrap();
        assert_eq!(shapes(&inputs)[3..5], [cache, [1, 2, 1500, 4]]);
        let advice = inputs.with_guesses(Error::failed("it failed")).advice.unwrap();
        assert!(advice.starts_with("wmk guessed new=128, past_length=128. Set"), "{advice}");
    }
}

#[test]
fn with_a_past_given_a_merged_decoder_takes_one_step_on_its_cached_branch() {
    let (inputs, bytes) = feed(merged_decoder(), &options(None, &[("past_length", 20)])).unwrap();
    assert_eq!((&shapes(&inputs)[..3], integers(&bytes[1])), (&[&[1, 1][..], &[1, 1], &[1, 21]][..], vec![20]));
    assert_eq!(Vec::from_iter(inputs.values), [("use_cache_branch".into(), "true".into())]);
    assert_eq!(feed(merged_decoder(), &options(None, &[])).unwrap().0.values["use_cache_branch"], "false");
}

#[test]
fn a_cache_that_is_updated_in_place_has_room_for_the_new_tokens() {
    for (room, capacity) in [(None, 0), (Some(5), 5)] {
        let step = Some(Step { new_tokens: 5, past_tokens: 0, capacity: room });
        let (inputs, bytes) = feed(merged_decoder(), &InputOptions { step, ..InputOptions::default() }).unwrap();
        assert_eq!((shapes(&inputs)[2], shapes(&inputs)[3][2]), (&[1, 5][..], capacity));
        assert_eq!((integers(&bytes[1]), &*inputs.values["use_cache_branch"]), (vec![0, 1, 2, 3, 4], "false"));
    }
}

#[test]
fn a_folders_samples_are_its_files_of_one_kind_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let found = |names: &[&str]| {
        names.iter().for_each(|name| fs::write(folder.path().join(name), "").unwrap());
        data::Data::find(folder.path()).map(|data| data.files)
    };
    let paths = |names: [&str; 2]| names.map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("cats")).unwrap();
    assert!(found(&["labels.csv"]).unwrap_err().message.contains("holds no sample"));
    assert_eq!(found(&["labels.txt", "z.png", "cats/a.JPG", "cats/._a.jpg"]).unwrap(), paths(["cats/a.JPG", "z.png"]));
    assert_eq!(found(&["b.NPZ", "a.npz", "._a.npz", "cats/c.npz"]).unwrap(), paths(["a.npz", "b.NPZ"]));
}

fn npy(shape: &str, values: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '|u1', 'shape': ({shape})}}\n");
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), values].concat()
}

/// The shape and the values of each input in each sample that is made of these files.
fn fitted(mut net: Builder, files: &[(&str, Vec<u8>)], options: InputOptions) -> Result<Vec<(Vec<u64>, Vec<i64>)>> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join("data").join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }
    let graph = net.graph_mut();
    let config = ModelConfig { pad_token: Some(99), ..ModelConfig::default() };
    let maker = Maker::new(graph, graph, config, InputOptions { data: Some(folder.path().join("data")), ..options })?;
    let mut all = Vec::new();
    for sample in maker.samples()?.0 {
        let inputs = maker.write(Some(&sample), &Default::default(), folder.path())?;
        all.extend(inputs.tensors.into_iter().map(|it| (it.shape, integers(&fs::read(it.path).unwrap()))));
    }
    Ok(all)
}

#[test]
fn unnamed_arrays_get_a_batch_axis_and_are_padded_cut_and_stacked() {
    let files = [("a.npy", npy("2,", &[1, 2])), ("b.npy", npy("4,", &[3, 4, 5, 6])), ("c.npy", npy("1,", &[7]))];
    let fit = |options| fitted(taking(Onnx::I64, dims!["batch", "length"]), &files, options).unwrap();
    assert_eq!(fit(options(None, &[]))[1], (vec![1, 4], vec![3, 4, 5, 6]));
    assert_eq!(fit(options(None, &[("length", 3)]))[..2], [(vec![1, 3], vec![1, 2, 0]), (vec![1, 3], vec![3, 4, 5])]);
    assert_eq!(fit(options(Some(2), &[])), [(vec![2, 4], vec![1, 2, 0, 0, 3, 4, 5, 6]), (vec![2, 1], vec![7, 7])]);
}

#[test]
fn one_array_of_many_rows_is_split_for_a_smaller_batch() {
    let files = [("all.npy", npy("3, 2", &[1, 2, 3, 4, 5, 6]))];
    let rows = fitted(taking(Onnx::I64, dims![1, 2]), &files, options(None, &[])).unwrap();
    assert_eq!(Vec::from_iter(rows.into_iter().map(|(_, values)| values)), [[1, 2], [3, 4], [5, 6]]);
    let refusal = fitted(taking(Onnx::I64, dims![1, 3]), &files, options(None, &[])).unwrap_err();
    assert!(refusal.message.contains("`x` in all.npy has the shape [3, 2], but the model takes [1, 3]"), "{refusal}");
}

#[test]
fn a_folder_of_named_arrays_is_one_sample_whose_tokens_are_padded_with_the_models_token() {
    let mut files = vec![("1/input_ids.npy", npy("1, 2", &[5, 6])), ("1/attention_mask.npy", npy("1, 2", &[1, 1]))];
    let fit = |files: &[_]| fitted(samples::token_net(), files, options(None, &[("sequence_length", 3)]));
    assert_eq!(fit(&files).unwrap(), [(vec![1, 3], vec![5, 6, 99]), (vec![1, 3], vec![1, 1, 0])]);
    files.push(("2/input_ids.npy", npy("1, 1", &[5])));
    assert!(fit(&files).unwrap_err().message.contains("`attention_mask` is in 1, but not in 2"));
}

#[test]
fn onnxs_test_data_sets_are_samples_and_a_damaged_one_is_named() {
    // The dimensions 1 and 2, the type int64, and a packed list of two values.
    let tensor = |values: [u8; 2]| [&[8, 1, 8, 2, 16, 7, 58, 2][..], &values].concat();
    let mut files =
        vec![("test_data_set_0/input_0.pb", tensor([3, 4])), ("test_data_set_0/output_0.pb", tensor([0, 0]))];
    let fit = |files: &[_]| fitted(taking(Onnx::I64, dims![1, 2]), files, options(None, &[]));
    assert_eq!(fit(&files).unwrap(), [(vec![1, 2], vec![3, 4])]);
    files.push(("test_data_set_1/input_0.pb", tensor([3, 4])[..9].to_vec()));
    assert!(fit(&files).unwrap_err().message.contains("`x` of test_data_set_1: the file is cut short"));
}

#[test]
fn a_config_is_found_above_a_folder_called_onnx_and_a_damaged_one_is_named() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("config.json"), "\u{feff}{\"vocab_size\": 9, \"limits\": [-Infinity, Infinity, NaN]}")
        .unwrap();
    fs::write(folder.path().join("genai_config.json"), "{").unwrap();
    let (config, notes) = config::read(&folder.path().join("onnx/model.onnx"));
    assert_eq!(config.vocabulary, Some(9));
    assert!(notes.len() == 1 && notes[0].starts_with("genai_config.json was left out"), "{notes:?}");
    assert_eq!(config::read(&folder.path().join("other/model.onnx")), Default::default());
}
