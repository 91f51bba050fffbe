"""Count how often `wmk perf` notices a busy machine, and how often it blames a single layer.

usage: disturbance.py WMK [RUNS]

A model of 16 identical layers is profiled on a quiet machine, and beside two busy loops. In its twin, one layer takes
its weights as an input, so the runtime packs them again in every run. Exits with 1 unless every target is met.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from dense import chain, model_of

LAYERS, ROWS, WIDTH, PLANTED = 16, 8, 768, 9
SINGLE_LAYER_ADVICE = {"low_rate", "denormal_weights", "memory_bound"}


def profile(wmk: str, model: Path) -> Any:
    options = ["--ep", "cpu", "--format", "json", "--output", str(model.with_suffix(".json"))]
    done = subprocess.run([wmk, "perf", "--profile", "-m", model, *options], capture_output=True, check=True)
    return json.loads(done.stdout)["profiles"][0]


def is_busy(found: Any) -> bool:
    return any(finding["code"] == "busy_machine" for finding in found["findings"])


def blamed(found: Any) -> list[str]:
    """The layers that advice singles out."""
    names = {operator["id"]: operator["name"] for operator in found["operators"]}
    advice = [it for it in found["advice"] if it["code"] in SINGLE_LAYER_ADVICE and len(it["operators"]) < LAYERS]
    return [names[operator] for it in advice for operator in it["operators"]]


def main() -> int:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    wmk, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) == 3 else 20
    with tempfile.TemporaryDirectory() as folder:
        plain, twin = Path(folder, "plain.onnx"), Path(folder, "twin.onnx")
        plain.write_bytes(model_of(chain(LAYERS, ROWS, WIDTH)[0]))
        twin.write_bytes(model_of(chain(LAYERS, ROWS, WIDTH, with_input_weights=PLANTED)[0]))
        quiet = [profile(wmk, plain) for _ in range(count)]
        planted = [profile(wmk, twin) for _ in range(count)]
        loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
        try:
            loaded = [profile(wmk, plain) for _ in range(count)]
        finally:
            for loop in loops:
                loop.kill()
    false_advice = sum(bool(blamed(it)) for it in quiet + loaded)
    noticed, false_alarms = sum(map(is_busy, loaded)), sum(map(is_busy, quiet))
    named = sum(blamed(it) == [f"/layer.{PLANTED}/Gemm"] for it in planted)
    print(f"advice about a single layer  {false_advice} of {2 * count}")
    print(f"busy_machine, loaded         {noticed} of {count}")
    print(f"busy_machine, quiet          {false_alarms} of {count}")
    print(f"planted layer named          {named} of {count}")
    is_right = noticed * 20 >= count * 19 and named * 20 >= count * 18
    return 0 if is_right and max(false_advice, false_alarms) * 20 <= count else 1


if __name__ == "__main__":
    sys.exit(main())
