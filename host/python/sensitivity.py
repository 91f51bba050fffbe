"""Measures what rounding some tensors to 8 bits does to the outputs.

All of it is one session of the float model, with a switch at each rounding, and only the samples that suffer most.
"""

import numpy as np
import onnxruntime
from calibration import Sample, read_sample, session_options
from exchange import Json, step
from graphs import replace_input
from masks import Ranges
from trimming import STEPS

import onnx
from onnx import helper, numpy_helper

# The samples that suffer most are looked for among this many.
MOST_SCREENED = 16
# The roundings share about this many runs, and each gets at most this many samples.
RUNS = 200
MOST_SAMPLES = 3


def step_of(bounds: tuple[float, float]) -> float:
    low, high = bounds
    return (max(high, 0) - min(low, 0)) / STEPS


def measure(model: onnx.ModelProto, groups: list[list[str]], ranges: Ranges, samples: list[list[Json]]) -> list[float]:
    """The noise in the outputs when one of `groups` alone is rounded. It uses up `model`."""
    if not groups:
        return []
    step("Ranking the layers")
    add_switches(model.graph, groups, ranges)
    session = onnxruntime.InferenceSession(model.SerializeToString(), session_options())

    def run(sample: Sample, rounded: range) -> list[np.ndarray]:
        switches = {f"switch:{index}": np.array(index in rounded) for index in range(len(groups))}
        return [result for result in session.run(None, sample | switches) if isinstance(result, np.ndarray)]

    screened = [read_sample(tensors) for tensors in samples[:: -(-len(samples) // MOST_SCREENED)]]
    harms = [noise_in(run(sample, range(len(groups))), run(sample, range(0))) for sample in screened]
    totals = np.zeros(len(groups))
    for position in np.argsort(harms)[::-1][: min(max(round(RUNS / len(groups)), 1), MOST_SAMPLES)]:
        sample = screened[position]
        exact = run(sample, range(0))
        totals += [noise_in(run(sample, range(index, index + 1)), exact) for index in range(len(groups))]
    return [float(total) for total in totals]


def noise_in(found: list[np.ndarray], exact: list[np.ndarray]) -> float:
    def of_output(own: np.ndarray, expected: np.ndarray) -> float:
        if own.shape != expected.shape:
            return 1.0
        if expected.dtype.kind != "f":
            return float(np.mean(own != expected)) if own.size else 0.0
        error, power = (
            np.square(np.nan_to_num(it, posinf=0, neginf=0), dtype=float).sum() for it in (own - expected, expected)
        )
        return min(float(error / power), 1.0) if power else 0.0

    with np.errstate(all="ignore"):
        return sum(map(of_output, found, exact))


def add_switches(graph: onnx.GraphProto, groups: list[list[str]], ranges: Ranges) -> None:
    switches = {name: f"switch:{index}" for index, group in enumerate(groups) for name in group}
    nodes = [
        switched(graph, value.name, switches[value.name], ranges) for value in graph.input if value.name in switches
    ]
    for node in graph.node:
        for name in switches.keys() & {*node.input}:
            replace_input(node, name, f"{name}:switched")
        nodes += [node, *(switched(graph, name, switches[name], ranges) for name in node.output if name in switches)]
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.input.extend(
        helper.make_tensor_value_info(f"switch:{index}", onnx.TensorProto.BOOL, []) for index in range(len(groups))
    )
    for value in graph.output:
        value.name += ":switched" if value.name in switches else ""


def switched(graph: onnx.GraphProto, name: str, switch: str, ranges: Ranges) -> onnx.NodeProto:
    """A node that gives `NAME:switched`, which is rounded if the input `switch` is true."""

    def branch(*nodes: onnx.NodeProto) -> onnx.GraphProto:
        result = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
        return helper.make_graph(nodes, result.name, [], [result])

    scale = step_of(ranges[name]) or 1.0
    grid = [f"{name}:scale", f"{name}:zero"]
    values: list[np.ndarray] = [
        np.array(scale, np.float32),
        np.array(round(-min(ranges[name][0], 0) / scale), np.uint8),
    ]
    graph.initializer.extend(map(numpy_helper.from_array, values, grid))
    rounding = branch(
        helper.make_node("QuantizeLinear", [name, *grid], [f"{name}:steps"]),
        helper.make_node("DequantizeLinear", [f"{name}:steps", *grid], [f"{name}:rounded"]),
    )
    exact = branch(helper.make_node("Identity", [name], [f"{name}:exact"]))
    return helper.make_node("If", [switch], [f"{name}:switched"], then_branch=rounding, else_branch=exact)
