"""Lets a tensor's readers get it in different types. The quantiser rounds it alike for all of them."""

from graphs import float_constants, readers_of, replace_input, unused_name
from masks import Ranges

import onnx
from onnx import helper


def copy_for_quantized_readers(
    graph: onnx.GraphProto, exact: set[str], in_float: set[str], ranges: Ranges
) -> dict[str, str]:
    """Quantised nodes get a copy of what `exact` nodes make, or read from outside.

    Returns, for each such tensor, the name of its copy and of the Identity that makes it.
    """
    readers = readers_of(graph)
    results = [name for node in graph.node if node.name in exact for name in node.output]
    inputs = [value.name for value in graph.input if any(reader.name in exact for reader in readers[value.name])]
    copies = {}
    for name in filter(ranges.__contains__, inputs + results):
        quantized = [reader for reader in readers[name] if reader.name not in in_float]
        if quantized:
            copy = unused_name(f"{name}_copy", ranges)
            for reader in quantized:
                replace_input(reader, name, copy)
            graph.node.append(helper.make_node("Identity", [name], [copy], copy))
            graph.value_info.append(helper.make_tensor_value_info(copy, onnx.TensorProto.FLOAT, None))
            ranges[copy] = ranges[name]
            copies[name] = copy
    return copies


def remove_copies(graph: onnx.GraphProto, copies: set[str]) -> None:
    readers = readers_of(graph)
    for index, node in reversed(list(enumerate(graph.node))):
        if node.name in copies:
            for reader in readers[node.output[0]]:
                replace_input(reader, node.output[0], node.input[0])
            del graph.node[index]


def separate_constants(graph: onnx.GraphProto, group: set[str]) -> None:
    """Gives the nodes of `group` their own copy of each constant that other nodes read too."""
    readers = readers_of(graph)
    constants = float_constants(graph)
    for name, constant in list(constants.items()):
        members = [reader for reader in readers[name] if reader.name in group]
        if 0 < len(members) < len(readers[name]):
            copy = graph.initializer.add()
            copy.CopyFrom(constant)
            copy.name = unused_name(f"{name}_copy", constants)
            constants[copy.name] = copy
            for member in members:
                replace_input(member, name, copy.name)
