"""How wmk talks to the scripts beside this file.

wmk copies them into an empty working folder with `request.json`, and calls `serve` with a script's name. What that
script's `work` returns goes into `answer.json`. Lines of output that start with `wmk-step: ` are shown as progress.
"""

import ctypes
import importlib
import json
import os
import signal
import sys
import threading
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


def end_with_wmk() -> None:
    """Standard input closes when wmk is gone, however that came about."""

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    if sys.platform == "linux":
        # A library may hold the interpreter for minutes, and the kernel needn't wait for it.
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)
    # On Windows, a pending read of standard input would block every library that looks at it while loading.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=watch, daemon=True).start()


def serve(script: str) -> None:
    end_with_wmk()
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
