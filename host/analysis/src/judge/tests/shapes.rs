use wmk_plugin_api::{MatMul, Sample, Shape};

use super::*;

/// Its inputs' shapes, its product, and the time of a call.
type Layer<'a> = (&'a [&'a [i64]], Option<MatMul>, i64);

/// The advice `low_rate` for layers of one type.
fn low_rate(op_type: &str, layers: &[Layer]) -> Option<String> {
    let mut sketch = Sketch::default();
    for (index, (inputs, matmul, time)) in layers.iter().enumerate() {
        let layer = sketch.operator_with(&format!("{op_type}{index}"), |operator| {
            operator.inputs = inputs.iter().map(|dims| Shape::new(dims.to_vec(), None)).collect();
            operator.matmul.clone_from(matmul);
        });
        sketch.events.samples.extend([Sample::time(layer, *time); 5]);
    }
    sketch.analysed().advice.into_iter().find(|it| it.code == "low_rate").map(|it| it.advice)
}

#[test]
fn a_product_far_slower_than_an_aligned_one_of_like_size_is_to_be_padded() {
    let beside = |size: u64, time| {
        let product = |size| Some(MatMul::new(1, 512, size, 768));
        low_rate("mm", &[(&[&[512, 1001]], product(1001), 500_000), (&[&[512, size as i64]], product(size), time)])
    };
    assert!(beside(1024, 100_000).unwrap().contains("1008"));
    assert_eq!([beside(1024, 400_000), beside(8192, 100_000)], [None, None]);
}

#[test]
fn convolutions_are_twins_only_where_their_weights_are_known() {
    let of = |inputs: &[&[i64]]| low_rate("Conv", &[(inputs, None, 900_000), (inputs, None, 100_000)]);
    assert!(of(&[&[1, 64, 56, 56], &[128, 64, 3, 3]]).is_some());
    assert_eq!([of(&[&[1, 64, 56, 56]]), of(&[&[1, 64, 56, 56], &[128]])], [None, None]);
}
