"""Derives fp16 or static QDQ variants of a float model, with ONNX Runtime's own tools.

Request: `model`, a file; `precision`; `form`, the provider's `Quantization`; `saturates_int8`, whether it is for a CPU
without VNNI; `fixed_dims`, the sizes to write into its inputs; `samples`, the input tensors of each run to calibrate
on; `sample_names`, what to call each; `has_real_samples`, without which only ranges are worth finding; `study`, a
folder for the prepared model and its calibration, which an earlier call may have filled; and `job`. That has a `plan`
with its `output` file, and `checks`, whether to run that once. Or it has `ranked`, a plan whose sources of noise are
wanted.

Answer: those sources. Or for the plan, `has_attention` and `notes`, a sentence for each way in which it isn't what was
asked for; null if a step of the plan finds nothing to do.
"""

import dataclasses
import pickle
import sys
from pathlib import Path

import masks
import noise
import onnxruntime
import opsets
import preparation
import qdq
from calibration import Calibration, Sample, calibrate, read_sample
from exchange import Json, Refusal, step
from form import Form
from infinities import SpoiltSampleError
from layers import layers_of

import onnx

PREPARED_FILE = "prepared.onnx"
STUDY_FILE = "study.pickle"


@dataclasses.dataclass
class Study:
    """What every variant of one model, precision and form starts from."""

    has_attention: bool
    notes: list[str]
    seen: Calibration


def work(request: Json) -> Json | list[Json] | None:
    onnxruntime.set_default_logger_severity(3)
    # ONNX Runtime's tools import PyTorch wherever they find it, which takes seconds.
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    model, study = study_of(request)
    job = request["job"]
    if "ranked" in job:
        return rank(model, study, request)
    return make_variant(model, study, job["plan"], request) if "plan" in job else None


def study_of(request: Json) -> tuple[onnx.ModelProto, Study]:
    folder = request["study"] and Path(request["study"])
    if folder and (folder / STUDY_FILE).exists():
        return onnx.load(folder / PREPARED_FILE), pickle.loads((folder / STUDY_FILE).read_bytes())
    try:
        model, study = prepare(request)
    except Refusal:
        raise
    except Exception:
        refuse_if_it_never_ran(request)
        raise
    if folder:
        onnx.save(model, folder / PREPARED_FILE)
        (folder / STUDY_FILE).write_bytes(pickle.dumps(study))
    return model, study


def prepare(request: Json) -> tuple[onnx.ModelProto, Study]:
    step("Reading the model")
    model = load(Path(request["model"]))
    preparation.fix_dimensions(model.graph, request["fixed_dims"])
    study = Study(masks.has_attention(model.graph), [], Calibration())
    masks.shrink_constants(model.graph)
    if request["precision"] == "fp16":
        return preparation.for_fp16(model, bool(request["fixed_dims"])), study
    form = Form.of(request, study.has_attention)
    if form.wide_activations and request["precision"] == "int8":
        study.notes.append("Its activations have 16 bits, as in w8a16: the provider takes no such model at 8.")
    model = preparation.for_quantizing(model, form, study.notes)
    layers = layers_of(model.graph, set()) if request["has_real_samples"] else None
    study.seen = calibrate(model, request["samples"], layers)
    return model, study


def rank(model: onnx.ModelProto, study: Study, request: Json) -> list[Json]:
    form = Form.of(request, study.has_attention)
    plan = request["job"]["ranked"]
    layout = qdq.lay_out(model.graph, form, study.seen, plan, [])
    return [] if layout is None else noise.sources(model, layout, form, study.seen, plan, request["samples"])


def make_variant(model: onnx.ModelProto, study: Study, plan: Json, request: Json) -> Json | None:
    notes = list(study.notes)
    is_fp16 = request["precision"] == "fp16"
    variant = to_fp16(model, plan) if is_fp16 else to_qdq(model, study, plan, request, notes)
    if variant is None:
        return None
    opsets.drop_unused(variant)
    onnx.save(variant, plan["output"])
    if request["job"]["checks"]:
        step("Checking that it runs")
        try:
            run(plan["output"], read_sample(request["samples"][0]))
        except Exception as error:
            Path(plan["output"]).unlink()
            refuse_if_it_never_ran(request)
            advice = "The model itself runs. Try another --precision, or convert it with other tools."
            raise Refusal(f"ONNX Runtime can't run what its own tools made of the model: {error}", advice) from error
    return {"has_attention": study.has_attention, "notes": notes}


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


def run(model: str | bytes, sample: Sample) -> None:
    onnxruntime.InferenceSession(model).run(None, sample)


def refuse_if_it_never_ran(request: Json) -> None:
    model = load(Path(request["model"]))
    preparation.fix_dimensions(model.graph, request["fixed_dims"])
    try:
        run(model.SerializeToString(), read_sample(request["samples"][0]))
    except Exception as error:
        advice = "Check the inputs' shapes and values: see --dim and --input-data."
        raise Refusal(f"ONNX Runtime can't run the model as it is: {error}", advice) from error


def to_fp16(model: onnx.ModelProto, plan: Json) -> onnx.ModelProto:
    # These take long to import, and only fp16 needs them.
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    step("Converting to fp16")
    # Inputs and outputs stay fp32, so that the same data feeds both models.
    model = convert_float_to_float16(model, keep_io_types=True, node_block_list=plan["float_nodes"])
    # The converter appends its Casts to the graph, out of order.
    OnnxModel(model).topological_sort(is_deterministic=True)
    return model


def to_qdq(model: onnx.ModelProto, study: Study, plan: Json, request: Json, notes: list[str]) -> onnx.ModelProto | None:
    try:
        return qdq.quantize(model, Form.of(request, study.has_attention), study.seen, plan, notes)
    except SpoiltSampleError as error:
        name = request["sample_names"][error.sample]
        raise Refusal(
            f"{error.source} has an infinity or a NaN on {name}, so it has no range to calibrate on",
            "Give --input-data only samples on which the float model stays finite.",
        ) from error
