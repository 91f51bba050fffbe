"""Gives each operator the operands that a compiler takes, by the rules in `provider.quantization.operands`."""

from copies import separate_constants
from exchange import Json
from graphs import NORMS, PRODUCTS, float_constants
from onnxruntime.quantization import QuantType

import onnx
from onnx import helper, numpy_helper

# The constants of these are weights or tables, and have types of their own.
HAVE_WEIGHTS = PRODUCTS | NORMS | {"Gather"}


def put_constants_second(graph: onnx.GraphProto) -> None:
    """A MatMul's constant may come first, as learned queries do. `c @ x` is also `(x.T @ c.T).T`."""
    constants = float_constants(graph)
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in [*graph.input, *graph.value_info]}
    ranks |= {name: len(constant.dims) for name, constant in constants.items()}
    nodes = []
    for node in graph.node:
        is_reversed = node.op_type == "MatMul" and node.input[0] in constants
        if is_reversed and all(ranks.get(name, 0) >= 2 for name in node.input):
            nodes += with_operands_swapped(node, graph, constants[node.input[0]], ranks[node.input[1]])
        else:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)


def with_operands_swapped(
    product: onnx.NodeProto, graph: onnx.GraphProto, constant: onnx.TensorProto, data_rank: int
) -> list[onnx.NodeProto]:
    def transpose(source: str, result: str, rank: int) -> onnx.NodeProto:
        order = [*range(rank - 2), rank - 1, rank - 2]
        return helper.make_node("Transpose", [source], [result], f"{product.name}/{result}", perm=order)

    data, weights, result = (f"{product.name}_transposed_{role}" for role in ("data", "weights", "result"))
    graph.initializer.append(numpy_helper.from_array(numpy_helper.to_array(constant).swapaxes(-1, -2), weights))
    graph.value_info.extend(helper.make_tensor_value_info(name, constant.data_type, None) for name in (data, result))
    return [
        transpose(product.input[1], data, data_rank),
        helper.make_node("MatMul", [data, weights], [result], product.name),
        transpose(result, product.output[0], max(data_rank, len(constant.dims))),
    ]


def unsigned_norm_weights(graph: onnx.GraphProto) -> Json:
    scales = {node.input[1] for node in graph.node if node.op_type == "LayerNormalization"} & {*float_constants(graph)}
    return {name: [{"quant_type": QuantType.QUInt8, "symmetric": False}] for name in sorted(scales)}


def widen_constants(graph: onnx.GraphProto, overrides: Json) -> None:
    """Gives 16 bits to the constant of a 16-bit Add, and of its like."""
    wide = [node for node in graph.node if node.op_type not in HAVE_WEIGHTS and is_made_wide(node.output[0], overrides)]
    separate_constants(graph, {node.name for node in wide})
    constants = float_constants(graph)
    for node in wide:
        for name in filter(constants.__contains__, node.input):
            overrides[name] = [{"quant_type": QuantType.QUInt16}]


def is_made_wide(name: str, overrides: Json) -> bool:
    return bool(overrides.get(name, [{}])[0].get("quant_type") == QuantType.QUInt16)


def restore_per_channel(graph: onnx.GraphProto, overrides: Json) -> None:
    """A recipe may give a MatMul's weights one scale in spite of `per_channel` (w8a16: 10 dB, not 29)."""
    matrices = {weight.name for weight in graph.initializer if len(weight.dims) == 2}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            overrides.pop(node.input[1], None)
