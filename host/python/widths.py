"""Decides how many bits each part of a model gets, and which range they cover."""

from dataclasses import dataclass

import infinities
import outliers
import parts
import positions
from calibration import Calibration
from exchange import Json
from form import Form
from graphs import activations, float_activations, has_body, scale_groups
from masks import Ranges

import onnx

# With 16 bits, one can be spared for inputs that go beyond what calibration saw.
HEADROOM = 2.0


@dataclass
class Widths:
    # The nodes that aren't quantised.
    in_float: set[str]
    # Those of them whose results stay unrounded among themselves, even if a quantised node reads them too.
    exact: set[str]
    # The tensors that need 16 bits.
    wide: set[str]
    # Those that the user wants at 8.
    narrow: set[str]

    def bits(self, name: str, form: Form) -> int:
        return 16 if name in self.wide or (form.wide_activations and name not in self.narrow) else 8


def choose_widths(graph: onnx.GraphProto, seen: Calibration, form: Form, plan: Json, notes: list[str]) -> Widths:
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
    in_float |= {*unbounded, *plan["float_nodes"]}
    wide = wide - unrounded if form.mixed_widths else set()
    wide |= {*plan["wide_tensors"], *results_of(graph, set(plan["wide_nodes"]) - in_float)}
    narrow = results_of(graph, set(plan["narrow_nodes"]) - in_float)
    return Widths(in_float, exact, wide - narrow, narrow)


def results_of(graph: onnx.GraphProto, names: set[str]) -> set[str]:
    """With the tensors that share their scales, and the model's inputs that those nodes read."""
    nodes = [node for node in graph.node if node.name in names]
    inputs = {value.name for value in graph.input}
    results = {name for node in nodes for name in [*node.output, *inputs.intersection(node.input)]}
    groups = scale_groups(graph, float_activations(graph)) if results else []
    return {name for group in groups if results.intersection(group) for name in group}


def choose_ranges(graph: onnx.GraphProto, seen: Calibration, form: Form, widths: Widths, trims: bool) -> Ranges:
    # The quantiser takes a Clip out, and leaves the clipping to the range.
    clipped = {node.output[0] for node in graph.node if node.op_type == "Clip"}
    trimmable = inner_tensors(graph, set(seen.ranges)) if trims else set()
    ranges = dict(seen.ranges)
    for name, (low, high) in seen.ranges.items():
        if widths.bits(name, form) == 16 and name not in clipped:
            ranges[name] = (low * HEADROOM, high * HEADROOM)
        elif name in trimmable and widths.bits(name, form) == 8:
            ranges[name] = seen.trimmed.get(name, (low, high))
    return ranges


def inner_tensors(graph: onnx.GraphProto, tensors: set[str]) -> set[str]:
    """Those that share no scale with an input or an output. An application may give any value, and reads extremes."""
    outer = {value.name for value in [*graph.input, *graph.output]}
    return tensors - {name for group in scale_groups(graph, tensors) if outer.intersection(group) for name in group}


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
