"""What wmk measures, and what it costs, around a live run of MiniLM on the CPU."""

import json
import re
import subprocess
from pathlib import Path

from inputs.store import Inputs
from timing import Command, output

SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
RUNTIME_STAGES = ("load and compile", "warm-up", "measured runs", "finish")
WARMUP, RUNS = 10, 20
# Many short pairs, since a shared machine's speed drifts by more than a few percent within seconds.
LATENCY_PAIRS = 101


def perf(wmk: Path, inputs: Inputs, results: str = "live") -> Command:
    model, data = inputs.minilm()
    return [wmk, "perf", "-m", model, "--ep=cpu", "--input-data", data, "-o", inputs.folder / results / "r.json"]


def latency_seconds(perf: Command) -> float:
    report = json.loads(output([*perf, f"--warmup={WARMUP}", f"--iterations={RUNS}", "--format=json"]))
    return float(report["profiles"][0]["latency_ns"]["p50"]) / 1e9


def own_seconds(perf: Command) -> float:
    """The stages of a profiled run outside the vendor's runtime. A subtraction would be lost in the rounding."""
    tree = subprocess.run([*perf, "--profile", "--self-profile"], check=True, capture_output=True, text=True).stderr
    stages = re.findall(r"^( +)(\S.*?) +([\d.]+) (ns|µs|ms|s)\b", tree, re.MULTILINE)
    next_indents = [indent for indent, *_ in stages[1:]] + [""]
    return sum(
        float(value) * SECONDS[unit]
        for (indent, name, value, unit), next_indent in zip(stages, next_indents, strict=True)
        if len(next_indent) <= len(indent) and name not in RUNTIME_STAGES
    )
