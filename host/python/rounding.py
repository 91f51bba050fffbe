"""Rounds weights ahead of the quantiser, which then finds them on its own grid, and makes up for the errors."""

import numpy as np
from calibration import Calibration
from form import Form
from graphs import unused_name
from layers import Layer, set_values

import onnx
from onnx import numpy_helper

# The greatest weight in 8 bits, and in the 7 of the quantiser's `reduce_range`.
LIMIT = 127
REDUCED_LIMIT = 64


def channel_scales(weights: np.ndarray, axis: int, is_reduced: bool) -> np.ndarray:
    others = tuple(index for index in range(weights.ndim) if index != axis)
    peaks = np.maximum(weights.max(others, keepdims=True, initial=0), -weights.min(others, keepdims=True, initial=0))
    scales = peaks.astype(np.float64) / (REDUCED_LIMIT if is_reduced else LIMIT)
    return np.where(scales < np.finfo(weights.dtype).tiny, 1, scales).astype(weights.dtype)


def scales_of(kernels: np.ndarray, form: Form) -> np.ndarray:
    if form.unsigned_weights:
        return np.array([(kernels.max(initial=0) - kernels.min(initial=0)) / 255 or 1], np.float32)
    channels = kernels.shape[:2] if form.per_channel else (1, 1)
    rows = kernels.reshape(channels[0] * channels[1], -1)
    return channel_scales(rows, 0, form.seven_bit_weights).reshape(*channels, 1, 1)


def round_kernels(layer: Layer, form: Form) -> np.ndarray:
    """Returns the errors. Those of a kernel are made to cancel: neighbouring pixels are alike, so their sum counts."""
    kernels = layer.kernels()
    scales = scales_of(kernels, form)
    steps = kernels / scales
    rounded = np.round(steps)
    if kernels.shape[-1] > 1 and not form.unsigned_weights:
        rounded = rounded_keeping_sums(steps, rounded, REDUCED_LIMIT if form.seven_bit_weights else LIMIT)
        layer.set_kernels(rounded * scales)
    errors: np.ndarray = (rounded - steps) * scales
    return errors


def rounded_keeping_sums(values: np.ndarray, nearest: np.ndarray, limit: int) -> np.ndarray:
    """Rounds those the other way that lose least by it, until each row's errors sum to under a half."""
    rounded = nearest.reshape(-1, values.shape[-1]).copy()
    errors = rounded - values.reshape(rounded.shape)
    excess = np.round(errors.sum(axis=1))
    # The greatest weight sets the scale, and must stay.
    errors[np.abs(rounded) == limit] = 0
    for turn in range(int(np.abs(excess).max())):
        (rows,) = np.nonzero(np.abs(excess) > turn)
        directions = np.sign(excess[rows])
        places = (errors[rows] * directions[:, None]).argmax(axis=1)
        directions *= errors[rows, places] * directions > 0
        rounded[rows, places] -= directions
        errors[rows, places] = 0
    return rounded.reshape(values.shape)


def correct_biases(graph: onnx.GraphProto, layers: list[Layer], form: Form, seen: Calibration) -> None:
    """Takes out of each bias what the errors of the weights add to the average result."""
    taken = {tensor.name for tensor in graph.initializer}
    for layer in layers:
        channels = seen.channels.get((layer.source, layer.is_convolution))
        errors = round_kernels(layer, form)
        if channels is None or not np.isfinite(channels.mean).all():
            continue
        shift = (errors.sum(axis=3) @ channels.mean.astype(np.float32).reshape(layer.groups, -1, 1)).reshape(-1)
        if layer.bias is not None:
            set_values(layer.bias, numpy_helper.to_array(layer.bias) - shift)
        elif layer.node.op_type != "MatMul" and len(layer.node.input) == 2:
            layer.node.input.append(unused_name(f"{layer.node.name}_bias", taken))
            graph.initializer.append(numpy_helper.from_array(-shift, layer.node.input[2]))
