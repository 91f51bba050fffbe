"""Holds `wmk fix --min-sqnr` against NNCF: time, memory, the work above 8 bits, and the SQNR on unseen samples.

The model has fixed shapes, and the samples are .npz files of those shapes. A fifth of them is kept from both tools, and
plain ONNX Runtime scores both results on it. wmk gets the rest, and shares it out by itself. NNCF gets as many to
calibrate and to validate on as wmk calibrated on and held out. See `nncf_goal.py` for what to install.
"""

import argparse
import json
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from timing import Command, tree_peak_kibibytes

import onnx


def run(command: Command) -> str:
    """Each tool takes minutes, so one run gives every figure."""
    started, before = time.perf_counter(), os.times()
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, tree_peak_kibibytes(process.pid))
            time.sleep(0.05)
    after = os.times()
    busy = after.children_user + after.children_system - before.children_user - before.children_system
    seconds = time.perf_counter() - started
    return f"exit {process.returncode}, {seconds:.1f} s, {busy:.1f} s of CPU time, {peak * 1024 / 1e6:.0f} MB"


def share_above_8_bits(path: Path) -> float:
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    shapes = {it.name: [side.dim_value for side in it.type.tensor_type.shape.dim] for it in values}
    shapes |= {it.name: [*it.dims] for it in graph.initializer}
    types = {it.name: it.data_type for it in graph.initializer}
    narrow_types = (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
    narrow = {
        it.output[0] for it in graph.node if it.op_type == "DequantizeLinear" and types[it.input[2]] in narrow_types
    }
    total = above = 0
    for node in (node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")):
        depth = math.prod(shapes[node.input[1]][1:]) if node.op_type == "Conv" else shapes[node.input[0]][-1]
        macs = math.prod(shapes[node.output[0]]) * depth
        total += macs
        above += 0 if narrow.issuperset(node.input[:2]) else macs
    return above / total


def sqnr_db(model: Path, result: Path, files: list[Path]) -> float:
    sessions = [onnxruntime.InferenceSession(path) for path in (model, result)]
    exact, found = (np.array([it.run(None, dict(np.load(file)))[0] for file in files], float) for it in sessions)
    return 10 * math.log10(np.square(exact).sum() / np.square(found - exact).sum())


def folder_of(files: list[Path], folder: Path) -> Path:
    folder.mkdir()
    for file in files:
        shutil.copy(file, folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wmk")
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--samples", type=Path, required=True)
    parser.add_argument("--min-sqnr", required=True)
    given = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    files = sorted(given.samples.glob("*.npz"))
    random.Random(0).shuffle(files)
    unseen, files = files[: len(files) // 5], files[len(files) // 5 :]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        # The saved file's name is in wmk's keys, so a new one finds nothing of an earlier run in the cache.
        results = {tool: work / f"{tool}-{work.name}.onnx" for tool in ("wmk", "nncf")}

        def report(tool: str, cost: str) -> None:
            result = results[tool]
            figures = (
                f"{share_above_8_bits(result):.2%} of MACs above 8 bits, {sqnr_db(given.model, result, unseen):.1f} dB"
            )
            print(f"{tool}: {cost}, {figures}", flush=True)

        model = given.model
        fix: Command = [
            given.wmk,
            "fix",
            "-m",
            model,
            "--ep",
            "cpu",
            "--precision",
            "int8",
            "--min-sqnr",
            given.min_sqnr,
        ]
        paths: Command = [
            "--input-data",
            folder_of(files, work / "all"),
            "--save",
            results["wmk"],
            "-o",
            work / "fix.json",
        ]
        report("wmk", run([*fix, *paths]))
        [quantized] = json.loads((work / "fix.json").read_text())["fix"]["quantized"]
        calibration = folder_of(files[: quantized["calibration_samples"]], work / "calibration")
        validation = folder_of(files[-len(quantized["held_out_samples"]) :], work / "validation")
        peer: Command = [
            sys.executable,
            Path(__file__).with_name("nncf_goal.py"),
            model,
            results["nncf"],
            given.min_sqnr,
        ]
        report("nncf", run([*peer, calibration, validation]))


if __name__ == "__main__":
    main()
