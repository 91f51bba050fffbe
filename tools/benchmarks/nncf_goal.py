"""The peer of `goal_speed.py`: NNCF's `quantize_with_accuracy_control`, to an SQNR.

Usage: nncf_goal.py MODEL SAVE DB CALIBRATION_FOLDER VALIDATION_FOLDER

Install NNCF with `pip install --no-deps nncf`, which leaves its telemetry out. Then add onnx, onnxruntime, networkx,
psutil, pydot, rich, safetensors, scikit-learn and tabulate.
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import nncf
import numpy as np
import onnxruntime

import onnx

Sample = dict[str, np.ndarray]
# The inputs, and the float model's first output.
Item = tuple[Sample, np.ndarray]


def read(folder: str) -> list[Sample]:
    return [dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))]


def validate(model: onnx.ModelProto, items: Iterable[Item]) -> tuple[float, list[float]]:
    """One less the noise, since the float model's metric must not be 0."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    sums = [(np.square(session.run(None, sample)[0] - exact).sum(), np.square(exact).sum()) for sample, exact in items]
    errors, signals = np.array(sums, float).T
    return float(1 - errors.sum() / signals.sum()), [float(1 - error / signals.mean()) for error in errors]


def main(path: str, save: str, db: str, calibration: str, validation: str) -> None:
    session = onnxruntime.InferenceSession(path)
    items = [(sample, session.run(None, sample)[0]) for sample in read(validation)]
    del session
    model = onnx.load(path)
    samples = read(calibration)
    is_transformer = any(node.op_type == "Softmax" for node in model.graph.node)
    quantized = nncf.quantize_with_accuracy_control(
        model,
        nncf.Dataset(samples),
        nncf.Dataset(items, lambda item: item[0]),
        validate,
        max_drop=10 ** (-float(db) / 10),
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
    )
    onnx.save(quantized, save)


if __name__ == "__main__":
    main(*sys.argv[1:])
