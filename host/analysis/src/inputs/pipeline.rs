//! What `genai_config.json` says of a decoder's stages, and of the providers that run them.
//!
//! ```text
//! "decoder": {"session_options": {"provider_options": [{"qnn": {"op_affinity": "op_affinity.json"}}]},
//!             "pipeline": [{"embeddings": {"filename": "embeddings.onnx", "session_options": {}},
//!                           "context": {"filename": "context.onnx", "run_on_token_gen": false},
//!                           "iterator": {"filename": "iterator.onnx", "run_on_prompt": false},
//!                           "lm_head": {"filename": "lm_head.onnx", "is_lm_head": true}}]}
//! ```

use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StageConfig {
    pub file: String,
    pub runs_on_prompt: bool,
    pub runs_on_step: bool,
    /// It runs only after the prompt's last chunk.
    pub is_head: bool,
    pub is_for_cpu: bool,
    /// The names under which later stages take its outputs, where those differ.
    pub forwarded: BTreeMap<String, String>,
}

/// The members of each object in a list.
fn members(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten().filter_map(Value::as_object).flat_map(|object| object.values())
}

fn providers(part: &Value) -> impl Iterator<Item = &Value> {
    members(&part["session_options"]["provider_options"])
}

fn texts(object: &Value) -> impl Iterator<Item = (String, String)> {
    let entries = object.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
}

/// In no particular order, since JSON's objects have none.
pub(super) fn stages(decoder: &Value) -> Vec<StageConfig> {
    let all = || members(&decoder["pipeline"]);
    // A stage's own options replace the decoder's.
    let has_own_options = |stage: &Value| stage["session_options"].is_object();
    let is_accelerated = |stage: &Value| providers(if has_own_options(stage) { stage } else { decoder }).count() > 0;
    let stage = |stage: &Value| StageConfig {
        file: stage["filename"].as_str().unwrap_or_default().to_owned(),
        runs_on_prompt: stage["run_on_prompt"] != false,
        runs_on_step: stage["run_on_token_gen"] != false,
        is_head: stage["is_lm_head"] == true,
        is_for_cpu: !is_accelerated(stage) && (has_own_options(stage) || all().any(is_accelerated)),
        forwarded: texts(&stage["output_names_forwarder"]).collect(),
    };
    all().map(stage).collect()
}

/// Those of every provider and stage.
pub(super) fn provider_options(decoder: &Value) -> BTreeMap<String, String> {
    members(&decoder["pipeline"]).chain([decoder]).flat_map(providers).flat_map(texts).collect()
}
