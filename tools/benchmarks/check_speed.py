"""Times `wmk check` against a bare compile by the vendor's runtime, and again from its cache.

For snapdragon-x-elite, the bare compile is a Python process that only opens a session. It needs
`pip install onnxruntime==1.31.1 onnxruntime-qnn==2.7.0`, and Python's own start is left out of its time. For Intel's
targets it is the compiler's call alone, as the same check reports it, since Wine has no Python.

Each round checks a copy of the model that wmk has never seen, so that no cache helps it. Exits with 1 if a median
misses its goal.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from inputs.hub import download
from timing import seconds

MOST_RATIO, MOST_CACHED_SECONDS = 1.3, 0.3
QUALCOMM_TARGET, SOC_MODEL = "snapdragon-x-elite", "60"
# ModelProto.doc_string: field 6, with a length.
DOC_STRING_TAG = 6 << 3 | 2


def compile_with_qnn(model: str, dims: str) -> None:
    """Prints the seconds from loading the provider to the context binary on disk."""
    import onnxruntime
    import onnxruntime_qnn

    started, name = time.perf_counter(), onnxruntime_qnn.get_ep_name()
    onnxruntime.register_execution_provider_library(name, onnxruntime_qnn.get_library_path())
    options = onnxruntime.SessionOptions()
    for dimension, size in json.loads(dims).items():
        options.add_free_dimension_override_by_name(dimension, size)
    context = Path(model).with_name("context.onnx")
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_file_path", str(context))
    provider = {
        "backend_path": onnxruntime_qnn.get_qnn_htp_path(),
        "soc_model": SOC_MODEL,
        "enable_htp_prepare_only": "1",
        "enable_htp_spill_fill_buffer": "1",
    }
    options.add_provider_for_devices([it for it in onnxruntime.get_ep_devices() if it.ep_name == name][:1], provider)
    onnxruntime.InferenceSession(model, options)
    elapsed = time.perf_counter() - started
    if not any(context.parent.glob("context*.bin")):
        sys.exit("QNN wrote no context binary, so it compiled nothing")
    print(f"\n{elapsed}")


def unseen_copy(model: Path, folder: Path) -> Path:
    """The same graph with another digest. Protobuf lets a field be appended."""
    copy, text = Path(shutil.copyfile(model, folder / "model.onnx")), uuid.uuid4().hex.encode()
    with copy.open("ab") as file:
        file.write(bytes([DOC_STRING_TAG, len(text)]) + text)
    # wmk remembers no digest of a file that was written in the last two seconds.
    time.sleep(2.1)
    return copy


def timed_check(wmk: list[str], target: str, model: Path, is_cached: bool) -> tuple[float, dict[str, Any]]:
    output = model.with_name("report.json")
    elapsed = seconds([*wmk, "check", "-m", model, "--target", target, "--output", output])
    report = json.loads(output.read_text(encoding="utf-8"))
    if report["profiles"][0]["compiled"]["fit"] != "whole":
        sys.exit("the chip doesn't take the whole model")
    if report["profiles"][0]["compiled"]["cached"] != is_cached:
        sys.exit(f"the check was {'not ' if is_cached else ''}answered from the cache")
    return elapsed, report


def one_round(wmk: list[str], target: str, source: Path) -> tuple[float, float, float]:
    """The seconds of a bare compile, a first check and a cached one."""
    with tempfile.TemporaryDirectory() as folder:
        model = unseen_copy(source, Path(folder))
        first, report = timed_check(wmk, target, model, is_cached=False)
        cached, _ = timed_check(wmk, target, model, is_cached=True)
        if target != QUALCOMM_TARGET:
            return report["profiles"][0]["compiled"]["compile_ns"] / 1e9, first, cached
        bare = [sys.executable, __file__, "--bare", str(model), json.dumps(report["model"]["dims"])]
        return float(subprocess.check_output(bare, cwd=folder).split()[-1]), first, cached


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wmk", type=shlex.split, help="the command that starts wmk, such as 'wine64 wmk.exe'")
    parser.add_argument("--target", choices=[QUALCOMM_TARGET, "lunar-lake"], default=QUALCOMM_TARGET)
    parser.add_argument("--model", type=Path, help="an ONNX file that holds its weights; all-MiniLM-L6-v2 by default")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # The first use fetches the runtimes, which is no part of a check's time.
    subprocess.run([*arguments.wmk, "check", "--list-targets"], check=True, stdout=subprocess.DEVNULL)
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        model = arguments.model or Path(folder) / "minilm.onnx"
        if not arguments.model:
            download("sentence-transformers/all-MiniLM-L6-v2", "onnx/model.onnx", model)
        for _ in range(arguments.rounds):
            bare, first, cached = one_round(arguments.wmk, arguments.target, model)
            print(f"bare compile {bare:.2f} s, check {first:.2f} s, cached {cached:.3f} s", flush=True)
            rounds.append((first / bare, cached))
    ratio, cached = map(statistics.median, zip(*rounds, strict=True))
    print(f"check takes {ratio:.2f} times a bare compile (goal: at most {MOST_RATIO})")
    print(f"a cached check takes {cached:.3f} s (goal: under {MOST_CACHED_SECONDS})")
    return int(ratio > MOST_RATIO or cached >= MOST_CACHED_SECONDS)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--bare"]:
        compile_with_qnn(*sys.argv[2:])
    else:
        sys.exit(main())
