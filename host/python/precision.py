"""Derives an fp16 or a static QDQ variant of a float model, with ONNX Runtime's own tools.

Request: `model` and `output`, two files; `precision`; the provider's `recipe` and `per_channel`; and `samples`, the
input tensors of each run to calibrate on. Answer: `sqnr_db`, the worst output's on the first run; and `has_attention`.
"""

import importlib
import itertools
from pathlib import Path
from typing import Any

import masks
import numpy as np
import onnxruntime
import outliers
from calibration import Reader, Sample, calibrate, read_sample
from exchange import Json, Refusal, step
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import onnx

# The first opset with LayerNormalization. Per-channel scales need 13.
LEAST_OPSET = 17
# The first opset whose QuantizeLinear has 16-bit types.
OPSET_WITH_16_BITS = 21


def work(request: Json) -> Json:
    onnxruntime.set_default_logger_severity(3)
    step("Reading the model")
    model, first = load(Path(request["model"])), read_sample(request["samples"][0])
    try:
        expected = run(model, first)
    except Exception as error:
        advice = "Check the inputs' shapes and values: see --dim and --input-data."
        raise Refusal(f"ONNX Runtime can't run the model as it is: {error}", advice) from error
    has_attention = masks.has_attention(model.graph)
    masks.shrink_constants(model.graph)
    derived = to_fp16(model) if request["precision"] == "fp16" else to_qdq(model, request, has_attention)
    step("Checking its outputs")
    sqnr_db = worst_sqnr(expected, run(derived, first))
    onnx.save(derived, request["output"])
    return {"sqnr_db": sqnr_db, "has_attention": has_attention}


def load(path: Path) -> onnx.ModelProto:
    """Reads external data through links too, as in Hugging Face's cache. wmk has checked the locations."""
    model = onnx.load(path, load_external_data=False)
    for tensor in onnx.external_data_helper._get_all_tensors(model):
        if onnx.external_data_helper.uses_external_data(tensor):
            place = onnx.external_data_helper.ExternalDataInfo(tensor)
            with (path.parent / place.location).open("rb") as file:
                file.seek(place.offset or 0)
                tensor.raw_data = file.read(place.length or -1)
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return model


def run(model: onnx.ModelProto, sample: Sample) -> list[Any]:
    return list(onnxruntime.InferenceSession(model.SerializeToString()).run(None, sample))


def worst_sqnr(expected: list[Any], actual: list[Any]) -> float | None:
    """None if no float output differs. An output that is no longer finite counts as 0 dB."""
    ratios = []
    for signal, other in zip(expected, actual, strict=True):
        if isinstance(signal, np.ndarray) and signal.dtype.kind == "f" and signal.shape == other.shape:
            finite = np.isfinite(signal)
            wanted = signal[finite].astype(np.float64)
            power, noise = np.sum(wanted**2), np.sum((wanted - other[finite]) ** 2)
            if power > 0 and noise != 0:
                ratios.append(float(10 * np.log10(power / noise)) if np.isfinite(noise) else 0.0)
    return min(ratios, default=None)


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    step("Converting to fp16")
    # Inputs and outputs stay fp32, so that the same data feeds both models.
    return sorted_nodes(convert_float_to_float16(model, keep_io_types=True))


def sorted_nodes(model: onnx.ModelProto) -> onnx.ModelProto:
    """The converter appends its Casts to the graph, out of order."""
    OnnxModel(model).topological_sort(is_deterministic=True)
    return model


def to_qdq(model: onnx.ModelProto, request: Json, has_attention: bool) -> onnx.ModelProto:
    is_wide, recipe = request["precision"] == "w8a16", request["form"]["recipe"]
    is_mixed = bool(recipe) and has_attention and not is_wide
    step("Folding constants")
    model = prepare(model, OPSET_WITH_16_BITS if is_wide or is_mixed else LEAST_OPSET, recipe)
    settings = {
        "activation_type": quantization.QuantType.QUInt16 if is_wide else quantization.QuantType.QUInt8,
        "weight_type": quantization.QuantType.QInt8,
        "per_channel": request["form"]["per_channel"],
    }
    reader = Reader(request["samples"])
    if recipe:
        settings |= outliers.residuals_in_16_bits(model.graph) if is_mixed else {}
        settings["init_overrides"] = settings.get("init_overrides", {}) | unsigned_norm_weights(model.graph)
        config = recipe_function(recipe, f"get_{recipe}_qdq_config")(model, reader, **settings)
        if request["form"]["per_channel"]:
            outliers.restore_per_channel(model.graph, config.extra_options["TensorQuantOverrides"])
    else:
        settings |= outliers.products_only(model.graph) if has_attention else {}
        config = quantization.get_qdq_config(model, reader, **settings)
    ranges = calibrate(model, config.op_types_to_quantize, reader)
    step("Quantising")
    quantizer = quantization.QDQQuantizer(
        model,
        per_channel=config.per_channel,
        reduce_range=False,
        weight_qType=config.weight_type,
        activation_qType=config.activation_type,
        tensors_range=ranges,
        nodes_to_quantize=[],
        nodes_to_exclude=config.nodes_to_exclude,
        op_types_to_quantize=config.op_types_to_quantize,
        extra_options=config.extra_options,
    )
    if has_attention and not recipe and not is_wide:
        quantize_biases(model.graph, quantizer)
    quantizer.quantize_model()
    quantizer.model.topological_sort()
    model = quantizer.model.model
    if not any(node.op_type == "DequantizeLinear" for node in model.graph.node):
        advice = "It skips the bodies of If and Loop. For a merged decoder, name one of its two halves instead."
        raise Refusal("the quantiser found no fp32 operator to work on", advice)
    return model


def quantize_biases(graph: onnx.GraphProto, quantizer: quantization.QDQQuantizer) -> None:
    """At fixed shapes, ONNX Runtime makes a Gemm of a MatMul and its Add, which a float bias keeps in float."""
    floats = {weight.name: [*weight.dims] for weight in graph.initializer if weight.data_type == onnx.TensorProto.FLOAT}
    producers = masks.producers_of(graph)
    for add in (node for node in graph.node if node.op_type == "Add"):
        for result, bias in itertools.permutations(add.input):
            if result in producers and producers[result].op_type == "MatMul":
                data, weights = producers[result].input
                if len(floats.get(weights, [])) == 2 and floats.get(bias) == floats[weights][1:]:
                    quantizer.quantize_bias_tensor(add.name, bias, data, weights)


def unsigned_norm_weights(graph: onnx.GraphProto) -> Json:
    """QNN leaves a 16-bit LayerNormalization on the CPU if its weights are signed."""
    weights = {weight.name for weight in graph.initializer}
    scales = {node.input[1] for node in graph.node if node.op_type == "LayerNormalization"} & weights
    return {name: [{"quant_type": quantization.QuantType.QUInt8, "symmetric": False}] for name in sorted(scales)}


def recipe_function(recipe: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"onnxruntime.quantization.execution_providers.{recipe}"), name)
    except (ImportError, AttributeError) as error:
        message = f"ONNX Runtime {onnxruntime.__version__} has no quantisation recipe `{recipe}`"
        raise Refusal(message, "Name a Python that has it with --python.") from error


def prepare(model: onnx.ModelProto, least_opset: int, recipe: str | None) -> onnx.ModelProto:
    """Folds constants and BatchNormalization, which a runtime can no longer do once Q and DQ nodes stand between."""
    metadata = {node.name: list(node.metadata_props) for node in model.graph.node if node.name}
    # Old exporters list the weights as inputs too, and an input is never folded.
    weights = {weight.name for weight in model.graph.initializer}
    fed = [value for value in model.graph.input if value.name not in weights]
    model.graph.ClearField("input")
    model.graph.input.extend(fed)
    model.ir_version = max(model.ir_version, 8)
    if quantization.quant_utils.get_opset_version(model) < least_opset:
        model = onnx.version_converter.convert_version(model, least_opset)
    given, prepared = Path("given.onnx"), Path("prepared.onnx")
    onnx.save(model, given)
    quantization.quant_utils.optimize_model(given, prepared)
    if recipe:
        recipe_function(recipe, f"{recipe}_preprocess_model")(prepared, prepared, fuse_layernorm=True)
    model = quantization.quant_utils.load_model_with_shape_infer(prepared)
    for index, node in enumerate(model.graph.node):
        # The quantiser tells nodes apart by name, and `--by module` reads the metadata.
        node.name = node.name or f"{node.op_type}_{index}"
        if not node.metadata_props:
            node.metadata_props.extend(metadata.get(node.name, []))
    return model
