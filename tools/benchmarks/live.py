"""What wmk measures, and what it costs, around a live run of MiniLM on the CPU."""

import json
import re
import subprocess
from pathlib import Path

from inputs.store import Inputs
from timing import Command, output

SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
WARMUP, RUNS = 10, 20
# Many short pairs, since a shared machine's speed drifts by more than a few percent within seconds.
LATENCY_PAIRS = 101


def perf(wmk: Path, inputs: Inputs) -> Command:
    model, data = inputs.minilm()
    return [wmk, "perf", "-m", model, "--ep=cpu", "--input-data", data, "-o", inputs.folder / "live/r.json"]


def latency_seconds(perf: Command) -> float:
    report = json.loads(output([*perf, f"--warmup={WARMUP}", f"--iterations={RUNS}", "--format=json"]))
    return float(report["profiles"][0]["latency_ns"]["p50"]) / 1e9


def own_seconds(perf: Command) -> float:
    """The whole of a profiled run, less the stages spent inside the vendor's runtime."""
    tree = subprocess.run([*perf, "--profile", "--self-profile"], check=True, capture_output=True, text=True).stderr
    stages = re.findall(r"^ +(wmk|load and compile|warm-up|measured runs|finish) +([\d.]+) (\S+)", tree, re.MULTILINE)
    return sum(float(value) * SECONDS[unit] * (1 if name == "wmk" else -1) for name, value, unit in stages)
