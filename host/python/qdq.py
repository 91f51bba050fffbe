"""Quantises a prepared model, by giving ONNX Runtime's static quantiser the settings for a form."""

import itertools
from dataclasses import dataclass
from typing import Any

import infinities
import numpy as np
import operands
import rounding
import saturation
from calibration import Calibration
from copies import copy_for_quantized_readers, remove_copies, separate_constants
from evening import Evener
from exchange import Json, Refusal
from form import Form
from graphs import MATRIX_PRODUCTS, float_constants, producers_of, without_weights
from guards import guard_float_layers
from layers import Layer, layers_of
from masks import Ranges
from onnxruntime import quantization
from onnxruntime.quantization import QuantType
from onnxruntime.quantization.calibrate import TensorData
from opsets import OPSET_WITH_16_BITS
from quantizer import Quantizer
from widths import Widths, choose_ranges, choose_widths

import onnx


@dataclass
class Layout:
    widths: Widths
    ranges: Ranges
    layers: list[Layer]


def lay_out(graph: onnx.GraphProto, form: Form, seen: Calibration, plan: Json, notes: list[str]) -> Layout | None:
    """It edits `graph` and `seen`. None if a step of the plan finds nothing to do."""
    if "even_channels" in plan["steps"] and not even_channels(graph, form, seen, plan):
        return None
    widths = choose_widths(graph, seen, form, plan, notes)
    ranges = choose_ranges(graph, seen, form, widths, "trim_ranges" in plan["steps"])
    return Layout(widths, ranges, layers_of(graph, widths.in_float))


def even_channels(graph: onnx.GraphProto, form: Form, seen: Calibration, plan: Json) -> bool:
    """Returns whether there were any to even."""
    layers = layers_of(graph, set())
    # Where every operator is quantised, a Mul would get its input rounded already.
    dense = {layer.node.name for layer in layers if form.products_only and not layer.is_convolution}
    return Evener(graph, layers, seen, dense - {*plan["float_nodes"]}).even_all()


def quantize(
    model: onnx.ModelProto, form: Form, seen: Calibration, plan: Json, notes: list[str]
) -> onnx.ModelProto | None:
    """Uses up `model` and `seen`. None if a step of the plan finds nothing to do."""
    layout = lay_out(model.graph, form, seen, plan, notes)
    if layout is None:
        return None
    if "correct_biases" in plan["steps"]:
        rounding.correct_biases(model.graph, layout.layers, form, seen)
    elif form.seven_bit_weights:
        for layer in layout.layers:
            rounding.round_kernels(layer, form)
    return with_widths(model, form, layout.widths, layout.ranges)


def with_widths(model: onnx.ModelProto, form: Form, widths: Widths, ranges: Ranges) -> onnx.ModelProto:
    separate_constants(model.graph, widths.in_float)
    copies = copy_for_quantized_readers(model.graph, widths.exact, widths.in_float, ranges)
    copying = set(copies.values())
    other_type = QuantType.QUInt8 if form.wide_activations else QuantType.QUInt16
    others = widths.narrow if form.wide_activations else widths.wide
    overrides = {copies.get(name, name): [{"quant_type": other_type}] for name in sorted(others)}
    config = configure(model, form, sorted(widths.in_float | copying), overrides)
    model = run_quantizer(model, form, config, ranges)
    remove_copies(model.graph, copying)
    if form.shifted_weights:
        saturation.unsign_weights(model.graph)
    if not any(node.op_type == "DequantizeLinear" for node in model.graph.node):
        advice = "It skips the bodies of If and Loop. For a merged decoder, name one of its two halves instead."
        raise Refusal("the quantiser found no fp32 operator to work on", advice)
    return model


def configure(model: onnx.ModelProto, form: Form, in_float: list[str], overrides: Json) -> Any:
    settings: Json = {
        "activation_type": QuantType.QUInt16 if form.wide_activations else QuantType.QUInt8,
        "activation_symmetric": form.symmetric_activations,
        "weight_type": QuantType.QUInt8 if form.unsigned_weights else QuantType.QInt8,
        "per_channel": form.per_channel,
        "nodes_to_exclude": in_float,
    }
    if form.unsigned_norm_weights:
        overrides |= operands.unsigned_norm_weights(model.graph)
    if form.recipe:
        return configure_by_recipe(model, form, settings, overrides)
    overrides |= odd_factors(model.graph, settings["activation_type"], settings["weight_type"])
    options: Json = {}
    if form.products_only:
        options["OpTypesToExcludeOutputQuantization"] = sorted(MATRIX_PRODUCTS)
    if form.opset and form.wide_activations:
        options["UseQDQContribOps"] = form.opset < OPSET_WITH_16_BITS
    if form.seven_bit_weights:
        overrides |= saturation.full_range_outside_products(model.graph)
    # The ranges are known already, so nothing reads calibration data.
    no_reader: Any = None
    return quantization.get_qdq_config(
        without_weights(model), no_reader, tensor_quant_overrides=overrides, extra_options=options, **settings
    )


def odd_factors(graph: onnx.GraphProto, activation_type: QuantType, weight_type: QuantType) -> Json:
    """The quantiser takes any constant of a MatMul for a matrix on the right, and integer kernels then refuse it."""
    constants = float_constants(graph)
    overrides = {}
    for left, right in (node.input for node in graph.node if node.op_type == "MatMul"):
        if left in constants:
            overrides[left] = [{"quant_type": activation_type, "reduce_range": False}]
        if right in constants and len(constants[right].dims) != 2:
            overrides[right] = [{"quant_type": weight_type}]
    return overrides


def configure_by_recipe(model: onnx.ModelProto, form: Form, settings: Json, overrides: Json) -> Any:
    config = form.recipe_function("get_{}_qdq_config")(model, None, init_overrides=overrides, **settings)
    # Without this, a Where or a Reshape stays in float unless its inputs happen to be quantised already.
    config.extra_options["ForceQuantizeNoInputCheck"] = True
    completed = config.extra_options["TensorQuantOverrides"]
    if form.per_channel:
        operands.restore_per_channel(model.graph, completed)
    if form.wide_constants:
        operands.widen_constants(model.graph, completed)
    return config


def run_quantizer(model: onnx.ModelProto, form: Form, config: Any, ranges: Ranges) -> onnx.ModelProto:
    quantizer = Quantizer(
        model,
        per_channel=config.per_channel,
        reduce_range=form.seven_bit_weights,
        weight_qType=config.weight_type,
        activation_qType=config.activation_type,
        tensors_range={name: as_tensor_data(bounds) for name, bounds in ranges.items()},
        nodes_to_quantize=[],
        nodes_to_exclude=config.nodes_to_exclude,
        op_types_to_quantize=config.op_types_to_quantize,
        extra_options=config.extra_options,
    )
    quantizer.nodes_to_exclude = set(config.nodes_to_exclude)
    if form.products_only and not form.wide_activations:
        quantize_biases(model.graph, quantizer)
    quantizer.quantize_model()
    guard_float_layers(quantizer.model.model.graph)
    quantizer.model.topological_sort()
    return quantizer.model.model


def as_tensor_data(bounds: tuple[float, float]) -> TensorData:
    """The quantiser works out a scale for every range, even that of an unbounded tensor which stays in float."""
    lowest, highest = np.clip(bounds, -infinities.HUGE, infinities.HUGE).astype(np.float32)
    return TensorData(lowest=lowest, highest=highest)


def quantize_biases(graph: onnx.GraphProto, quantizer: Quantizer) -> None:
    """At fixed shapes, ONNX Runtime makes a Gemm of a MatMul and its Add, which a float bias keeps in float."""
    shapes = {name: [*constant.dims] for name, constant in float_constants(graph).items()}
    producers = producers_of(graph)
    for add in (node for node in graph.node if node.op_type == "Add"):
        for result, bias in itertools.permutations(add.input):
            product = producers.get(result)
            if product is not None and product.op_type == "MatMul" and quantizer.should_quantize_node(product):
                data, weights = product.input
                if len(shapes.get(weights, [])) == 2 and shapes.get(bias) == shapes[weights][1:]:
                    quantizer.quantize_bias_tensor(add.name, bias, data, weights)
