"""ONNX Runtime's static quantiser, made to take time in proportion to the model.

As it comes, it walks every node or constant for each tensor that it looks up, and loops over each channel of each
weight in Python. The results here are the same.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import rounding
from graphs import nested_nodes, producers_of, readers_of, replace_input
from onnxruntime.quantization import QDQQuantizer, base_quantizer, qdq_quantizer, quant_utils
from onnxruntime.quantization.onnx_model import ONNXModel

import onnx
from onnx import helper, numpy_helper


class Constants:
    """Stands in for the list of a graph's constants, which the quantiser only searches and adds to."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.by_name = {tensor.name: tensor for tensor in graph.initializer}

    def __iter__(self) -> Any:
        return iter(self.by_name.values())

    def extend(self, tensors: Iterable[onnx.TensorProto]) -> None:
        for tensor in tensors:
            if tensor.name not in self.by_name:
                self.graph.initializer.append(tensor)
                self.by_name[tensor.name] = self.graph.initializer[-1]


class IndexedModel(ONNXModel):
    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__(model)
        self.constants = Constants(model.graph)
        self.index_nodes()

    def index_nodes(self) -> None:
        self.readers = readers_of(self.model.graph)
        self.producers = producers_of(self.model.graph)

    def initializer(self) -> Constants:
        return self.constants

    def get_initializer(self, name: str) -> onnx.TensorProto | None:
        return self.constants.by_name.get(name)

    def add_initializer(self, tensor: onnx.TensorProto) -> None:
        self.constants.extend([tensor])

    def initializer_extend(self, tensors: list[onnx.TensorProto]) -> None:
        self.constants.extend(tensors)

    def remove_initializer(self, tensor: onnx.TensorProto) -> None:
        del self.constants.by_name[tensor.name]

    def clean_initializers(self) -> None:
        graph = self.model.graph
        read = {name for node in [*graph.node, *nested_nodes(graph.node)] for name in node.input}
        read |= {value.name for value in graph.output}
        self.constants.by_name = {name: tensor for name, tensor in self.constants.by_name.items() if name in read}
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in self.constants.by_name:
                del graph.initializer[index]

    def input_name_to_nodes(self) -> dict[str, list[onnx.NodeProto]]:
        return self.readers

    def add_nodes(self, nodes: list[onnx.NodeProto]) -> None:
        for node in nodes:
            self.model.graph.node.append(node)
            added = self.model.graph.node[-1]
            self.producers.update(dict.fromkeys(added.output, added))
            for name in added.input:
                self.readers[name].append(added)

    def remove_nodes(self, nodes: list[onnx.NodeProto]) -> None:
        names = {node.name for node in nodes}
        for index in reversed(range(len(self.model.graph.node))):
            if self.model.graph.node[index].name in names:
                del self.model.graph.node[index]

    def replace_input_of_all_nodes(self, old: str, new: str) -> None:
        self.replace_input_of_nodes(old, new, {node.name for node in self.readers[old]})

    def replace_input_of_nodes(self, old: str, new: str, names: set[str]) -> None:
        for node in self.readers.pop(old, []):
            if node.name in names:
                replace_input(node, old, new)
            self.readers[new if node.name in names else old].append(node)

    def replace_output_of_all_nodes(self, old: str, new: str) -> None:
        if old in self.producers:
            self.producers[new] = self.producers.pop(old)
            ONNXModel.replace_node_output(self.producers[new], old, new)


class Quantizer(QDQQuantizer):
    model: IndexedModel
    tensors_to_quantize: dict[str, Any]

    def adjust_tensor_ranges(self) -> None:
        # This is the first step of the constructor that searches the model.
        self.model = IndexedModel(self.model.model)
        QDQQuantizer.adjust_tensor_ranges(self)

    def _calc_initializer_quant_params(self) -> dict[str, Any]:
        # Some operators have edited their nodes by now.
        self.model.index_nodes()
        everything = self.tensors_to_quantize
        by_channel = {name: info.axis for name, info in everything.items() if self.is_plain_by_channel(name, info)}
        self.tensors_to_quantize = {name: info for name, info in everything.items() if name not in by_channel}
        parameters: dict[str, Any] = super()._calc_initializer_quant_params()
        self.tensors_to_quantize = everything
        for name, axis in by_channel.items():
            weights = numpy_helper.to_array(self.model.constants.by_name[name])
            scale = rounding.channel_scales(weights, axis, self.reduce_range).reshape(-1)
            grid: dict[str, Any] = {"zero_point": np.zeros(scale.shape, np.int8), "scale": scale, "axis": axis}
            parameters[name] = base_quantizer.QuantizationParams(quant_type=self.weight_qType, **grid)
        return parameters

    def is_plain_by_channel(self, name: str, info: Any) -> bool:
        is_signed = self.weight_qType == onnx.TensorProto.INT8
        return is_signed and info.axis is not None and info.axis >= 0 and name not in self.tensor_quant_overrides


def find_by_name(name: str, items: Any) -> Any:
    return items.by_name.get(name) if isinstance(items, Constants) else quant_utils.find_by_name(name, items)


def quantize_constant(
    tensor: onnx.TensorProto, element_type: int, zero_point: np.ndarray, scale: np.ndarray, axis: int | None, **_: int
) -> onnx.TensorProto:
    shape = [-1 if index == axis else 1 for index in range(len(tensor.dims))]
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    steps = np.round(numpy_helper.to_array(tensor) / scale.reshape(shape)) + zero_point.reshape(shape)
    limits = np.iinfo(dtype)
    name = tensor.name + quant_utils.TENSOR_NAME_QUANT_SUFFIX
    return numpy_helper.from_array(np.asarray(np.clip(steps, limits.min, limits.max), dtype), name)


base_quantizer.find_by_name = find_by_name
qdq_quantizer.find_by_name = find_by_name
qdq_quantizer.quantize_onnx_initializer = quantize_constant  # type: ignore[assignment]
