"""Settings that keep a quantised transformer sound.

A few channels of its residual stream are far larger than the rest, and one 8-bit scale loses the others. The figures
below are the SQNR of all-MiniLM-L6-v2's output. With every tensor in 8 bits, it is 2 dB.
"""

from exchange import Json
from masks import producers_of
from onnxruntime.quantization import QuantType

import onnx

MATRIX_PRODUCTS = {"MatMul", "Gemm"}
CONVOLUTIONS = {"Conv", "ConvTranspose"}
BETWEEN_CONVOLUTIONS = {"Relu", "Clip", "Add", "Concat", "MaxPool", "AveragePool", "GlobalAveragePool"}


def products_only(graph: onnx.GraphProto) -> Json:
    """Quantises what the matrix products read, and a convolutional backbone. The rest stays in float (14 dB)."""
    backbone, in_float = {weight.name for weight in graph.initializer}, []
    for node in graph.node:
        if node.op_type in CONVOLUTIONS or (node.op_type in BETWEEN_CONVOLUTIONS and backbone >= set(node.input)):
            backbone.update(node.output)
        elif node.op_type not in MATRIX_PRODUCTS:
            in_float.append(node.name)
    options = {"OpTypesToExcludeOutputQuantization": sorted(MATRIX_PRODUCTS)}
    return {"nodes_to_exclude": in_float, "extra_options": options}


def residuals_in_16_bits(graph: onnx.GraphProto) -> Json:
    """For a device that wants every operator quantised: widens each LayerNorm and the sums that it reads (17 dB)."""
    producers = producers_of(graph)
    norms = [node for node in graph.node if node.op_type == "LayerNormalization"]
    wide, pending = {node.output[0] for node in norms}, [node.input[0] for node in norms]
    while pending:
        name = pending.pop()
        if name in producers and name not in wide:
            wide.add(name)
            pending += producers[name].input if producers[name].op_type == "Add" else []
    return {"init_overrides": {name: [{"quant_type": QuantType.QUInt16}] for name in sorted(wide)}}


def restore_per_channel(graph: onnx.GraphProto, overrides: Json) -> None:
    """QNN's recipe gives a MatMul's weights one scale, which its provider no longer needs (w8a16: 10 dB, not 29)."""
    matrices = {weight.name for weight in graph.initializer if len(weight.dims) == 2}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            overrides.pop(node.input[1], None)
