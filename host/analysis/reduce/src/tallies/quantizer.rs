//! What a QuantizeLinear and its DequantizeLinear do to a tensor.

use wmk_onnx::{Data, ElementType, Tensor};

use super::values::sum;

/// Adding this and taking it off again rounds to the nearest whole number, ties to even as ONNX asks. Unlike
/// `round_ties_even`, it has vector instructions on every x86-64.
const ROUNDER: f64 = 1.5 * (1_u64 << 52) as f64;

/// One scale and zero point for a whole tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantizer {
    /// The distance between two neighbouring levels.
    pub scale: f64,
    /// The least and the greatest value that it can hold.
    pub low: f64,
    pub high: f64,
    pub bits: u32,
}

/// The squared error that a quantiser makes of the reference's own values, whatever came before it.
#[derive(Clone, Copy, Debug, Default)]
pub struct QuantizerError {
    pub total: f64,
    /// The part that comes from values outside its range.
    pub clipping: f64,
}

impl Quantizer {
    /// None where the scale isn't one positive number in the graph, or the levels aren't whole numbers.
    pub fn new(scale: &Tensor, zero_point: Option<&Tensor>, output_type: Option<i64>) -> Option<Self> {
        let stated = output_type.filter(|&code| code != 0).map(|code| ElementType(code as i32));
        let element = zero_point.map(|it| it.element).or(stated).unwrap_or(ElementType::U8);
        let (least, most): (f64, f64) = match element {
            ElementType::U8 => (0.0, u8::MAX.into()),
            ElementType::I8 => (i8::MIN.into(), i8::MAX.into()),
            ElementType::U16 => (0.0, u16::MAX.into()),
            ElementType::I16 => (i16::MIN.into(), i16::MAX.into()),
            _ => return None,
        };
        let scale = scalar(scale).filter(|scale| scale.is_finite() && *scale > 0.0)?;
        let zero = zero_point.map_or(Some(0.0), scalar)?;
        Some(Self { scale, low: (least - zero) * scale, high: (most - zero) * scale, bits: element.bits()? })
    }

    pub fn try_on(&self, values: &[f64], error: &mut QuantizerError) {
        let (Self { scale, low, high, .. }, inverse) = (*self, self.scale.recip());
        let clip = |value: f64| {
            let raised = if value > low { value } else { low };
            if raised < high { raised } else { high }
        };
        let square = |value: f64| value * value;
        error.total += sum(values, values, |it, _| square(it - (clip(it) * inverse + ROUNDER - ROUNDER) * scale));
        error.clipping += sum(values, values, |it, _| square(it - clip(it)));
    }
}

fn scalar(tensor: &Tensor) -> Option<f64> {
    let Data::Inline(bytes) = &tensor.data else { return None };
    Some(match (tensor.element, &bytes[..]) {
        (ElementType::F32, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]).into(),
        (ElementType::F16, &[a, b]) => half::f16::from_le_bytes([a, b]).into(),
        (ElementType::U8, &[byte]) => byte.into(),
        (ElementType::I8, &[byte]) => byte.cast_signed().into(),
        (ElementType::U16, &[a, b]) => u16::from_le_bytes([a, b]).into(),
        (ElementType::I16, &[a, b]) => i16::from_le_bytes([a, b]).into(),
        _ => return None,
    })
}
