"""Makes attention masks fit reduced precision.

Exporters hide a token by adding about -3.4e38 to its score before Softmax. That is infinite in fp16, and a quantised
range that reaches down to it rounds every real score to zero. Softmax only needs the hidden score to lie well below
the real ones, so the constant is made smaller, and the ranges are cut to the scores that matter.
"""

from collections.abc import Iterator

import numpy as np
from graphs import producers_of

import onnx
from onnx import numpy_helper

Ranges = dict[str, tuple[float, float]]

# The original BERT's mask value. Several of them added together still fit in fp16.
MASK_VALUE = 10_000.0
# A tensor that goes below this holds a mask, even one divided by the usual sqrt(head size) of 8.
MASKED_BELOW = -MASK_VALUE / 10
# A hidden token lies this far below the lowest real score, so that a thousand of them weigh under 1% together.
MARGIN = 12.0
FLOAT32_LOWEST = float(np.finfo(np.float32).min)
# The search for a mask ends at what makes scores, and at what reads only a shape.
SOURCES = {"MatMul", "Gemm", "Einsum", "Conv", "Softmax", "Shape", "LayerNormalization"}


def softmax_inputs(graph: onnx.GraphProto) -> list[str]:
    return [node.input[0] for node in graph.node if node.op_type == "Softmax"]


def upstream(names: list[str], producers: dict[str, onnx.NodeProto]) -> set[str]:
    """The tensors that `names` are computed from, as far back as the SOURCES."""
    found, pending = set(names), list(names)
    while pending:
        node = producers.get(pending.pop())
        if node is not None and node.op_type not in SOURCES:
            pending += set(node.input) - found
            found.update(node.input)
    return found


def has_attention(graph: onnx.GraphProto) -> bool:
    """Whether a Softmax reads a product of two activations, which a classifier's doesn't."""
    producers, weights = producers_of(graph), {weight.name for weight in graph.initializer}
    nodes = (producers[name] for name in upstream(softmax_inputs(graph), producers) if name in producers)
    return any(node.op_type in ("MatMul", "Einsum") and not weights & set(node.input) for node in nodes)


def shrink_constants(graph: onnx.GraphProto) -> None:
    """Limits the constants that lead to a Softmax to MASK_VALUE."""
    for tensor in constants(graph, upstream(softmax_inputs(graph), producers_of(graph))):
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor)
            # Finite values up to fp16's limit may be real data.
            is_mask = np.abs(values) >= np.finfo(np.float16).max
            if is_mask.any():
                smaller = np.where(is_mask, np.sign(values) * MASK_VALUE, values).astype(np.float32)
                tensor.CopyFrom(numpy_helper.from_array(smaller, tensor.name))
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                shrink_constants(attribute.g)


def constants(graph: onnx.GraphProto, names: set[str]) -> Iterator[onnx.TensorProto]:
    yield from (weight for weight in graph.initializer if weight.name in names)
    for node in graph.node:
        if node.op_type in ("Constant", "ConstantOfShape") and node.output[0] in names:
            yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def with_padding(sample: dict[str, np.ndarray]) -> dict[str, np.ndarray] | None:
    """The sample with the end of each mask hidden, if none is. A mask calibrated on ones alone could hide nothing."""
    masks = {name: array.copy() for name, array in sample.items() if "mask" in name.lower() and array.ndim > 1}
    masks = {name: mask for name, mask in masks.items() if mask.shape[-1] > 1 and (mask == 1).all()}
    for mask in masks.values():
        mask[..., -1] = 0
    return sample | masks if masks else None


def narrow_ranges(graph: onnx.GraphProto, ranges: Ranges) -> Ranges:
    """New ranges for the masked tensors before each Softmax. A hidden score then saturates at the range's floor."""
    producers = producers_of(graph)
    floors: dict[str, float] = {}
    # A mask that is an input may hold minus infinity, which saturates like any other hidden score.
    ranges = {name: (max(low, FLOAT32_LOWEST), high) for name, (low, high) in ranges.items()}

    def is_masked(name: str) -> bool:
        return name in ranges and ranges[name][0] < MASKED_BELOW

    def inputs(name: str) -> list[str]:
        node = producers.get(name)
        return [] if node is None or node.op_type in SOURCES else [name for name in node.input if name in ranges]

    def lowest_score(name: str) -> float:
        return sum(map(lowest_score, inputs(name))) if is_masked(name) else min(ranges[name][0], 0.0)

    def set_floor(name: str, floor: float) -> None:
        # One mask serves every layer, so it gets the lowest floor that any of them needs.
        floors[name] = min(floor, floors.get(name, 0.0))
        highest_score = sum(max(ranges[other][1], 0.0) for other in inputs(name) if not is_masked(other))
        for masked in filter(is_masked, inputs(name)):
            is_scaled = producers[name].op_type in ("Mul", "Div")
            set_floor(masked, floor * ranges[masked][0] / ranges[name][0] if is_scaled else floor - highest_score)

    for name in filter(is_masked, softmax_inputs(graph)):
        set_floor(name, lowest_score(name) - MARGIN)
    return {name: (floor, max(ranges[name][1], 0.0)) for name, floor in floors.items()}
