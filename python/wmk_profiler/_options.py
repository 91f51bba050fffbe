"""Keyword arguments, and the flags that they become. Each is named after its flag, with `_` for `-`."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from ._errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

StrPath = str | os.PathLike[str]
Value = str | int | float
# No shell stands between Python and wmk to expand a `~` in these.
PATH_OPTIONS = {"model", "output", "html", "python", "plugin_dir", "input_data", "ep_library", "trace"}
PATH_OPTIONS |= {"save", "preprocessor"}


class CommonOptions(TypedDict, total=False):
    output: StrPath
    """Where to keep the JSON, and the raw files beside it. By default they last as long as the result."""
    html: StrPath
    tag: Mapping[str, Value]
    batch_size: int
    dim: Mapping[str, int]
    export: bool
    precision: Literal["fp16", "int8", "w8a16", "int4"]
    keep: Mapping[str, Literal["fp32", "fp16", "w8a16", "int8", "int4"]]
    """By a node's or a module's name, which may have a `*`."""
    revision: str
    python: StrPath
    no_cache: bool
    timeout: float
    offline: bool
    plugin_dir: StrPath | Sequence[StrPath]
    verbose: bool


class ModelOptions(CommonOptions, total=False):
    inputs: Mapping[str, ArrayLike] | Iterable[Mapping[str, ArrayLike]]
    """An array for each input by name, in place of seeded values. A list of those gives several samples."""
    input_data: StrPath
    preprocessor: StrPath
    mean: float | Sequence[float]
    scale: float | Sequence[float]
    on: str | Sequence[str]
    """The machines to do it on, through your ssh."""
    input: Mapping[str, Value]
    ep_options: Mapping[str, Value]
    llm: bool
    prompt_tokens: int
    context: int


class RunOptions(ModelOptions, total=False):
    ep: str | Sequence[str]
    ep_library: StrPath
    device: Literal["npu", "gpu", "cpu", "emulator"]
    iterations: int
    warmup: int
    duration: float
    """Seconds to run for afterwards, for sustained speed and energy."""


class ViewOptions(TypedDict, total=False):
    top: int
    by: Literal["operator", "type", "module", "shape", "track", "scope"]
    filter: str
    rank_by: str
    show: str | Sequence[str]
    fold: bool
    depth: int
    explain: bool
    threshold: Mapping[str, float]
    trace: StrPath


class GoalOptions(TypedDict, total=False):
    min_sqnr: float
    min_agreement: float
    """In percent."""


class PerfOptions(RunOptions, ViewOptions, total=False):
    profile: bool
    accuracy: bool
    require_accelerator: bool
    clock_mhz: float


class CheckOptions(ModelOptions, GoalOptions, ViewOptions, total=False):
    target: str | Sequence[str]
    accuracy: bool
    require_accelerator: bool


class FixOptions(ModelOptions, GoalOptions, ViewOptions, total=False):
    target: str | Sequence[str]
    ep: str
    ep_library: StrPath
    compiled: bool
    pad_to: int


class AnalyzeOptions(CommonOptions, ViewOptions, total=False):
    model: StrPath
    plugin: str
    warmup: int
    clock_mhz: float


class DiffOptions(RunOptions, GoalOptions, total=False):
    model: StrPath
    rounds: int
    top: int
    accuracy: bool
    against_cpu: bool
    fail_over: float
    fail_on: str | Sequence[str]
    require_accelerator: bool


class SweepOptions(RunOptions, GoalOptions, total=False):
    target: str | Sequence[str]
    rounds: int
    rank_by: Literal["latency", "throughput", "sustained", "energy"]


def text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    # Runtimes and inputs spell a truth value as 0 or 1.
    return str(int(value) if isinstance(value, bool) else value)


def path_text(value: object) -> str:
    return os.path.expanduser(text(value))


def items(value: object) -> Iterable[object]:
    """The members of a list, range or array; any other value stands alone."""
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def flags(options: Mapping[str, object]) -> list[str]:
    """A list repeats its flag, and a mapping repeats it with `KEY=VALUE`. wmk judges the names and the values."""
    arguments = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            arguments.append(flag)
        elif isinstance(value, Mapping):
            arguments += [f"{flag}={key}={','.join(map(text, items(item)))}" for key, item in value.items()]
        elif value is not None and value is not False:
            spell = path_text if name in PATH_OPTIONS else text
            arguments += [f"{flag}={spell(item)}" for item in items(value)]
    return arguments


def write_samples(inputs: object, folder: Path) -> Path:
    samples = [inputs] if isinstance(inputs, Mapping) else list(items(inputs))
    if not samples:
        raise UsageError("`inputs` holds no sample\nGive at least one, or leave it out for seeded values.")
    folder.mkdir()
    # wmk takes the files in the order of their names.
    width = len(str(len(samples)))
    for index, sample in enumerate(samples):
        _write_npz(sample, folder / f"inputs[{index:0{width}}].npz")
    return folder


def _write_npz(inputs: object, path: Path) -> None:
    if not isinstance(inputs, Mapping):
        raise UsageError("`inputs` must map each input's name to its array, as in inputs={'image': array}")
    import numpy

    # `numpy.savez` takes names as keywords, so it would mistake an input called `file` for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in inputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                try:
                    numpy.save(entry, numpy.asarray(values, order="C"), allow_pickle=False)
                except ValueError as error:
                    raise UsageError(f"the input `{name}` is not an array of numbers: {error}") from error
