//! What the compiler's name for a dispatch says about it.
//!
//! ```text
//! main_dispatch_0_matmul_32x256x784_f32      entry point, index, operation, loop extents (M x N x K), element type
//! main_dispatch_3_softmax_Dx10xf32_dispatch_tensor_store                    `D` is an extent that is not static
//! ```

use wmk_plugin_api::{MatMul, Operator, Role, Shape};

pub fn operator(name: &str) -> Operator {
    let summary = name.rmatch_indices("dispatch_").find_map(|(at, label)| {
        let (index, summary) = name[at + label.len()..].split_once('_')?;
        index.parse::<u32>().is_ok().then_some(summary)
    });
    let words: Vec<_> = summary.unwrap_or_default().split('_').collect();
    let is_extent = |text: &str| text == "D" || text.parse::<u64>().is_ok();
    let length = words.iter().take_while(|word| !word.split('x').next().is_some_and(is_extent)).count();

    let mut operator = Operator::new(name, words[..length].join("_"));
    operator.role = match operator.op_type.as_str() {
        "transpose" | "pack" | "unpack" => Some(Role::Layout),
        "slow_memcpy" => Some(Role::Copy),
        _ => None,
    };
    operator.precision = precision(&words[length..]).map(str::to_owned);
    let extents =
        words.get(length).and_then(|word| word.split('x').map(|size| size.parse().ok()).collect::<Option<Vec<u32>>>());
    let product = operator.op_type.trim_end_matches("_transpose_a").trim_end_matches("_transpose_b");
    let (batch, [m, n, k]) = match (product, extents.as_deref()) {
        ("matmul", Some(&[m, n, k])) => (None, [m, n, k]),
        ("batch_matmul", Some(&[batch, m, n, k])) => (Some(batch), [m, n, k]),
        _ => return operator,
    };
    let shape = |matrix: [u32; 2]| Shape::new(batch.into_iter().chain(matrix).map(i64::from).collect(), None);
    operator.inputs = vec![shape([m, k]), shape([k, n])];
    operator.matmul = Some(MatMul::new(batch.unwrap_or(1).into(), m.into(), n.into(), k.into()));
    operator
}

/// The first element type after the operation. In `i8xi8xi32` that is the type of the first input.
fn precision(words: &[&str]) -> Option<&'static str> {
    words.iter().flat_map(|word| word.split('x')).find_map(|part| {
        Some(match part {
            "f64" => "fp64",
            "f32" => "fp32",
            "f16" => "fp16",
            "bf16" => "bf16",
            "i4" => "int4",
            "i8" => "int8",
            "i16" => "int16",
            "i32" => "int32",
            "i64" => "int64",
            _ => return None,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_precision() {
        let names = ["matmul_8x8x8_i8xi8xi32", "softmax_Dx10xf16_dispatch_tensor_store", "custom"];
        let precisions = names.map(|name| operator(&format!("main_dispatch_0_{name}")).precision);
        assert_eq!(precisions, [Some("int8".to_owned()), Some("fp16".to_owned()), None]);
    }

    #[test]
    fn a_name_gives_the_type_and_only_certain_dimensions() {
        for (name, op_type, matmul) in [
            ("main_dispatch_0_matmul_32x256x784_f32", "matmul", Some(MatMul::new(1, 32, 256, 784))),
            (
                "main$async_dispatch_12_batch_matmul_transpose_b_4x8x16x32_f16",
                "batch_matmul_transpose_b",
                Some(MatMul::new(4, 8, 16, 32)),
            ),
            ("main_dispatch_1_matmul_Dx256x784_f32", "matmul", None),
            ("main_dispatch_2_matmul_like_8x8x8_f32", "matmul_like", None),
            ("main_dispatch_3_softmax_32x10xf32_dispatch_tensor_store", "softmax", None),
            ("main_dispatch_4_conv_2d_nchw_fchw_1x8x8x8x3x3x3_f32", "conv_2d_nchw_fchw", None),
            ("custom_kernel", "", None),
        ] {
            let operator = operator(name);
            assert_eq!((operator.op_type.as_str(), operator.matmul), (op_type, matmul), "{name}");
        }
    }
}
