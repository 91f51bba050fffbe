//! Small decoders in the layouts of onnxruntime-genai, which loads each of these folders and generates from it.

use serde_json::{Value, json};
use wmk_onnx::{Attribute, Builder, ElementType, dims};
use wmk_testkit::Sandbox;

pub const VOCABULARY: u64 = 96;
pub const WIDTH: u64 = 32;
pub const HEAD: u64 = 16;
pub const WINDOW: u64 = 8;

/// Two layers of attention, with two heads of keys and values each.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// The first layer keeps only a window.
    pub slides: bool,
    /// A convolution with a state of its own comes first.
    pub is_hybrid: bool,
    /// The last layer adds more to the residual stream than fp16 holds.
    pub is_loud: bool,
    /// Attention looks only at the last two tokens, as if the rest of the cache were lost.
    pub forgets: bool,
}

fn as_contrib(net: &mut Builder, outputs: &[&str]) {
    let node = net.graph_mut().nodes.last_mut().unwrap();
    node.domain = "com.microsoft".into();
    node.outputs = outputs.iter().map(|&name| name.into()).collect();
}

fn product(net: &mut Builder, name: &str, x: &str, dims: [u64; 2], gain: f32) -> String {
    let mut random = fastrand::Rng::with_seed(name.bytes().map(u64::from).sum());
    let values = Vec::from_iter((0..dims[0] * dims[1]).map(|_| (random.f32() - 0.5) * gain));
    let weights = net.floats(&format!("{name}.weight"), &dims, &values);
    net.node("MatMul", name, &[x, &weights])
}

/// Adds each token's two predecessors to it.
fn convolution(net: &mut Builder, x: &str) -> String {
    let past = net.input("past_conv.0", ElementType::F32, dims!["batch_size", WIDTH, 2]);
    let columns = net.node_with("Transpose", "/conv/in", &[x], [("perm", [0, 2, 1].into())]);
    let joined = net.node_with("Concat", "/conv/Concat", &[&past, &columns], [("axis", 2.into())]);
    let [start, end, axis] = [-2, i64::MAX, 2].map(|value| net.ints(&format!("conv {value}"), &[1], &[value]));
    net.node("Slice", "/conv/Slice", &[&joined, &start, &end, &axis]);
    net.graph_mut().nodes.last_mut().unwrap().outputs = vec!["present_conv.0".into()];
    net.output("present_conv.0", ElementType::F32, dims!["batch_size", WIDTH, 2]);
    let kernel = net.floats("kernel", &[WIDTH, 1, 3], &[1.0; 3 * WIDTH as usize]);
    let mixed = net.node_with("Conv", "/conv/Conv", &[&joined, &kernel], [("group", Attribute::Int(WIDTH as i64))]);
    net.node_with("Transpose", "/conv/out", &[&mixed], [("perm", [0, 2, 1].into())])
}

fn attention(net: &mut Builder, layer: u64, packed: &str, lengths: &[String; 2], layout: Layout) -> String {
    let slides = layout.slides && layer == 0;
    let cache = |when: &str| {
        let length = format!("{when}_{}_length", if slides { "sliding" } else { "sequence" });
        dims!["batch_size", 2, &*length, HEAD]
    };
    let index = layer + u64::from(layout.is_hybrid);
    let [key, value] =
        ["key", "value"].map(|it| net.input(&format!("past_key_values.{index}.{it}"), ElementType::F32, cache("past")));
    let mut attributes = vec![("num_heads", 2.into()), ("kv_num_heads", 2.into())];
    if slides {
        attributes.extend([("local_window_size", Attribute::Int(WINDOW as i64)), ("sliding_window_cache", 1.into())]);
    } else if layout.forgets {
        attributes.push(("local_window_size", 2.into()));
    }
    let inputs = [packed, "", "", &key, &value, &lengths[0], &lengths[1]];
    let mixed = net.node_with("GroupQueryAttention", &format!("/layers.{layer}/attn"), &inputs, attributes);
    let presents = ["key", "value"].map(|part| format!("present.{index}.{part}"));
    as_contrib(net, &[&mixed, &presents[0], &presents[1]]);
    presents.iter().for_each(|present| net.output(present, ElementType::F32, cache("total")));
    mixed
}

fn decoder(layout: Layout) -> Builder {
    let mut net = Builder::new("decoder");
    net.opset("com.microsoft", 1);
    let ids = net.input("input_ids", ElementType::I64, dims!["batch_size", "sequence_length"]);
    let mask = net.input("attention_mask", ElementType::I64, dims!["batch_size", "total_sequence_length"]);
    let (ones, one) = (net.ints("ones", &[1], &[1]), net.ints("one", &[], &[1]));
    let count = net.node_with("ReduceSum", "/mask/ReduceSum", &[&mask, &ones], [("keepdims", 0.into())]);
    let shape = net.node("Shape", "/mask/Shape", &[&mask]);
    let lengths = [net.node("Sub", "/mask/Sub", &[&count, &ones]), net.node("Gather", "/mask/Gather", &[&shape, &one])];
    let to_int32 =
        |it: String| net.node_with("Cast", &format!("{it}/Cast"), &[&it], [("to", ElementType::I32.0.into())]);
    let lengths = lengths.map(to_int32);

    let table = net.weights("embeddings", &[VOCABULARY, WIDTH]);
    let mut stream = net.node("Gather", "/embed/Gather", &[&table, &ids]);
    if layout.is_hybrid {
        stream = convolution(&mut net, &stream);
    }
    let gains = net.floats("gains", &[WIDTH], &[1.0; WIDTH as usize]);
    let mut x = net.node_with("SimplifiedLayerNormalization", "/norm", &[&stream, &gains], [("epsilon", 1e-5.into())]);
    for layer in 0..2 {
        let packed = product(&mut net, &format!("/layers.{layer}/qkv"), &x, [WIDTH, 3 * WIDTH], 1.0);
        let mixed = attention(&mut net, layer, &packed, &lengths, layout);
        let gain = if layout.is_loud && layer == 1 { 4e4 } else { 0.1 };
        let added = product(&mut net, &format!("/layers.{layer}/out"), &mixed, [WIDTH, WIDTH], gain);
        let inputs = [&*stream, &added, &gains];
        let name = format!("/layers.{layer}/norm");
        x = net.node_with("SkipSimplifiedLayerNormalization", &name, &inputs, [("epsilon", 1e-5.into())]);
        stream = format!("{name}/sum");
        as_contrib(&mut net, &[&x, "", "", &stream]);
    }
    product(&mut net, "/lm_head", &x, [WIDTH, VOCABULARY], 1.0);
    net.graph_mut().nodes.last_mut().unwrap().outputs = vec!["logits".into()];
    net.output("logits", ElementType::F32, dims!["batch_size", "sequence_length", VOCABULARY]);
    net
}

fn config(layout: Layout) -> Value {
    let mut decoder = json!({
        "filename": "model.onnx", "head_size": HEAD, "hidden_size": WIDTH, "num_attention_heads": 2,
        "num_key_value_heads": 2, "num_hidden_layers": 2,
    });
    if layout.slides {
        decoder["sliding_window"] =
            json!({"window_size": WINDOW, "slide_key_value_cache": false, "slide_inputs": false, "layers": [0]});
    }
    if layout.is_hybrid {
        decoder["num_hidden_layers"] = 3.into();
        decoder["layer_types"] = json!(["conv", "full_attention", "full_attention"]);
        decoder["conv_cache_size"] = 2.into();
        decoder["inputs"] = json!({"past_conv_names": "past_conv.%d"});
        decoder["outputs"] = json!({"present_conv_names": "present_conv.%d"});
    }
    let model = json!({
        "type": if layout.is_hybrid { "lfm2" } else { "llama" }, "context_length": 256, "vocab_size": VOCABULARY,
        "eos_token_id": 0, "pad_token_id": 0, "decoder": decoder,
    });
    json!({"model": model, "search": {"past_present_share_buffer": true}})
}

/// With a tokenizer whose token 7 is the word `w7`.
pub fn write(sandbox: &Sandbox, folder: &str, layout: Layout) {
    sandbox.write(format!("{folder}/model.onnx"), decoder(layout).to_bytes());
    sandbox.write(format!("{folder}/genai_config.json"), config(layout).to_string());
    let words: Value = (0..VOCABULARY).map(|token| (format!("w{token}"), token)).collect();
    let tokenizer = json!({
        "version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "w0"},
    });
    sandbox.write(format!("{folder}/tokenizer.json"), tokenizer.to_string());
}
