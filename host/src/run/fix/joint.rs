//! The description of how a model's parts join, which is saved beside them as JSON.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Joint {
    /// Of the whole model.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// In the order that they run. Each input is the model's, or an earlier part's output of the same name.
    pub parts: Vec<JoinedPart>,
}

#[derive(Serialize)]
pub struct JoinedPart {
    pub file: String,
    /// `accelerator` or `cpu`.
    pub device: &'static str,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Each length that depends on values, and that this part has one size for.
    pub padding: Vec<Padding>,
}

#[derive(Clone, Default, Serialize)]
pub struct Padding {
    /// Each of `inputs` is padded with zeros to this. A longer one must go through in pieces.
    pub size: u64,
    /// By input, its axis of that length.
    pub inputs: BTreeMap<String, usize>,
    /// The outputs that grow with it. Only the start of each is real.
    pub outputs: BTreeMap<String, Growth>,
}

#[derive(Clone, Serialize)]
pub struct Growth {
    pub axis: usize,
    /// How many places the output has for each of the inputs'.
    pub per_place: f64,
}
