"""The folder of the speed benchmarks' inputs. Each is made on first use."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import ascend, hub, iree_bundle, kineto, ort_profile, rocm

MINILM, INT8_MINILM = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"


@dataclass
class Inputs:
    folder: Path

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        path, partial = self.folder / name, self.folder / f"partial-{name}"
        if not path.exists():
            print(f"making {name}", file=sys.stderr)
            shutil.rmtree(partial, ignore_errors=True)
            make(partial)
            partial.rename(path)
        return path

    def ort_profile(self) -> Path:
        return self.recorded("onnxruntime.json", [4] * 3250)

    def ort_profile_of_many_lengths(self) -> Path:
        """Its nodes have new shapes in each run, as a decoder's do."""
        return self.recorded("onnxruntime-lengths.json", [*range(1, 501)] * 2)

    def recorded(self, name: str, lengths: list[int]) -> Path:
        model = self.made("int8.onnx", lambda path: hub.download(INT8_MINILM, "onnx/model_quantized.onnx", path))
        return self.made(name, lambda path: ort_profile.record(model, path, lengths))

    def iree_bundle(self, calls: int = 10_000) -> Path:
        return self.made(f"calls-{calls}.ireeprof", lambda path: iree_bundle.make(path, calls))

    def ascend_tasks(self, rows: int = 1_000_000) -> Path:
        return self.made(f"kernel_details-{rows}.csv", lambda path: ascend.write_tasks(path, rows))

    def ascend_ranks(self, ranks: int, rows: int) -> Path:
        return self.made(f"ranks-{ranks}", lambda path: ascend.write_cluster(path, ranks, rows))

    def rocm_trace(self) -> Path:
        return self.made("million_kernel_trace.csv", lambda path: rocm.write_kernel_trace(path, 1_000_000))

    def pytorch_trace(self) -> Path:
        return self.made("kineto", lambda path: kineto.write(path, 500_000_000))

    def tenfold(self) -> dict[str, tuple[Path, Path]]:
        """Each capture, and one ten times its size."""
        ort = self.ort_profile()
        return {
            "ONNX Runtime profile": (ort, self.made("onnxruntime-10.json", lambda to: ort_profile.repeat(ort, to, 10))),
            "IREE bundle": (self.iree_bundle(), self.iree_bundle(100_000)),
            "kernel_details.csv": (self.ascend_tasks(), self.ascend_tasks(10_000_000)),
        }

    def minilm(self) -> tuple[Path, Path]:
        """The model, and 128 tokens for it."""
        model = self.made("minilm.onnx", lambda path: hub.download(MINILM, "onnx/model.onnx", path))
        data, ids = self.folder / "inputs.npz", np.random.default_rng(0).integers(1000, 30000, (1, 128))
        np.savez(data, input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))
        return model, data
