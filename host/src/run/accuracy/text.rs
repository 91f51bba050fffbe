//! Adds the tensors inside a language model to the comparison of its text.

use wmk_analysis::accuracy::judge;
use wmk_analysis::error::Result;
use wmk_analysis::inputs::Decoder;
use wmk_analysis::report::Accuracy;
use wmk_plugin_api::DeviceKind;

use super::sessions::Sides;
use super::{Compared, Scrutiny, inner, outputs};
use crate::run::{Environment, Variant};

/// They are those of the run that is timed. An emulator takes minutes for that, so it runs only if the text is broken.
pub fn with_inner_tensors<'a>(
    environment: &'a Environment,
    variants: [&'a Variant; 2],
    scrutiny: Scrutiny,
    mut accuracy: Accuracy,
) -> Result<Compared<'a>> {
    let timed = |variants| Sides::on_timed_sample(environment, variants, environment.limits.timeout);
    let is_worth_it = variants[1].place.device != DeviceKind::Emulator || judge::breakage(&accuracy).is_some();
    let mut add = || {
        let sides = timed(variants)?;
        let (of_run, plain) = outputs::compare(&sides)?;
        let of_text = std::mem::replace(&mut accuracy.outputs, of_run.outputs);
        let outcome = inner::compare(&sides, &plain, &mut accuracy);
        accuracy.outputs = of_text;
        forget_loose_caches(variants[0], &mut accuracy);
        outcome
    };
    let failure = (scrutiny == Scrutiny::InnerTensors && is_worth_it).then(|| add().err()).flatten();
    // Two models with the same text needn't take the same inputs, and what follows reads only the candidate's.
    Ok((accuracy, timed([variants[1]; 2])?, failure))
}

/// Each runtime keeps a sliding window's rows in its own order, and leaves what it likes in rows that aren't in use.
fn forget_loose_caches(variant: &Variant, accuracy: &mut Accuracy) {
    let Some(decoder) = Decoder::find(&variant.workload.model.onnx.graph) else { return };
    let has_unused_rows = variant.workload.options.step.is_some_and(|step| step.span() > step.total_tokens());
    let loose = decoder.cache.iter().filter(|past| has_unused_rows || decoder.window(past).is_some());
    let names: Vec<_> = loose.filter_map(|past| decoder.present(past)).map(|present| &present.name).collect();
    accuracy.tensors.retain(|tensor| !names.contains(&&tensor.name));
    accuracy.culprits.retain(|culprit| !names.contains(&&culprit.tensor));
}
