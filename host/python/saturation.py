"""Two ways to suit an x86 CPU without VNNI, which adds two uint8 x int8 products in 16 bits.

Weights of 7 bits fit, since 2 x 255 x 64 does. Unsigned weights lose nothing, but need a slower kernel.
"""

import numpy as np
from exchange import Json
from graphs import NORMS, PRODUCTS, float_constants

import onnx
from onnx import numpy_helper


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
