"""Finds where a model makes shapes and indices from floats, and floats from shapes.

A speech model predicts how long each sound lasts, and sizes its later tensors by that. Rounded, two such sizes come
to disagree, or an index falls outside its table. The model then fails on some inputs, where others only get noisier.
"""

from graphs import PRODUCTS, float_activations, has_body, producers_of, reachable

import onnx

# Where each operator's inputs start to be shapes or indices, and where they end.
POSITION_INPUTS = {
    "ConstantOfShape": slice(0, 1),
    "Expand": slice(1, 2),
    "Gather": slice(1, 2),
    "GatherElements": slice(1, 2),
    "GatherND": slice(1, 2),
    "NonZero": slice(0, 1),
    "Pad": slice(1, 2),
    "Range": slice(0, 3),
    "Reshape": slice(1, 2),
    "Resize": slice(1, 4),
    "ScatterElements": slice(1, 2),
    "ScatterND": slice(1, 2),
    "Slice": slice(1, 5),
    "Tile": slice(1, 2),
}
# The search ends at what gives a valid position whatever it reads, and at the layers that predict the numbers.
SOURCES = PRODUCTS | {"Shape", "Size", "ArgMax", "ArgMin", "TopK", "NonMaxSuppression"}
COMPARISONS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"}


def nodes_to_keep_in_float(graph: onnx.GraphProto) -> set[str]:
    """The nodes that compute a position from floats, and those that take one as a float."""
    makers = {name: node for name, node in producers_of(graph).items() if node.op_type not in SOURCES}
    floats = float_activations(graph)

    def behind(names: list[str]) -> set[str]:
        return reachable(names, lambda name: makers[name].input if name in makers else []) & set(makers)

    def positions_read_by(node: onnx.NodeProto) -> list[str]:
        if node.op_type not in COMPARISONS:
            return list(node.input[POSITION_INPUTS.get(node.op_type, slice(0))])
        # A length becomes a mask by a comparison with 0, 1, 2...
        is_counted = any(makers[name].op_type == "Range" for name in behind([*node.input]) & floats)
        return list(node.input) if is_counted else []

    positions = {node.name: positions_read_by(node) for node in graph.node}
    computing = [makers[name] for name in behind([name for read in positions.values() for name in read])]
    taking = {name for name, read in positions.items() if floats.intersection(read)}
    return taking | {node.name for node in computing if floats & {*node.input, *node.output}}


def nodes_of_shapes_alone(graph: onnx.GraphProto) -> set[str]:
    """The nodes that depend on no input's values, as those of a position embedding.

    A runtime that is told the shapes folds them into a constant, but only if they are left in float.
    """
    known = {"", *(constant.name for constant in graph.initializer)}
    nodes = set()
    for node in graph.node:
        is_foldable = known.issuperset(node.input) and not has_body(node) and not node.op_type.startswith("Random")
        if is_foldable or node.op_type in ("Shape", "Size"):
            known.update(node.output)
            nodes.add(node.name)
    return nodes
