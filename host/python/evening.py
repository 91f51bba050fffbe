"""Evens out the channels of a tensor between two layers, so that one scale suits them all.

The first layer's weights are divided by a factor for each channel, and the second one's are multiplied by it. That
changes no result.
"""

import numpy as np
from calibration import Calibration
from graphs import float_constants, producers_of, readers_of, replace_input, unused_name
from layers import Layer, set_values

import onnx
from onnx import numpy_helper

# A channel that calibration hardly woke may be far larger on another input.
MOST_GAIN = 16.0


class Evener:
    def __init__(self, graph: onnx.GraphProto, layers: list[Layer], seen: Calibration) -> None:
        self.graph = graph
        self.seen = seen
        self.producers = producers_of(graph)
        self.readers = readers_of(graph)
        self.constants = float_constants(graph)
        self.values = {value.name: value for value in graph.value_info}
        self.outputs = {value.name for value in graph.output}
        self.by_name = {layer.node.name: layer for layer in layers}
        self.by_result = {layer.result: layer for layer in layers}

    def even_all(self) -> bool:
        """Returns whether the model has any such tensor."""
        sources = dict.fromkeys(layer.source for layer in self.by_name.values())
        return sum(map(self.even, sources)) > 0

    def even(self, name: str) -> bool:
        if not all(node.name in self.by_name for node in self.readers[name]):
            return False
        readers = [self.by_name[node.name] for node in self.readers[name]]
        is_planar = readers[0].is_convolution
        channels = self.seen.channels.get((name, is_planar))
        chain = self.chain_to(name, is_planar)
        if channels is None or not chain or any(layer.is_convolution != is_planar for layer in readers):
            return False
        peaks = np.maximum(-channels.lows.min(axis=0), channels.highs.max(axis=0))
        reach = np.max([np.abs(layer.kernels()).max(axis=(1, 3)).reshape(-1) for layer in readers], axis=0)
        if not (np.isfinite(peaks).all() and peaks.max() > 0 and reach.max() > 0):
            return False
        # The square root shares the unevenness between the tensor and the weights that read it.
        factors = np.sqrt(relative(peaks) / relative(reach)).astype(np.float32)
        if not self.divide_source(chain[-1], is_planar, factors):
            return False
        for layer in readers:
            layer.set_kernels(layer.kernels() * layer.by_input(factors))
        self.seen.rescale(name, is_planar, factors, chain[1:])
        for tensor in chain:
            self.rename(tensor)
        return True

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
        self.seen.rename(old, new)


def relative(sizes: np.ndarray) -> np.ndarray:
    shares: np.ndarray = np.maximum(sizes / sizes.max(), 1 / MOST_GAIN)
    return shares
