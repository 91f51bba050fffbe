"""Gives a model outputs that sum up its inner tensors, so that none of those has to leave the runtime."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from graphs import opset_of

import onnx
from onnx import helper, numpy_helper

# A tensor, and whether its channels are its second axis, as for a convolution, or else its last.
ChannelKey = tuple[str, bool]

# ReduceMin and ReduceMax may step over a NaN, which a sum of squares never does.
OF_A_TENSOR = ("ReduceMin", "ReduceMax", "ReduceSumSquare", "Size")
OF_CHANNELS = ("ReduceMin", "ReduceMax", "ReduceMean", "Mul:ReduceMean")
# An input. Another number picks other values.
PICK_OFFSET = "pick:offset"
OPSET_WITH_AXES_AS_INPUT = 18


@dataclass
class Probes:
    tensors: list[str]
    # How many channels each has.
    channels: dict[ChannelKey, int]
    # The most values that a run picks from each tensor, evenly spaced. It may be 0.
    picks: int

    def outputs(self) -> list[list[str]]:
        """Their names: those of tensors, of channels, and of picked values."""
        return [
            [f"{name}:{op_type}" for name in self.tensors for op_type in OF_A_TENSOR],
            [f"{key}:{op_type}" for key in self.channels for op_type in OF_CHANNELS],
            [f"{name}:Slice" for name in self.tensors if self.picks],
        ]

    def added_to(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """A copy."""
        probed = onnx.ModelProto()
        probed.CopyFrom(model)
        probed.graph.ClearField("node")
        writer = Writer(probed, self)
        writer.probe(value.name for value in model.graph.input)
        for node in model.graph.node:
            probed.graph.node.append(node)
            writer.probe(node.output)
        return probed


class Writer:
    def __init__(self, model: onnx.ModelProto, probes: Probes) -> None:
        self.graph = model.graph
        self.probes = probes
        self.tensors = set(probes.tensors)
        self.takes_axes_as_input = opset_of(model).version >= OPSET_WITH_AXES_AS_INPUT
        self.constants: set[str] = set()
        self.graph.input.append(helper.make_tensor_value_info(PICK_OFFSET, onnx.TensorProto.INT64, [1]))

    def probe(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.tensors:
                self.probe_tensor(name)
            for key in filter(self.probes.channels.__contains__, [(name, False), (name, True)]):
                self.probe_channels(key)

    def probe_tensor(self, name: str) -> None:
        for op_type in OF_A_TENSOR:
            self.add_output(op_type, name, [name], **({} if op_type == "Size" else {"keepdims": 0}))
        if self.probes.picks:
            flat = self.add_node("Reshape", name, [name, self.constant(-1)])
            gap = self.add_node("Div", name, [f"{name}:Size", self.constant(self.probes.picks)])
            step = self.add_node("Add", name, [gap, self.constant(1)])
            start = self.add_node("Mod", name, [PICK_OFFSET, step])
            end = self.constant(np.iinfo(np.int64).max)
            self.add_output("Slice", name, [flat, start, end, self.constant(0), step])

    def probe_channels(self, key: ChannelKey) -> None:
        name, is_planar = key
        shape = [0, 0, -1] if is_planar else [-1, self.probes.channels[key]]
        rows = self.add_node("Reshape", key, [name, self.constant(*shape)])
        # Along some axes, ReduceSumSquare takes twice as long as this and a mean.
        squares = self.add_node("Mul", key, [rows, rows])
        axes = [0, 2] if is_planar else [0]
        for op_type in ("ReduceMin", "ReduceMax", "ReduceMean"):
            self.add_reduction(op_type, key, rows, axes)
        self.add_reduction("ReduceMean", squares, squares, axes)

    def add_reduction(self, op_type: str, subject: object, tensor: str, axes: list[int]) -> None:
        if self.takes_axes_as_input:
            self.add_output(op_type, subject, [tensor, self.constant(*axes)], keepdims=0)
        else:
            self.add_output(op_type, subject, [tensor], keepdims=0, axes=axes)

    def constant(self, *values: int) -> str:
        name = f"probe:{values}"
        if name not in self.constants:
            self.constants.add(name)
            self.graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def add_node(self, op_type: str, subject: object, inputs: list[str], **settings: Any) -> str:
        self.graph.node.append(helper.make_node(op_type, inputs, [f"{subject}:{op_type}"], **settings))
        return f"{subject}:{op_type}"

    def add_output(self, op_type: str, subject: object, inputs: list[str], **settings: Any) -> None:
        self.graph.output.add().name = self.add_node(op_type, subject, inputs, **settings)
