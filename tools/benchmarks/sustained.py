"""Measure `--duration`: how often `throttled` is right, what sampling costs, and whether memory stays constant.

usage: sustained.py WMK [throttling] [sampling] [memory]

The runs are real, on `cpu`. The sensors are stand-ins: files under WMK_DEVICE_TREE. Linux only. Exits with 1 unless
every target is met.
"""

import contextlib
import json
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from dense import chain, model_of
from timing import megabytes

TRIALS, SECONDS, ONSET = 20, 6, 2.5
PAIRS = 40
# A laptop's sensors, as a folder's pattern, their number, and the files in each folder.
LAPTOP = [
    ("class/powercap/intel-rapl:{}", 4, ["energy_uj"]),
    ("class/thermal/thermal_zone{}", 10, ["temp"]),
    ("devices/system/cpu/cpufreq/policy{}", 16, ["scaling_cur_freq"]),
    ("devices/system/cpu/cpu{}/thermal_throttle", 16, ["core_throttle_count", "package_throttle_count"]),
    ("bus/pci/drivers/intel_vpu/{}", 1, ["npu_busy_time_us", "npu_current_frequency_mhz", "npu_memory_utilization"]),
]


def perf(wmk: str, model: Path, seconds: float) -> list[str]:
    options = ["--ep=cpu", "--ep-options=threads=1", "--iterations=1", "--warmup=3", f"--duration={seconds}"]
    return [wmk, "perf", "-m", str(model), *options, "--output", str(model.with_suffix(".json"))]


def sustained_of(model: Path) -> Any:
    return json.loads(model.with_suffix(".json").read_text())["profiles"][0]["sustained"]


def with_tree(tree: Path) -> dict[str, str]:
    return {**os.environ, "WMK_DEVICE_TREE": str(tree)}


def pause_workers(process: int) -> None:
    """Stops them for a millisecond, as a chip that skips cycles would."""
    with contextlib.suppress(OSError):
        lists = Path(f"/proc/{process}/task").glob("*/children")
        for worker in [int(child) for children in lists for child in children.read_text().split()]:
            os.kill(worker, signal.SIGSTOP)
            time.sleep(0.001)
            os.kill(worker, signal.SIGCONT)


def pace(wmk: str, model: Path, is_slowed: bool) -> str:
    """Of a pass through which the chip heats from 45 to 90 °C."""
    zone = model.parent / "hot/class/thermal/thermal_zone0/temp"
    zone.parent.mkdir(parents=True, exist_ok=True)
    zone.write_text("45000")
    command, tree = [*perf(wmk, model, SECONDS), "-v"], with_tree(model.parent / "hot")
    with (
        subprocess.Popen(command, env=tree, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process,
        zone.open("r+b", buffering=0) as heat,
    ):
        next(line for line in process.stderr or [] if "running for --duration" in line)
        started = time.monotonic()
        while process.poll() is None:
            elapsed = time.monotonic() - started
            os.pwrite(heat.fileno(), b"%d" % (90_000 - 45_000 * math.exp(-elapsed / 2)), 0)
            if is_slowed and elapsed > ONSET:
                pause_workers(process.pid)
            time.sleep(0.001 if is_slowed else 0.05)
    return str(sustained_of(model)["pace"])


def throttling(wmk: str, model: Path) -> bool:
    # On a busy machine, the pauses would otherwise come too late to slow anything.
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    planted, steady = zip(*[(pace(wmk, model, True), pace(wmk, model, False)) for _ in range(TRIALS)], strict=True)
    for name, paces in [("planted slowdown", planted), ("steady run", steady)]:
        print(f"{name}: " + ", ".join(f"{it} {paces.count(it)} of {TRIALS}" for it in sorted(set(paces))))
    return planted.count("throttled") >= TRIALS - 1 and steady.count("throttled") <= 1


def sampling(wmk: str, model: Path) -> bool:
    for pattern, count, names in LAPTOP:
        for folder in (model.parent / "laptop" / pattern.format(index) for index in range(count)):
            folder.mkdir(parents=True)
            for name in names:
                (folder / name).write_text("1000\n")

    def run(tree: str) -> Any:
        subprocess.run(perf(wmk, model, 1), env=with_tree(model.parent / tree), check=True, capture_output=True)
        return sustained_of(model)

    def latency(sustained: Any) -> float:
        return float(statistics.median(window["latency_ns"]["p50"] for window in sustained["windows"]))

    pairs = [{tree: run(tree) for tree in sorted(["laptop", "none"], reverse=pair % 2 == 0)} for pair in range(PAIRS)]
    changes = sorted(latency(pair["laptop"]) / latency(pair["none"]) - 1 for pair in pairs)
    # The order statistics that hold the median 95 times in 100.
    cut = math.floor(PAIRS / 2 - 0.98 * math.sqrt(PAIRS))
    change, share = statistics.median(changes), statistics.median(it["laptop"]["sampling_share"] for it in pairs)
    print(f"latency with sensors: {change:+.2%} ({changes[cut]:+.2%} to {changes[-1 - cut]:+.2%})")
    print(f"time spent reading them: {share:.2%} of one core")
    return change < 0.01 and bool(share < 0.01)


def memory(wmk: str, model: Path) -> bool:
    tiny = model.with_name("tiny.onnx")
    tiny.write_bytes(model_of(chain(1, 1, 8)[0]))
    peaks = []
    for seconds in (5, 60):
        peaks.append(megabytes(perf(wmk, tiny, seconds)))
        print(f"{seconds} s, {sustained_of(tiny)['runs']} runs: {peaks[-1]:.1f} MB")
    return peaks[1] < peaks[0] + 2


def main() -> int:
    parts = {part.__name__: part for part in (throttling, sampling, memory)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= parts.keys():
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "dense.onnx")
        model.write_bytes(model_of(chain(8, 256, 256)[0]))
        results = [parts[name](sys.argv[1], model) for name in sys.argv[2:] or parts]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
