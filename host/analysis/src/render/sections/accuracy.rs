//! How far the results are from a reference's, and the nodes at which they part.

use super::cell;
use crate::accuracy::{self, findings};
use crate::render::View;
use crate::render::document::{Column, Document, Table};
use crate::report::{Accuracy, Culprit, IDENTICAL_DB, NextTokens, TensorError};
use crate::units;

const MOST_OUTPUTS: usize = 5;
const MOST_TEXTS: usize = 2;
const MOST_CULPRITS: usize = 5;

/// With `--explain`, every output, culprit and inner tensor is listed.
pub fn section(document: &mut Document, accuracy: &Accuracy, view: &View) {
    let samples = units::plural(accuracy.samples.into(), if accuracy.seeded { "seeded sample" } else { "sample" });
    document.heading(format!("Accuracy against {}, on {samples}", accuracy.reference));
    outputs(document, &accuracy.outputs, if view.explain { usize::MAX } else { MOST_OUTPUTS });
    accuracy
        .next_tokens
        .iter()
        .for_each(|it| next_tokens(document, it, if view.explain { usize::MAX } else { MOST_TEXTS }));
    if accuracy.tensors.is_empty() {
        return;
    }
    inner_summary(document, &accuracy.tensors);
    culprits(document, accuracy, if view.explain { usize::MAX } else { MOST_CULPRITS });
    if view.explain {
        document.heading("Inner tensors, in graph order");
        document.table(error_table("Tensor", &accuracy.tensors));
    }
}

fn next_tokens(document: &mut Document, tokens: &NextTokens, most_texts: usize) {
    let agreement =
        format!("{} of {} agree", units::percent(tokens.agreement), units::plural(tokens.count, "next token"));
    let divergence = tokens.kl_divergence.map(|nats| format!("KL divergence {} nats", accuracy::number(nats)));
    document.fact("Tokens", [agreement].into_iter().chain(divergence));
    for text in tokens.texts.iter().take(most_texts) {
        for (title, words) in [("Prompt", &text.prompt), ("Reference", &text.reference), ("This side", &text.candidate)]
        {
            document.fact(title, [format!("{words:?}")]);
        }
    }
}

/// Where there are too many, the worst are shown.
fn outputs(document: &mut Document, outputs: &[TensorError], most: usize) {
    let mut shown = Vec::from_iter(outputs);
    if shown.len() > most {
        shown.sort_by(|a, b| a.sqnr_db.partial_cmp(&b.sqnr_db).unwrap_or(std::cmp::Ordering::Equal));
    }
    let mut table = error_table("Output", shown.into_iter().take(most));
    if let Some(more @ 1..) = outputs.len().checked_sub(most) {
        table.row([format!("{more} more, none worse")]).is_minor = true;
    }
    document.table(table);
}

fn error_table<'a>(title: &str, tensors: impl IntoIterator<Item = &'a TensorError>) -> Table {
    let numbers = ["SQNR", "Cosine", "Largest error", "Same top class"].map(Column::number);
    let last = [Column::name("Worst part"), Column::text("")];
    let mut table = Table::new([Column::name(title)].into_iter().chain(numbers).chain(last));
    for tensor in tensors {
        let is_troubled = tensor.sqnr_db.is_none() || tensor.non_finite > 0;
        table.row([
            tensor.name.clone(),
            sqnr(tensor),
            cell(tensor.cosine_similarity.filter(|_| !is_troubled), |cosine| format!("{cosine:.4}")),
            cell(tensor.max_absolute_error.filter(|_| !is_troubled), accuracy::number),
            cell(tensor.top1_agreement, units::percent),
            tensor.part.clone().unwrap_or_default(),
            match is_troubled {
                true => accuracy::describe(tensor),
                false => remark(tensor).unwrap_or_default(),
            },
        ]);
    }
    table
}

fn remark(tensor: &TensorError) -> Option<String> {
    let unpadded = tensor.unpadded_sqnr_db.filter(|&db| db < IDENTICAL_DB);
    let equal = tensor.equal_share.map(|share| format!("{} equal", units::percent(share)));
    equal.or(unpadded.map(|db| format!("{db:.1} dB without the padding")))
}

fn sqnr(tensor: &TensorError) -> String {
    match tensor.sqnr_db.filter(|_| tensor.non_finite == 0) {
        Some(IDENTICAL_DB..) => "identical".to_owned(),
        known => cell(known, |db| format!("{db:.1} dB")),
    }
}

fn inner_summary(document: &mut Document, tensors: &[TensorError]) {
    let (compared, left_out): (Vec<_>, Vec<_>) = tensors.iter().partition(|tensor| tensor.sqnr_db.is_some());
    let count = Some(format!("{} compared", units::plural(compared.len() as u64, "tensor")));
    let worst = accuracy::worst(compared).map(|worst| match worst.sqnr_db {
        Some(IDENTICAL_DB..) => "all identical".to_owned(),
        _ => format!("the worst is {}: {}", worst.name, accuracy::describe(worst)),
    });
    let left_out = left_out
        .first()
        .map(|first| format!("{} left out, such as {}: {}", left_out.len(), first.name, accuracy::describe(first)));
    document.fact("Inside", [count, worst, left_out].into_iter().flatten());
}

fn culprits(document: &mut Document, accuracy: &Accuracy, most: usize) {
    if accuracy.culprits.is_empty() {
        return;
    }
    document.heading("Nodes that add the most noise, as a share of their signal");
    let numbers = ["Adds", "SQNR", "Time"].map(Column::number);
    let mut table = Table::new(
        [Column::name("Node"), Column::name("Type")].into_iter().chain(numbers).chain([Column::text("Cause")]),
    );
    for Culprit { tensor, node, op_type, added_noise, time_ns, cause, .. } in accuracy.culprits.iter().take(most) {
        table.row([
            node.clone(),
            op_type.clone(),
            units::percent(*added_noise),
            cell(accuracy.tensors.iter().find(|it| it.name == *tensor), sqnr),
            cell(*time_ns, units::time),
            cell(cause.as_ref(), |cause| crate::prose::word(cause).replace('_', " ")),
        ]);
    }
    document.table(table);
    findings::acquittal(accuracy).into_iter().for_each(|note| document.note(note));
}
