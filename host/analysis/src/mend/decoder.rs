//! Turns a decoder of onnxruntime-genai's builder into the stages that an NPU takes, all at fixed shapes.
//!
//! ```text
//! input_ids ─► embeddings ─► hidden states ─┬─► prefill, for a chunk of the prompt ─┬─► logits
//!              past_seq_len, total_seq_len ─┴─► decode, for one token ──────────────┘
//! ```

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use wmk_onnx::{Attribute, Data, Dim, Edit, ElementType, Graph, Node, Tensor, Value};

use super::weights::INT8_ARITHMETIC;
use super::{Mend, Subject, operators};
use crate::error::{Error, Result};
use crate::inputs::{Decoder, InputOptions, ModelConfig, Step, dims, length_axis};
use crate::report::StepCode;

pub const STAGES: [&str; 3] = ["embeddings", "prefill", "decode"];
const LAST_POSITION: &str = "past_seq_len";
const CAPACITY: &str = "total_seq_len";
const POSITIONS: &str = "position_ids";

/// The sizes that are written in.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub chunk: u64,
    pub capacity: u64,
}

pub fn split_norms(subject: &Subject) -> Option<Mend> {
    let fused = subject.nodes().filter(|&id| subject.topology.nodes[id].op_type().starts_with("Skip"));
    operators::rewrite(subject, &Vec::from_iter(fused))
}

/// An NPU ignores the attribute with which a CPU rounds activations. Without it, the CPU is a true reference.
pub fn float_products(graph: &Graph) -> Option<Mend> {
    let rounds = |node: &&Node| node.attribute(INT8_ARITHMETIC.0) == Some(&INT8_ARITHMETIC.1);
    let edit = without_attribute(graph.nodes.iter().filter(rounds), INT8_ARITHMETIC.0);
    let changes = "A CPU no longer rounds its activations to 8 bits, so there it is slower and more exact.";
    let mend = Mend { code: StepCode::FloatProducts, nodes: edit.removed_nodes.clone(), edit, ..Mend::default() };
    (!mend.nodes.is_empty()).then(|| Mend { changes_results: Some(changes.to_owned()), ..mend })
}

fn without_attribute<'g>(nodes: impl Iterator<Item = &'g Node>, name: &str) -> Edit {
    let mut edit = Edit::default();
    for mut node in nodes.cloned() {
        node.attributes.retain(|(own, _)| own != name);
        edit.removed_nodes.push(node.name.clone());
        edit.extra_nodes.push(node);
    }
    edit
}

/// Why a graph can't be made into stages, if it can't.
pub fn obstacle(graph: &Graph) -> Option<&'static str> {
    match Decoder::find(graph) {
        None => Some("it has no KV cache"),
        Some(it) if !it.states.is_empty() => Some("it is a hybrid, whose states the padding of a chunk would spoil"),
        Some(it) if !it.counts_rows() => Some("its attention is not GroupQueryAttention"),
        Some(it) if it.fixed_tokens().is_some() || it.fixed_rows().is_some() => Some("its lengths are fixed already"),
        Some(_) if embedded(graph).is_none() => Some("it doesn't look its input_ids up in a table"),
        Some(_) => None,
    }
}

/// The embeddings of the tokens, with one row in its batch.
fn embedded(graph: &Graph) -> Option<Value> {
    let looks_up =
        |node: &&Node| node.op_type.starts_with("Gather") && node.inputs.get(1).is_some_and(|it| it == "input_ids");
    let lookup = graph.nodes.iter().find(looks_up)?;
    let name = lookup.outputs.first()?;
    let declared = graph.value_info.iter().find(|value| value.name == *name);
    let declared = declared.and_then(|it| Some((it.element, it.shape.as_ref()?.last()?.clone())));
    let table = graph.initializers.iter().find(|table| table.name == lookup.inputs[0] && lookup.op_type == "Gather");
    let (element, width) = declared.or_else(|| Some((table?.element, Dim::Fixed(*table?.dims.last()?))))?;
    let mut hidden = Value::fixed(name, element, &[]);
    hidden.shape = Some(vec![Dim::Fixed(1), "sequence_length".into(), width]);
    Some(hidden)
}

/// The edit that makes each of [`STAGES`]. Every node of `graph` has a name.
pub fn stages(graph: &Graph, config: &ModelConfig, sizes: Sizes) -> Result<[Edit; 3]> {
    let (decoder, hidden) =
        Decoder::find(graph).zip(embedded(graph)).ok_or_else(|| Error::failed("it is no decoder"))?;
    let mut tokens = decoder.tokens.clone();
    tokens.shape = Some(vec![Dim::Fixed(1), "sequence_length".into()]);
    let embeddings = Edit {
        only_inputs: Some(vec![tokens]),
        outputs: Some(vec![hidden.name.clone()]),
        values: vec![hidden.clone()],
        prune: true,
        ..Edit::default()
    };
    let for_tokens = |new_tokens| {
        let step = Step { new_tokens, past_tokens: 0, capacity: Some(sizes.capacity) };
        transformer(graph, &decoder, config, &hidden, step)
    };
    Ok([embeddings, for_tokens(sizes.chunk)?, for_tokens(1)?])
}

fn transformer(graph: &Graph, decoder: &Decoder, config: &ModelConfig, hidden: &Value, step: Step) -> Result<Edit> {
    let (shapes, dimensions) =
        dims::settle(graph, config, &InputOptions { step: Some(step), ..Default::default() }, &[])?;
    let mut sizes: BTreeMap<_, _> = dimensions.into_iter().map(|it| (it.name, it.value)).collect();
    sizes.insert("sequence_length".to_owned(), step.new_tokens);
    let sized = |value: &Value| {
        let mut value = value.clone();
        for dim in value.shape.iter_mut().flatten() {
            if let Dim::Named(name) = dim
                && let Some(&size) = sizes.get(name)
            {
                *dim = Dim::Fixed(size);
            }
        }
        value
    };
    // The cache of a sliding window becomes a whole one, since a config can describe either that or chunks.
    let attention = graph.nodes.iter().filter(|node| node.op_type == "GroupQueryAttention");
    let mut edit = Edit { prune: true, ..without_attribute(attention, "sliding_window_cache") };
    for node in &mut edit.extra_nodes {
        node.inputs.resize(node.inputs.len().max(7), String::new());
        node.inputs[5] = LAST_POSITION.to_owned();
        node.inputs[6] = CAPACITY.to_owned();
    }
    let lengths =
        [Value::fixed(LAST_POSITION, ElementType::I32, &[1, 1]), Value::fixed(CAPACITY, ElementType::I32, &[1])];
    let mut inputs = [[sized(hidden)].as_slice(), &lengths].concat();
    let mut values: BTreeMap<_, _> =
        graph.value_info.iter().chain(&graph.outputs).map(|it| (&it.name, sized(it))).collect();
    for (input, mut shape) in graph.inputs.iter().zip(shapes) {
        if let Some(present) = decoder.present(input).filter(|_| decoder.cache.contains(&input)) {
            shape[length_axis(input)] = step.span();
            inputs.push(Value::fixed(&input.name, input.element, &shape));
            values.insert(&present.name, Value::fixed(&present.name, present.element, &shape));
        } else if input.name == POSITIONS {
            count_positions(input, step.new_tokens, &mut edit);
        } else if input == decoder.tokens && graph.nodes.iter().filter(|it| it.inputs.contains(&input.name)).count() > 1
        {
            inputs.push(Value::fixed(&input.name, input.element, &shape));
        }
    }
    Ok(Edit { only_inputs: Some(inputs), values: values.into_values().collect(), ..edit })
}

/// Works the positions out from that of the last token. onnxruntime-genai's own are wrong after a padded chunk.
fn count_positions(positions: &Value, tokens: u64, edit: &mut Edit) {
    let node = |op_type: &str, inputs: &[&str], output: &str| {
        let mut node = Node::default();
        node.name = format!("{POSITIONS}/{op_type}");
        node.op_type = op_type.to_owned();
        node.inputs = inputs.iter().map(|&name| name.to_owned()).collect();
        node.outputs = vec![output.to_owned()];
        node
    };
    let (offsets, sums) = (format!("{POSITIONS}/offsets"), format!("{POSITIONS}/sums"));
    let bytes = (1 - tokens as i32..=0).flat_map(i32::to_le_bytes).collect();
    edit.extra_constants.push(Tensor::new(&offsets, ElementType::I32, &[1, tokens], Data::Inline(bytes)));
    let mut cast = node("Cast", &[&sums], POSITIONS);
    cast.attributes.push(("to".to_owned(), Attribute::from(positions.element.0)));
    edit.extra_nodes.extend([node("Add", &[LAST_POSITION, &offsets], &sums), cast]);
}

/// An input of `original` that `stage` still reads, although nothing feeds it there.
pub fn unfed<'g>(original: &'g Graph, stage: &Graph) -> Option<&'g String> {
    let is_read = |name: &&String| stage.nodes.iter().any(|node| node.inputs.contains(name));
    let is_fed = |name: &&String| *name == POSITIONS || stage.inputs.iter().any(|input| input.name == **name);
    original.inputs.iter().map(|input| &input.name).filter(is_read).find(|name| !is_fed(name))
}

/// The builder's `config` for the pipeline whose stages have these `graphs`. None if it isn't such a config.
pub fn pipeline_config(mut config: Json, graphs: &[&Graph], sizes: Sizes, tokenizer: &Json) -> Option<Json> {
    let stage = |(name, graph): (&&str, &&Graph)| {
        let [inputs, outputs] =
            [&graph.inputs, &graph.outputs].map(|all| Vec::from_iter(all.iter().map(|it| &it.name)));
        let mut stage = json!({"filename": format!("{name}.onnx"), "inputs": inputs, "outputs": outputs});
        match *name {
            // With options of its own, it stays on the CPU whatever provider the decoder is given.
            "embeddings" => stage["session_options"] = json!({"provider_options": []}),
            "prefill" => stage["run_on_token_gen"] = false.into(),
            _ => stage["run_on_prompt"] = false.into(),
        }
        json!({*name: stage})
    };
    let pad_token = unused_token(&config["model"], tokenizer);
    let search = config.as_object_mut()?.entry("search").or_insert(json!({})).as_object_mut()?;
    search.remove("chunk_size");
    search.insert("max_length".to_owned(), sizes.capacity.into());
    search.insert("past_present_share_buffer".to_owned(), true.into());
    let model = config.get_mut("model")?.as_object_mut()?;
    model.insert("type".to_owned(), "decoder-pipeline".into());
    model.insert("context_length".to_owned(), sizes.capacity.into());
    model.extend(pad_token.map(|token| ("pad_token_id".to_owned(), token.into())));
    let decoder = model.get_mut("decoder")?.as_object_mut()?;
    decoder.remove("filename");
    decoder.insert("pipeline".to_owned(), STAGES.iter().zip(graphs).map(stage).collect());
    // On a CPU, genai also takes this window for the cache's, unless the slack covers the rest.
    let window = json!({
        "window_size": sizes.chunk, "alignment": "left", "slide_key_value_cache": false, "cache_slack": sizes.capacity,
    });
    decoder.insert("sliding_window".to_owned(), window);
    let inputs = decoder.entry("inputs").or_insert(json!({})).as_object_mut()?;
    inputs.insert("past_sequence_length".to_owned(), LAST_POSITION.into());
    inputs.insert("total_sequence_length".to_owned(), CAPACITY.into());
    Some(config)
}

/// genai takes a prompt to end at its first padding. A chat's prompt holds the token that ends a turn, and many models
/// pad with that. So those get another, a special one if the tokenizer has any to spare. None if theirs will do.
fn unused_token(model: &Json, tokenizer: &Json) -> Option<u64> {
    let ends = [&model["bos_token_id"], &model["eos_token_id"]];
    let ends: Vec<u64> = ends
        .iter()
        .flat_map(|it| it.as_array().map_or(std::slice::from_ref(*it), Vec::as_slice))
        .filter_map(Json::as_u64)
        .collect();
    model["pad_token_id"].as_u64().filter(|token| ends.contains(token))?;
    let size = model["vocab_size"].as_u64()?;
    let is_spare = |token: &&Json| {
        let words = ["pad", "unk", "unused", "reserved", "endoftext"];
        token["special"] == true
            && token["content"].as_str().is_some_and(|text| words.iter().any(|it| text.contains(it)))
    };
    let spare = tokenizer["added_tokens"].as_array().into_iter().flatten().filter(is_spare);
    let mut tokens = spare.filter_map(|token| token["id"].as_u64()).chain((0..size).rev());
    tokens.find(|token| *token < size && !ends.contains(token))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_is_never_a_token_that_a_chat_holds() {
        let model =
            |pad: u64| json!({"bos_token_id": 1, "eos_token_id": [2, 9], "pad_token_id": pad, "vocab_size": 10});
        let special = |id: u64, content: &str| json!({"id": id, "content": content, "special": true});
        let tokenizer =
            json!({"added_tokens": [special(3, "<|user|>"), special(2, "<pad>"), special(0, "<|endoftext|>")]});
        assert_eq!(unused_token(&model(2), &tokenizer), Some(0));
        assert_eq!(unused_token(&model(2), &Json::Null), Some(8));
        assert_eq!(unused_token(&model(5), &tokenizer), None);
    }
}
