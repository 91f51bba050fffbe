//! How a model's nodes are linked, so that its graph can be drawn from the report alone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Precision, is_default};

/// A model's nodes and edges. It has no weights, attributes or paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModelGraph {
    /// The `sha256` of the model that it is of.
    pub model_sha256: String,
    /// Each after those that it reads. Nodes that compute on constants alone are left out.
    pub nodes: Vec<GraphNode>,
}

/// One node of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GraphNode {
    /// As in `source_nodes`.
    pub name: String,
    pub op_type: String,
    /// The nodes whose results it reads, as indices into `nodes`.
    #[serde(skip_serializing_if = "is_default")]
    pub reads: Vec<u32>,
    /// Its place in the model's hierarchy, where that isn't its name up to the last slash. A branch or a loop's body is
    /// a level of it.
    #[serde(skip_serializing_if = "is_default")]
    pub module: Option<String>,
    /// The model's inputs that it reads.
    #[serde(skip_serializing_if = "is_default")]
    pub model_inputs: Vec<String>,
    /// The model's outputs that it makes.
    #[serde(skip_serializing_if = "is_default")]
    pub model_outputs: Vec<String>,
    /// As the file has it, for a node that has weights or is quantised.
    #[serde(skip_serializing_if = "is_default")]
    pub precision: Option<Precision>,
    /// It computes on shapes alone, so a compiler folds it away where those are fixed.
    #[serde(skip_serializing_if = "is_default")]
    pub shapes_only: bool,
}
