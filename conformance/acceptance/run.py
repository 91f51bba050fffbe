#!/usr/bin/env python3
"""Profiles five well-known models and a quantised one on each provider, checks the reports, and prints the table."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import checks

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
UNAVAILABLE = 3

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
COLUMNS = [
    "Model",
    "Provider",
    "Operators",
    "Explained",
    "Placed",
    "Operators' MACs",
    "Folded MACs",
    "Median",
    "Result",
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["npu"], help="run qnn and openvino on this machine's NPU")
    parser.add_argument("--models", nargs="+", choices=MACS, default=list(MACS))
    parser.add_argument("--providers", nargs="+", choices=PROVIDERS, default=list(PROVIDERS))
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
    is_emulated = profile["device"]["emulated"]
    return [
        str(len(profile["operators"])),
        f"{checks.explained(profile):.1%}",
        f"{checks.placed(profile):.1%}",
        f"{checks.operator_macs(profile):,}",
        f"{profile['source_coverage']['folded_macs'] or 0:,}",
        "emulated" if is_emulated else f"{profile['latency_ns']['p50'] / 1e6:.1f} ms",
    ]


def accept(wmk: Path, model: Path, provider: str, expected: checks.Expected, output: Path) -> list[str]:
    """The figures and the result of one run."""
    command: list[str | Path] = [wmk, "perf", "--profile", "-m", model, "--ep", f"{provider}:{expected.device}"]
    if expected.device == "emulator":
        # One inference takes up to half a minute there, and its time means nothing.
        command += ["--iterations", "1", "--warmup", "0"]
    status = subprocess.run([*command, "--output", output], stdout=subprocess.DEVNULL, check=False).returncode
    if status != 0:
        # A machine has one vendor's NPU at most.
        is_absent = status == UNAVAILABLE and expected.device == "npu"
        return [""] * 6 + ["no such NPU" if is_absent else f"FAIL: exit status {status}"]
    report = json.loads(output.read_text(encoding="utf-8"))
    found = checks.complaints(report, json.loads(subprocess.check_output([wmk, "schema"])), expected)
    return [*figures(report["profiles"][0]), "FAIL: " + "; ".join(found) if found else "pass"]


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(COLUMNS, *rows, strict=True)]
    for row in [COLUMNS, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")


def main() -> int:
    arguments = parse_arguments()
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    folder = arguments.folder.resolve()
    if not arguments.this_python:
        again = [str(environment(folder / "python")), __file__, *sys.argv[1:], "--this-python"]
        return subprocess.run(again, check=False).returncode
    wmk = arguments.wmk or build()
    rows = []
    for name in arguments.models:
        model = model_file(name, folder / "models")
        model_products = products(model)
        for provider in arguments.providers:
            device = arguments.device if arguments.device and provider != "cpu" else PROVIDERS[provider]
            print(f"== {name} on {provider}:{device}", file=sys.stderr, flush=True)
            expected = checks.Expected(device, MACS[name], model_products)
            output = folder / "reports" / f"{name}-{provider}" / "report.json"
            rows.append([name, f"{provider}:{device}", *accept(wmk, model, provider, expected, output)])
            print(f"   {rows[-1][-1]}", file=sys.stderr, flush=True)
    print_table(rows)
    if arguments.device and not any(row[1].endswith(":npu") and row[-1] != "no such NPU" for row in rows):
        print("No provider found an NPU; `wmk doctor` says why.", file=sys.stderr)
        return UNAVAILABLE
    return int(any(row[-1].startswith("FAIL") for row in rows))


if __name__ == "__main__":
    sys.exit(main())
