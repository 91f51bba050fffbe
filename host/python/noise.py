"""Finds how much noise each rounding adds to the outputs, so that wmk can rank what to give more bits.

Noise is the power of an error over that of the signal. Calibration gives each rounding's own at no cost, but not how
much of it reaches the outputs: in ResNet-18 that differs a hundredfold. So `sensitivity.py` measures that.
"""

from dataclasses import dataclass

import numpy as np
import rounding
import sensitivity
from calibration import Calibration
from exchange import Json
from form import Form
from graphs import SHARE_SCALE, producers_of, readers_of, scale_groups
from layers import Layer
from masks import Ranges
from qdq import Layout
from trimming import ERROR_POWER
from widths import Widths

import onnx

# More roundings than this are measured a few neighbours at a time.
MOST_MEASURED = 160
# A few samples can miss a rounding's harm, so this share of the noise is dealt out by the estimates.
ESTIMATES_SHARE = 0.1


@dataclass
class Source:
    """The rounding of tensors that share one 8-bit scale."""

    tensors: list[str]
    # Those that a node computes with.
    used: list[str]
    # The nodes that would need more bits.
    nodes: set[str]
    estimate: float


def sources(
    model: onnx.ModelProto, layout: Layout, form: Form, seen: Calibration, plan: Json, samples: list[list[Json]]
) -> list[Json]:
    """Each has its `noise`, its `tensors`, which a layer's weights have none of, and its `nodes`."""
    layers = layout.layers
    ranges = layout.ranges
    of_weights = [estimate_for_weights(layer, form, seen, "correct_biases" in plan["steps"]) for layer in layers]
    results = [layer.result for layer in layers]
    names = [layer.node.name for layer in layers]
    found = estimated(model.graph, form, layout.widths, ranges, seen.powers)
    size = max(-(-len(found) // MOST_MEASURED), 1)
    runs = [found[start : start + size] for start in range(0, len(found), size)]
    measured = sensitivity.measure(model, [[name for it in run for name in it.used] for run in runs], ranges, samples)
    estimates = [sum(source.estimate for source in run) for run in runs]
    usual_gain = sum(measured) / sum(estimates) if sum(measured) else 1.0
    gains: dict[str, float] = {}
    for run, noise, estimate in zip(runs, measured, estimates, strict=True):
        gain = noise / estimate + ESTIMATES_SHARE * usual_gain
        gains |= {name: gain for source in run for name in source.tensors}
    answer = [described(it.tensors, sorted(it.nodes), it.estimate * gains[it.tensors[0]]) for it in found]
    for name, result, estimate in zip(names, results, of_weights, strict=True):
        answer.append(described([], [name], estimate * gains.get(result, usual_gain)))
    return answer


def described(tensors: list[str], nodes: list[str], noise: float) -> Json:
    return {"tensors": tensors, "nodes": nodes, "noise": noise}


def estimated(
    graph: onnx.GraphProto, form: Form, widths: Widths, ranges: Ranges, powers: dict[str, float]
) -> list[Source]:
    producers = producers_of(graph)
    readers = readers_of(graph)
    outputs = {value.name for value in graph.output}
    found = []
    for group in scale_groups(graph, set(ranges)):
        makers = [producers[name] for name in group if name in producers and not form.products_only]
        nodes = {node.name for node in makers + [node for name in group for node in readers[name]]} - widths.in_float
        used = [name for name in group if name in outputs or any(it.op_type not in SHARE_SCALE for it in readers[name])]
        estimate = sum(share_of(error_power(ranges[name]), powers.get(name, 0.0)) for name in used)
        if nodes and estimate > 0 and any(widths.bits(name, form) == 8 for name in group):
            found.append(Source(group, used, nodes, estimate))
    return found


def estimate_for_weights(layer: Layer, form: Form, seen: Calibration, corrects_biases: bool) -> float:
    kernels = layer.kernels()
    of_a_result = float(np.mean(rounding.scales_of(kernels, form) ** 2)) * ERROR_POWER * kernels[0, 0].size
    power = seen.powers.get(layer.source, 0.0)
    channels = seen.channels.get((layer.source, layer.is_convolution))
    if corrects_biases and channels is not None:
        # What the errors make of the average input is in the bias.
        power = float(np.maximum(channels.power - channels.mean**2, 0).mean())
    return share_of(of_a_result * power, seen.powers.get(layer.result, 0.0))


def error_power(bounds: tuple[float, float]) -> float:
    step = sensitivity.step_of(bounds)
    return step * step * ERROR_POWER


def share_of(error: float, power: float) -> float:
    """An error as large as the signal leaves nothing more to lose."""
    return min(float(np.nan_to_num(error / power)), 1.0) if power > 0 else 0.0
