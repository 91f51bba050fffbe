"""One function for each command. A model is a path or a Hugging Face id; `wmk COMMAND --help` has the options."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from . import _process
from ._errors import UsageError, from_exit
from ._options import (
    AnalyzeOptions,
    CheckOptions,
    DiffOptions,
    FixOptions,
    PerfOptions,
    StrPath,
    SweepOptions,
    Value,
    flags,
    path_text,
    write_samples,
)
from ._results import Diff, Report, Result, Sweep, read_json

if TYPE_CHECKING:
    from typing import Unpack

R = TypeVar("R", bound=Result)


def perf(model: StrPath, **options: Unpack[PerfOptions]) -> Report:
    """Runs a model and measures it. With `profile=True`, the report also has each operator's time."""
    return _run(Report, "perf", {"model": model, **options})


def check(model: StrPath, **options: Unpack[CheckOptions]) -> Report:
    """Compiles a model for named chips, which need not be here, and reports what stays off them and why."""
    return _run(Report, "check", {"model": model, **options})


def fix(model: StrPath, save: StrPath, **options: Unpack[FixOptions]) -> Report:
    """Saves a model that is whole on the chips and meets the goals. If it can't, it saves its best and raises."""
    return _run(Report, "fix", {"model": model, "save": save, **options})


def analyze(*paths: StrPath | Report, **options: Unpack[AnalyzeOptions]) -> Report:
    """Reads vendors' captures, folders of them, or reports."""
    return _run(Report, "analyze", options, paths)


def diff(before: StrPath | Report, after: StrPath | Report, **options: Unpack[DiffOptions]) -> Diff:
    """Compares two reports, captures or models. Two models are run in interleaved rounds."""
    return _run(Diff, "diff", options, [before, after])


def sweep(model: StrPath, vary: Mapping[str, Iterable[Value]], **options: Unpack[SweepOptions]) -> Sweep:
    """Measures every combination of the settings in `vary`, such as `{"batch": [1, 4, 16]}`."""
    return _run(Sweep, "sweep", {"model": model, "vary": vary, **options})


def _run(kind: type[R], command: str, given: Mapping[str, object], operands: Sequence[StrPath | Report] = ()) -> R:
    scratch = _process.Scratch()
    options = {"output": scratch.path / "result.json", "html": scratch.path / "result.html"}
    output, page = (Path(path_text(given.get(name) or default)).absolute() for name, default in options.items())
    arguments = {**given, "output": output, "html": page}
    if (inputs := arguments.pop("inputs", None)) is not None:
        if arguments.get("input_data"):
            raise UsageError("`inputs` and `input_data` both give the model's inputs; keep one")
        arguments["input_data"] = write_samples(inputs, scratch.path / "inputs")
    paths = [path_text(operand.path if isinstance(operand, Report) else operand) for operand in operands]

    earlier = _stamp(output)
    ended = _process.run([command, *flags(arguments), "--", *paths])
    # A command that fails leaves an earlier run's file in place.
    result = None
    if _stamp(output) != earlier:
        html = page.read_text(encoding="utf-8") if page.is_file() else None
        result = kind(read_json(output), output, scratch, text=ended.stdout, html=html, log=ended.stderr)
    if ended.returncode == 0 and result is not None:
        return result
    error = from_exit(ended.returncode, ended.stderr)
    error.result = result
    raise error


def _stamp(path: Path) -> tuple[int, int] | None:
    """Changes whenever wmk writes the file, which it does by renaming a new one over it."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None
