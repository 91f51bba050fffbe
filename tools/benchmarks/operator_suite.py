"""Counts how many of ONNX's own operator test models are whole on one target, before and after `wmk fix`.

It takes the first test of each operator, and of each expanded function, that has numeric inputs and runs in ONNX
Runtime. Many of them take a setting, such as `axes`, as an input. Those are fixed a second time, with each such input
given by --input. Plain ONNX Runtime then holds each saved file against the test's own model.

It needs `pip install onnx onnxruntime`, and exits with 1 if wmk has no answer for a model or saves a wrong one.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]

NO_ANSWER = "no answer"
WRONG = "wrong"
# A first input is data. A later one of this size at most may be a setting.
MOST_ELEMENTS = 16


def is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"


def outputs_of(model: bytes | Path, inputs: Json) -> list[Any] | None:
    """None if it doesn't run."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model, options)
        return list(session.run(None, {it.name: np.asarray(inputs[it.name]) for it in session.get_inputs()}))
    except Exception:
        return None


def build(folder: Path, is_every_test: bool) -> None:
    """Writes each test's model, with its inputs beside it."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    operators = {case.name: case.model.graph.node[0].op_type for case in cases if case.model}
    seen = set()
    for case in cases:
        assert case.model and case.data_sets
        inputs = list(case.data_sets[0][0])
        plain_name, expanded, _ = case.name.partition("_expanded")
        kind = case.name if is_every_test else operators.get(plain_name, plain_name) + expanded
        model = case.model.SerializeToString()
        named: Json = {it.name: value for it, value in zip(case.model.graph.input, inputs, strict=False)}
        if kind in seen or not all(map(is_numeric, inputs)) or outputs_of(model, named) is None:
            continue
        seen.add(kind)
        (folder / f"{case.name}.onnx").write_bytes(model)
        np.savez(folder / f"{case.name}.npz", **named)


def report_of(wmk: list[str], target: str, model: Path, verb: list[str]) -> Json:
    """Empty if wmk gave no answer."""
    data = ["--input-data", model.with_suffix(".npz").name] if np.load(model.with_suffix(".npz")).files else []
    command = [*wmk, *verb, "-m", model.name, *data, "--target", target, "--format", "json"]
    done = subprocess.run(command, cwd=model.parent, capture_output=True, text=True, check=False)
    return dict(json.loads(done.stdout or "{}"))


def fit_of(report: Json) -> str:
    if not report.get("profiles"):
        return NO_ANSWER
    profile = report["profiles"][0]
    is_folded = any(finding["code"] == "nothing_to_run" for finding in profile.get("findings", []))
    return "nothing to run" if is_folded else str(profile["compiled"]["fit"])


def settings_of(model: Path) -> list[str]:
    later = list(np.load(model.with_suffix(".npz")).items())[1:]
    small = [(name, array.ravel().tolist()) for name, array in later if 0 < array.size <= MOST_ELEMENTS]
    return [f"--input={name}={','.join(map(str, values))}" for name, values in small]


def fit_after_fix(wmk: list[str], target: str, model: Path, options: list[str]) -> str:
    saved = model.parent / "fixed" / model.name
    report = report_of(wmk, target, model, ["fix", "--save", str(saved), *options])
    if not report:
        return NO_ANSWER
    for step in report["fix"]["steps"]:
        print(f"    {step['code']}: {step['message']}")
    inputs = dict(np.load(model.with_suffix(".npz")))
    expected, found = outputs_of(model, inputs), outputs_of(saved, inputs)
    is_changed = any(step["kept"] for step in report["fix"]["steps"])
    if is_changed and not (expected and found and all(map(are_close, expected, found))):
        return WRONG
    return "whole, but out of range" if fit_of(report) == "whole" and not report["fix"]["reached"] else fit_of(report)


def are_close(expected: np.ndarray, found: np.ndarray) -> bool:
    scale = np.abs(np.nan_to_num(expected.astype(float), posinf=0, neginf=0)).max(initial=0)
    return expected.shape == found.shape and np.allclose(expected, found, rtol=0, atol=1e-4 * scale, equal_nan=True)


def show(title: str, counts: Counter[str]) -> None:
    print(f"\n{title}")
    for name, count in counts.most_common():
        print(f"{count:5}  {name}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wmk", type=shlex.split, help="the command that starts wmk, by its full path")
    parser.add_argument("--folder", type=Path, required=True, help="keeps the models between runs")
    parser.add_argument("--target", default="snapdragon-x-elite")
    parser.add_argument("--every-test", action="store_true", help="build every test of an operator, and not one")
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if not any(arguments.folder.glob("*.onnx")):
        build(arguments.folder, arguments.every_test)

    before: Counter[str] = Counter()
    after: Counter[str] = Counter()
    with_settings: Counter[str] = Counter()
    for model in sorted(arguments.folder.resolve().glob("*.onnx")):
        fit = fit_of(report_of(arguments.wmk, arguments.target, model, ["check"]))
        before[fit] += 1
        if fit != "whole":
            print(f"{model.stem}: {fit}")
            fit = fit_after_fix(arguments.wmk, arguments.target, model, [])
            print(f"    after fix: {fit}", flush=True)
        after[fit] += 1
        if fit not in ("whole", WRONG) and settings_of(model):
            fit = fit_after_fix(arguments.wmk, arguments.target, model, settings_of(model))
            print(f"    with its settings given: {fit}", flush=True)
        with_settings[fit] += 1
    show("As they are", before)
    show("After wmk fix", after)
    show("After wmk fix, with settings given by --input", with_settings)
    return int(any(counts[NO_ANSWER] + counts[WRONG] for counts in (before, after, with_settings)))


if __name__ == "__main__":
    sys.exit(main())
