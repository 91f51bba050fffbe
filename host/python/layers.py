"""The products that have constant weights, seen alike: as a matrix from input channels to output channels."""

from dataclasses import dataclass

import numpy as np
from graphs import float_constants, readers_of

import onnx
from onnx import helper, numpy_helper


@dataclass
class Layer:
    node: onnx.NodeProto
    weights: onnx.TensorProto
    # The axis of the weights that runs over output channels.
    output_axis: int
    groups: int
    # The constant with a value for each output channel that is added to the product, if nothing else reads it.
    bias: onnx.TensorProto | None
    # The Add that does so, after a MatMul.
    adder: onnx.NodeProto | None

    @property
    def source(self) -> str:
        return str(self.node.input[0])

    @property
    def result(self) -> str:
        return str((self.adder or self.node).output[0])

    @property
    def is_convolution(self) -> bool:
        return bool(self.node.op_type == "Conv")

    @property
    def input_channels(self) -> int:
        return int(self.weights.dims[1 - self.output_axis]) * self.groups

    def kernels(self) -> np.ndarray:
        """The weights, by group, output channel, input channel and place in the kernel."""
        weights = numpy_helper.to_array(self.weights).swapaxes(0, self.output_axis)
        return weights.reshape(self.groups, weights.shape[0] // self.groups, weights.shape[1], -1)

    def set_kernels(self, kernels: np.ndarray) -> None:
        dims = [*self.weights.dims]
        shape = dims[::-1] if self.output_axis else dims
        set_values(self.weights, kernels.reshape(shape).swapaxes(0, self.output_axis))

    def by_input(self, values: np.ndarray) -> np.ndarray:
        """One value for each input channel, shaped to meet the kernels."""
        return values.reshape(self.groups, 1, -1, 1)


def set_values(tensor: onnx.TensorProto, values: np.ndarray) -> None:
    tensor.ClearField("float_data")
    tensor.raw_data = values.astype("<f4", copy=False).tobytes()


def layers_of(graph: onnx.GraphProto, in_float: set[str]) -> list[Layer]:
    """Those whose weights are theirs alone, so that they can be edited."""
    readers = readers_of(graph)
    outputs = {value.name for value in graph.output}
    constants = float_constants(graph)
    own = {name: tensor for name, tensor in constants.items() if len(readers[name]) == 1 and 0 not in tensor.dims}
    layers = []
    for node in graph.node:
        if node.op_type not in ("Conv", "Gemm", "MatMul") or node.name in in_float or node.input[0] in constants:
            continue
        settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        weights = own.get(node.input[1])
        is_plain = not settings.get("transA") and settings.get("alpha", 1) == settings.get("beta", 1) == 1
        if weights is None or not is_plain or (node.op_type != "Conv" and len(weights.dims) != 2):
            continue
        output_axis = 0 if node.op_type == "Conv" or settings.get("transB") else 1
        following = readers[node.output[0]]
        has_adder = node.op_type == "MatMul" and [it.op_type for it in following] == ["Add"]
        adder = following[0] if has_adder and node.output[0] not in outputs else None
        added = (own[name] for name in (adder.input if adder else node.input[2:]) if name in own)
        bias = next((tensor for tensor in added if [*tensor.dims] == [weights.dims[output_axis]]), None)
        layers.append(Layer(node, weights, output_axis, settings.get("group", 1), bias, adder if bias else None))
    return layers
