"""Count how often `wmk sweep` calls identical settings a tie, and lets one that is 20% faster win.

usage: sweep_ranking.py WMK [TRIALS]

The model is ten dense layers, whose time follows their number of rows. A second input, which is only passed through,
gives settings that differ in name alone. Exits with 1 unless 19 in 20 trials tie and 18 in 20 are won.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from dense import INPUT, NODE, OUTPUT, chain, matrix, message, model_of


def model() -> bytes:
    identity = message((1, "spare"), (2, "same"), (3, "pass"), (4, "Identity"))
    passed = [(INPUT, matrix("spare", "spare_rows", 1)), (NODE, identity), (OUTPUT, matrix("same", "spare_rows", 1))]
    return model_of([*chain(10, "rows", 384)[0], *passed])


def sweep(wmk: str, path: Path, varied: str, fixed: str) -> Any:
    options = ["--vary", varied, "--dim", fixed, "--ep", "cpu", "--format", "json"]
    command = [wmk, "sweep", "-m", str(path), *options, "--output", str(path.with_suffix(".json"))]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def main() -> int:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    wmk, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) == 3 else 20
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dense.onnx")
        path.write_bytes(model())
        same = [sweep(wmk, path, "spare_rows=1,2", "rows=120") for _ in range(count)]
        apart = [sweep(wmk, path, "rows=120,96", "spare_rows=1") for _ in range(count)]
    ties, wins = sum(len(it["best"]) == 2 for it in same), sum(it["best"] == [1] for it in apart)
    gains = [1 - it["settings"][1]["latency_ns"]["p50"] / it["settings"][0]["latency_ns"]["p50"] for it in apart]
    print(f"ties  {ties} of {count}")
    print(f"wins  {wins} of {count}  (the setting was a median of {statistics.median(gains):.1%} faster)")
    return 0 if ties * 20 >= count * 19 and wins * 20 >= count * 18 else 1


if __name__ == "__main__":
    sys.exit(main())
