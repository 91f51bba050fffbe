"""Checks ONNX's own operator test models for one target, and counts the fits, the causes and the steps.

It takes the first test of each operator, and of each expanded function, that has numeric inputs and runs in ONNX
Runtime. A step that asks for constants is also taken, and the model checked again. It needs
`pip install onnx onnxruntime`, and exits with 1 if wmk has no answer for a model.
"""

import argparse
import json
import os
import re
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
GENERAL_ADVICE = "Express the "
CONSTANTS_STEP = re.compile(r"Make the \w+'s inputs? (.*?) (?:a constant|constants)\.(?: If [^.]*\.)?")
# ONNX's name for an operand, and the tensor's if that is another.
OPERAND = re.compile(r"`(\w+)`(?: \(([^)]*)\))?")


def is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"


def runs(model: bytes, inputs: list[Any]) -> bool:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model, options)
        session.run(None, {it.name: np.asarray(value) for it, value in zip(session.get_inputs(), inputs, strict=True)})
    except Exception:
        return False
    return True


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
        if kind in seen or not all(map(is_numeric, inputs)) or not runs(model, inputs):
            continue
        seen.add(kind)
        (folder / f"{case.name}.onnx").write_bytes(model)
        named: Json = {it.name: value for it, value in zip(case.model.graph.input, inputs, strict=True)}
        np.savez(folder / f"{case.name}.npz", **named)


def check(wmk: list[str], target: str, model: Path) -> Json | None:
    """The target's profile, or None if wmk gave no answer."""
    command = [*wmk, "check", "-m", model.name, "--target", target, "--format", "json", "--no-cache"]
    done = subprocess.run(command, cwd=model.parent, capture_output=True, text=True, check=False)
    profiles: list[Json] = json.loads(done.stdout or "{}").get("profiles", [])
    return profiles[0] if profiles else None


def with_constants(model: Path, steps: list[str], folder: Path) -> Path | None:
    """The model after the steps that ask for constants, which take the test's own values. None for other steps."""
    import onnx

    asked = [CONSTANTS_STEP.fullmatch(step) for step in steps]
    if not asked or not all(asked):
        return None
    names = {tensor or role for step in asked if step for role, tensor in OPERAND.findall(step[1])}
    changed = onnx.load(model)
    if not names <= {it.name for it in changed.graph.input}:
        return None
    values = np.load(model.with_suffix(".npz"))
    for value in [it for it in changed.graph.input if it.name in names]:
        changed.graph.input.remove(value)
        changed.graph.initializer.append(onnx.numpy_helper.from_array(values[value.name], value.name))
    onnx.save(changed, folder / model.name)
    return folder / model.name


def fit_of(profile: Json | None) -> str:
    if not profile:
        return NO_ANSWER
    is_folded = any(finding["code"] == "nothing_to_run" for finding in profile.get("findings", []))
    return "nothing to run" if is_folded else str(profile["compiled"]["fit"])


def steps_of(profile: Json) -> list[str]:
    return sorted({it["step"] for it in profile["placement"].get("fallbacks", []) if it.get("step")})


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
    stepped = arguments.folder / "stepped"
    stepped.mkdir(parents=True, exist_ok=True)
    if not any(arguments.folder.glob("*.onnx")):
        build(arguments.folder, arguments.every_test)

    fits: Counter[str] = Counter()
    causes: Counter[str] = Counter()
    advice: Counter[str] = Counter()
    after_steps: Counter[str] = Counter()
    for model in sorted(arguments.folder.glob("*.onnx")):
        profile = check(arguments.wmk, arguments.target, model)
        fit = fit_of(profile)
        fits[fit] += 1
        if fit == "whole":
            continue
        found = profile["placement"].get("causes", []) if profile else []
        steps = steps_of(profile) if profile else []
        codes = sorted({cause["code"] for cause in found})
        causes.update(codes)
        is_general = any(cause["advice"].startswith(GENERAL_ADVICE) for cause in found)
        advice["a step from the plugin" if steps else "only to express it otherwise" if is_general else "other"] += 1
        print(f"{model.stem}: {fit}, {', '.join(codes)}. {' '.join(steps)}", flush=True)
        if changed := with_constants(model, steps, stepped):
            outcome = fit_of(check(arguments.wmk, arguments.target, changed))
            after_steps[outcome] += 1
            print(f"    with those constants: {outcome}", flush=True)
    show("Fits", fits)
    show("Causes, by model", causes)
    show("Advice for the models that are not whole", advice)
    show("Fits after making the constants that a step asks for", after_steps)
    return int(fits[NO_ANSWER] > 0)


if __name__ == "__main__":
    sys.exit(main())
