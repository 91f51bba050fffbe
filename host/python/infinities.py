"""Deals with values that no scale can hold: infinities, NaNs, and the huge numbers that stand in for them."""

import math

import numpy as np
from calibration import Calibration
from graphs import PRODUCTS, float_constants

import onnx
from onnx import numpy_helper

# No measured quantity is this large. Exporters write float32's limit, 3.4e38, where they mean infinity.
HUGE = 1e30
# The quantiser leaves these operators' constants alone.
KEEPS_FLOAT_CONSTANTS = {"Clip", "Resize"}


class SpoiltSampleError(Exception):
    """On the sample at this index, `source` has an infinity or a NaN that reaches a product."""

    def __init__(self, source: str, sample: int) -> None:
        super().__init__(source)
        self.source = source
        self.sample = sample


def nodes_to_keep_in_float(graph: onnx.GraphProto, seen: Calibration) -> list[str]:
    """The nodes that make or read such a value, as a Log of zero and the Clip after it do."""
    tensors = {name for name, (low, high) in seen.ranges.items() if max(-low, high) >= HUGE}
    refuse_if_products_are_reached(graph, seen, tensors)
    constants = {name for name, tensor in float_constants(graph).items() if is_unbounded(tensor)}
    return [
        node.name
        for node in graph.node
        if tensors & {*node.input, *node.output}
        or (constants & set(node.input) and node.op_type not in KEEPS_FLOAT_CONSTANTS)
    ]


def is_unbounded(constant: onnx.TensorProto) -> bool:
    return not (np.abs(numpy_helper.to_array(constant)) < HUGE).all()


def refuse_if_products_are_reached(graph: onnx.GraphProto, seen: Calibration, unbounded: set[str]) -> None:
    """A product spreads such a value over its result. That is a bad sample, and not the model's design."""
    spoilt = {name for name in unbounded if not all(map(math.isfinite, seen.ranges[name]))}
    read = [name for node in graph.node if node.op_type in PRODUCTS for name in node.input if name in spoilt]
    if not read:
        return
    sample = seen.first_not_finite[read[0]]
    sources = [(value.name, f"the input `{value.name}`") for value in graph.input]
    sources += [(name, f"the result of {node.name}") for node in graph.node for name in node.output]
    source = next(text for name, text in sources if name in spoilt and seen.first_not_finite[name] == sample)
    raise SpoiltSampleError(source, sample)
