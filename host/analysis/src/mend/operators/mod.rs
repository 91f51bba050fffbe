//! Operators that NPUs often refuse, written in those that they take.

mod einsum;
mod formulas;
mod norms;
mod places;
mod pools;
mod products;
mod reductions;

use super::site::{Results, rewrite_each};
use super::{Mend, Site, Subject};
use crate::graph::NodeId;
use crate::report::StepCode;

pub fn rewrite(subject: &Subject, nodes: &[NodeId]) -> Option<Mend> {
    rewrite_each(subject, nodes, StepCode::RewriteOperator, rewritten)
}

fn rewritten<'s>(site: &'s Site<'s>) -> Results<'s> {
    let result = match site.node.op_type() {
        "Einsum" => einsum::einsum(site),
        "AffineGrid" => products::affine_grid(site),
        "DFT" => products::dft(site),
        "Gemm" => products::gemm(site),
        "RNN" => return products::rnn(site),
        "STFT" => products::stft(site),
        "BatchNormalization" => norms::batch_norm(site),
        "LayerNormalization" => return norms::layer_norm(site),
        "LpNormalization" => norms::lp_norm(site),
        "RMSNormalization" | "SimplifiedLayerNormalization" => norms::rms_norm(site),
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => return norms::skip_norm(site),
        "AveragePool" => pools::average(site),
        "GlobalLpPool" | "LpPool" => pools::lp(site),
        "MaxPool" => pools::max(site),
        "ArgMax" | "ArgMin" => reductions::last_extreme(site),
        "CumSum" => reductions::running_sum(site),
        "Hardmax" => reductions::hardmax(site),
        op_type if op_type.starts_with("Reduce") => reductions::reduction(site),
        "Pad" => places::pad(site),
        "Slice" => places::moving_window(site),
        "Trilu" => places::triangle(site),
        "Dropout" => return formulas::dropout(site),
        _ => formulas::formula(site),
    };
    result.map(|result| vec![result])
}
