"""Finds and runs the executable."""

import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from ._errors import Unavailable


def executable() -> Path:
    """The `wmk` that this package runs: the one in `WMK_EXECUTABLE`, or else the one that pip installed with it.

    The PATH is not searched, since another project has a command of that name.
    """
    if named := os.environ.get("WMK_EXECUTABLE"):
        return Path(named)
    for distribution in metadata.distributions(name="wmk-profiler"):
        for file in distribution.files or []:
            if file.name in ("wmk", "wmk.exe"):
                return Path(str(file.locate())).resolve()
    raise Unavailable("the wmk executable is not installed\nInstall the wmk-profiler wheel, or set WMK_EXECUTABLE.")


def run(arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
    command = [str(executable()), *arguments]
    # Notebooks force colour on for the commands that they show, and this output is kept as text.
    environment = os.environ | {"NO_COLOR": "1"}
    try:
        process = subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        advice = "Install wmk-profiler again, or correct WMK_EXECUTABLE."
        raise Unavailable(f"cannot run {command[0]}: {error.strerror}\n{advice}") from error
    try:
        stdout, stderr = process.communicate()
    except BaseException:
        # Asked to stop, wmk ends its workers and removes its temporary files. Killed, it could do neither.
        process.terminate()
        process.communicate()
        raise
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


class Scratch:
    """A temporary folder that lasts as long as this object."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="wmk_profiler-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __reduce__(self) -> tuple[type["Scratch"], tuple[()]]:
        # A copy may outlive this object, so it gets a folder of its own.
        return Scratch, ()
