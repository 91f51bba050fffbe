"""Chooses what keeps more than 8 bits in a quantised transformer.

A few channels of its residual stream are far larger than the rest, and one 8-bit scale loses the others. The figures
below are the SQNR of all-MiniLM-L6-v2's output. With every tensor in 8 bits, it is 2 dB.
"""

from graphs import CONVOLUTIONS, MATRIX_PRODUCTS, float_activations, producers_of, reachable, readers_of

import onnx

BETWEEN_CONVOLUTIONS = {"Relu", "Clip", "Add", "Concat", "MaxPool", "AveragePool", "GlobalAveragePool"}
NORM_STEPS = {"ReduceMean", "Add", "Sqrt", "Reciprocal", "Div", "Mul", "Cast", "Reshape"}


def all_but_products(graph: onnx.GraphProto) -> set[str]:
    """The nodes to keep in float: all but the matrix products and a convolutional backbone (14 dB)."""
    backbone = {weight.name for weight in graph.initializer}
    in_float = set()
    for node in graph.node:
        if node.op_type in CONVOLUTIONS or (node.op_type in BETWEEN_CONVOLUTIONS and backbone >= set(node.input)):
            backbone.update(node.output)
        elif node.op_type not in MATRIX_PRODUCTS:
            in_float.add(node.name)
    return in_float


def residual_stream(graph: onnx.GraphProto, in_float: set[str]) -> set[str]:
    """The tensors to widen where every operator is quantised: each norm's, and the sums that it reads (17 dB)."""
    producers = {name: node for name, node in producers_of(graph).items() if node.name not in in_float}
    readers = readers_of(graph)
    floats = float_activations(graph)

    # At fixed shapes a dense layer is a Gemm between two Reshapes.
    def terms(name: str) -> set[str]:
        is_passed_on = name in producers and producers[name].op_type in ("Add", "Reshape")
        return floats & set(producers[name].input) if is_passed_on else set()

    def reshaped(name: str) -> list[str]:
        return [node.output[0] for node in readers[name] if node.op_type == "Reshape"]

    def next_steps(name: str) -> set[str]:
        return floats & {node.output[0] for node in readers[name] if node.op_type in NORM_STEPS}

    norms = [node for node in graph.node if node.op_type == "LayerNormalization"]
    # An RMSNorm is spelt out, and starts with the mean of squares.
    powers = [node for node in graph.node if node.op_type == "Pow"]
    squares = [node for node in powers if any(mean.op_type == "ReduceMean" for mean in readers[node.output[0]])]
    sums = reachable(floats & {node.input[0] for node in norms + squares}, terms)
    results = reachable(floats & {node.output[0] for node in norms}, reshaped)
    results |= reachable(floats & {node.output[0] for node in squares}, next_steps)
    # A Gather's result has its table's type. It is converted for the sum, so that the table keeps 8 bits.
    lookups = {name for name, node in producers.items() if node.op_type == "Gather" and node.input[0] not in floats}
    return (sums | results) - lookups
