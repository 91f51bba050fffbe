"""Estimates the noise that each rounding adds, from what calibration saw, without another run of the model.

Noise is the power of an error over that of the signal. wmk ranks by it what to give more bits, and then measures.
"""

import numpy as np
import rounding
from exchange import Json
from form import Form
from graphs import SHARE_SCALE, producers_of, readers_of, scale_groups
from layers import Layer
from masks import Ranges
from widths import Widths

import onnx

# The mean square of a rounding error, in squared steps.
ERROR_POWER = 1 / 12


def sources(
    graph: onnx.GraphProto, layers: list[Layer], form: Form, widths: Widths, ranges: Ranges, powers: dict[str, float]
) -> list[Json]:
    """Each has its `noise`, the 8-bit `tensors` that are rounded, and the `nodes` that would need more bits."""
    producers = producers_of(graph)
    readers = readers_of(graph)
    outputs = {value.name for value in graph.output}
    gains = {layer.node.name: gain_of(layer) for layer in layers}

    def share_of(error_power: float, name: str) -> float:
        power = powers.get(name, 0.0)
        return float(np.nan_to_num(error_power / power, posinf=0.0)) if power > 0 else 0.0

    def reaching(node: onnx.NodeProto, name: str, error_power: float) -> float:
        if node.name in gains:
            return share_of(error_power * gains[node.name], node.output[0])
        # A sum passes on an error as it is, however small its term.
        return share_of(error_power, node.output[0] if node.op_type in ("Add", "Sub", "Concat") else name)

    found = []
    for group in scale_groups(graph, set(ranges)):
        uses = [(node, name) for name in group for node in readers[name]]
        makers = [producers[name] for name in group if name in producers and not form.products_only]
        nodes = {node.name for node in makers + [node for node, _ in uses]} - widths.in_float
        ends = [(node, name) for node, name in uses if node.op_type not in SHARE_SCALE and node.output[0] in ranges]
        if not nodes or all(widths.bits(name, form) == 16 for name in group):
            continue
        noise = sum(reaching(node, name, error_power(ranges[name])) for node, name in ends)
        noise += sum(share_of(error_power(ranges[name]), name) for name in group if name in outputs)
        found.append({"tensors": group, "nodes": sorted(nodes), "noise": noise})
    for layer in layers:
        kernels = layer.kernels()
        of_weights = float(np.mean(rounding.scales_of(kernels, form) ** 2)) * ERROR_POWER * kernels[0, 0].size
        noise = share_of(of_weights * powers.get(layer.source, 0.0), layer.node.output[0])
        found.append({"tensors": [], "nodes": [layer.node.name], "noise": noise})
    return found


def error_power(bounds: tuple[float, float]) -> float:
    low, high = bounds
    step = (max(high, 0) - min(low, 0)) / 255
    return step * step * ERROR_POWER


def gain_of(layer: Layer) -> float:
    """How many times the power of a random error in its input grows."""
    kernels = layer.kernels()
    return float(np.einsum("abcd,abcd", kernels, kernels)) / (kernels.shape[0] * kernels.shape[1])
