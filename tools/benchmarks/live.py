"""What wmk measures, and what it costs, around a live run of MiniLM on the CPU."""

import json
import subprocess
from pathlib import Path

from inputs.store import Inputs
from timing import VENDOR_STAGES, Command, output, stages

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
    lines = stages(tree)
    next_indents = [indent for indent, _, _ in lines[1:]] + [0]
    return sum(
        seconds
        for (indent, name, seconds), next_indent in zip(lines, next_indents, strict=True)
        if next_indent <= indent and name not in VENDOR_STAGES
    )
