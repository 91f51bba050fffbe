"""Count the false alarms and the catches of `wmk diff --fail-over 10` on two models.

usage: diff_gate.py WMK [COMPARISONS]

The model is ten dense layers. Its regressed twin has one more product, with 30% of their arithmetic. Exits with 1
unless at most 1 in 20 comparisons of the model with itself fail, and at least 18 in 20 with the twin fail and name
that product first.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from dense import OUTPUT, chain, linear, matrix, model_of

LAYERS, ROWS, WIDTH = 10, 128, 384
PLANTED = "/planted/Gemm"
# Shorter rounds than the default, so that forty comparisons take minutes.
OPTIONS = ["--ep", "cpu", "--fail-over", "10", "--warmup", "3", "--iterations", "12", "--format", "json"]


def model(is_planted: bool) -> bytes:
    graph, value = chain(LAYERS, ROWS, WIDTH)
    if is_planted:
        columns = WIDTH * LAYERS * 3 // 10
        graph += [*linear(PLANTED, value, WIDTH, columns), (OUTPUT, matrix(f"{PLANTED}_output_0", ROWS, columns))]
    return model_of(graph)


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
