//! Functions of single elements.

use wmk_onnx::ElementType;

use crate::inputs::values::Number;
use crate::mend::casts::{between, converted};
use crate::mend::site::{Results, Site, Term, product};

/// Of x, x³, x⁵ and x⁷, fitted so that the tanh of their sum is nearest to erf from 0 to [`ERF_IS_ONE_FROM`].
const ERF_COEFFICIENTS: [f64; 4] = [1.128_288_24, 0.103_369_561, -1.099_994_51e-3, -1.548_617_65e-4];
const ERF_IS_ONE_FROM: f64 = 4.0;

pub fn formula<'s>(site: &'s Site<'s>) -> Option<Term<'s>> {
    let x = site.input(0)?;
    let element = site.element.get();
    let sqrt = |term: Term<'s>| term.apply("Sqrt");
    let log = |term: Term<'s>| term.apply("Log");
    let exp = |term: Term<'s>| term.apply("Exp");
    let sign = || x.apply("Sign");
    let is_integer = [ElementType::I32, ElementType::I64].contains(&element);
    Some(match site.node.op_type() {
        "Acos" => 2.0 * sqrt((1.0 - x) / (1.0 + x)).apply("Atan"),
        "Acosh" => log(x + sqrt(x - 1.0) * sqrt(x + 1.0)),
        "Asin" => (x / sqrt(1.0 - x * x)).apply("Atan"),
        "Asinh" => sign() * log(x.apply("Abs") + sqrt(x * x + 1.0)),
        "Atanh" => log((1.0 + x) / (1.0 - x)) / 2.0,
        "Binarizer" => x.with("Greater", site.number(site.float("threshold", 0.0))).cast(element),
        "BitwiseNot" if is_integer => -1.0 - x,
        "Cast" => {
            let to = ElementType(site.int("to", 0).try_into().ok()?);
            between(element, to).map(|_| converted(x, element, to))?
        }
        "CastLike" => converted(x, element, site.element_of(1)?),
        "Celu" => site.float("alpha", 1.0) * (x / site.float("alpha", 1.0)).apply("Elu"),
        "Clip" if site.opset() >= 11 => {
            let raised = site.input(1).map_or(x, |least| x.with("Max", least));
            site.input(2).map_or(raised, |greatest| raised.with("Min", greatest))
        }
        "Cosh" => (exp(x) + exp(x.apply("Neg"))) / 2.0,
        "Erf" => erf(site, x),
        "IsInf" => is_infinite(site, x)?,
        "Max" | "Mean" | "Min" | "Sum" if site.node.inputs.len() == 1 => x,
        "Mod" if site.int("fmod", 0) == 1 && !is_integer => {
            let (size, divisor) = (x.apply("Abs"), site.input(1)?.apply("Abs"));
            sign() * (size - divisor * (size / divisor).apply("Floor"))
        }
        "Neg" if is_integer => x * -1.0,
        "Pow" if site.element_of(1)? != element && !is_integer => x.with("Pow", site.input(1)?.cast(element)),
        "Shrink" => {
            let is_kept = x.apply("Abs").with("Greater", site.number(site.float("lambd", 0.5)));
            site.op("Where", &[is_kept, x - sign() * site.float("bias", 0.0), site.number(0.0)], &[])
        }
        "Sinh" => (exp(x) - exp(x.apply("Neg"))) / 2.0,
        "Softsign" => x / (1.0 + x.apply("Abs")),
        _ => return None,
    })
}

fn erf<'s>(site: &'s Site<'s>, x: Term<'s>) -> Term<'s> {
    site.changes_results.set(Some("Erf is approximated, to within 0.00002."));
    let x = x.with("Max", site.number(-ERF_IS_ONE_FROM)).with("Min", site.number(ERF_IS_ONE_FROM));
    let square = x * x;
    let [first, third, fifth, seventh] = ERF_COEFFICIENTS;
    (x * (first + square * (third + square * (fifth + square * seventh)))).apply("Tanh")
}

/// Of the numbers above 1, only an infinity equals its own half.
fn is_infinite<'s>(site: &'s Site<'s>, x: Term<'s>) -> Option<Term<'s>> {
    let size = match [site.int("detect_positive", 1), site.int("detect_negative", 1)] {
        [0, 0] => return None,
        [_, 0] => x,
        [0, _] => x.apply("Neg"),
        _ => x.apply("Abs"),
    };
    Some(size.with("Greater", site.number(1.0)).with("And", size.with("Equal", size * 0.5)))
}

/// Outside training it passes its input on, and its mask is all true.
pub fn dropout<'s>(site: &'s Site<'s>) -> Results<'s> {
    let is_off =
        |value: usize| site.subject.topology.values[value].tensor.and_then(|it| it.inline_bytes()) == Some(&[0]);
    let x = site.input(0).filter(|_| site.node.input(2).is_none_or(is_off))?;
    let all_true = |dims| site.tensor(ElementType::BOOL, dims, (0..product(dims)).map(|_| Number::Integer(1)));
    Some([x].into_iter().chain(site.result_dims(1).filter(|_| site.opset() >= 12).map(all_true)).collect())
}
