//! How far one model's tensors are from a reference's, which nodes are to blame, and why.
//!
//! [`Outputs`] compares what two models give, and [`judge`] decides whether that is the same answer. [`range`] finds
//! what a chip's number format can't hold. [`Inner`] compares the tensors inside them: it pairs those (`pairs`),
//! takes their values a sample at a time (`tally`), ranks the nodes by the noise that they add (`culprits`), and says
//! what the numbers show (`causes`).
//!
//! "Noise" is always a plain ratio: the power of the error over the power of the reference. SQNR is its inverse, in dB.

mod causes;
mod culprits;
pub mod findings;
pub mod goal;
mod inner;
pub mod judge;
pub mod next_tokens;
mod outputs;
mod pairs;
mod parts;
mod patterns;
pub mod range;
#[cfg(test)]
mod tests;

pub use goal::Goal;
pub use inner::{Fusion, Inner};
pub use outputs::{Outputs, TokenMask};
pub use pairs::{Side, input_bounds};
pub use parts::Parts;
pub use values::Values;
use wmk_reduce::tallies::{channels, masks, quantizer, scores, sqnr_db, tally, top_classes, values};

use crate::report::{Accuracy, Culprit, IDENTICAL_DB, LossCause, Profile, Remedy, TensorError};
use crate::units;

/// From this much added noise, a node is at fault. docs/performance.md has the figures of sound and broken layers.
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
        (Some(db), _) => match (tensor.equal_share, &tensor.part) {
            (Some(share), _) => {
                format!("{} of its elements differ, which counts as {db:.1} dB", units::percent(1.0 - share))
            }
            (_, Some(part)) => format!("SQNR {db:.1} dB in its part `{part}`"),
            _ => format!("SQNR {db:.1} dB"),
        },
    }
}

/// Whether a model rounds values or weights to integers.
pub fn is_quantized(model: &wmk_onnx::Model) -> bool {
    let graphs = model.graph.with_subgraphs();
    let is_sign = |op_type: &str| ["uantize", "QLinear", "Integer", "NBits"].iter().any(|word| op_type.contains(word));
    graphs.iter().flat_map(|graph| &graph.nodes).any(|node| is_sign(&node.op_type))
}

/// Adds the Concat of each output in which a quantiser has erased a part. Over the whole tensor, it adds next to no noise.
pub fn blame_erased_parts(accuracy: &mut Accuracy) {
    let sqnr_of = |name: &String| accuracy.tensors.iter().find(|it| it.name == *name).and_then(|it| it.sqnr_db);
    let culprit = |output: &TensorError| {
        let (part, db) = output.part.as_ref().zip(output.sqnr_db).filter(|(_, db)| *db <= sqnr_db(FAULTY_NOISE))?;
        let drop_db = sqnr_of(part).map(|before| before - db).filter(|&drop| drop > 6.0 && accuracy.quantized)?;
        Some(Culprit {
            tensor: output.name.clone(),
            node: output.node.clone()?,
            op_type: "Concat".to_owned(),
            drop_db,
            added_noise: 10_f64.powf(-db / 10.0).min(1.0),
            cause: Some(LossCause::RangeTooWide),
            message: format!("It gives `{part}` the one scale of its far larger parts, which leaves it {db:.1} dB."),
            remedy: Remedy::SplitOutput,
            ..Culprit::default()
        })
    };
    let erasers: Vec<Culprit> = accuracy.outputs.iter().filter_map(culprit).collect();
    accuracy.culprits.retain(|known| erasers.iter().all(|eraser| eraser.tensor != known.tensor));
    accuracy.culprits.splice(..0, erasers);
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

/// Three significant digits, for values of any size.
pub(crate) fn number(value: f64) -> String {
    match value.abs() {
        0.0 | 0.1..1e6 => units::significant(value + 0.0),
        _ => format!("{value:.1e}"),
    }
}
