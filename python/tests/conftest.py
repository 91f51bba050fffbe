"""The tests run a real wmk: the one in WMK_EXECUTABLE, with the plugins beside it or in WMK_PLUGIN_PATH."""

from pathlib import Path

import numpy
import pytest

import onnx
from onnx import TensorProto, helper, numpy_helper

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def working_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    folder = tmp_path / "prüf stand"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("WMK_ASSUME_QUIET", "1")
    # Otherwise wmk would find its Windows build in the checkout's `dist`, and check Intel's chips too.
    monkeypatch.setenv("WMK_RELEASES", str(folder))
    return folder


def write_model(path: Path, layers: int, *, fallback: bool = False) -> Path:
    """Convolutions over an input called `file`, which is also the name of an argument of `numpy.savez`."""
    weights = numpy.random.default_rng(1).normal(0, 0.05, (16, 16, 5, 5)).astype(numpy.float32)
    tensors = ["file", *(f"features_{layer}" for layer in range(layers))]
    nodes = [
        helper.make_node("Conv", [tensors[layer], "weights"], [tensors[layer + 1]], f"/conv.{layer}/Conv", pads=[2] * 4)
        for layer in range(layers)
    ]
    # Qualcomm's provider has no Hardmax.
    nodes.append(helper.make_node("Hardmax" if fallback else "Tanh", [tensors[-1]], ["out"], "/head"))
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 16, 32, 32]) for name in ("file", "out")]
    graph = helper.make_graph(nodes, "net", ends[:1], ends[1:], [numpy_helper.from_array(weights, "weights")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


@pytest.fixture
def model(tmp_path: Path) -> Path:
    return write_model(tmp_path / "net.onnx", layers=2)
