"""Keeps ONNX Runtime from quantising a layer that was left in float.

On loading, 1.31 rounds the float weights of a Conv or Gemm that stands between a DequantizeLinear and a QuantizeLinear,
with one scale for all its channels. That is worse than never having kept it in float. `Max(x, x)` behind the layer
changes no value and hides the pattern. An Identity, or a Mul by 1, would be taken out first.
"""

from graphs import CONVOLUTIONS, SHARE_SCALE, float_constants, producers_of, readers_of, replace_input, unused_name

import onnx
from onnx import helper


def guard_float_layers(graph: onnx.GraphProto) -> None:
    """The new nodes come last, so the graph has to be sorted."""
    producers = producers_of(graph)
    readers = readers_of(graph)
    constants = float_constants(graph)

    # ONNX Runtime moves both ends through the nodes that keep a scale.
    def comes_quantized(name: str) -> bool:
        while name in producers and producers[name].op_type in SHARE_SCALE:
            name = producers[name].input[0]
        return name in producers and producers[name].op_type == "DequantizeLinear"

    def gets_quantized(name: str) -> bool:
        while len(readers[name]) == 1 and readers[name][0].op_type in SHARE_SCALE:
            name = readers[name][0].output[0]
        return [reader.op_type for reader in readers[name]] == ["QuantizeLinear"]

    for layer in [node for node in graph.node if node.op_type in CONVOLUTIONS | {"Gemm"}]:
        result = layer.output[0]
        if layer.input[1] in constants and comes_quantized(layer.input[0]) and gets_quantized(result):
            guarded = unused_name(f"{result}_guarded", producers)
            replace_input(readers[result][0], result, guarded)
            graph.node.append(helper.make_node("Max", [result, result], [guarded], f"{layer.name}_guard"))
            graph.node[-1].metadata_props.extend(layer.metadata_props)
