"""Finds the range of each tensor, and of each channel that a layer reads, by running the model on samples."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import masks
import numpy as np
import onnxruntime
from exchange import Json, step
from graphs import float_activations, opset_of
from layers import Layer
from masks import Ranges

import onnx
from onnx import helper, numpy_helper

Sample = dict[str, np.ndarray]
# A tensor, and whether its channels are its second axis, as for a convolution, or else its last.
ChannelKey = tuple[str, bool]

# The first letter of wmk's element types: `f32`, `i64`, `u8`.
KINDS = {"f": "float", "i": "int", "u": "uint"}
# ReduceMin and ReduceMax may step over a NaN, which a sum of squares never does.
PROBES = ("ReduceMin", "ReduceMax", "ReduceSumSquare", "Size")
CHANNEL_PROBES = ("ReduceMin", "ReduceMax", "ReduceMean")
# A trimmed range holds all the values of this share of the samples.
USUAL_SHARE = 0.9
OPSET_WITH_AXES_AS_INPUT = 18


@dataclass
class Channels:
    # By sample and channel.
    lows: np.ndarray
    highs: np.ndarray
    # By channel.
    mean: np.ndarray


@dataclass
class Calibration:
    # The least and the greatest value of each float tensor. A NaN makes both infinite.
    ranges: Ranges = field(default_factory=dict)
    # The same without the rarest samples.
    usual_ranges: Ranges = field(default_factory=dict)
    # The mean of each tensor's squares.
    powers: dict[str, float] = field(default_factory=dict)
    channels: dict[ChannelKey, Channels] = field(default_factory=dict)
    # For each tensor that wasn't always finite, the index of the first sample on which it wasn't.
    first_not_finite: dict[str, int] = field(default_factory=dict)

    def set_bounds(self, name: str, lows: np.ndarray, highs: np.ndarray) -> None:
        """From those of each sample."""
        self.ranges[name] = (float(lows.min()), float(highs.max()))
        usual = round((len(lows) - 1) * USUAL_SHARE)
        self.usual_ranges[name] = (float(np.sort(lows)[-1 - usual]), float(np.sort(highs)[usual]))

    def rescale(self, name: str, is_planar: bool, factors: np.ndarray, earlier: list[str]) -> None:
        """Each channel of `name`, and of the `earlier` tensors that it is made from, is now divided by its factor."""
        old = self.channels[name, is_planar]
        new = self.channels[name, is_planar] = Channels(old.lows / factors, old.highs / factors, old.mean / factors)
        self.set_bounds(name, new.lows.min(axis=1), new.highs.max(axis=1))
        for tensor in earlier:
            self.ranges[tensor] = self.ranges[name]
            self.usual_ranges[tensor] = self.usual_ranges[name]
        for tensor in [name, *earlier]:
            self.powers[tensor] *= float(np.mean(factors**-2))

    def copy(self, old: str, new: str) -> None:
        self.ranges[new] = self.ranges[old]
        self.usual_ranges[new] = self.usual_ranges[old]
        self.powers[new] = self.powers[old]
        for is_planar in (False, True):
            if (old, is_planar) in self.channels:
                self.channels[new, is_planar] = self.channels[old, is_planar]

    def forget(self, name: str) -> None:
        del self.ranges[name], self.usual_ranges[name], self.powers[name]


def read_sample(tensors: list[Json]) -> Sample:
    def read(tensor: Json) -> np.ndarray:
        element = tensor["element_type"]
        dtype = element if element == "bool" else KINDS[element[0]] + element[1:]
        return np.fromfile(tensor["path"], dtype=dtype).reshape(tensor["shape"])

    return {tensor["name"]: read(tensor) for tensor in tensors}


def each_sample(samples: list[list[Json]]) -> Iterator[tuple[int, Sample]]:
    for index, tensors in enumerate(samples):
        if index % max(len(samples) // 4, 1) == 0:
            step(f"Calibrating on sample {index + 1} of {len(samples)}")
        yield index, read_sample(tensors)
    if padded := masks.with_padding(read_sample(samples[0])):
        yield 0, padded


def calibrate(model: onnx.ModelProto, samples: list[list[Json]], layers: list[Layer]) -> Calibration:
    """It finds the channels of what `layers` read."""
    tensors = sorted(float_activations(model.graph))
    counts = {(it.source, it.is_convolution): it.input_channels for it in layers}
    session = probed_session(model, set(tensors), counts)
    probes = [f"{name}:{probe}" for name in tensors for probe in PROBES]
    channel_probes = [f"{key}:{probe}" for key in counts for probe in CHANNEL_PROBES]
    indices, totals, by_channel = [], [], []
    for index, sample in each_sample(samples):
        readings = session.run(probes + channel_probes, sample) if probes else []
        indices.append(index)
        totals.append(np.array(readings[: len(probes)], np.float64).reshape(-1, len(PROBES)))
        by_channel.append(readings[len(probes) :])
    seen = Calibration()
    for name, (lows, highs, squares, sizes) in zip(tensors, np.transpose(totals, (1, 2, 0)), strict=True):
        # An empty tensor, such as a KV cache before the first token, has infinite bounds.
        lows[sizes == 0] = highs[sizes == 0] = 0
        lows[np.isnan(squares)], highs[np.isnan(squares)] = -math.inf, math.inf
        seen.set_bounds(name, lows, highs)
        seen.powers[name] = float(squares.sum() / max(sizes.sum(), 1))
        if not (is_finite := np.isfinite(lows) & np.isfinite(highs)).all():
            seen.first_not_finite[name] = indices[is_finite.argmin()]
    stacked = (np.array(readings) for readings in zip(*by_channel, strict=True))
    seen.channels = {key: Channels(next(stacked), next(stacked), next(stacked).mean(axis=0)) for key in counts}
    narrowed = masks.narrow_ranges(model.graph, seen.ranges)
    seen.ranges |= narrowed
    seen.usual_ranges |= narrowed
    return seen


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    # Threads that spin between the many small nodes would take the cores from the one that works.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def probed_session(
    model: onnx.ModelProto, tensors: set[str], counts: dict[ChannelKey, int]
) -> onnxruntime.InferenceSession:
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # In this order a tensor is probed, and freed, soon after it is made.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    return onnxruntime.InferenceSession(with_probes(model, tensors, counts).SerializeToString(), options)


def with_probes(model: onnx.ModelProto, tensors: set[str], counts: dict[ChannelKey, int]) -> onnx.ModelProto:
    """A copy with an output `TENSOR:PROBE` for each of `tensors`, and `KEY:PROBE` for each of `counts`."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    graph = probed.graph

    def constant(name: str, values: list[int]) -> str:
        graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def add_output(op_type: str, subject: object, inputs: list[str], **settings: Any) -> None:
        graph.node.append(helper.make_node(op_type, inputs, [f"{subject}:{op_type}"], **settings))
        graph.output.add().name = f"{subject}:{op_type}"

    def probe_channels(key: ChannelKey) -> None:
        name, is_planar = key
        shape = constant(f"{key}:shape", [0, 0, -1] if is_planar else [-1, counts[key]])
        graph.node.append(helper.make_node("Reshape", [name, shape], [f"{key}:rows"]))
        axes = [0, 2] if is_planar else [0]
        for op_type in CHANNEL_PROBES:
            if opset_of(model).version < OPSET_WITH_AXES_AS_INPUT:
                add_output(op_type, key, [f"{key}:rows"], keepdims=0, axes=axes)
            else:
                add_output(op_type, key, [f"{key}:rows", constant(f"{key}:{op_type}:axes", axes)], keepdims=0)

    def probe(names: Iterable[str]) -> None:
        for name in names:
            for op_type in PROBES if name in tensors else ():
                add_output(op_type, name, [name], **({} if op_type == "Size" else {"keepdims": 0}))
            for key in filter(counts.__contains__, [(name, False), (name, True)]):
                probe_channels(key)

    graph.ClearField("node")
    probe([value.name for value in graph.input])
    for node in model.graph.node:
        graph.node.append(node)
        probe(node.output)
    return probed
