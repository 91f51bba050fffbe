"""Finds the range of each tensor, by running the model on samples."""

from collections.abc import Iterator
from pathlib import Path

import masks
import numpy as np
from exchange import Json, step
from onnxruntime.quantization import create_calibrator
from onnxruntime.quantization.calibrate import TensorData

import onnx

Sample = dict[str, np.ndarray]

# The first letter of wmk's element types: `f32`, `i64`, `u8`.
KINDS = {"f": "float", "i": "int", "u": "uint"}


def read_sample(tensors: list[Json]) -> Sample:
    def read(tensor: Json) -> np.ndarray:
        element = tensor["element_type"]
        dtype = element if element == "bool" else KINDS[element[0]] + element[1:]
        return np.fromfile(tensor["path"], dtype=dtype).reshape(tensor["shape"])

    return {tensor["name"]: read(tensor) for tensor in tensors}


class Reader:
    """Hands the samples to ONNX Runtime's calibrator, one at a time."""

    def __init__(self, samples: list[list[Json]]) -> None:
        self.pending = self.each(samples)

    def get_next(self) -> Sample | None:
        return next(self.pending, None)

    @staticmethod
    def each(samples: list[list[Json]]) -> Iterator[Sample]:
        for index, tensors in enumerate(samples):
            if index % max(len(samples) // 4, 1) == 0:
                step(f"Calibrating on sample {index + 1} of {len(samples)}")
            yield read_sample(tensors)
        if padded := masks.with_padding(read_sample(samples[0])):
            yield padded


def calibrate(model: onnx.ModelProto, op_types: list[str], reader: Reader) -> dict[str, TensorData]:
    """The least and the greatest value of each tensor that an operator of `op_types` reads or writes."""
    path = Path("calibrated.onnx")
    onnx.save(model, path)
    calibrator = create_calibrator(path, op_types)
    calibrator.collect_data(reader)
    ranges = {}
    for name, seen in calibrator.compute_data().items():
        low, high = (float(np.nan_to_num(bound).item()) for bound in seen.range_value)
        # An empty tensor, such as a KV cache before the first token, has its bounds the wrong way round.
        ranges[name] = (low, high) if low <= high else (0.0, 0.0)
    ranges |= masks.narrow_ranges(model.graph, ranges)
    return {name: TensorData(lowest=np.float32(low), highest=np.float32(high)) for name, (low, high) in ranges.items()}
