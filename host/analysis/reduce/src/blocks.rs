//! Rounds weights to a few bits, with one scale for each block, in the layout of ONNX Runtime's MatMulNBits.

/// The weights that share a scale. It is what onnxruntime-genai's builder uses, and what NPUs take.
pub const BLOCK: usize = 32;

/// The quantised matrix: for each output channel, its blocks one after another.
#[derive(Default)]
pub struct Blocks {
    /// At 4 bits, a byte holds two weights, the earlier in its low half.
    pub levels: Vec<u8>,
    /// In fp32, little-endian.
    pub scales: Vec<u8>,
}

/// Where the fp32 weights of a product lie: weight `k` of channel `n` is element `n * channel_step + k * depth_step`.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub channels: usize,
    pub depth: usize,
    pub channel_step: usize,
    pub depth_step: usize,
}

/// Zero is the middle level, so no zero points are stored. A block's largest weight gets the lowest level, which has
/// no counterpart above zero. `bits` is 4 or 8.
pub fn quantize(weights: &[[u8; 4]], matrix: Matrix, bits: u8) -> Blocks {
    let middle = f32::from(1_u8 << (bits - 1));
    let mut blocks = Blocks::default();
    for channel in 0..matrix.channels {
        for start in (0..matrix.depth).step_by(BLOCK) {
            let mut block = [0.0; BLOCK];
            let mut largest = 0.0_f32;
            for (slot, k) in block.iter_mut().zip(start..matrix.depth) {
                *slot = f32::from_le_bytes(weights[channel * matrix.channel_step + k * matrix.depth_step]);
                if slot.abs() > largest.abs() {
                    largest = *slot;
                }
            }
            let scale = -largest / middle;
            let inverse = if scale == 0.0 { 0.0 } else { scale.recip() };
            let level = |weight: f32| (weight * inverse + middle + 0.5).min(2.0 * middle - 1.0) as u8;
            match bits {
                4 => blocks.levels.extend(block.as_chunks().0.iter().map(|&[low, high]| level(low) | level(high) << 4)),
                _ => blocks.levels.extend(block.map(level)),
            }
            blocks.scales.extend(scale.to_le_bytes());
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_block_is_padded_with_zeros_and_its_largest_weight_is_exact() {
        let weights = [4.0_f32, -2.0, 0.3, -4.0].map(f32::to_le_bytes);
        let blocks = quantize(&weights, Matrix { channels: 1, depth: 4, channel_step: 4, depth_step: 1 }, 4);
        assert_eq!(blocks.scales, (-0.5_f32).to_le_bytes());
        assert_eq!(blocks.levels, [[0xc0, 0xf7].as_slice(), &[0x88; 14]].concat());
    }
}
