//! OpenVINO's layers, and what their names and types say about the ONNX nodes behind them.
//!
//! ```text
//! conv1/WithoutBiases        Convolution      the Conv node `conv1`, whose bias was split off and fused again
//! relu1                      Relu     undef   fused into the layer above, so it is listed but never runs
//! dense/Add                  FullyConnected   a MatMul and its Add, named after the Add
//! probs                      Softmax          named after the model's output, not after the node
//! probs.0                    Convert          converts port 0 of `probs` to the type of the model's output
//! Convert_95                 Subgraph         added by OpenVINO; the number changes between versions
//! fc_bf16_f32_probs          Reorder          added between `fc` and `probs`
//! ```

use std::ffi::c_int;

use serde::{Deserialize, Serialize};
use wmk_plugin_api::{Class, DeviceKind, Operator, Origin, Role};

use crate::{gpu, precision};

/// What transformations append to the name of the node that a layer came from.
const SUFFIXES: &[&str] = &["/WithoutBiases", "/sink_port_", "/fq_input_", "/fq_output_", "_original", "_decomposed"];
/// What the GPU device appends where it keeps a layer in another precision than its neighbours.
const PRECISION_SUFFIXES: &[&str] = &["_decompressed_to_f32", "_compressed_to_f16"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub name: String,
    pub node_type: String,
    /// The kernel or engine.
    pub exec_type: String,
    pub status: LayerStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LayerStatus {
    NotRun,
    OptimizedOut,
    #[default]
    Executed,
}

impl LayerStatus {
    pub fn from_code(code: c_int) -> Self {
        match code {
            0 => Self::NotRun,
            1 => Self::OptimizedOut,
            _ => Self::Executed,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (rest, status) = Self::split_from(text.trim())?;
        rest.is_empty().then_some(status)
    }

    /// Takes `EXECUTED`, or Python's `Status.EXECUTED`, from the end of `text`.
    pub fn split_from(text: &str) -> Option<(&str, Self)> {
        fn strip<'a>(text: &'a str, word: &str) -> Option<&'a str> {
            let (rest, end) = text.split_at_checked(text.len().checked_sub(word.len())?)?;
            end.eq_ignore_ascii_case(word).then_some(rest)
        }
        let words = [("NOT_RUN", Self::NotRun), ("OPTIMIZED_OUT", Self::OptimizedOut), ("EXECUTED", Self::Executed)];
        let (rest, status) = words.into_iter().find_map(|(word, status)| Some((strip(text, word)?, status)))?;
        Some((strip(rest, "Status.").unwrap_or(rest), status))
    }
}

impl Layer {
    /// All that stays the same from one reading to the next.
    pub fn identity(&self) -> [&str; 3] {
        [&self.name, &self.node_type, &self.exec_type]
    }

    /// The layer as an operator, without its cost.
    pub fn operator(&self, device: Option<DeviceKind>) -> Operator {
        let mut operator = Operator::new(&self.name, &self.node_type);
        operator.device = device;
        operator.implementation = self.has_kernel().then(|| self.exec_type.clone());
        operator.precision = self.kernel_precision().filter(|_| self.computes_in_input_type()).map(str::to_owned);
        operator.role = self.role();
        if matches!(operator.role, Some(Role::Input | Role::Output)) {
            operator.class = Class::Transfer;
        }
        operator.origin = self.origin();
        operator
    }

    /// A layer that was fused or optimised out has none.
    pub fn has_kernel(&self) -> bool {
        !matches!(&*self.exec_type, "" | "undef" | "<none>" | "NONE")
    }

    /// A CPU or GPU kernel's name ends in the type of its first input, as `brgconv_avx512_I8` does.
    pub fn kernel_precision(&self) -> Option<&'static str> {
        precision::of(self.exec_type.rsplit_once('_')?.1)
    }

    /// Not so for a layer that converts or moves data, or whose first input is a mask or an index.
    pub fn computes_in_input_type(&self) -> bool {
        self.role().is_none() && !matches!(&*self.node_type, "Select" | "OneHot" | "If" | "Loop")
    }

    /// A convolution or matrix product with a kernel of its own.
    pub fn is_conv_or_matmul(&self) -> bool {
        self.exec_type != "undef"
            && onnx_types(&self.node_type).iter().any(|name| name.contains("Conv") || *name == "MatMul")
    }

    /// ONNX has no `Convert`, so no exporter names a node like this.
    fn is_added_conversion(&self) -> bool {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        self.name.strip_prefix("Convert_").is_some_and(is_number) && matches!(&*self.node_type, "Convert" | "Subgraph")
    }

    fn role(&self) -> Option<Role> {
        match self.node_type.to_ascii_lowercase().as_str() {
            "parameter" | "input" | "input_layout" => Some(Role::Input),
            "result" | "output" => Some(Role::Output),
            "reorder" if self.only_changes_precision() => Some(Role::Cast),
            "reorder" | "transpose" | "permute" => Some(Role::Layout),
            "convert" => Some(Role::Cast),
            "fakequantize" | "quantize" | "dynamicquantize" => Some(Role::Quantize),
            "dequantize" => Some(Role::Dequantize),
            _ => self.is_added_conversion().then_some(Role::Cast),
        }
    }

    /// A reorder is named `<from>_<precision>_<precision>_<to>`, with a layout after each precision if that changes too.
    fn only_changes_precision(&self) -> bool {
        let is_precision = |word: &&str| matches!(*word, "f32" | "f16" | "bf16" | "i32" | "i8" | "u8");
        self.name.split('_').collect::<Vec<_>>().windows(2).any(|pair| pair.iter().all(is_precision))
    }

    fn origin(&self) -> Origin {
        let mut origin = Origin::default();
        origin.inserted = self.node_type.eq_ignore_ascii_case("Reorder")
            || self.is_added_conversion()
            || gpu::is_added_by_optimiser(self)
            || (self.node_type == "Convert" && PRECISION_SUFFIXES.iter().any(|suffix| self.name.contains(suffix)))
            || ["/transpose_a", "/transpose_b"].iter().any(|ending| self.name.ends_with(ending))
            || matches!(self.role(), Some(Role::Input | Role::Output));
        if !origin.inserted {
            origin.names = spellings(&self.name);
            // A node that feeds an output, or has no name, takes its tensor's.
            origin.tensors = origin.names.clone();
            if matches!(&*self.node_type, "Convert" | "Subgraph") {
                let converted = std::iter::successors(without_port(&self.name), |name| without_port(name));
                origin.tensors.extend(converted.take(2).map(str::to_owned));
            }
            origin.onnx_types = onnx_types(&self.node_type).iter().map(|&name| name.to_owned()).collect();
        }
        origin
    }
}

/// The name, and what is left of it without each of OpenVINO's additions.
pub fn spellings(name: &str) -> Vec<String> {
    let shorten = |name: &&str| -> Option<usize> {
        let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit());
        SUFFIXES.iter().find_map(|suffix| unnumbered.strip_suffix(suffix)).map(str::len).filter(|&length| length > 0)
    };
    let shorter = std::iter::successors(Some(name), |last| shorten(last).map(|length| &name[..length]));
    shorter.take(SUFFIXES.len()).map(str::to_owned).collect()
}

/// The name without `.out0` for a layer's first output, or `_decompressed_to_f32:0` for a change of precision.
pub fn without_gpu_suffix(name: &str) -> &str {
    let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let without_output = unnumbered.strip_suffix(".out").filter(|_| unnumbered.len() < name.len()).unwrap_or(name);
    let without_port = without_output.rsplit_once(':').filter(|(_, port)| port.parse::<u8>().is_ok());
    let decorated = without_port.map_or(without_output, |(name, _)| name);
    let plain = PRECISION_SUFFIXES.iter().find_map(|suffix| decorated.strip_suffix(suffix)).unwrap_or(without_output);
    if plain.is_empty() { name } else { plain }
}

fn without_port(name: &str) -> Option<&str> {
    name.rsplit_once('.').filter(|(_, port)| port.parse::<u8>().is_ok()).map(|(layer, _)| layer)
}

/// The CPU device lists the layers that it fused into one right after it, each with no kernel of its own.
pub fn add_fused(operator: &mut Operator, following: &[Layer]) {
    let fused = following.iter().take_while(|layer| layer.status == LayerStatus::NotRun && layer.exec_type == "undef");
    let names: Vec<_> = fused.flat_map(|layer| spellings(&layer.name)).collect();
    if !names.is_empty() && !operator.origin.inserted {
        operator.origin.nodes = operator.origin.names.iter().cloned().chain(names).collect();
    }
}

/// Sorting, by benchmark_app or by a spreadsheet, moves the input from the top or the output from the bottom.
pub fn are_in_execution_order(layers: &[Layer]) -> bool {
    matches!(layers, [first, .., last] if first.node_type == "Parameter" && last.node_type == "Result")
}

fn onnx_types(node_type: &str) -> &'static [&'static str] {
    const MATMULS: &[&str] = &["MatMul", "Gemm", "MatMulInteger", "QLinearMatMul", "MatMulNBits", "Einsum"];
    match node_type {
        "Convolution" | "GroupConvolution" => &["Conv", "ConvInteger", "QLinearConv"],
        "ConvolutionBackpropData" | "GroupConvolutionBackpropData" | "Deconvolution" => &["ConvTranspose"],
        "FullyConnected" | "FullyConnectedCompressed" | "MatMul" | "Gemm" => MATMULS,
        "LSTMSequence" | "LSTMCell" | "LSTM_Seq" => &["LSTM"],
        "NonMaxSuppression" | "NonMaxSuppressionIEInternal" => &["NonMaxSuppression"],
        "GRUSequence" | "GRUCell" => &["GRU"],
        "RNNSequence" | "RNNCell" => &["RNN"],
        "RNNSeq" => &["LSTM", "GRU", "RNN"],
        "MVN" => {
            &["LayerNormalization", "InstanceNormalization", "GroupNormalization", "MeanVarianceNormalization", "Sqrt"]
        }
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(name: &str, node_type: &str) -> Layer {
        Layer { name: name.to_owned(), node_type: node_type.to_owned(), ..Layer::default() }
    }

    #[test]
    fn a_convolution_is_traced_to_its_node_without_the_suffix() {
        let origin = layer("conv1/WithoutBiases", "Convolution").operator(None).origin;
        assert_eq!(origin.names, ["conv1/WithoutBiases", "conv1"]);
        assert_eq!(origin.onnx_types[0], "Conv");
    }

    #[test]
    fn a_dense_layer_named_after_its_add_asks_for_a_matrix_product() {
        let origin = layer("dense/Add", "FullyConnected").operator(None).origin;
        assert_eq!((&origin.names[0][..], &origin.onnx_types[0][..]), ("dense/Add", "MatMul"));
    }

    #[test]
    fn added_layers_are_marked_and_the_models_own_casts_are_not() {
        for (name, node_type, role, inserted) in [
            ("gap_f32_acdb_bf16_abcd_flat", "Reorder", Role::Layout, true),
            ("fc_bf16_f32_probs", "Reorder", Role::Cast, true),
            ("Convert_95", "Subgraph", Role::Cast, true),
            ("/Cast", "Convert", Role::Cast, false),
            ("/Transpose", "Transpose", Role::Layout, false),
        ] {
            let operator = layer(name, node_type).operator(None);
            assert_eq!((operator.role, operator.origin.inserted), (Some(role), inserted), "{name}");
        }
    }

    #[test]
    fn layers_without_a_kernel_belong_to_the_one_before_them() {
        let fused = |name| Layer { exec_type: "undef".to_owned(), status: LayerStatus::NotRun, ..layer(name, "Relu") };
        let mut operator = layer("conv", "Convolution").operator(None);
        add_fused(&mut operator, &[fused("add"), fused("relu"), layer("pool", "MaxPool"), fused("other")]);
        assert_eq!(operator.origin.nodes, ["conv", "add", "relu"]);
    }
}
