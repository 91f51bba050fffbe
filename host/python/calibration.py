"""Finds the range of each tensor, by running the model on samples."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import masks
import numpy as np
import onnxruntime
from exchange import Json, step
from graphs import float_activations
from masks import Ranges

import onnx
from onnx import helper

Sample = dict[str, np.ndarray]

# The first letter of wmk's element types: `f32`, `i64`, `u8`.
KINDS = {"f": "float", "i": "int", "u": "uint"}
# ReduceMin and ReduceMax may step over a NaN, which a sum of magnitudes never does.
PROBES = ("ReduceMin", "ReduceMax", "ReduceL1")


@dataclass
class Calibration:
    # The least and the greatest value of each float tensor. A NaN makes both infinite.
    ranges: Ranges = field(default_factory=dict)
    # For each tensor that wasn't always finite, the index of the first sample on which it wasn't.
    first_not_finite: dict[str, int] = field(default_factory=dict)

    def add(self, name: str, low: float, high: float, sample: int) -> None:
        if not (math.isfinite(low) and math.isfinite(high)):
            self.first_not_finite.setdefault(name, sample)
        lowest, highest = self.ranges.get(name, (low, high))
        self.ranges[name] = (min(lowest, low), max(highest, high))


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


def calibrate(model: onnx.ModelProto, samples: list[list[Json]]) -> Calibration:
    tensors = sorted(float_activations(model.graph))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # In this order a tensor is probed, and freed, soon after it is made.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    session = onnxruntime.InferenceSession(with_probes(model, set(tensors)).SerializeToString(), options)
    probes = [f"{name}:{probe}" for name in tensors for probe in PROBES]
    seen = Calibration()
    for index, sample in each_sample(samples):
        readings = np.array(session.run(probes, sample) if probes else []).reshape(-1, len(PROBES)).tolist()
        for name, (low, high, total) in zip(tensors, readings, strict=True):
            if math.isnan(total):
                seen.add(name, -math.inf, math.inf, index)
            elif total == 0:
                # Also an empty tensor, such as a KV cache before the first token, whose bounds are infinite.
                seen.add(name, 0.0, 0.0, index)
            else:
                seen.add(name, low, high, index)
    seen.ranges |= masks.narrow_ranges(model.graph, seen.ranges)
    return seen


def with_probes(model: onnx.ModelProto, tensors: set[str]) -> onnx.ModelProto:
    """A copy with an output `TENSOR:PROBE` for each of `tensors` and PROBES."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    graph = probed.graph

    def probe(names: Iterable[str]) -> None:
        for name in filter(tensors.__contains__, names):
            for op_type in PROBES:
                result = f"{name}:{op_type}"
                graph.node.append(helper.make_node(op_type, [name], [result], keepdims=0))
                graph.output.append(helper.make_tensor_value_info(result, onnx.TensorProto.FLOAT, None))

    graph.ClearField("node")
    probe([value.name for value in graph.input])
    for node in model.graph.node:
        graph.node.append(node)
        probe(node.output)
    return probed
