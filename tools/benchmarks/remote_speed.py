"""What `--on` costs: the same `perf`, run here and through ssh on this very machine, in alternating order.

    .ci/board python3 tools/benchmarks/remote_speed.py target/release/wmk

It exits with 1 if the remote run takes a second longer, or its latency differs by more than 2%. Where the interval of a
figure holds its limit, the machine was too unsteady to tell, and it says so.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from math import comb
from pathlib import Path

MOST_EXTRA_SECONDS = 1.0
MOST_LATENCY_PERCENT = 2.0


@dataclass(frozen=True)
class Run:
    seconds: float
    latency_ns: float


def run(command: list[str], folder: str) -> Run:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - started
    if done.returncode != 0:
        sys.exit(done.stderr)
    [profile] = json.loads(done.stdout)["profiles"]
    return Run(seconds, profile["latency_ns"]["p50"])


def interval_of_median(values: list[float]) -> tuple[float, float]:
    """At least 95%, by the sign test, which assumes nothing about the noise."""
    count = len(values)
    tails = (sum(comb(count, below) for below in range(rank + 1)) / 2**count for rank in range(count))
    outside = sum(tail <= 0.025 for tail in tails) - 1
    ordered = sorted(values)
    return ordered[outside], ordered[-1 - outside]


def judge(what: str, values: list[float], least: float, most: float, unit: str) -> bool:
    """Prints the figure, and returns whether it is surely out of bounds."""
    low, high = interval_of_median(values)
    is_missed = low > most or high < least
    verdict = "missed" if is_missed else "met" if least <= low and high <= most else "too unsteady to tell"
    print(f"{what}: {statistics.median(values):+.2f}{unit} (95%: {low:+.2f} to {high:+.2f}), {verdict}")
    return is_missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wmk", type=Path)
    parser.add_argument("--host", default="board", help="this machine, as ssh reaches it")
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="a hub id, or an absolute path")
    parser.add_argument("--pairs", type=int, default=30)
    parser.add_argument("--ep-options", action="append", default=[])
    arguments = parser.parse_args()
    if arguments.pairs < 6:
        parser.error("an interval needs at least 6 pairs")
    here = [str(arguments.wmk.resolve()), "perf", "-m", arguments.model, "--ep", "cpu", "--format", "json"]
    here += ["--iterations", "40", "--warmup", "5", *(f"--ep-options={option}" for option in arguments.ep_options)]
    there = [*here, "--on", arguments.host]

    local: list[Run] = []
    remote: list[Run] = []
    with tempfile.TemporaryDirectory() as folder:
        # These fetch and copy everything.
        run(here, folder)
        run(there, folder)
        for pair in range(arguments.pairs):
            turns = [(local, here), (remote, there)]
            for runs, command in turns if pair % 2 else reversed(turns):
                runs.append(run(command, folder))

    seconds = statistics.median(it.seconds for it in local)
    latency_ms = statistics.median(it.latency_ns for it in local) / 1e6
    print(f"Here: {seconds:.2f} s for the command, and a latency of {latency_ms:.1f} ms")
    pairs = list(zip(local, remote, strict=True))
    extra = [far.seconds - near.seconds for near, far in pairs]
    change = [100 * (far.latency_ns / near.latency_ns - 1) for near, far in pairs]
    is_slow = judge("The command through ssh", extra, float("-inf"), MOST_EXTRA_SECONDS, " s")
    is_biased = judge("Its latency", change, -MOST_LATENCY_PERCENT, MOST_LATENCY_PERCENT, "%")
    return int(is_slow or is_biased)


if __name__ == "__main__":
    sys.exit(main())
