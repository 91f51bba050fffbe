"""Measure how often `wmk diff --accuracy` names a planted fault first, and race it against ONNX Runtime's own tool.

Install accuracy-requirements.txt first. Each trial exits with 1 if it misses its goal.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import timing
from inputs.quantized import Quantized, prepare

import onnx

FACTORS = (100, 0.01)
# `wmk diff` also times the models. That can't be turned off, so it is made as short as it can be.
QUICK = ["--accuracy", "--rounds", "2", "--iterations", "1", "--warmup", "0", "--format", "json"]
WARNINGS = ("accuracy_loss", "accuracy_failed", "outputs_differ", "outputs_unpaired")


def diff(wmk: Path, models: Quantized, provider: str) -> list[str | Path]:
    return [wmk, "diff", models.original, models.int8, "--ep", provider, "--input-data", models.samples, *QUICK]


def printed(command: timing.Command) -> Any:
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def scales(model: onnx.ModelProto) -> dict[str, str]:
    """Each activation's scale, and the first tensor that it quantises, by its name in the float model."""
    found: dict[str, str] = {}
    for node in model.graph.node:
        if node.op_type == "QuantizeLinear":
            found.setdefault(node.input[1], node.input[0].removesuffix("_QuantizeLinear_Input"))
    return found


def plant(source: Path, scale: str, factor: float, path: Path) -> None:
    model = onnx.load(source)
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == scale)
    value = onnx.numpy_helper.to_array(tensor)
    tensor.CopyFrom(onnx.numpy_helper.from_array((value * factor).astype(value.dtype), scale))
    onnx.save(model, path)


def hits_in(made: Quantized, options: argparse.Namespace, scratch: Path) -> tuple[int, bool]:
    """How many planted faults were named first, and whether the sound model passed without a warning."""
    samples = scratch / made.samples.name
    samples.mkdir()
    for path in sorted(made.samples.iterdir())[: options.samples]:
        shutil.copy(path, samples)

    def compare(candidate: Path) -> Any:
        return printed(diff(options.wmk, Quantized(made.original, candidate, samples), options.ep))["comparisons"][0]

    sound = compare(made.int8)
    warnings = [it["code"] for it in sound["findings"] if it["code"] in WARNINGS and it["severity"] == "warning"]
    output, most = sound["accuracy"]["outputs"][0], sound["accuracy"]["culprits"][0]["added_noise"]
    print(f"{made.original.stem}: sound, {output['sqnr_db']:.1f} dB, most added {most:.3f}, warnings {warnings}")
    places = random.Random(options.seed).sample(sorted(scales(onnx.load(made.int8)).items()), options.places)
    hits = 0
    for index, (scale, tensor) in enumerate(places):
        factor = FACTORS[index % len(FACTORS)]
        plant(made.int8, scale, factor, scratch / "planted.onnx")
        first, second, *_ = compare(scratch / "planted.onnx")["accuracy"]["culprits"]
        hits += first["tensor"] == tensor
        verdict = "found " if first["tensor"] == tensor else f"MISSED for {first['tensor']}"
        figures = f"added {first['added_noise']:.3f}, next {second['added_noise']:.3f}, {first['cause']}"
        print(f"  {verdict} x{factor:<4} {tensor}: {figures}", flush=True)
    return hits, not warnings


def planted(options: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        results = [hits_in(prepare(name, options.folder), options, Path(scratch)) for name in options.models]
    hits, count = sum(hits for hits, _ in results), options.places * len(results)
    print(f"named first on {options.ep}: {hits} of {count}")
    return all(is_quiet for _, is_quiet in results) and bool(hits * 20 >= count * 18)


def speed(options: argparse.Namespace) -> bool:
    made = prepare("resnet50", options.folder)
    ours = diff(options.wmk, made, "cpu")
    script = Path(__file__).with_name("qdq_loss_debug.py")
    theirs: list[str | Path] = [sys.executable, script, made.original, made.int8, made.samples]
    sqnr = {tensor["name"]: tensor["sqnr_db"] for tensor in printed(ours)["comparisons"][0]["accuracy"]["tensors"]}
    gaps = [abs(sqnr[name] - expected) for name, expected in printed(theirs).items()]
    wmk, peer = timing.in_turn([ours, theirs], options.rounds)
    print(f"wmk             {wmk}\nqdq_loss_debug  {peer}")
    print(f"{peer.seconds / wmk.seconds:.2f} times as fast; {len(gaps)} tensors agree to {max(gaps):.3f} dB")
    return peer.seconds >= 2 * wmk.seconds and wmk.megabytes <= peer.megabytes and bool(max(gaps) <= 0.5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["planted", "speed"])
    parser.add_argument("--wmk", type=Path, default=Path("target/release/wmk"))
    parser.add_argument("--folder", type=Path, default=Path("target/benchmarks/accuracy"), help="keeps the models")
    parser.add_argument("--ep", default="cpu", help="planted: the provider")
    parser.add_argument("--models", nargs="+", default=["resnet18", "minilm"], help="planted: the models")
    parser.add_argument("--places", type=int, default=10, help="planted: faults in each model")
    parser.add_argument("--samples", type=int, default=4, help="planted: samples in each comparison")
    parser.add_argument("--seed", type=int, default=0, help="planted: chooses the places")
    parser.add_argument("--rounds", type=int, default=3, help="speed: timed runs of each tool")
    options = parser.parse_args()
    return 0 if {"planted": planted, "speed": speed}[options.trial](options) else 1


if __name__ == "__main__":
    sys.exit(main())
