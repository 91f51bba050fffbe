"""Runs the Linux ARM64 archives. `.ci/arm64` starts it under `.ci/qemu-arm64`, with its own cache folder."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from cross import HEAVY_NODE, LIVE, MANIFESTS, ROOT, fetch_wheels, require

QCS6490_SOC_ID = "498"


class Wmk:
    """wmk and every plugin, unpacked in a folder of their own."""

    def __init__(self, cache: Path, folder: Path) -> None:
        self.folder = folder
        self.model = str(cache / "model.onnx")
        wheels = fetch_wheels(cache / "wheels", "linux-aarch64")
        self.env = os.environ | {variable: str(wheel) for variable, wheel in wheels.items()}
        self.env["WMK_HOME"] = str(folder / "home")
        for archive in cache.glob("dist/*-linux-aarch64.tar.gz"):
            subprocess.run(["tar", "xzf", archive], cwd=folder, check=True)

    def run(self, *arguments: str, status: int = 0, **env: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.folder / "wmk/wmk"), *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=self.env | env, capture_output=True, text=True, timeout=1200, check=False
        )
        if done.returncode != status:
            sys.exit(f"FAILED: wmk {' '.join(arguments)} exited with {done.returncode}\n{done.stdout}\n{done.stderr}")
        return done

    def json(self, *arguments: str) -> dict[str, Any]:
        return dict(json.loads(self.run(*arguments, "--format", "json").stdout))


def check_profiling(wmk: Wmk) -> None:
    providers = ["--ep", "cpu", "--ep", "openvino:cpu"]
    cpu, openvino = wmk.json("perf", "--profile", "-m", wmk.model, "--iterations", "3", *providers)["profiles"]
    for profile in cpu, openvino:
        slowest = profile["operators"][0]
        require(HEAVY_NODE in slowest["source_nodes"], f"{profile['plugin']} ranks the heavy node first", slowest)

    [raw] = wmk.folder.glob("artifacts/raw/*/onnxruntime-*")
    [again] = wmk.json("analyze", str(raw))["profiles"]
    live, read = ([operator["name"] for operator in profile["operators"]] for profile in (cpu, again))
    require(live == read, "analyze gives the same operators from the raw folder", read)


def check_qnn_on_bad_boards(wmk: Wmk) -> None:
    """Qualcomm's real libraries, on a board that is mended one step at a time. qemu reads its files before our own."""
    board = wmk.folder / "board"
    shutil.copytree(Path(wmk.env["QEMU_LD_PREFIX"], "lib"), board / "lib", ignore=shutil.ignore_patterns("libatomic*"))

    def fails_for(cause: str) -> None:
        message = wmk.run("perf", "-m", wmk.model, "--ep", "qnn:npu", status=3, QEMU_LD_PREFIX=str(board)).stderr
        require(cause in message, f"qnn:npu fails, and says `{cause}`", message)

    def add(path: str, text: str) -> None:
        (board / path).parent.mkdir(parents=True)
        (board / path).write_text(text)

    fails_for("/dev/fastrpc-cdsp")
    add("dev/fastrpc-cdsp", "")
    fails_for("libatomic.so.1, which is missing")
    shutil.copy(Path(wmk.env["QEMU_LD_PREFIX"], "lib/libatomic.so.1"), board / "lib")
    fails_for("libcdsprpc.so, which is missing")
    compiler = Path(os.environ.get("CARGO_TARGET_DIR") or ROOT / "target", "cross/cc-linux-aarch64")
    subprocess.run([compiler, "-shared", "-o", board / "lib/libcdsprpc.so", ROOT / ".ci/cdsprpc.c"], check=True)
    fails_for("doesn't know this chip")
    add("sys/devices/system/soc/soc0/id", QCS6490_SOC_ID)
    fails_for("the Skel library")


def check_conformance(wmk: Wmk) -> None:
    for plugin in MANIFESTS:
        # QNN has no emulator on ARM64.
        is_live = plugin in LIVE and plugin != "qnn"
        report = wmk.json("conformance", plugin, "--timeout", "300", *(["--live"] if is_live else []))
        passed = {check["id"] for check in report["checks"] if check["status"] == "passed"}
        last = "live-operators" if is_live else "work-folder"
        require(last in passed, f"{plugin} passes {len(passed)} conformance checks", report)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="wmk-arm64-") as folder:
        wmk = Wmk(Path(sys.argv[1]), Path(folder))
        check_profiling(wmk)
        check_qnn_on_bad_boards(wmk)
        check_conformance(wmk)


if __name__ == "__main__":
    main()
