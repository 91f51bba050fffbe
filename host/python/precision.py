"""Derives an fp16 or a static QDQ variant of a float model, with ONNX Runtime's own tools.

Request: `model` and `output`, two files; `precision`; `form`, the provider's `Quantization`; `saturates_int8`, whether
it is for a CPU without VNNI; `fixed_dims`, the sizes to write into its inputs; `samples`, the input tensors of each run
to calibrate on; and `sample_names`, what to call each.

Answer: `has_attention`; and `notes`, a sentence for each way in which it isn't what was asked for.
"""

from pathlib import Path

import masks
import onnxruntime
import opsets
import preparation
import qdq
from calibration import Sample, read_sample
from exchange import Json, Refusal, step
from form import Form
from infinities import SpoiltSampleError
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import onnx


def work(request: Json) -> Json:
    onnxruntime.set_default_logger_severity(3)
    step("Reading the model")
    model = load(Path(request["model"]))
    fixed_dims = request.get("fixed_dims") or {}
    preparation.fix_dimensions(model.graph, fixed_dims)
    first = read_sample(request["samples"][0])
    advice = "Check the inputs' shapes and values: see --dim and --input-data."
    run_or_refuse(model, first, "ONNX Runtime can't run the model as it is", advice)
    has_attention = masks.has_attention(model.graph)
    masks.shrink_constants(model.graph)
    notes: list[str] = []
    if request["precision"] == "fp16":
        variant = to_fp16(preparation.for_fp16(model) if fixed_dims else model)
    else:
        variant = to_qdq(model, request, Form.of(request, has_attention), notes)
    opsets.drop_unused(variant)
    step("Checking that it runs")
    advice = "The model itself runs. Try another --precision, or convert it with other tools."
    run_or_refuse(variant, first, "ONNX Runtime can't run what its own tools made of the model", advice)
    onnx.save(variant, request["output"])
    return {"has_attention": has_attention, "notes": notes}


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


def run_or_refuse(model: onnx.ModelProto, sample: Sample, failure: str, advice: str) -> None:
    try:
        onnxruntime.InferenceSession(model.SerializeToString()).run(None, sample)
    except Exception as error:
        raise Refusal(f"{failure}: {error}", advice) from error


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    step("Converting to fp16")
    # Inputs and outputs stay fp32, so that the same data feeds both models.
    model = convert_float_to_float16(model, keep_io_types=True)
    # The converter appends its Casts to the graph, out of order.
    OnnxModel(model).topological_sort(is_deterministic=True)
    return model


def to_qdq(model: onnx.ModelProto, request: Json, form: Form, notes: list[str]) -> onnx.ModelProto:
    if form.wide_activations and request["precision"] == "int8":
        notes.append("Its activations have 16 bits, as in w8a16: the provider takes no such model at 8.")
    model = preparation.for_quantizing(model, form, notes)
    try:
        return qdq.quantize(model, form, request["samples"], notes)
    except SpoiltSampleError as error:
        name = request["sample_names"][error.sample]
        raise Refusal(
            f"{error.source} has an infinity or a NaN on {name}, so it has no range to calibrate on",
            "Give --input-data only samples on which the float model stays finite.",
        ) from error
