"""Compare wmk's throughput under OpenVINO's throughput hint with benchmark_app's, on the CPU device.

usage: openvino_throughput.py WMK [ROUNDS]

benchmark_app must be on the PATH: `pip install --no-deps openvino==2026.4.1 numpy` gets it without its telemetry. The
model is all-MiniLM-L6-v2 at 128 tokens. The two tools take turns, so that a busy machine slows both. Exits with 1
unless the median ratio is within 10% of 1.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from inputs.hub import download

TOKENS, ITERATIONS, TOLERANCE = 128, 300, 0.1
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


def output(*command: str | Path, folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def with_wmk(wmk: Path, model: Path) -> float:
    options = f"--ep openvino:cpu --ep-options PERFORMANCE_HINT=THROUGHPUT --dim sequence_length={TOKENS}"
    flags = f"{options} --iterations {ITERATIONS} --format json".split()
    report = json.loads(output(wmk, "perf", "-m", model, *flags, folder=model.parent))
    return float(report["profiles"][0]["live"]["throughput_per_s"])


def with_benchmark_app(model: Path) -> float:
    shapes = ",".join(f"{name}[1,{TOKENS}]" for name in INPUTS)
    flags = f"-d CPU -hint throughput -niter {ITERATIONS} -shape {shapes}".split()
    [rate] = re.findall(r"Throughput: +([\d.]+) FPS", output("benchmark_app", "-m", model, *flags, folder=model.parent))
    return float(rate)


def main() -> int:
    wmk, rounds = Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 7
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.onnx"
        download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", model)
        for _ in range(rounds):
            ours, theirs = with_wmk(wmk, model), with_benchmark_app(model)
            ratios.append(ours / theirs)
            print(f"wmk {ours:.1f}/s, benchmark_app {theirs:.1f}/s", flush=True)
    ratio = statistics.median(ratios)
    print(f"median ratio {ratio:.2f} (from {min(ratios):.2f} to {max(ratios):.2f})")
    return int(abs(ratio - 1) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
