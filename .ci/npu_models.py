"""Small models for Intel's NPU compiler: some that it takes, and some that it refuses."""

from pathlib import Path

import numpy as np
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array
from onnx.onnx_pb import NodeProto, TensorProto

# OpenVINO IR of one Tanh, with a dynamic batch. It has no weights, so its .bin file is empty.
TANH_IR = """<?xml version="1.0"?>
<net name="tanh" version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="?,64" element_type="f32"/>
<output><port id="0" precision="FP32" names="x"><dim>-1</dim><dim>64</dim></port></output></layer>
<layer id="1" name="squash" type="Tanh" version="opset1"><input><port id="0"><dim>-1</dim><dim>64</dim></port></input>
<output><port id="1" precision="FP32" names="y"><dim>-1</dim><dim>64</dim></port></output></layer>
<layer id="2" name="out" type="Result" version="opset1"><input><port id="0"><dim>-1</dim><dim>64</dim></port></input>
</layer></layers><edges>
<edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
<edge from-layer="1" from-port="1" to-layer="2" to-port="0"/>
</edges></net>
"""
ODD_NAME = 'look"up\\table?'


def write_chain(path: Path, shape: list[int], *steps: tuple[str, str]) -> None:
    """Nodes of one input each, given by type and name."""
    tensors = ["x", *(f"{name}_output" for _, name in steps)]
    nodes = [make_node(kind, [tensors[i]], [tensors[i + 1]], name) for i, (kind, name) in enumerate(steps)]
    write(path, TensorProto.FLOAT, shape, nodes, [])


def write(path: Path, element: int, shape: list[int], nodes: list[NodeProto], weights: list[TensorProto]) -> None:
    source = make_tensor_value_info("x", element, shape)
    result = make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = make_graph(nodes, path.stem, [source], [result], weights)
    path.write_bytes(make_model(graph, opset_imports=[make_opsetid("", 17)], ir_version=8).SerializeToString())


def write_all(folder: Path) -> None:
    (folder / "tanh.xml").write_text(TANH_IR)
    (folder / "tanh.bin").touch()
    write_chain(folder / "unique.onnx", [32], ("Tanh", "before"), ("Unique", "culprit"), ("Sigmoid", "after"))
    write_chain(folder / "det.onnx", [2, 4, 4], ("Tanh", "before"), ("Det", "culprit"), ("Sigmoid", "after"))
    table = from_array(np.random.default_rng(0).random((8000, 64), np.float32), "table")
    nodes = [
        make_node("Gather", ["table", "x"], ["rows"], ODD_NAME),
        make_node("Tanh", ["rows"], ["y"], "squash"),
    ]
    write(folder / "lookup.onnx", TensorProto.INT64, [1, 128], nodes, [table])
