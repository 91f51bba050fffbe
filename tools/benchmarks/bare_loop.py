"""Prints the median nanoseconds of a plain loop on ONNX Runtime: bare_loop.py MODEL INPUTS.npz WARMUP RUNS."""

import statistics
import sys
import time

import numpy as np
import onnxruntime


def main(model: str, data: str, warmup: str, runs: str) -> None:
    inputs = dict(np.load(data))
    options = onnxruntime.SessionOptions()
    for name, size in zip(["batch_size", "sequence_length"], inputs["input_ids"].shape, strict=True):
        options.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(model, options)
    times = []
    for _ in range(int(warmup) + int(runs)):
        started = time.perf_counter_ns()
        session.run(None, inputs)
        times.append(time.perf_counter_ns() - started)
    print(statistics.median(times[int(warmup) :]))


if __name__ == "__main__":
    main(*sys.argv[1:])
