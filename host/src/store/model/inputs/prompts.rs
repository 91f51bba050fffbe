//! A language model's samples as prompts, each at its own length.

use std::path::Path;

use wmk_analysis::error::Result;
use wmk_analysis::inputs::Prompt;
use wmk_onnx::Value;
use wmk_plugin_api::ElementType;

use super::stored::{self, Stored};

/// Empty if the samples at `path` hold more of `inputs` than tokens and their mask. Those are fed as they are.
pub fn read(path: &Path, inputs: &[Value]) -> Result<Vec<Prompt>> {
    // A pipeline takes no mask, but a sample's still says where its padding is.
    let mut inputs = inputs.to_vec();
    if inputs.iter().all(|input| input.name != "attention_mask") {
        inputs.push(Value::fixed("attention_mask", wmk_onnx::ElementType::I64, &[]));
    }
    let inputs = &inputs[..];
    let position = |name: &str| inputs.iter().position(|input| input.name == name);
    let (Some(ids), mask) = (position("input_ids"), position("attention_mask")) else { return Ok(Vec::new()) };
    let mut prompts = Vec::new();
    for sample in stored::open_all(path, inputs)? {
        let is_other = |(index, array): (usize, &Option<_>)| array.is_some() && index != ids && Some(index) != mask;
        let has_others = sample.arrays.iter().enumerate().any(is_other);
        let Some(array) = sample.arrays[ids].as_ref().filter(|_| !has_others) else { return Ok(Vec::new()) };
        let tokens = numbers(&sample, ids, inputs)?;
        let is_real = mask.map(|mask| numbers(&sample, mask, inputs)).transpose()?;
        let is_real = is_real.filter(|flags| flags.len() == tokens.len()).unwrap_or_else(|| vec![1; tokens.len()]);
        let length = array.shape.last().map_or(1, |&length| length.max(1) as usize);
        for (row, flags) in tokens.chunks(length).zip(is_real.chunks(length)) {
            let tokens = row.iter().zip(flags).filter(|(_, flag)| **flag != 0).map(|(token, _)| *token).collect();
            prompts.push(Prompt { tokens, file: sample.path.clone() });
        }
    }
    prompts.retain(|prompt| !prompt.tokens.is_empty());
    Ok(prompts)
}

/// Empty if the sample has no array for this input.
fn numbers(sample: &Stored, input: usize, inputs: &[Value]) -> Result<Vec<u64>> {
    let Some(array) = &sample.arrays[input] else { return Ok(Vec::new()) };
    let bytes = array.bytes(ElementType::U64).map_err(|reason| sample.refusal(&inputs[input], reason))?;
    Ok(bytes.as_chunks().0.iter().map(|&element| u64::from_le_bytes(element)).collect())
}
