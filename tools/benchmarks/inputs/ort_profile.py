"""Makes large ONNX Runtime profiles."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnxruntime

START = re.compile(rb'("ts" ?: ?)(\d+)')


def record(model: Path, path: Path, lengths: Iterable[int]) -> None:
    """Runs the model once at each length."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(path.with_name("recording"))
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options)
    for length in lengths:
        session.run(None, {tensor.name: np.ones((1, length), np.int64) for tensor in session.get_inputs()})
    shutil.move(session.end_profiling(), path)


def repeat(source: Path, path: Path, times: int) -> None:
    """Lays a profile end to end, since the runtime itself stops recording at a million events."""
    events = []
    for line in source.read_bytes().splitlines():
        if found := START.search(line):
            events.append((line[: found.end(1)], int(found[2]), line[found.end() :].rstrip(b",")))
    period = max(start for _, start, _ in events) + 60_000_000
    with path.open("wb") as out:
        separator = b"[\n"
        for offset in range(0, period * times, period):
            for before, start, after in events:
                out.write(b"%s%s%d%s" % (separator, before, start + offset, after))
                separator = b",\n"
        out.write(b"\n]\n")
