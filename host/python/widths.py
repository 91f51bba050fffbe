"""Decides which parts of a model keep more bits than its precision gives them."""

from dataclasses import dataclass

import infinities
import outliers
import parts
import positions
from calibration import Calibration
from form import Form
from graphs import activations, has_body
from masks import Ranges

import onnx


@dataclass
class Widths:
    # The nodes that aren't quantised.
    in_float: set[str]
    # Those of them whose results stay unrounded among themselves, even if a quantised node reads them too.
    exact: set[str]
    # The tensors that need 16 bits.
    wide: set[str]


def choose_widths(graph: onnx.GraphProto, seen: Calibration, form: Form, notes: list[str]) -> Widths:
    # The quantiser can't enter an If or a Loop, and would only round its results.
    in_float = {node.name for node in graph.node if has_body(node)} | nodes_in_fp16(graph)
    wide, unrounded = protect_small_parts(graph, seen.ranges, form, notes)
    exact = protect_positions(graph, form, notes) | parts.makers_of(graph, unrounded)
    in_float |= exact
    if form.products_only:
        in_float |= outliers.all_but_products(graph)
    elif form.has_attention:
        wide |= outliers.residual_stream(graph, in_float)
    unbounded = [name for name in infinities.nodes_to_keep_in_float(graph, seen) if name not in in_float]
    if unbounded:
        notes.append(f"Nodes that meet values which no scale can hold stay in float, starting at {unbounded[0]}.")
    return Widths(in_float | set(unbounded), exact, wide - unrounded)


def nodes_in_fp16(graph: onnx.GraphProto) -> set[str]:
    """A model's author may have put a part in fp16. It stays so."""
    halves = activations(graph, onnx.TensorProto.FLOAT16)
    return {node.name for node in graph.node if halves & {*node.input, *node.output}}


def protect_positions(graph: onnx.GraphProto, form: Form, notes: list[str]) -> set[str]:
    """The nodes that must stay in float for shapes and indices to be right, and for a runtime to fold them."""
    sizing = positions.nodes_to_keep_in_float(graph)
    if not form.every_operator:
        return sizing
    foldable = positions.nodes_of_shapes_alone(graph)
    if first := next((node.name for node in graph.node if node.name in sizing and node.name not in foldable), None):
        notes.append(f"Nodes that work out shapes or indices from values stay in float, starting at {first}.")
    return sizing | foldable


def protect_small_parts(
    graph: onnx.GraphProto, ranges: Ranges, form: Form, notes: list[str]
) -> tuple[set[str], set[str]]:
    """The tensors that need 16 bits for their small parts to survive, and those that need float."""
    wide: set[str] = set()
    unrounded: set[str] = set()
    for stretch in parts.uneven_stretches(graph, ranges):
        if form.every_operator and form.may_have_16_bits and stretch.ratio <= parts.LIMIT_AT_16_BITS:
            wide |= stretch.tensors
            continue
        if form.every_operator and not stretch.tensors <= unrounded:
            notes.append(f"{stretch.join} stays in float: one scale would erase the smallest part of its result.")
        unrounded |= stretch.tensors
    return wide, unrounded
