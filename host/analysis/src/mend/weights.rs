//! Writes a matrix product with fp32 weights as ONNX Runtime's MatMulNBits, whose weights have 4 or 8 bits.

use wmk_onnx::{Attribute, Data, Edit, ElementType, Tensor};

use crate::blocks::{BLOCK, Matrix};
use crate::graph::{Node, NodeId, Topology};

/// It lets a CPU round each block of activations to 8 bits too, which is several times faster.
pub const INT8_ARITHMETIC: (&str, Attribute) = ("accuracy_level", Attribute::Int(4));

pub struct Product<'t> {
    pub id: NodeId,
    node: &'t Node<'t>,
    pub weights: &'t Tensor,
    pub matrix: Matrix,
}

/// Each MatMul and plain Gemm of the main graph that multiplies by a constant matrix.
pub fn products<'t>(topology: &'t Topology<'t>) -> Vec<Product<'t>> {
    (0..topology.nodes.len()).filter_map(|id| Product::at(topology, id)).collect()
}

impl<'t> Product<'t> {
    fn at(topology: &'t Topology<'t>, id: NodeId) -> Option<Self> {
        let node = &topology.nodes[id];
        let is_one = |name| node.onnx.attribute(name).is_none_or(|value| *value == Attribute::Float(1.0));
        let is_plain_gemm =
            node.op_type() == "Gemm" && is_one("alpha") && is_one("beta") && node.onnx.int("transA") != Some(1);
        if node.is_nested || !(node.op_type() == "MatMul" || is_plain_gemm) {
            return None;
        }
        // A head that is tied to the embeddings reads their table through a Transpose.
        let operand = &topology.values[node.input(1)?];
        let swaps = |it: &&Node| it.op_type() == "Transpose" && it.onnx.attribute("perm") != Some(&[0, 1].into());
        let transpose = operand.producer.map(|maker| &topology.nodes[maker]).filter(swaps);
        let stored = transpose.map_or(Some(operand), |it| Some(&topology.values[it.input(0)?]))?;
        let weights = stored.tensor.filter(|it| it.element == ElementType::F32)?;
        let &[rows @ (1..), columns @ (1..)] = &weights.dims[..] else { return None };
        let [rows, columns] = [rows as usize, columns as usize];
        let matrix = match transpose.is_some() != (node.onnx.int("transB") == Some(1)) {
            true => Matrix { channels: rows, depth: columns, channel_step: columns, depth_step: 1 },
            false => Matrix { channels: columns, depth: rows, channel_step: 1, depth_step: columns },
        };
        Some(Self { id, node, weights, matrix })
    }

    /// Adds its replacement to `edit`. The node keeps its name, and so does its result.
    pub fn replace(&self, bits: u8, [levels, scales]: [Data; 2], is_for_npu: bool, edit: &mut Edit) {
        let (old, Matrix { channels, depth, .. }) = (self.node.onnx, self.matrix);
        let shape = [channels, depth.div_ceil(BLOCK), BLOCK * usize::from(bits) / 8].map(|size| size as u64);
        let levels = Tensor::new(&format!("{}_levels", old.name), ElementType::U8, &shape, levels);
        let scales = Tensor::new(&format!("{}_scales", old.name), ElementType::F32, &shape[..2], scales);
        let sizes = [("K", depth), ("N", channels), ("bits", bits.into()), ("block_size", BLOCK)];
        let sizes = sizes.map(|(name, size)| (name, Attribute::Int(size as i64)));
        let attributes = sizes.into_iter().chain((!is_for_npu).then_some(INT8_ARITHMETIC));

        let mut product = old.clone();
        product.op_type = "MatMulNBits".to_owned();
        product.domain = "com.microsoft".to_owned();
        product.inputs = vec![old.inputs[0].clone(), levels.name.clone(), scales.name.clone()];
        product.attributes = attributes.map(|(name, value)| (name.to_owned(), value)).collect();
        if let Some(bias) = old.inputs.get(2).filter(|name| !name.is_empty()) {
            product.outputs = vec![format!("{}_unbiased", old.name)];
            let mut sum = old.clone();
            sum.name = format!("{}_bias", old.name);
            sum.op_type = "Add".to_owned();
            sum.inputs = vec![product.outputs[0].clone(), bias.clone()];
            sum.attributes.clear();
            edit.extra_nodes.push(sum);
        }
        edit.removed_nodes.push(old.name.clone());
        edit.extra_nodes.push(product);
        edit.extra_constants.extend([levels, scales]);
    }
}
