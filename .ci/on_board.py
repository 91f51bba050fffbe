"""Profiles MiniLM from an x86-64 wmk on an empty ARM64 board. `.ci/arm64` starts it under `.ci/board --arm64`."""

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from cross import require

MODEL = "Xenova/all-MiniLM-L6-v2"
# A short sequence and few runs, since qemu is slow.
PERF = ["perf", "--profile", "-m", MODEL, "--dim", "sequence_length=16", "--iterations", "3", "--warmup", "1"]
ELF_MACHINE = slice(18, 20)
ELF_ARM64 = b"\xb7\x00"


def run(wmk: str, folder: Path, *arguments: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([wmk, *arguments, "--on", "board"], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != status:
        sys.exit(f"FAILED: wmk {' '.join(arguments)} exited with {done.returncode}\n{done.stdout}\n{done.stderr}")
    return done


def profile(wmk: str, folder: Path) -> tuple[dict[str, Any], list[str]]:
    """Also returns the lines that say what was copied."""
    done = run(wmk, folder, *PERF, "--ep", "cpu", "--format", "json")
    [only] = json.loads(done.stdout)["profiles"]
    return only, [line for line in done.stderr.splitlines() if line.startswith("Copying")]


def main() -> None:
    wmk = sys.argv[1]
    board = Path(os.environ["WMK_BOARD"])
    data = board / ".local/share/wmk"
    require(platform.machine() == "x86_64" and not data.exists(), "this is x86-64, and the board is empty", data)
    with tempfile.TemporaryDirectory(prefix="wmk-board-") as name:
        folder = Path(name)
        first, copied = profile(wmk, folder)
        print(*copied, sep="\n")
        [executable] = data.glob("cache/entries/*/wmk")
        require(executable.read_bytes()[ELF_MACHINE] == ELF_ARM64, "the board got the ARM64 build", executable)
        machine = first["machine"]
        require((machine["host"], machine["arch"]) == ("board", "aarch64"), "the report names the board", machine)
        nodes = {node for operator in first["operators"] for node in operator["source_nodes"]}
        require(any("/encoder/layer.5/" in node for node in nodes), "operators have the model's own names", nodes)
        raw_dir = folder / first["live"]["raw_dir"]
        require(any(raw_dir.glob("*.json")), "the runtime's own profile came home", raw_dir)

        _, copied = profile(wmk, folder)
        require(not copied, "a second run copies nothing", copied)

        message = run(wmk, folder, *PERF, "--ep", "qnn:npu", status=3).stderr
        require("/dev/fastrpc-cdsp" in message, "qnn:npu fails there, and names what the board lacks", message)
        leftovers = [*board.glob("tmp/*"), *data.glob("cache/*wmk-*")]
        require(not leftovers, "nothing temporary is left there", leftovers)


if __name__ == "__main__":
    main()
