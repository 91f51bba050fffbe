"""ONNX models of dense layers, written without the `onnx` package so that the benchmarks need only Python."""

import random
import struct

Field = tuple[int, int | str | bytes]
# Field numbers of onnx.proto's GraphProto, and other constants from there.
NODE, INITIALIZER, INPUT, OUTPUT = 1, 5, 11, 12
FLOAT, INT_ATTRIBUTE = 1, 2


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def message(*fields: Field) -> bytes:
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def matrix(name: str, rows: int | str, columns: int) -> bytes:
    """Declares a float matrix. A name in place of `rows` makes that dimension dynamic."""
    shape = message(*((1, message((2 if isinstance(size, str) else 1, size))) for size in (rows, columns)))
    return message((1, name), (2, message((1, message((1, FLOAT), (2, shape))))))


def linear(name: str, source: str, width: int, columns: int, is_constant: bool = True) -> list[Field]:
    """A layer as PyTorch exports it. Its weights keep the size of the values from layer to layer."""
    weight = f"{name}.weight"
    transposed = message((1, "transB"), (3, 1), (20, INT_ATTRIBUTE))
    node = message((1, source), (1, weight), (2, f"{name}_output_0"), (3, name), (4, "Gemm"), (5, transposed))
    if not is_constant:
        return [(NODE, node), (INPUT, matrix(weight, columns, width))]
    draw = random.Random(name)
    values = struct.pack(f"<{width * columns}f", *(draw.gauss(0, width**-0.5) for _ in range(width * columns)))
    return [(NODE, node), (INITIALIZER, message((1, columns), (1, width), (2, FLOAT), (8, weight), (9, values)))]


def chain(layers: int, rows: int | str, width: int, with_input_weights: int | None = None) -> tuple[list[Field], str]:
    """Identical layers, and the name of their output. One layer may take its weights as an input."""
    graph: list[Field] = [(INPUT, matrix("x", rows, width))]
    value = "x"
    for layer in range(layers):
        graph += linear(f"/layer.{layer}/Gemm", value, width, width, is_constant=layer != with_input_weights)
        value = f"/layer.{layer}/Gemm_output_0"
    return [*graph, (OUTPUT, matrix(value, rows, width))], value


def model_of(graph: list[Field]) -> bytes:
    return message((1, 8), (7, message((2, "dense"), *graph)), (8, message((2, 17))))
