"""How wmk talks to the scripts beside this file.

wmk copies them into an empty working folder with `request.json`, and calls `serve` with a script's name. What that
script's `work` returns goes into `answer.json`. Lines of output that start with `wmk-step: ` are shown as progress.
"""

import importlib
import json
import traceback
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Refusal(Exception):
    """The input can't be handled, for a reason that the user can act on."""

    def __init__(self, message: str, advice: str) -> None:
        super().__init__(message)
        self.advice = advice


def step(text: str) -> None:
    # A library's progress bar may have left its line unfinished.
    print(f"\nwmk-step: {text}", flush=True)


def serve(script: str) -> None:
    request = json.loads(Path("request.json").read_text(encoding="utf-8"))
    answer: Json
    try:
        answer = {"done": importlib.import_module(script).work(request)}
    except Refusal as refusal:
        answer = {"refused": {"message": str(refusal), "advice": refusal.advice}}
    except Exception as error:
        traceback.print_exc()
        answer = {"missing" if isinstance(error, ImportError) else "failed": f"{type(error).__name__}: {error}"}
    Path("answer.json").write_text(json.dumps(answer), encoding="utf-8")
