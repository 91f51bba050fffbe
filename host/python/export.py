"""Exports a Transformers or timm checkpoint to ONNX with Optimum.

Request: `checkpoint` and `output`, two folders. Answer: `task`, as Optimum names it.

wmk has downloaded the checkpoint, and turns the libraries' own network access off. The model's class comes from the
installed libraries alone, so no code of the checkpoint's runs.
"""

import json
from pathlib import Path
from typing import Any

from exchange import Json, Refusal, step

BY_HAND = "Export it yourself with torch.onnx.export, and give wmk the .onnx file."


def work(request: Json) -> Json:
    checkpoint = Path(request["checkpoint"])
    config = read_config(checkpoint)
    step("Loading PyTorch and Optimum")
    from optimum.exporters.onnx import onnx_export_from_model

    step("Loading the checkpoint")
    model, task = load_transformers(checkpoint, config) if "model_type" in config else load_timm(checkpoint)
    step(f"Tracing the model for {task}")
    onnx_export_from_model(model.eval(), request["output"], task=task, do_validation=False)
    return {"task": task}


def read_config(checkpoint: Path) -> Json:
    try:
        config = json.loads((checkpoint / "config.json").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Refusal(f"its config.json can't be read: {error}", "Save or download the checkpoint again.") from error
    if not isinstance(config, dict) or not {"model_type", "architecture"} & config.keys():
        raise Refusal("its config.json is neither Transformers' nor timm's", BY_HAND)
    return config


def load_transformers(checkpoint: Path, settings: Json) -> tuple[Any, str]:
    import torch
    import transformers

    model_type = settings["model_type"]
    if model_type not in transformers.CONFIG_MAPPING:
        if "auto_map" in settings:
            raise Refusal("it needs Python code from its own repository, which wmk never runs", BY_HAND)
        raise Refusal(f"Transformers {transformers.__version__} doesn't know the model type `{model_type}`", BY_HAND)
    config = transformers.AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)
    # The checkpoint holds its backbone's weights. DETR would first download others, only to overwrite them.
    if getattr(config, "use_pretrained_backbone", False):
        config.use_pretrained_backbone = False
    known = [getattr(transformers, name) for name in config.architectures or [] if hasattr(transformers, name)]
    model_class = known[0] if known else transformers.AutoModel
    # Eager attention traces to MatMul and Softmax, without the guards against NaN that NPUs can't run.
    model = model_class.from_pretrained(checkpoint, config=config, attn_implementation="eager", dtype=torch.float32)
    return model, choose_task(model, model_type)


def choose_task(model: Any, model_type: str) -> str:
    """The task of the model's own head, with a KV cache if it has one."""
    from optimum.exporters.tasks import TasksManager

    try:
        supported = TasksManager.get_supported_tasks_for_model_type(model_type, "onnx", library_name="transformers")
        task = str(TasksManager.infer_task_from_model(model))
    except (KeyError, ValueError) as error:
        raise Refusal(f"Optimum has no recipe for {type(model).__name__}", BY_HAND) from error
    generates = model.can_generate() and f"{task}-with-past" in supported
    return f"{task}-with-past" if generates else task


def load_timm(checkpoint: Path) -> tuple[Any, str]:
    import timm

    return timm.create_model(f"local-dir:{checkpoint}", pretrained=True, exportable=True), "image-classification"
