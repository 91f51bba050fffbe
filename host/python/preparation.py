"""Does to a float model what a runtime can no longer do once Q and DQ nodes, or Casts, stand between its nodes."""

from pathlib import Path

import onnxruntime
import operands
import opsets
from exchange import step
from form import Form
from graphs import opset_of, without_weights
from names import Origins
from onnxruntime.quantization import quant_utils
from onnxruntime.quantization.fusions import FusionGelu
from onnxruntime.quantization.onnx_model import ONNXModel

import onnx

# The first opset with LayerNormalization. Per-channel scales need 13.
LEAST_OPSET = 17


def fix_dimensions(graph: onnx.GraphProto, sizes: dict[str, int]) -> None:
    """Writes `sizes` into the inputs. Folding then works out the other shapes."""
    for value in graph.input:
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim):
            name = dimension.dim_param or f"{value.name}.{axis}"
            if name in sizes:
                dimension.dim_value = sizes[name]


def for_fp16(model: onnx.ModelProto, has_new_shapes: bool) -> onnx.ModelProto:
    origins = Origins(model.graph)
    return folded(model, origins) if has_new_shapes else model


def for_quantizing(model: onnx.ModelProto, form: Form, notes: list[str]) -> onnx.ModelProto:
    origins = Origins(model.graph)
    has_16_bits = form.wide_activations or (form.may_have_16_bits and form.has_attention)
    least_opset = form.opset or (opsets.OPSET_WITH_16_BITS if has_16_bits else LEAST_OPSET)
    if opset_of(model).version < least_opset:
        model = onnx.version_converter.convert_version(model, least_opset)
    model = folded(model, origins)
    if form.recipe:
        model = preprocessed(model, form)
    elif form.every_operator:
        fuse_gelu(model)
    if form.constants_second:
        operands.put_constants_second(model.graph)
    if form.opset and opset_of(model).version > form.opset:
        model = at_opset(model, form.opset, notes)
    origins.restore(model.graph)
    return model


def folded(model: onnx.ModelProto, origins: Origins) -> onnx.ModelProto:
    """Folds constants and BatchNormalization, and infers every tensor's type and shape."""
    step("Folding constants")
    # Old exporters list the weights as inputs too, and an input is never folded.
    weights = {weight.name for weight in model.graph.initializer}
    fed = [value for value in model.graph.input if value.name not in weights]
    model.graph.ClearField("input")
    model.graph.input.extend(fed)
    model.ir_version = max(model.ir_version, 8)
    nodes_before = count_operators(model)
    model = optimized(model, origins)
    # What needs a shape that only folding reveals is fused in a second pass.
    if all(map(has_fixed_shape, fed)) and count_operators(model) != nodes_before:
        model = optimized(model, origins)
    return model


def count_operators(model: onnx.ModelProto) -> int:
    return sum(node.op_type != "Constant" for node in model.graph.node)


def optimized(model: onnx.ModelProto, origins: Origins) -> onnx.ModelProto:
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "folded.onnx"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    # The session never runs, so laying out its weights for speed would be wasted.
    options.add_session_config_entry("session.disable_prepacking", "1")
    # Sharing constants renames them.
    onnxruntime.InferenceSession(model.SerializeToString(), options, disabled_optimizers=["ConstantSharing"])
    model = load_with_shapes(Path("folded.onnx"))
    origins.restore(model.graph)
    return model


def load_with_shapes(path: Path) -> onnx.ModelProto:
    model = onnx.load(path)
    inferred = onnx.shape_inference.infer_shapes(without_weights(model)).graph
    for field in ("node", "value_info", "output"):
        model.graph.ClearField(field)
        getattr(model.graph, field).extend(getattr(inferred, field))
    # Without this mark, the quantiser infers them again.
    quant_utils.add_infer_metadata(model)
    return model


def has_fixed_shape(value: onnx.ValueInfoProto) -> bool:
    return all(dimension.dim_value > 0 for dimension in value.type.tensor_type.shape.dim)


def preprocessed(model: onnx.ModelProto, form: Form) -> onnx.ModelProto:
    # A recipe's fusions fail on a model with metadata, such as a detector's class names, in ONNX Runtime 1.31.
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    model.ClearField("metadata_props")
    path = Path("preprocessed.onnx")
    onnx.save(model, path)
    form.recipe_function("{}_preprocess_model")(path, path, fuse_layernorm=True)
    model = load_with_shapes(path)
    onnx.helper.set_model_props(model, metadata)
    return model


def fuse_gelu(model: onnx.ModelProto) -> None:
    """An NPU has a quantised Gelu, and often no quantised Erf."""
    editor = ONNXModel(model)
    if FusionGelu(editor).apply():
        editor.topological_sort()


def at_opset(model: onnx.ModelProto, version: int, notes: list[str]) -> onnx.ModelProto:
    lowered = opsets.lowered(model, version)
    if lowered is None:
        notes.append(f"It stays at opset {opset_of(model).version}: the provider's {version} can't express it.")
        return model
    return lowered
