"""Runs two builds of wmk in turn on the same inputs, and says where the newer is slower."""

import argparse
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import live
from inputs.store import Inputs
from timing import Command, megabytes, seconds

# Two builds of the same source differ by a few percent, with the layout of their code.
TOLERANCE = 1.05


@dataclass
class Comparison:
    builds: tuple[Path, Path]
    inputs: Inputs

    def command(self, work: str, arguments: Command, rounds: int) -> str:
        # The run that finds the memory also warms the file cache.
        memory = [f", {megabytes([wmk, *arguments]):.0f} MB" for wmk in self.builds]
        return self.row(work, lambda wmk: seconds([wmk, *arguments]), rounds, memory)

    def row(self, work: str, measure: Callable[[Path], float], rounds: int, memory: list[str]) -> str:
        times: tuple[list[float], list[float]] = ([], [])
        for index in range(rounds):
            # Each build goes first in half of the rounds.
            for side in (index % 2, 1 - index % 2):
                times[side].append(measure(self.builds[side]))
        ratios = sorted(new / old for old, new in zip(*times, strict=True))
        low, high = median_interval(ratios)
        verdict = "SLOWER" if low > TOLERANCE else "no loss" if high <= TOLERANCE else "too noisy to tell"
        figures = [f"{statistics.median(side):.3g} s{peak}" for side, peak in zip(times, memory, strict=True)]
        ratio = f"{statistics.median(ratios):.2f} ({low:.2f} to {high:.2f})"
        return f"| {' | '.join([work, *figures, ratio, verdict])} |"

    def onnxruntime(self) -> Iterator[str]:
        yield self.command("ONNX Runtime profile", ["analyze", self.inputs.ort_profile()], 41)

    def iree(self) -> Iterator[str]:
        yield self.command("IREE bundle", ["analyze", self.inputs.iree_bundle(), "--explain"], 61)

    def csv(self) -> Iterator[str]:
        yield self.command("kernel_details.csv", ["analyze", self.inputs.ascend_tasks()], 31)

    def rocm(self) -> Iterator[str]:
        yield self.command("ROCm kernel trace", ["analyze", self.inputs.rocm_trace()], 31)

    def cluster(self) -> Iterator[str]:
        yield self.command("4 Ascend ranks", ["analyze", self.inputs.ascend_ranks(4, 3000)], 101)

    def ranks(self) -> Iterator[str]:
        yield self.command("1,000 Ascend ranks", ["analyze", self.inputs.ascend_ranks(1000, 1000)], 9)

    def live(self) -> Iterator[str]:
        # A run reads the report that it replaces, so each build has a folder of its own.
        perf = {wmk: live.perf(wmk, self.inputs, f"live-{side}") for side, wmk in enumerate(self.builds)}
        yield self.row("MiniLM's latency", lambda wmk: live.latency_seconds(perf[wmk]), live.LATENCY_PAIRS, ["", ""])
        yield self.row("wmk's own time around perf --profile", lambda wmk: live.own_seconds(perf[wmk]), 31, ["", ""])
        yield self.row("wmk plugin list", lambda wmk: seconds([wmk, "plugin", "list"]), 201, ["", ""])

    def tenfold(self) -> Iterator[str]:
        for name, (_, large) in self.inputs.tenfold().items():
            yield self.command(f"Ten times the {name}", ["analyze", large], 15)


def median_interval(ordered: list[float]) -> tuple[float, float]:
    """The values that hold the true median between them with a confidence of 95% or more, by the sign test."""
    count, outside = len(ordered), 0
    while sum(math.comb(count, fewer) for fewer in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    return ordered[outside], ordered[-1 - outside]


def main() -> None:
    cases = ["onnxruntime", "iree", "csv", "rocm", "cluster", "ranks", "live", "tenfold"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wmk", type=Path, required=True, help="a release build, with its plugins beside it")
    parser.add_argument("--baseline", type=Path, required=True, help="the same, of an earlier commit")
    parser.add_argument("--folder", type=Path, required=True, help="for the inputs, as speed.py makes them")
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    comparison = Comparison((arguments.baseline.resolve(), arguments.wmk.resolve()), Inputs(arguments.folder.resolve()))
    print("| Work | Baseline | Now | Time against the baseline's | Verdict |\n|---|--:|--:|--:|---|")
    for case in arguments.only:
        for row in getattr(comparison, case)():
            print(row, flush=True)


if __name__ == "__main__":
    main()
