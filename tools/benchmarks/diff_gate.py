"""Count the false alarms and the catches of `wmk diff --fail-over 10` on two models.

usage: diff_gate.py WMK [COMPARISONS]

The model is ten dense layers. Its regressed twin has one more product, with 30% of their arithmetic. Exits with 1
unless at most 1 in 20 comparisons of the model with itself fail, and at least 18 in 20 with the twin fail and name
that product first.
"""

import json
import random
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

LAYERS, ROWS, WIDTH = 10, 128, 384
PLANTED = "/planted/MatMul"
FLOAT = 1
# Shorter rounds than the default, so that forty comparisons take minutes.
OPTIONS = ["--ep", "cpu", "--fail-over", "10", "--warmup", "3", "--iterations", "12", "--format", "json"]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """A protocol buffer, from the field numbers of onnx.proto."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def matrix(name: str, columns: int) -> bytes:
    shape = message(*((1, message((1, size))) for size in (ROWS, columns)))
    return message((1, name), (2, message((1, message((1, FLOAT), (2, shape))))))


def product(name: str, source: str, columns: int) -> list[tuple[int, bytes]]:
    """A MatMul and its weights, which keep the size of the values from layer to layer."""
    draw = random.Random(name)
    weights = struct.pack(f"<{WIDTH * columns}f", *(draw.gauss(0, WIDTH**-0.5) for _ in range(WIDTH * columns)))
    node = message((1, source), (1, f"{name}.weight"), (2, f"{name}_output_0"), (3, name), (4, "MatMul"))
    return [(1, node), (5, message((1, WIDTH), (1, columns), (2, FLOAT), (8, f"{name}.weight"), (9, weights)))]


def model(is_planted: bool) -> bytes:
    graph, value = [(11, matrix("x", WIDTH))], "x"
    for layer in range(LAYERS):
        graph += product(f"/layer.{layer}/MatMul", value, WIDTH)
        value = f"/layer.{layer}/MatMul_output_0"
    graph.append((12, matrix(value, WIDTH)))
    if is_planted:
        columns = WIDTH * LAYERS * 3 // 10
        graph += [*product(PLANTED, value, columns), (12, matrix(f"{PLANTED}_output_0", columns))]
    return message((1, 8), (7, message((2, "dense"), *graph)), (8, message((2, 17))))


def compare(wmk: str, before: Path, after: Path) -> tuple[bool, Any]:
    """Whether the gate failed, and the comparison."""
    done = subprocess.run([wmk, "diff", before, after, *OPTIONS], capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return done.returncode == 1, json.loads(done.stdout)["comparisons"][0]


def describe(results: list[tuple[bool, Any]]) -> str:
    changes = [comparison["change"]["percent"] for _, comparison in results]
    rounds = statistics.median(len(comparison["rounds_ns"]) for _, comparison in results)
    spread = f"{min(changes):+.1f}% to {max(changes):+.1f}%, median {statistics.median(changes):+.1f}%"
    return f"change {spread}; {rounds:g} rounds"


def main() -> int:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    wmk, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) == 3 else 20
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        plain, planted = Path(folder, "plain.onnx"), Path(folder, "planted.onnx")
        plain.write_bytes(model(is_planted=False))
        planted.write_bytes(model(is_planted=True))
        same = [compare(wmk, plain, plain) for _ in range(count)]
        slower = [compare(wmk, plain, planted) for _ in range(count)]
    alarms = sum(failed for failed, _ in same)
    caught = sum(failed and comparison["operators"][0]["name"] == PLANTED for failed, comparison in slower)
    print(f"false alarms            {alarms} of {count}  ({describe(same)})")
    print(f"caught and named first  {caught} of {count}  ({describe(slower)})")
    print(f"took {time.monotonic() - started:.0f} s")
    return 0 if alarms * 20 <= count and caught * 20 >= count * 18 else 1


if __name__ == "__main__":
    sys.exit(main())
