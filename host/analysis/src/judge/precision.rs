//! The precision that a model really ran in.

use std::collections::BTreeMap;

use crate::report::{Model, Precision, Profile};

/// A second precision is named once it has this share of the products' cost. Smaller ones have findings of their own.
const WORTH_NAMING: f64 = 0.1;

pub fn is_quantized(model: Option<&Model>) -> bool {
    model.and_then(|model| model.precision.as_ref()).is_some_and(|precision| !precision.is_float())
}

/// From the operators where the runtime tells. A provider's own setting is only for floating-point operators, so a
/// quantised model's precision comes before it.
pub fn of(profile: &Profile, model: Option<&Model>) -> Option<Precision> {
    let declared = model.and_then(|model| model.precision.clone());
    let of_run = profile.live.as_ref().and_then(|live| live.precision.clone());
    let setting = of_run.or(profile.compiled.as_ref().and_then(|compiled| compiled.precision.clone()));
    // An operator's own word leaves out that its weights have 8 bits.
    let is_w8a16 = declared.as_ref().is_some_and(|it| it.has(Precision::W8a16));
    let told = of_operators(profile).filter(|told| !(is_w8a16 && told.has(Precision::Int(16))));
    told.or(declared.filter(|_| is_quantized(model))).or(setting)
}

fn of_operators(profile: &Profile) -> Option<Precision> {
    let mut shares = BTreeMap::<&Precision, f64>::new();
    let products = || profile.operators.iter().filter(|row| row.is_product());
    for row in products() {
        if let Some(precision) = &row.precision {
            *shares.entry(precision).or_default() += row.share;
        }
    }
    let whole: f64 = products().map(|row| row.share).sum();
    let mut shares: Vec<_> = shares.into_iter().filter(|&(_, share)| share >= WORTH_NAMING * whole).collect();
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    let is_most = shares.iter().map(|(_, share)| share).sum::<f64>() > whole / 2.0;
    is_most.then(|| Precision::mix(shares.iter().map(|&(precision, _)| precision.clone()).collect()))
}
