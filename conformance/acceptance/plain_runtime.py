"""Holds a saved model against its source in ONNX Runtime itself, with no part of wmk."""

import math
from pathlib import Path


def worst_sqnr_db(source: Path, saved: Path) -> float:
    """On seeded inputs. The saved file must fix every dimension, or this raises."""
    import numpy
    import onnxruntime

    sessions = [onnxruntime.InferenceSession(path) for path in (source, saved)]
    generator = numpy.random.default_rng(0)
    inputs = {}
    for tensor in sessions[1].get_inputs():
        if tensor.type == "tensor(float)":
            inputs[tensor.name] = generator.standard_normal(tensor.shape, dtype=numpy.float32)
        else:
            # Masks and segments take only 0 and 1.
            inputs[tensor.name] = generator.integers(0, 1000 if tensor.name == "input_ids" else 2, tensor.shape)
    worst = math.inf
    for expected, found in zip(*(session.run(None, inputs) for session in sessions), strict=True):
        noise = float(numpy.square(found - expected).sum())
        if noise != 0:
            signal = float(numpy.square(expected).sum())
            worst = min(worst, 10 * math.log10(signal / noise) if math.isfinite(noise) else -math.inf)
    return worst
