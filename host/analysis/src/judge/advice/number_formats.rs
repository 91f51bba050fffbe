//! Rules about the numbers that operators really computed with.

use wmk_plugin_api::{DeviceKind, Role, Severity};

use super::rates::FAR_BELOW;
use super::scale::{NOTABLE, Scale};
use crate::judge::precision::is_quantized;
use crate::onnx_ops::computes_scales;
use crate::report::{Advice, Operator, Precision};
use crate::units::{percent, plural, significant};
use crate::{codes, prose};

fn is_in(row: &Operator, is_wanted: impl Fn(&Precision) -> bool) -> bool {
    row.is_product() && row.precision.as_ref().is_some_and(is_wanted)
}

pub fn float_in_quantized_model(scale: &Scale) -> Option<Advice> {
    let in_integers = scale.profile.operators.iter().any(|row| is_in(row, Precision::is_integer));
    let declared = scale.model.and_then(|model| model.precision.as_ref());
    // With only its weights quantised, or its activations on the fly, a model computes in float by design.
    let is_by_design = matches!(declared, Some(Precision::Int(4) | Precision::DynamicInt8))
        || scale.profile.operators.iter().any(|row| computes_scales(&row.op_type));
    let is_raised =
        |row: &Operator| row.owned_products.iter().chain([&row.name]).any(|name| scale.raised.contains(name));
    let suspects = scale.suspects(|row| is_in(row, Precision::is_float) && !is_raised(row));
    if suspects.rows.is_empty() || is_by_design || !(in_integers || is_quantized(scale.model)) {
        return None;
    }
    let cost = scale.has_evidence.then(|| format!(", with {} of the operators' cost", percent(suspects.share)));
    let message = format!(
        "The model is quantised, but {} ran in floating point{}: {}.",
        plural(suspects.rows.len() as u64, "layer"),
        cost.unwrap_or_default(),
        suspects.names()
    );
    let advice = match in_integers {
        true => {
            "Unless they were kept in float for accuracy, give each a DequantizeLinear on every input and a QuantizeLinear \
             on its output: a runtime needs all of them to use its integer kernel."
        }
        false => {
            "This provider has no integer kernels for the model's form. Quantise the float model for it, with `--precision int8`."
        }
    };
    let severity = if scale.has_evidence { suspects.severity() } else { Severity::Info };
    // Integer kernels do at most four times the work of fp32 ones in an instruction.
    let bound = suspects.take_at_least(NOTABLE).then_some(0.75 * suspects.typical_cost);
    Some(scale.advice(codes::FLOAT_IN_QUANTIZED_MODEL.raise_as(severity, message, advice), &suspects.rows, bound))
}

pub fn fp16_ran_as_fp32(scale: &Scale) -> Option<Advice> {
    scale.model.filter(|model| model.precision == Some(Precision::Fp(16)))?;
    let widened = scale.suspects(|row| is_in(row, |precision| *precision == Precision::Fp(32)));
    let device = prose::device(widened.rows.first()?.device.unwrap_or(DeviceKind::Cpu));
    let casts = scale.suspects(|row| row.role == Some(Role::Cast));
    let cost = (scale.has_evidence && casts.cost > 0.0)
        .then(|| format!(" The casts around them take {} of the operators' cost.", percent(casts.share)));
    let message = format!("The model is fp16, but these ran in fp32: {}.{}", widened.names(), cost.unwrap_or_default());
    let advice =
        format!("The provider has no fp16 kernels for them on this {device}. Run the fp32 model here, or an int8 one.");
    Some(scale.advice(codes::FP16_RAN_AS_FP32.raise(message, advice), &casts.rows, Some(casts.typical_cost)))
}

pub fn denormal_weights(scale: &Scale) -> Option<Advice> {
    let suspects = scale.suspects(|row| row.denormal_share.is_some());
    let worst = *suspects.rows.first()?;
    let live = scale.profile.live.as_ref();
    let option = live.and_then(|live| live.flush_denormals_option.as_deref());
    let is_flushed =
        |(key, value): (&str, &str)| live.is_some_and(|live| live.options.get(key).is_some_and(|it| it == value));
    if option.and_then(|option| option.split_once('=')).is_some_and(is_flushed) {
        return None;
    }
    let rate = |row: &Operator| row.efficiency.as_ref()?.gflops;
    let sound = scale.profile.operators.iter().filter(|row| row.denormal_share.is_none() && row.device == worst.device);
    let rates = rate(worst).zip(sound.filter_map(rate).reduce(f64::max));
    let slow = rates.filter(|(own, best)| scale.has_evidence && *own < FAR_BELOW * best);
    let share = percent(worst.denormal_share?);
    let seen = match suspects.rows.len() {
        1 => format!("{share} of the weights of {} are denormal numbers, under 1.2e-38.", worst.shown_name()),
        _ => format!("Up to {share} of the weights of {} are denormal numbers, under 1.2e-38.", suspects.names()),
    };
    let (severity, effect) = match slow {
        Some((own, best)) => (
            Severity::Warning,
            format!(
                "The CPU takes a slow path for those: {} GFLOP/s, against {} elsewhere.",
                significant(own),
                significant(best)
            ),
        ),
        None => (
            Severity::Info,
            "This run shows no slowdown from that, but many CPUs take a far slower path for them.".to_owned(),
        ),
    };
    let by_option = option.map(|option| format!(", or run with `--ep-options {option}`")).unwrap_or_default();
    let advice = format!("They are as good as zero: set them to zero in the model{by_option}.");
    let finding = codes::DENORMAL_WEIGHTS.raise_as(severity, format!("{seen} {effect}"), advice);
    Some(scale.advice(finding, &suspects.rows, slow.map(|(own, best)| suspects.typical_cost * (1.0 - own / best))))
}
