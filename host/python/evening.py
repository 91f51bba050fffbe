"""Evens out the channels of a tensor that layers read, so that one scale suits them all.

Each channel is divided by a factor, and the weights that read it are multiplied by it. That changes no result. The
division goes into the weights of the node that makes the tensor, or else into a new Mul where that can be in float.
"""

import numpy as np
from calibration import Calibration
from graphs import float_constants, producers_of, readers_of, replace_input, unused_name
from layers import Layer, set_values

import onnx
from onnx import helper, numpy_helper

# A channel that calibration hardly woke may be far larger on another input.
MOST_UNEVEN = 256.0
# A new node takes time, so it is added only where a channel is this many times larger than the median one.
LEAST_OUTLIER = 2.0


class Evener:
    def __init__(self, graph: onnx.GraphProto, layers: list[Layer], seen: Calibration, open_to_mul: set[str]) -> None:
        """`open_to_mul` names the layers in front of which a Mul may be added."""
        self.graph = graph
        self.open_to_mul = open_to_mul
        self.seen = seen
        self.producers = producers_of(graph)
        self.readers = readers_of(graph)
        self.constants = float_constants(graph)
        self.values = {value.name: value for value in graph.value_info}
        self.outputs = {value.name for value in graph.output}
        self.by_name = {layer.node.name: layer for layer in layers}
        self.by_result = {layer.result: layer for layer in layers}
        # Each new Mul, by the name of the first layer that reads it.
        self.added: dict[str, onnx.NodeProto] = {}

    def even_all(self) -> bool:
        """Returns whether the model has any such tensor."""
        sources = dict.fromkeys(layer.source for layer in self.by_name.values())
        count = sum(map(self.even, sources))
        if self.added:
            nodes = [it for node in self.graph.node for it in (self.added.get(node.name), node) if it is not None]
            self.graph.ClearField("node")
            self.graph.node.extend(nodes)
        return count > 0

    def even(self, name: str) -> bool:
        readers = [self.by_name[node.name] for node in self.readers[name] if node.name in self.by_name]
        is_planar = readers[0].is_convolution
        channels = self.seen.channels.get((name, is_planar))
        if channels is None or any(layer.is_convolution != is_planar for layer in readers):
            return False
        peaks = np.maximum(-channels.lows.min(axis=0), channels.highs.max(axis=0))
        if not (np.isfinite(peaks).all() and peaks.max() > 0):
            return False
        # The square root shares the unevenness between the tensor and the weights that read it.
        factors = np.sqrt(np.maximum(peaks / peaks.max(), 1 / MOST_UNEVEN)).astype(np.float32)
        chain = self.chain_to(name, is_planar) if len(readers) == len(self.readers[name]) else []
        if chain and self.divide_source(chain[-1], is_planar, factors):
            self.seen.rescale(name, is_planar, factors, chain[1:])
            for tensor in chain:
                self.rename(tensor)
        elif self.is_worth_a_node(readers, peaks):
            self.add_division(name, readers, factors)
        else:
            return False
        for layer in readers:
            layer.set_kernels(layer.kernels() * layer.by_input(factors))
        return True

    def is_worth_a_node(self, readers: list[Layer], peaks: np.ndarray) -> bool:
        is_allowed = any(layer.node.name in self.open_to_mul for layer in readers)
        return is_allowed and bool(peaks.max() > LEAST_OUTLIER * np.median(peaks))

    def add_division(self, old: str, readers: list[Layer], factors: np.ndarray) -> None:
        new = unused_name(f"{old}_evened", self.producers)
        self.graph.initializer.append(numpy_helper.from_array(1 / factors, f"{new}_factors"))
        self.graph.value_info.append(helper.make_tensor_value_info(new, onnx.TensorProto.FLOAT, None))
        first = readers[0].node
        node = helper.make_node("Mul", [old, f"{new}_factors"], [new], f"{first.name}_evening")
        node.metadata_props.extend(first.metadata_props)
        self.added[first.name] = node
        for layer in readers:
            replace_input(layer.node, old, new)
        self.seen.copy(old, new)
        self.seen.rescale(new, is_planar=False, factors=factors, earlier=[])

    def chain_to(self, name: str, is_planar: bool) -> list[str]:
        """The tensors that would be scaled, from `name` back. Empty if anything else reads one."""
        chain = [name]
        while node := self.producers.get(chain[-1]):
            if node.op_type != "Relu" and (node.op_type != "Reshape" or is_planar):
                break
            chain.append(node.input[0])
        is_private = all(len(self.readers[tensor]) == 1 for tensor in chain[1:]) and not self.outputs & {*chain}
        return chain if is_private and all(map(self.values.__contains__, chain)) else []

    def divide_source(self, name: str, is_planar: bool, factors: np.ndarray) -> bool:
        layer = self.by_result.get(name)
        node = self.producers.get(name)
        if layer is not None and layer.is_convolution == is_planar:
            kernels = layer.kernels()
            has_other_bias = layer.bias is None and len(layer.node.input) > 2
            if has_other_bias or layer.adder is not None or kernels.shape[0] * kernels.shape[1] != factors.size:
                return False
            layer.set_kernels(kernels / factors.reshape(layer.groups, -1, 1, 1))
            scaled = [layer.bias] if layer.bias is not None else []
        elif node is not None and node.op_type == "LayerNormalization" and not is_planar:
            own = [self.constants.get(it) for it in node.input[1:] if len(self.readers[it]) == 1]
            scaled = [tensor for tensor in own if tensor is not None and [*tensor.dims] == [factors.size]]
            if len(scaled) != len(node.input) - 1:
                return False
        else:
            return False
        for tensor in scaled:
            set_values(tensor, numpy_helper.to_array(tensor) / factors)
        return True

    def rename(self, old: str) -> None:
        """`--accuracy` pairs tensors by name, and this one no longer has the float model's values."""
        new = unused_name(f"{old}_evened", self.producers)
        node = self.producers[new] = self.producers.pop(old)
        node.output[0] = new
        self.readers[new] = self.readers.pop(old)
        for reader in self.readers[new]:
            replace_input(reader, old, new)
        self.values[old].name = new
        self.seen.copy(old, new)
        self.seen.forget(old)
