"""Exports one acceptance model to ONNX: python export.py NAME FOLDER.

Needs the packages of requirements.txt. `run.py` calls it for each model that is not in FOLDER yet.
"""

import os
import sys
from pathlib import Path
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

TOKEN_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]

# name: (repository, Auto class, side of the image or None for text, outputs)
EXPORTS: dict[str, tuple[str, str, int | None, list[str]]] = {
    "resnet-50": ("microsoft/resnet-50", "AutoModelForImageClassification", 224, ["logits"]),
    "vit-base": ("google/vit-base-patch16-224", "AutoModelForImageClassification", 224, ["logits"]),
    "detr-resnet-50": ("facebook/detr-resnet-50", "AutoModelForObjectDetection", 480, ["logits", "pred_boxes"]),
    "bert-multilingual": ("google-bert/bert-base-multilingual-cased", "AutoModel", None, ["last_hidden_state"]),
}


def export(name: str, target: Path) -> None:
    import torch
    import transformers

    repository, auto_class, side, outputs = EXPORTS[name]
    model = getattr(transformers, auto_class).from_pretrained(repository, attn_implementation="eager").eval()
    inputs = ["pixel_values"] if side else TOKEN_INPUTS
    example = torch.zeros(1, 3, side, side) if side else torch.ones(1, 128, dtype=torch.int64)

    class Positional(torch.nn.Module):  # type: ignore[misc]
        """The exporter passes tensors by position and wants a tuple back."""

        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
            answer = self.model(**dict(zip(inputs, tensors, strict=True)))
            return tuple(answer[output] for output in outputs)

    with torch.no_grad():
        torch.onnx.export(
            Positional().eval(),
            tuple(example.clone() for _ in inputs),
            str(target),
            input_names=inputs,
            output_names=outputs,
            opset_version=17,
            dynamo=False,
        )


def quantise(source: Path, target: Path) -> None:
    """Calibrates on seeded noise: the graph is what an NPU user runs, the accuracy is not."""
    import numpy
    from onnxruntime import quantization

    generator = numpy.random.default_rng(0)
    images = iter([generator.standard_normal((1, 3, 224, 224), dtype=numpy.float32) for _ in range(2)])

    class Noise(quantization.CalibrationDataReader):
        # None ends the samples, though the base class's annotation doesn't allow it.
        def get_next(self) -> dict[str, Any] | None:  # type: ignore[override]
            image = next(images, None)
            return None if image is None else {"pixel_values": image}

    quantization.quantize_static(
        source,
        target,
        Noise(),
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QUInt8,
    )


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[1] not in [*EXPORTS, "resnet-50-qdq"]:
        sys.exit(f"usage: export.py {'|'.join(EXPORTS)}|resnet-50-qdq FOLDER")
    name, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{name}.partial.onnx"
    if name == "resnet-50-qdq":
        quantise(folder / "resnet-50.onnx", partial)
    else:
        export(name, partial)
    partial.replace(folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
