"""Changes the operator sets that a model names."""

from graphs import nested_nodes, opset_of

import onnx
from onnx import helper, numpy_helper

# The first opset whose QuantizeLinear has 16-bit types. Before it, ONNX Runtime's own QuantizeLinear is used.
OPSET_WITH_16_BITS = 21
# What these say, the older operator does anyway: the attribute repeats the outputs' count, or is for 8-bit floats.
NEEDLESS = {("Split", "num_outputs"), ("Cast", "saturate"), ("Cast", "round_mode")}
# These read the same attribute or input in another way than they did.
REDEFINED = {"GridSample", "DFT"}


def lowered(model: onnx.ModelProto, version: int) -> onnx.ModelProto | None:
    """A copy at `version`, or None if the model needs a newer one. ONNX's converter lacks most steps down."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    constants = {tensor.name: tensor for tensor in copy.graph.initializer}
    for node in copy.graph.node:
        if node.domain not in ("", "ai.onnx"):
            continue
        if is_exact_gelu(node) and not onnx.defs.has(node.op_type, version):
            to_contrib_gelu(node, copy)
            continue
        if node.op_type in REDEFINED or not onnx.defs.has(node.op_type, version):
            return None
        older = onnx.defs.get_schema(node.op_type, version)
        if "axes" in older.attributes and node.op_type.startswith("Reduce"):
            axes_to_attribute(node, constants)
        drop_new_defaults(node, older, onnx.defs.get_schema(node.op_type, opset_of(model).version))
    opset_of(copy).version = version
    try:
        onnx.checker.check_model(copy, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    return copy


def is_exact_gelu(node: onnx.NodeProto) -> bool:
    return node.op_type == "Gelu" and all(attribute.s == b"none" for attribute in node.attribute)


def to_contrib_gelu(node: onnx.NodeProto, model: onnx.ModelProto) -> None:
    """Before opset 20, ONNX Runtime has the exact Gelu in its own domain."""
    node.ClearField("attribute")
    node.domain = "com.microsoft"
    if all(opset.domain != node.domain for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid(node.domain, 1))


def axes_to_attribute(node: onnx.NodeProto, constants: dict[str, onnx.TensorProto]) -> None:
    if len(node.input) == 2 and node.input[1] in constants:
        axes = numpy_helper.to_array(constants[node.input.pop()]).tolist()
        node.attribute.extend([helper.make_attribute("axes", axes)] if axes else [])


def drop_new_defaults(node: onnx.NodeProto, older: onnx.defs.OpSchema, newer: onnx.defs.OpSchema) -> None:
    """A new attribute's default is what the operator did before. Any other value stays, for the checker to refuse."""
    for attribute in list(node.attribute):
        if attribute.name in older.attributes or attribute.name not in newer.attributes:
            continue
        default = newer.attributes[attribute.name].default_value
        is_default = bool(default.name) and helper.get_attribute_value(default) == helper.get_attribute_value(attribute)
        if is_default or (node.op_type, attribute.name) in NEEDLESS:
            node.attribute.remove(attribute)


def drop_unused(model: onnx.ModelProto) -> None:
    """ONNX Runtime lists every domain that it knows in a model that it saves, even those of the CPU's layouts."""
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    used = {"", "ai.onnx", *(node.domain for node in [*nodes, *nested_nodes(nodes)])}
    kept = [opset for opset in model.opset_import if opset.domain in used]
    model.ClearField("opset_import")
    model.opset_import.extend(kept)
