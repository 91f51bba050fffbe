"""Times every command on a small and a large model, as typed and through Python, less the vendors' own time."""

import argparse
import importlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import dense
from timing import VENDOR_STAGES, stages

CHECKOUT = Path(__file__).resolve().parents[2]
# Narrow layers, so that the model is large to wmk and little work to a runtime.
WIDTH = 8
FEW_RUNS: dict[str, object] = {"ep": "cpu", "warmup": 1, "iterations": 5}
CHIP: dict[str, object] = {"target": "snapdragon-x-elite"}


@dataclass
class Case:
    title: str
    command: str
    # Those of the function in Python, if it has one, and how the command line spells them.
    arguments: list[object] | None
    words: list[str]
    options: dict[str, object] = field(default_factory=dict)

    def typed(self, wmk: Path) -> str:
        flags = [f"--{key.replace('_', '-')}" + ("" if it is True else f"={it}") for key, it in self.options.items()]
        command = [str(wmk), *self.command.split(), *self.words, *flags, "--self-profile"]
        ran = subprocess.run(command, check=False, capture_output=True, text=True)
        if ran.returncode != 0:
            sys.exit(f"{self.title} exited with {ran.returncode}:\n{ran.stderr}")
        return ran.stderr

    def in_python(self) -> str:
        function = getattr(importlib.import_module("wmk_profiler"), self.command)
        return str(function(*self.arguments or [], **self.options, self_profile=True).log)


def cases(model: str) -> list[Case]:
    """Later ones read the report that the second one writes."""
    report, of_model = f"{model}.json", ["-m", model]
    profiled = {**FEW_RUNS, "profile": True}
    accuracy = {**FEW_RUNS, "precision": "int8", "accuracy": True}
    return [
        Case("perf", "perf", [model], of_model, FEW_RUNS),
        Case("perf --profile", "perf", [model], of_model, {**profiled, "output": report}),
        Case("perf --precision int8 --accuracy", "perf", [model], of_model, accuracy),
        Case("check", "check", [model], of_model, {**CHIP, "no_cache": True}),
        Case("check, cached", "check", [model], of_model, CHIP),
        Case("fix, cached", "fix", [model, "fixed.onnx"], [*of_model, "--save=fixed.onnx"], CHIP),
        Case("diff of models", "diff", [model, model], [model, model], {**FEW_RUNS, "rounds": 8}),
        Case("sweep", "sweep", [model, {"batch": [1, 2]}], [*of_model, "--vary=batch=1,2"], FEW_RUNS),
        Case("analyze of a report", "analyze", [report], [report]),
        Case("analyze --html", "analyze", [report], [report], {"html": "page.html"}),
        Case("diff of reports", "diff", [report, report], [report, report]),
    ]


WITHOUT_A_MODEL = [
    Case("doctor", "doctor", None, []),
    Case("plugin list", "plugin list", None, []),
    Case("cache list", "cache list", None, []),
    Case("schema", "schema", None, []),
    Case("conformance of a reader", "conformance", None, ["taichi"]),
]


def vendor_seconds(self_profile: str) -> float:
    """Stages that aren't under the first one ran beside it, and held nothing up."""
    (root_indent, _, _), *lines = stages(self_profile)
    total, vendor_indent = 0.0, sys.maxsize
    for indent, name, seconds in itertools.takewhile(lambda line: line[0] > root_indent, lines):
        if indent > vendor_indent:
            continue
        vendor_indent = sys.maxsize
        if name in VENDOR_STAGES:
            vendor_indent = indent
            total += seconds
    return total


def own_time(run: Callable[[], str], rounds: int) -> str:
    """The first run fills the caches, and doesn't count."""

    def once() -> float:
        started = time.perf_counter()
        log = run()
        return time.perf_counter() - started - vendor_seconds(log)

    return f"{statistics.median([once() for _ in range(1 + rounds)][1:]) * 1000:,.0f} ms"


def figures(case: Case, wmk: Path, rounds: int) -> list[str]:
    typed = own_time(lambda: case.typed(wmk), rounds)
    return [typed, "" if case.arguments is None else own_time(case.in_python, rounds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wmk", type=Path, help="a release build, with its plugins beside it")
    parser.add_argument("--layers", type=int, nargs=2, default=[10, 2000], help="of the small and the large model")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    wmk = arguments.wmk.resolve()
    os.environ.update(WMK_EXECUTABLE=str(wmk), ORT_DISABLE_TELEMETRY="1")
    sys.path.insert(0, str(CHECKOUT / "python"))
    print("| Command | Small | In Python | Large | In Python |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for layers in arguments.layers:
            Path(f"{layers}.onnx").write_bytes(dense.model_of(dense.chain(layers, "batch", WIDTH)[0]))
        for pair in zip(*(cases(f"{layers}.onnx") for layers in arguments.layers), strict=True):
            cells = [cell for case in pair for cell in figures(case, wmk, arguments.rounds)]
            print(f"| {pair[0].title} | {' | '.join(cells)} |", flush=True)
        for case in WITHOUT_A_MODEL:
            print(f"| {case.title} | {' | '.join(figures(case, wmk, arguments.rounds))} | | |", flush=True)


if __name__ == "__main__":
    main()
