"""Looks things up in an ONNX graph, and makes the small edits that several steps need."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator

import onnx

MATRIX_PRODUCTS = {"MatMul", "Gemm"}
CONVOLUTIONS = {"Conv", "ConvTranspose"}
PRODUCTS = MATRIX_PRODUCTS | CONVOLUTIONS
NORMS = {"LayerNormalization", "InstanceNormalization", "BatchNormalization"}
# The quantiser gives the results of these the scale of their first input.
SHARE_SCALE = {"Relu", "Clip", "MaxPool", "Resize", "Pad", "Gather", "Slice", "Split"}
SHARE_SCALE |= {"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Expand"}
# No constant that gives a shape has more elements.
MOST_IN_A_SHAPE = 1024


def producers_of(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    return {output: node for node in graph.node for output in node.output if output}


def readers_of(graph: onnx.GraphProto) -> defaultdict[str, list[onnx.NodeProto]]:
    readers = defaultdict(list)
    for node in graph.node:
        for name in filter(None, node.input):
            readers[name].append(node)
    return readers


def has_body(node: onnx.NodeProto) -> bool:
    return any(attribute.HasField("g") for attribute in node.attribute)


def nested_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes in the bodies of any If or Loop among `nodes`, at any depth."""
    for node in nodes:
        for attribute in node.attribute:
            yield from attribute.g.node
            yield from nested_nodes(attribute.g.node)


def float_constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    return {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT}


def activations(graph: onnx.GraphProto, element_type: int) -> set[str]:
    """The inputs and the computed tensors that are known to have this type."""
    values = [*graph.input, *graph.value_info, *graph.output]
    typed = {value.name for value in values if value.type.tensor_type.elem_type == element_type}
    return typed & {*producers_of(graph), *(value.name for value in graph.input)}


def float_activations(graph: onnx.GraphProto) -> set[str]:
    return activations(graph, onnx.TensorProto.FLOAT)


def reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """`starts`, and every name that `neighbours` leads to from them."""
    found = set(starts)
    pending = list(found)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found


def scale_groups(graph: onnx.GraphProto, tensors: set[str]) -> list[list[str]]:
    """`tensors`, in graph order, in groups that are quantised as one."""
    first_of = {value.name: value.name for value in graph.input if value.name in tensors}
    for node in graph.node:
        for name in filter(tensors.__contains__, node.output):
            first_of[name] = first_of.get(node.input[0], name) if node.op_type in SHARE_SCALE else name
    groups = defaultdict(list)
    for name, first in first_of.items():
        groups[first].append(name)
    return list(groups.values())


def unused_name(wanted: str, taken: Container[str]) -> str:
    numbered = (f"{wanted}_{number}" for number in itertools.count(1))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)


def replace_input(node: onnx.NodeProto, old: str, new: str) -> None:
    node.input[:] = [new if name == old else name for name in node.input]


def opset_of(model: onnx.ModelProto) -> onnx.OperatorSetIdProto:
    """The entry for the standard operators."""
    return next(opset for opset in model.opset_import if opset.domain in ("", "ai.onnx"))


def without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy whose large constants have no data, for tools that would serialise them all for nothing."""

    def emptied(tensor: onnx.TensorProto) -> onnx.TensorProto:
        is_small = math.prod(tensor.dims) <= MOST_IN_A_SHAPE
        return tensor if is_small else onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)

    fields = {field.name: value for field, value in model.graph.ListFields()}
    fields["initializer"] = [emptied(tensor) for tensor in model.graph.initializer]
    graph = onnx.GraphProto(**fields)
    return onnx.ModelProto(
        ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions, graph=graph
    )
