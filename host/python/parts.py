"""Finds where one scale would erase part of a result.

A detector ends in a Concat of boxes up to 640 and scores below 1. At 8 bits a step is then 2.5, and every score is 0.
"""

from dataclasses import dataclass

import numpy as np
from graphs import float_constants, producers_of, reachable, readers_of
from masks import Ranges

import onnx
from onnx import numpy_helper

# A part this many times smaller than the whole has 32 steps left of 8 bits.
LIMIT_AT_8_BITS = 256 / 32
# And this one has 8 left of 16 bits. It gets fewer, since float, the only way out, may take it off the NPU.
LIMIT_AT_16_BITS = 65536 / 8

JOINS = {"Concat", "Where", "ScatterND", "ScatterElements"}
ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
CUTS = {"Split", "Slice", "Gather", "GatherElements", "GatherND"}
RESHAPES = {"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Expand", "Tile", "Pad"}
SELECTIONS = {"ReduceMax", "TopK", "Clip", "Relu"}
# After these, a small part is still small and still apart from the rest. So it is after arithmetic with a constant.
CARRIERS = JOINS | CUTS | RESHAPES | SELECTIONS


@dataclass
class Stretch:
    """The tensors that hold parts of very different sizes, from the node that joins them."""

    join: str
    tensors: set[str]
    # How many times smaller than the whole its smallest part is.
    ratio: float


def uneven_stretches(graph: onnx.GraphProto, ranges: Ranges) -> list[Stretch]:
    """Those that end in an output, or that are cut into their parts again."""
    readers = readers_of(graph)
    constants = float_constants(graph)
    outputs = {value.name for value in graph.output}

    def carries(node: onnx.NodeProto) -> bool:
        return node.op_type in CARRIERS or (node.op_type in ARITHMETIC and any(n in constants for n in node.input))

    def carried_on(name: str) -> list[str]:
        return [result for node in readers[name] if carries(node) for result in node.output if result in ranges]

    stretches = []
    for node in graph.node:
        if node.op_type in JOINS | ARITHMETIC and node.output[0] in ranges:
            tensors = reachable(node.output, carried_on)
            is_cut = any(reader.op_type in CUTS for name in tensors for reader in readers[name])
            if tensors & outputs or (is_cut and node.op_type == "Concat"):
                stretches.append(Stretch(node.name, tensors, unevenness(node, ranges, constants)))
    return [stretch for stretch in stretches if stretch.ratio > LIMIT_AT_8_BITS]


def unevenness(node: onnx.NodeProto, ranges: Ranges, constants: dict[str, onnx.TensorProto]) -> float:
    """How many times the largest part of the node's result is larger than its smallest. Zeros lose nothing."""
    computed = [max(map(abs, ranges[name])) for name in node.input if name in ranges]
    fixed = [np.abs(numpy_helper.to_array(constants[name])) for name in node.input if name in constants]
    if node.op_type in JOINS:
        sizes = np.array([*computed, *(values.max(initial=0) for values in fixed)])
    elif not fixed:
        return 1.0
    elif node.op_type in ("Mul", "Div"):
        sizes = fixed[0]
    else:
        sizes = fixed[0] + sum(computed)
    sizes = sizes[sizes > 0]
    return float(sizes.max()) / float(sizes.min()) if sizes.size else 1.0


def makers_of(graph: onnx.GraphProto, tensors: set[str]) -> set[str]:
    producers = producers_of(graph)
    return {producers[name].name for name in tensors}
