"""Generates a large trace of PyTorch's profiler: a transformer on a GPU, in Kineto's layout, with seeded times.

The mix of events follows a real trace of BERT on ROCm with shapes and stacks: for each kernel, about eight operators,
twenty Python frames, and between two and three runtime calls.
"""

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LAYERS, TOKENS, WIDTH = 24, 512, 1024
THREAD, DEVICE, STREAM = 4100, 0, 7
PRODUCT = "Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT{}x64x128_MI16x16x1" + "_SN_LDSB1_AFC1_AFEM1_GRVWA8" * 14
ELEMENTWISE = (
    "void at::native::vectorized_elementwise_kernel<8, at::native::{0}<c10::BFloat16>, std::array<char*, 3ul> >"
)
# Kineto writes each category's events together, in this order.
CATEGORIES = ["user_annotation", "cpu_op", "python_function", "cuda_runtime", "kernel"]


class Trace:
    def __init__(self) -> None:
        self.events: dict[str, list[str]] = defaultdict(list)
        self.size = 0
        self.random = random.Random(0)
        self.now = self.device_free = 2_200_000_000_000_000
        self.last_id = 0

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def add(self, category: str, name: str, start: int, length: int, args: dict[str, object], flow: str = "") -> None:
        place = f'"pid": {DEVICE}, "tid": {STREAM}' if category == "kernel" else f'"pid": {THREAD}, "tid": {THREAD}'
        ts = f'"ts": {start // 1000}.{start % 1000:03d}'
        text = (
            f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", {place},\n'
            f'    {ts}, "dur": {length / 1000:.3f},\n    "args": {{\n      {json.dumps(args)[1:-1]}\n    }}\n  }},\n'
        )
        if flow:
            text += f'  {{\n    "ph": "{flow}", "id": {args["correlation"]}, {place}, {ts},\n'
            text += '    "cat": "ac2g", "name": "ac2g"\n  },\n'
        self.events[category].append(text)
        self.size += len(text)

    @contextmanager
    def span(self, category: str, name: str, args: dict[str, object], flow: str = "") -> Iterator[None]:
        start = self.now
        self.now += self.random.randrange(100, 900)
        yield
        self.now += self.random.randrange(100, 900)
        self.add(category, name, start, self.now - start, args, flow)
        self.now += 50

    def frames(self, count: int) -> None:
        for line in range(count):
            number = self.new_id()
            args: dict[str, object] = {"Python parent id": number - 1, "Python id": number, "Ev Idx": number}
            with self.span("python_function", f"torch/nn/modules/module.py({1700 + line}): __getattr__", args):
                pass

    @contextmanager
    def module(self, name: str) -> Iterator[None]:
        with self.span("python_function", f"nn.Module: {name}", {"Python id": self.new_id()}):
            self.frames(12)
            yield

    @contextmanager
    def operator(self, name: str, dims: list[list[int]]) -> Iterator[int]:
        number = self.new_id()
        args: dict[str, object] = {
            "External id": number,
            "Record function id": 0,
            "Concrete Inputs": ["" for _ in dims],
            "Input type": ["c10::BFloat16" if shape else "Scalar" for shape in dims],
            "Input Strides": [[*shape[1:], 1] if shape else [] for shape in dims],
            "Input Dims": dims,
            "Ev Idx": number,
        }
        with self.span("cpu_op", name, args):
            yield number

    def work(self, name: str, dims: list[list[int]], kernel: str, length: int) -> None:
        """An operator that launches one kernel, after the views that PyTorch takes of its input."""
        self.frames(6)
        for view in ("view", "t", "transpose", "as_strided", "reshape", "empty", "expand"):
            with self.operator(f"aten::{view}", [dims[0], []]):
                pass
        with self.operator(name, dims) as external:
            for call, flow in (("hipGetDevicePropertiesR0600", "f"), ("hipLaunchKernel", "s")):
                ids: dict[str, object] = {"External id": external, "correlation": self.new_id()}
                with self.span("cuda_runtime", call, {**ids, "cid": 217}, flow):
                    pass
            start, length = max(self.now + 4000, self.device_free), int(length * self.random.uniform(0.9, 1.1))
            launch = {"device": DEVICE, "stream": STREAM, "grid": [TOKENS, 1, 1], "block": [256, 1, 1]}
            self.add("kernel", kernel, start, length, {**ids, **launch}, "f")
            self.device_free = start + length + 500

    def step(self, number: int) -> None:
        rows = [TOKENS, WIDTH]
        sizes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
        step = self.span("user_annotation", f"ProfilerStep#{number}", {"External id": self.new_id()})
        with step, self.module("Encoder_0"):
            for layer in range(LAYERS):
                with self.module(f"Layer_{layer}"):
                    for index, (k, n) in enumerate(sizes):
                        with self.module(f"Linear_{layer * len(sizes) + index}"):
                            dims = [[n], [TOKENS, k], [k, n], [], []]
                            self.work("aten::addmm", dims, PRODUCT.format(32 * (index + 1)), k * n // 40)
                        self.work("aten::add", [rows, rows, []], ELEMENTWISE.format("CUDAFunctor_add"), 3000)
            self.now = max(self.now, self.device_free)


def write(folder: Path, size: int) -> None:
    """Writes a trace of at least `size` bytes as the one rank in `folder`."""
    trace, step = Trace(), 0
    while trace.size < size:
        step += 1
        trace.step(step)
    folder.mkdir()
    with (folder / "rank0.json").open("w") as out:
        out.write('{\n  "schemaVersion": 1,\n  "deviceProperties": [{"id": 0, "name": "Generated GPU"}],\n')
        out.write('  "distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 1},\n  "traceEvents": [\n')
        for category in CATEGORIES:
            out.writelines(trace.events[category])
        out.write('  {"name": "process_name", "ph": "M", "ts": 0, "pid": 0, "tid": 0, "args": {"name": "python"}}\n')
        out.write('  ],\n  "traceName": "rank0.json"\n}\n')
