//! Tensor shapes, and the dimensions of matrix products.
//!
//! ```text
//! Input Shapes       "64,256;;512,256"    `;` between tensors; an empty slot is a scalar or an absent input
//! Input Data Types   FLOAT16;;FLOAT16
//! Input Formats      ND;;FRACTAL_NZ
//! ```

use wmk_plugin_api::{MatMul, Shape};

/// The cells that describe an operator's inputs, or its outputs.
#[derive(Clone, Copy)]
pub struct Tensors<'a> {
    pub shapes: &'a str,
    pub types: &'a str,
    pub formats: &'a str,
}

/// The last two dimensions of a tensor, and the product of the others.
#[derive(Clone, Copy)]
struct Matrix {
    batch: u64,
    rows: u64,
    columns: u64,
    /// Its sides are padded to whole tiles.
    tiled: bool,
}

impl Tensors<'_> {
    pub fn parse(self) -> Vec<Shape> {
        if matches!(self.shapes, "" | "N/A") {
            return Vec::new();
        }
        let mut types = self.types.split(';').map(str::trim);
        let shape = |text: &str| {
            let dims = text.split(',').map(str::trim).filter(|dim| !dim.is_empty());
            let element_type = types.next().filter(|name| !matches!(*name, "" | "N/A")).map(str::to_owned);
            Shape::new(dims.map(|dim| dim.parse().unwrap_or(-1)).collect(), element_type)
        };
        self.shapes.split(';').map(shape).collect()
    }

    fn matrices(self) -> impl Iterator<Item = Option<Matrix>> {
        let formats = self.formats.split(';').chain(std::iter::repeat(""));
        let present = self.parse().into_iter().zip(formats).filter(|(shape, _)| !shape.dims.is_empty());
        present.map(|(shape, format)| Matrix::new(&shape.dims, format.contains("FRACTAL_NZ")))
    }
}

impl Matrix {
    fn new(dims: &[i64], tiled: bool) -> Option<Self> {
        let product =
            |dims: &[i64]| dims.iter().try_fold(1u64, |product, &dim| product.checked_mul(dim.try_into().ok()?));
        let (batch, rows, columns, tiled) = match *dims {
            [ref batch @ .., across, down, tile_rows, tile_columns] if tiled => {
                (batch, product(&[down, tile_rows])?, product(&[across, tile_columns])?, true)
            }
            [ref batch @ .., rows, columns] => (batch, product(&[rows])?, product(&[columns])?, false),
            _ => return None,
        };
        Some(Self { batch: product(batch)?, rows, columns, tiled })
    }

    /// Its side that is `length` long and then its other side, so that a transposed matrix fits too.
    fn sides(self, length: u64, padded: bool) -> Option<(u64, u64)> {
        let sides = [(self.rows, self.columns), (self.columns, self.rows)].into_iter();
        sides
            .filter(|(side, _)| matches(*side, length, padded || self.tiled))
            .min_by_key(|(side, _)| side.abs_diff(length))
    }
}

fn matches(a: u64, b: u64, padded: bool) -> bool {
    /// Tiles of 8-bit elements are this wide; all others are narrower.
    const WIDEST_TILE: u64 = 32;
    a == b || (padded && a.abs_diff(b) < WIDEST_TILE)
}

/// M and N are the output's sides, and K is the side that is left of each input. The table doesn't say which
/// inputs are transposed, and this way needs no guess. Shapes that don't agree give none.
pub fn matmul(op_type: &str, inputs: Tensors<'_>, outputs: Tensors<'_>) -> Option<MatMul> {
    let op_type = op_type.to_ascii_lowercase();
    if !op_type.contains("matmul") && !op_type.contains("gemm") {
        return None;
    }
    let (mut inputs, output) = (inputs.matrices(), outputs.matrices().next()??);
    let (left, right) = (inputs.next()??, inputs.next()??);
    let ((m, left_k), (n, right_k)) =
        (left.sides(output.rows, output.tiled)?, right.sides(output.columns, output.tiled)?);
    // A grouped product that splits K has a batch in its output alone, and does the work only once.
    let agrees =
        matches(left_k, right_k, left.tiled || right.tiled) && output.batch <= left.batch.saturating_mul(right.batch);
    let product = MatMul::new(output.batch, m.min(output.rows), n.min(output.columns), left_k.min(right_k));
    (agrees && product.batch.min(product.m).min(product.n).min(product.k) > 0).then_some(product)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product(inputs: &str, formats: &str, output: &str) -> Option<[u64; 4]> {
        let tensors = |shapes, formats| Tensors { shapes, types: "", formats };
        let output_format = formats.split(';').nth(2).unwrap_or("ND");
        let found = matmul("MatMulV2", tensors(inputs, formats), tensors(output, output_format))?;
        Some([found.batch, found.m, found.n, found.k])
    }

    #[test]
    fn either_input_may_be_transposed() {
        for inputs in ["8,32;32,64", "32,8;32,64", "8,32;64,32", "32,8;64,32;64", ";8,32;32,64"] {
            assert_eq!(product(inputs, "", "8,64"), Some([1, 8, 64, 32]), "{inputs}");
        }
        assert_eq!(product("32,512;32,512", "", "512,512"), Some([1, 512, 512, 32]));
    }

    #[test]
    fn batches_come_from_the_output() {
        assert_eq!(product("2,6,8,32;32,64", "", "2,6,8,64"), Some([12, 8, 64, 32]));
    }

    #[test]
    fn tiles_are_unfolded_and_their_padding_left_out() {
        assert_eq!(product("8,100;63,7,16,16", "ND;FRACTAL_NZ", "8,1000"), Some([1, 8, 1000, 100]));
        assert_eq!(
            product("8,2,16,16;4,2,16,16", "FRACTAL_NZ;FRACTAL_NZ;FRACTAL_NZ", "4,8,16,16"),
            Some([1, 128, 64, 32])
        );
    }

    #[test]
    fn shapes_that_disagree_give_no_dimensions() {
        for (inputs, output) in
            [("80,32;48,64", "32,64"), ("8,-1;-1,64", "8,64"), ("N/A", "8,64"), ("32,8;32,64", "4,8,64")]
        {
            assert_eq!(product(inputs, "", output), None, "{inputs}");
        }
    }
}
