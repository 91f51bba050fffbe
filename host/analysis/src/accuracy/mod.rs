//! How far one model's tensors are from a reference's, which nodes are to blame, and why.
//!
//! [`Outputs`] compares what two models give. [`Inner`] compares the tensors inside them: it pairs those (`pairs`),
//! takes their values a sample at a time (`tally`), ranks the nodes by the noise that they add (`culprits`), and says
//! what the numbers show (`causes`).
//!
//! "Noise" is always a plain ratio: the power of the error over the power of the reference. SQNR is its inverse, in dB.

mod causes;
mod channels;
mod culprits;
pub mod findings;
mod inner;
mod outputs;
mod pairs;
mod quantizer;
mod tally;
#[cfg(test)]
mod tests;
mod values;

pub use inner::Inner;
pub use outputs::Outputs;
pub use pairs::Side;
pub use values::Values;

use crate::report::{Accuracy, IDENTICAL_DB, Profile, TensorError};
use crate::units;

/// From this much added noise, a node is at fault. docs/accuracy.md has the figures of sound and broken layers.
pub const FAULTY_NOISE: f64 = 0.2;

/// The tensor that is furthest off. One that couldn't be compared is the worst of all.
pub fn worst<'a>(tensors: impl IntoIterator<Item = &'a TensorError>) -> Option<&'a TensorError> {
    let sqnr = |tensor: &TensorError| tensor.sqnr_db.unwrap_or(f64::NEG_INFINITY);
    tensors.into_iter().min_by(|a, b| sqnr(a).total_cmp(&sqnr(b)))
}

/// One tensor's error in a few words, such as `SQNR 17.2 dB`.
pub fn describe(tensor: &TensorError) -> String {
    match (tensor.sqnr_db, &tensor.problem) {
        (None, problem) => problem.clone().unwrap_or_default(),
        _ if tensor.non_finite > 0 => {
            format!("{} NaN or infinite on one side", units::plural(tensor.non_finite, "element"))
        }
        (Some(IDENTICAL_DB..), _) => "identical".to_owned(),
        (Some(db), _) => format!("SQNR {db:.1} dB"),
    }
}

/// Whether a model rounds values or weights to integers.
pub fn is_quantized(model: &wmk_onnx::Model) -> bool {
    let graphs = model.graph.with_subgraphs();
    let is_sign = |op_type: &str| ["uantize", "QLinear", "Integer", "NBits"].iter().any(|word| op_type.contains(word));
    graphs.iter().flat_map(|graph| &graph.nodes).any(|node| is_sign(&node.op_type))
}

/// Gives each culprit the cost of the operator that holds its node in `profile`.
pub fn add_costs(accuracy: &mut Accuracy, profile: &Profile) {
    if profile.device.emulated {
        return;
    }
    for culprit in &mut accuracy.culprits {
        let holders = || profile.operators.iter().filter(|it| it.has_cost() && it.source_nodes.contains(&culprit.node));
        culprit.time_ns = holders().filter_map(|it| Some(it.time_ns.as_ref()?.per_run)).reduce(|a, b| a + b);
        culprit.cost_share = holders().map(|it| it.share).reduce(|a, b| a + b);
    }
}

fn sqnr_db(noise: f64) -> f64 {
    (-10.0 * noise.log10()).clamp(-IDENTICAL_DB, IDENTICAL_DB) + 0.0
}

/// Three significant digits, for values of any size.
pub(crate) fn number(value: f64) -> String {
    match value.abs() {
        0.0 | 0.1..1e6 => units::significant(value + 0.0),
        _ => format!("{value:.1e}"),
    }
}
