"""Times whole commands in turn, and finds their peak memory. Linux only."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]
SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
# The stages of `--self-profile` in which a vendor's runtime, compiler or quantiser works.
VENDOR_STAGES = {
    "load and compile",
    "warm-up",
    "measured runs",
    "finish",
    "check",
    "inner shapes",
    "accuracy sessions",
    "derive variant",
}


@dataclass
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:.0f} MB"


def output(command: Command) -> str:
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{command[0]} exited with {result.returncode}:\n{result.stderr}")
    return result.stdout


def seconds(command: Command) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - started


def tree_peak_kibibytes(process: int) -> int:
    """The peaks of a process and of its living descendants, added up."""
    total = 0
    with contextlib.suppress(OSError, IndexError):
        total += int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0])
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(tree_peak_kibibytes(int(child)) for child in children.read_text().split())
    return total


def megabytes(command: Command) -> float:
    """Sampled in a run of its own, since sampling takes a core. wmk's workers count together with it."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, tree_peak_kibibytes(process.pid))
            time.sleep(0.001)
    return peak * 1024 / 1e6


def in_turn(commands: Sequence[Command], rounds: int) -> list[Cost]:
    """The median time of each command. The run that finds its memory also warms the file cache."""
    memory = [megabytes(command) for command in commands]
    times = [[seconds(command) for command in commands] for _ in range(rounds)]
    return [
        Cost(statistics.median(column), peak) for column, peak in zip(zip(*times, strict=True), memory, strict=True)
    ]


def floor_seconds(path: Path, rounds: int = 15) -> float:
    """The median time to read a file on all cores, and do nothing with it."""
    cores, size, block = len(os.sched_getaffinity(0)), path.stat().st_size, 128 << 10

    def read_part(part: int) -> None:
        buffer = bytearray(block)
        with path.open("rb", buffering=0) as file:
            file.seek(size * part // cores)
            for _ in range(0, size // cores, block):
                file.readinto(buffer)

    def once() -> float:
        started = time.perf_counter()
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(read_part, range(cores)))
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(rounds))


def stages(self_profile: str) -> list[tuple[int, str, float]]:
    """The indent, the name and the seconds of each line."""
    lines = re.findall(r"^( +)(\S.*?) +([\d.]+) (ns|µs|ms|s)\b", self_profile.split("wmk's own time")[-1], re.MULTILINE)
    return [(len(indent), name, float(value) * SECONDS[unit]) for indent, name, value, unit in lines]
