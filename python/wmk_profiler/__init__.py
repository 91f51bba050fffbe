"""Profiles models on NPUs and GPUs, by running the `wmk` command and reading its JSON.

>>> import wmk_profiler as wmk
>>> report = wmk.perf("model.onnx", profile=True, ep="qnn:npu")
>>> report.operators().head()
"""

from ._api import analyze, check, diff, fix, perf, sweep
from ._errors import GateFailed, RunFailed, Unavailable, UsageError, WmkError
from ._process import executable
from ._results import Diff, Finding, Profile, Report, Result, Sweep, load

__all__ = [
    "Diff",
    "Finding",
    "GateFailed",
    "Profile",
    "Report",
    "Result",
    "RunFailed",
    "Sweep",
    "Unavailable",
    "UsageError",
    "WmkError",
    "analyze",
    "check",
    "diff",
    "executable",
    "fix",
    "load",
    "perf",
    "sweep",
]
