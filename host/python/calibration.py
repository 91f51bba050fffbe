"""Finds the range of each tensor, and of each channel that a layer reads, by running the model on samples."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import masks
import numpy as np
import onnxruntime
import trimming
from exchange import Json, step
from graphs import float_activations
from layers import Layer
from masks import Ranges
from probes import OF_A_TENSOR, OF_CHANNELS, PICK_OFFSET, ChannelKey, Probes

import onnx

Sample = dict[str, np.ndarray]

# The first letter of wmk's element types: `f32`, `i64`, `u8`.
KINDS = {"f": "float", "i": "int", "u": "uint"}
# How many values are picked to trim ranges by, over all samples: from one tensor, and from all together.
MOST_PICKS = 1 << 16
MOST_PICKS_IN_ALL = 1 << 24
# Probes run on one thread, so a second sample fills the cores that they leave idle.
RUNS_AT_ONCE = 2


@dataclass
class Channels:
    # By sample and channel.
    lows: np.ndarray
    highs: np.ndarray
    # By channel.
    mean: np.ndarray
    # The mean of the squares.
    power: np.ndarray

    @classmethod
    def of(cls, lows: np.ndarray, highs: np.ndarray, means: np.ndarray, powers: np.ndarray) -> "Channels":
        """From each sample's readings of `probes.OF_CHANNELS`."""
        return cls(lows, highs, means.mean(axis=0), powers.mean(axis=0))


@dataclass
class Calibration:
    # The least and the greatest value of each float tensor. A NaN makes both infinite.
    ranges: Ranges = field(default_factory=dict)
    # Narrower ones that lose less at 8 bits, for some of them.
    trimmed: Ranges = field(default_factory=dict)
    # The mean of each tensor's squares.
    powers: dict[str, float] = field(default_factory=dict)
    channels: dict[ChannelKey, Channels] = field(default_factory=dict)
    # For each tensor that wasn't always finite, the index of the first sample on which it wasn't.
    first_not_finite: dict[str, int] = field(default_factory=dict)

    def rescale(self, name: str, is_planar: bool, factors: np.ndarray, earlier: list[str]) -> None:
        """Each channel of `name`, and of the `earlier` tensors that it is made from, is now divided by its factor."""
        old = self.channels[name, is_planar]
        new = Channels(old.lows / factors, old.highs / factors, old.mean / factors, old.power / factors**2)
        self.channels[name, is_planar] = new
        for tensor in [name, *earlier]:
            self.ranges[tensor] = (float(new.lows.min()), float(new.highs.max()))
            self.trimmed.pop(tensor, None)
            self.powers[tensor] = float(new.power.mean())

    def copy(self, old: str, new: str) -> None:
        self.ranges[new] = self.ranges[old]
        self.powers[new] = self.powers[old]
        for is_planar in (False, True):
            if (old, is_planar) in self.channels:
                self.channels[new, is_planar] = self.channels[old, is_planar]

    def forget(self, name: str) -> None:
        del self.ranges[name], self.powers[name]


def read_sample(tensors: list[Json]) -> Sample:
    def read(tensor: Json) -> np.ndarray:
        element = tensor["element_type"]
        dtype = element if element == "bool" else KINDS[element[0]] + element[1:]
        return np.fromfile(tensor["path"], dtype=dtype).reshape(tensor["shape"])

    return {tensor["name"]: read(tensor) for tensor in tensors}


def calibrate(model: onnx.ModelProto, samples: list[list[Json]], layers: list[Layer] | None) -> Calibration:
    """With `layers`, it finds the channels of what they read, and trims ranges."""
    tensors = sorted(float_activations(model.graph))
    channels = {(it.source, it.is_convolution): it.input_channels for it in layers or []}
    picks = min(MOST_PICKS, MOST_PICKS_IN_ALL // max(len(tensors), 1))
    probes = Probes(tensors, channels, 0 if layers is None else math.ceil(picks / len(samples)))
    seen = Calibration()
    if not tensors:
        return seen
    totals, by_channel, picked = zip(*readings(model, probes, samples), strict=True)
    by_tensor = np.array(totals, np.float64).reshape(len(totals), len(tensors), len(OF_A_TENSOR)).transpose(1, 2, 0)
    for index, (name, (lows, highs, squares, sizes)) in enumerate(zip(tensors, by_tensor, strict=True)):
        # An empty tensor, such as a KV cache before the first token, has infinite bounds.
        lows[sizes == 0] = highs[sizes == 0] = 0
        lows[np.isnan(squares)], highs[np.isnan(squares)] = -math.inf, math.inf
        seen.ranges[name] = (float(lows.min()), float(highs.max()))
        seen.powers[name] = float(squares.sum() / max(sizes.sum(), 1))
        if not (is_finite := np.isfinite(lows) & np.isfinite(highs)).all():
            # A run beyond the samples is the first one again, with padding.
            seen.first_not_finite[name] = int(is_finite.argmin()) % len(samples)
        elif probes.picks and sizes.any():
            values = np.concatenate([of_sample[index] for of_sample in picked])
            seen.trimmed[name] = trimming.best_range(values, sizes.sum(), lows, highs)
    stacked = (np.array(of_probe) for of_probe in zip(*by_channel, strict=True))
    seen.channels = {key: Channels.of(*(next(stacked) for _ in OF_CHANNELS)) for key in channels}
    narrowed = masks.narrow_ranges(model.graph, seen.ranges)
    seen.ranges |= narrowed
    seen.trimmed |= narrowed
    return seen


def readings(model: onnx.ModelProto, probes: Probes, samples: list[list[Json]]) -> Iterator[list[list[np.ndarray]]]:
    """For each run, the values of `probes.outputs()`."""
    session = probed_session(probes.added_to(model))
    groups = probes.outputs()
    names = [name for group in groups for name in group]

    def run(seed: int, sample: Sample) -> list[list[np.ndarray]]:
        offset = np.random.default_rng(seed).integers(1 << 62, size=1)
        results = iter(session.run(names, sample | {PICK_OFFSET: offset}))
        return [[np.asarray(next(results)) for _ in group] for group in groups]

    with ThreadPoolExecutor(RUNS_AT_ONCE) as pool:
        results = pool.map(lambda index: run(index, read_sample(samples[index])), range(len(samples)))
        for index in range(len(samples)):
            if index % max(len(samples) // 4, 1) == 0:
                step(f"Calibrating on sample {index + 1} of {len(samples)}")
            yield next(results)
    if padded := masks.with_padding(read_sample(samples[0])):
        yield run(len(samples), padded)


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    # Threads that spin between the many small nodes would take the cores from the one that works.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def probed_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # In this order a tensor is probed, and freed, soon after it is made.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
