#!/usr/bin/env python3
"""Profiles five well-known models and a quantised one, compiles and fixes them for two NPUs, and checks the reports."""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Sequence
from pathlib import Path

import checks
import plain_runtime

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
UNAVAILABLE = 3

Command = Sequence[str | Path]

# Multiply-accumulates of one run, counted apart from wmk. The quantised model is made from the first.
MACS = {
    "resnet-50": 4_089_184_256,
    "resnet-50-qdq": 4_089_184_256,
    "vit-base": 17_563_828_224,
    "detr-resnet-50": 21_967_846_400,
    "bert-multilingual": 11_173_625_856,
    "minilm": 1_434_451_968,
}
HUB = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
MINILM = "sentence-transformers/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx"
# The device of each provider where there is no NPU.
PROVIDERS = {"qnn": "emulator", "openvino": "cpu", "cpu": "cpu"}
# Whether each target's compiler simulates a schedule.
TARGETS = {"snapdragon-x-elite": False, "lunar-lake": True}
OPERATOR_COLUMNS = ["Operators", "Explained", "Placed", "Operators' MACs", "Folded MACs"]
PERF_COLUMNS = ["Model", "Provider", *OPERATOR_COLUMNS, "Median", "Result"]
CHECK_COLUMNS = ["Model", "Target", "Fit", "Partitions", "Binary", *OPERATOR_COLUMNS, "Estimate", "Fix", "Result"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["npu"], help="run qnn and openvino on this machine's NPU")
    parser.add_argument("--models", nargs="+", choices=MACS, default=list(MACS))
    parser.add_argument("--providers", nargs="*", choices=PROVIDERS, default=list(PROVIDERS), help="for `wmk perf`")
    parser.add_argument("--targets", nargs="*", choices=TARGETS, default=list(TARGETS), help="for check and fix")
    parser.add_argument("--folder", type=Path, default=ROOT / "target/acceptance", help="for models and reports")
    parser.add_argument("--wmk", type=Path, help="the executable to test, in place of a release build of this checkout")
    parser.add_argument("--this-python", action="store_true", help="it has requirements.txt; make no environment")
    return parser.parse_args()


def environment(folder: Path) -> Path:
    """A Python with the requirements. conda-forge's torch is preferred, since PyPI's brings CUDA on Linux."""
    requirements, ready = HERE / "requirements.txt", folder / "installed.txt"
    micromamba = shutil.which("micromamba") if os.name == "posix" else None
    python = folder / ("bin/python" if os.name == "posix" else "Scripts/python.exe")
    if not ready.exists() or ready.read_text() != requirements.read_text():
        shutil.rmtree(folder, ignore_errors=True)
        if micromamba:
            torch = next(line for line in requirements.read_text().split() if line.startswith("torch=="))
            packages = ["python=3.11", "pip", "torchvision", torch.replace("torch", "pytorch-cpu")]
            subprocess.run(
                [micromamba, "create", "-qy", "-p", folder, "-c", "conda-forge", *packages],
                check=True,
                stdout=sys.stderr,
            )
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", requirements], check=True, stdout=sys.stderr)
        shutil.copy(requirements, ready)
    return python


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", ROOT / "target"], cwd=ROOT, check=True)
    return ROOT / "target/release/wmk"


def model_file(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    if name == "minilm":
        folder.mkdir(parents=True, exist_ok=True)
        partial, _ = urllib.request.urlretrieve(f"{HUB}/{MINILM}", path.with_suffix(".partial"))
        return Path(partial).replace(path)
    if name == "resnet-50-qdq":
        model_file("resnet-50", folder)
    subprocess.run([sys.executable, "-W", "ignore", HERE / "export.py", name, folder], check=True, stdout=sys.stderr)
    return path


def products(path: Path) -> list[str]:
    from onnx.onnx_pb import ModelProto

    nodes = ModelProto.FromString(path.read_bytes()).graph.node
    return [node.name for node in nodes if node.op_type in ("Conv", "Gemm", "MatMul")]


def figures(profile: checks.Json) -> list[str]:
    """The cells of OPERATOR_COLUMNS, and the latency."""
    if not profile["operators"]:
        return [""] * (len(OPERATOR_COLUMNS) + 1)
    device = profile["device"]
    return [
        str(len(profile["operators"])),
        f"{checks.explained(profile):.1%}",
        f"{checks.placed(profile):.1%}",
        f"{checks.operator_macs(profile):,}",
        f"{profile['source_coverage']['folded_macs'] or 0:,}",
        "emulated" if device["emulated"] else f"{profile['latency_ns']['p50'] / 1e6:.{1 + device['simulated']}f} ms",
    ]


def fit(profile: checks.Json) -> list[str]:
    compiled, placement = profile["compiled"], profile["placement"]
    return [
        ": ".join([compiled["fit"], *(cause["code"] for cause in placement["causes"][:1])]),
        str(placement["partitions"]),
        f"{compiled['binary_bytes'] / 1e6:.1f} MB" if compiled["binary_bytes"] else "",
    ]


def report_of(wmk: Command, arguments: Command, output: Path, absence: str | None) -> checks.Json | str:
    """A report that is valid against the schema, or else the row's result. `absence` is that of exit status 3."""
    status = subprocess.run([*wmk, *arguments, "--output", output], stdout=subprocess.DEVNULL, check=False).returncode
    if status != 0:
        return absence if absence and status == UNAVAILABLE else f"FAIL: exit status {status}"
    report: checks.Json = json.loads(output.read_text(encoding="utf-8"))
    errors = checks.schema_errors(report, json.loads(subprocess.check_output([*wmk, "schema"])))
    return result(errors) if errors else report


def result(complaints: list[str]) -> str:
    return "FAIL: " + "; ".join(complaints) if complaints else "pass"


def accept_perf(wmk: Command, model: Path, provider: str, expected: checks.Expected, output: Path) -> list[str]:
    """The figures and the result of one run."""
    arguments: list[str | Path] = ["perf", "--profile", "-m", model, "--ep", f"{provider}:{expected.device}"]
    if expected.device == "emulator":
        # One inference takes up to half a minute there, and its time means nothing.
        arguments += ["--iterations", "1", "--warmup", "0"]
    # A machine has one vendor's NPU at most.
    report = report_of(wmk, arguments, output, "no such NPU" if expected.device == "npu" else None)
    if isinstance(report, str):
        return [report]
    return [*figures(report["profiles"][0]), result(checks.of_perf(report, expected))]


def accept_check(wmk: Command, model: Path, target: str, expected: checks.Expected, output: Path) -> list[str]:
    """The fit and the figures of one compile, what `fix` then does, and the result of both."""
    report = report_of(wmk, ["check", "-m", model, "--target", target], output, "no compiler here")
    if isinstance(report, str):
        return [report]
    (profile,) = report["profiles"]
    complaints = checks.of_check(report, expected, target, TARGETS[target])
    remedies, more = accept_fix(wmk, model, target, output.with_name("fix.json"))
    return [*fit(profile), *figures(profile), remedies, result(complaints + more)]


def accept_fix(wmk: Command, model: Path, target: str, output: Path) -> tuple[str, list[str]]:
    """The remedies that were kept, with the saved file's SQNR in plain ONNX Runtime; and any complaints."""
    saved = output.with_name("fixed.onnx")
    report = report_of(wmk, ["fix", "-m", model, "--target", target, "--save", saved], output, None)
    if isinstance(report, str):
        return "", [f"fix: {report.removeprefix('FAIL: ')}"]
    sqnr_db = plain_runtime.worst_sqnr_db(model, saved)
    kept = ", ".join(step["code"] for step in report["fix"]["steps"] if step["kept"]) or "nothing needed"
    agreement = "identical" if sqnr_db == math.inf else f"{sqnr_db:.0f} dB"
    return f"{kept}: {agreement}", list(checks.of_fix(report, sqnr_db))


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    """A row without figures has only its result after its names."""
    rows = [[*row[:-1], *[""] * (len(columns) - len(row)), row[-1]] for row in rows]
    widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
    for row in [columns, ["-" * width for width in widths], *rows] if rows else []:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
    print()


def main() -> int:
    arguments = parse_arguments()
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    folder = arguments.folder.resolve()
    if not arguments.this_python:
        again = [str(environment(folder / "python")), __file__, *sys.argv[1:], "--this-python"]
        return subprocess.run(again, check=False).returncode
    wmk = [arguments.wmk or build()]
    rows, compiled = [], []
    for name in arguments.models:
        model = model_file(name, folder / "models")
        model_products = products(model)
        for provider in arguments.providers:
            device = arguments.device if arguments.device and provider != "cpu" else PROVIDERS[provider]
            print(f"== {name} on {provider}:{device}", file=sys.stderr, flush=True)
            expected = checks.Expected(device, MACS[name], model_products)
            output = folder / "reports" / f"{name}-{provider}" / "report.json"
            rows.append([name, f"{provider}:{device}", *accept_perf(wmk, model, provider, expected, output)])
            print(f"   {rows[-1][-1]}", file=sys.stderr, flush=True)
        for target in arguments.targets:
            print(f"== {name} for {target}", file=sys.stderr, flush=True)
            expected = checks.Expected("npu", MACS[name], model_products)
            output = folder / "reports" / f"{name}-{target}" / "report.json"
            compiled.append([name, target, *accept_check(wmk, model, target, expected, output)])
            print(f"   {compiled[-1][-1]}", file=sys.stderr, flush=True)
    print_table(PERF_COLUMNS, rows)
    print_table(CHECK_COLUMNS, compiled)
    if arguments.device and not any(row[1].endswith(":npu") and row[-1] != "no such NPU" for row in rows):
        print("No provider found an NPU; `wmk doctor` says why.", file=sys.stderr)
        return UNAVAILABLE
    return int(any(row[-1].startswith("FAIL") for row in [*rows, *compiled]))


if __name__ == "__main__":
    sys.exit(main())
