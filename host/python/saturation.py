"""Two ways to suit an x86 CPU without VNNI, which adds two uint8 x int8 products in 16 bits.

Weights of 7 bits fit, since 2 x 255 x 64 does. Unsigned weights lose nothing, but need a slower kernel.
"""

import numpy as np
from exchange import Json
from graphs import NORMS, PRODUCTS, float_constants

import onnx
from onnx import numpy_helper

# The greatest weight that the quantiser's `reduce_range` makes.
LIMIT = 64


def unsign_weights(graph: onnx.GraphProto) -> None:
    """Adds 128 to int8 weights and their zero points. Only signed ones get scales at which their biases fit int32."""
    read = {name for node in graph.node if node.op_type == "DequantizeLinear" for name in node.input}
    for tensor in graph.initializer:
        if tensor.name in read and tensor.data_type == onnx.TensorProto.INT8:
            shifted = numpy_helper.to_array(tensor).astype(np.int16) + 128
            tensor.CopyFrom(numpy_helper.from_array(shifted.astype(np.uint8), tensor.name))


def full_range_outside_products(graph: onnx.GraphProto) -> Json:
    """Only products saturate, so tables and other constants keep all 8 bits."""
    weights = {name for node in graph.node if node.op_type in PRODUCTS | NORMS for name in node.input}
    return {name: [{"reduce_range": False}] for name in float_constants(graph) if name not in weights}


def round_kernels(graph: onnx.GraphProto) -> None:
    """Rounds each convolution ahead of the quantiser, with a scale for each channel, so that a kernel's errors cancel.

    Neighbouring pixels are alike, so it is mostly the sum of those errors that reaches the result.
    """
    constants = float_constants(graph)
    for name in {node.input[1] for node in graph.node if node.op_type == "Conv"} & set(constants):
        weights = numpy_helper.to_array(constants[name])
        kernels = weights.reshape(*weights.shape[:2], -1)
        scales = np.abs(kernels).max(axis=(1, 2), keepdims=True) / LIMIT
        steps = np.divide(kernels, scales, out=np.zeros_like(kernels), where=scales > 0)
        rounded = rounded_keeping_sums(steps) * scales
        constants[name].CopyFrom(numpy_helper.from_array(rounded.reshape(weights.shape), name))


def rounded_keeping_sums(values: np.ndarray) -> np.ndarray:
    """Rounds up just as many along the last axis as keeps their sum, and picks those with the largest fractions."""
    floors = np.floor(values)
    fractions = values - floors
    places = np.argsort(np.argsort(-fractions))
    rounded: np.ndarray = floors + (places < np.round(fractions.sum(axis=-1, keepdims=True)))
    return rounded
