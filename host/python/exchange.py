"""How wmk talks to the scripts beside this file.

wmk copies them into an empty working folder, and calls `serve` with a script's name. For each request it writes
`request.json`, and a byte to standard input. What the script's `work` returns goes into `answer.json`. Lines of output
that start with `wmk-step: ` are shown as progress.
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


def listen() -> threading.Semaphore:
    """Counts the requests. Standard input closes when wmk is gone, however that came about."""
    requests = threading.Semaphore(0)

    def watch() -> None:
        while os.read(lifeline, 1):
            requests.release()
        os._exit(1)

    if sys.platform == "linux":
        # A library may hold the interpreter for minutes, and the kernel needn't wait for it.
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)
    # On Windows, a pending read of standard input would block every library that looks at it while loading.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=watch, daemon=True).start()
    return requests


def serve(script: str) -> None:
    requests = listen()
    while requests.acquire():
        answer_request(script)


def answer_request(script: str) -> None:
    request = json.loads(Path("request.json").read_text(encoding="utf-8"))
    answer: Json
    try:
        answer = {"done": importlib.import_module(script).work(request)}
    except Refusal as refusal:
        answer = {"refused": {"message": str(refusal), "advice": refusal.advice}}
    except Exception as error:
        traceback.print_exc()
        answer = {"missing" if isinstance(error, ImportError) else "failed": f"{type(error).__name__}: {error}"}
    sys.stdout.flush()
    # wmk reads the answer as soon as it has its name.
    Path("unfinished.json").write_text(json.dumps(answer), encoding="utf-8")
    Path("unfinished.json").replace("answer.json")
