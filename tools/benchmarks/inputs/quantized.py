"""Trained models in float and as ONNX Runtime quantises them, with samples of real data.

Needs the packages of accuracy-requirements.txt. The photographs are those that come with scikit-image.
"""

import importlib.util
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from . import hub

Sample = dict[str, Any]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# Each has a channel up to 130 times the size of the others. With them in 8 bits, the model isn't sound.
MINILM_OUTLIERS = [f"/encoder/layer.{layer}/output/dense/MatMul" for layer in range(6)]
PHOTOGRAPHS = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"]
SAMPLES, TOKENS = 32, 32
TEXT = """
The ferry left the harbour an hour late, because fog had settled over the estuary during the night. Most of the
passengers were nurses and dock workers, who drank their coffee in silence. A boy near the stern counted the buoys
aloud. On the far bank, the council had voted to close the old library and sell the building to a hotel chain. Nobody
expected the protest that followed: four hundred people stood in the rain with books under their coats. Prices of
wheat and copper fell that week, while the central bank held its rate at three percent. To make the soup, soften two
onions in butter, add the lentils with a litre of stock, and let it simmer until they fall apart. The compiler
reported an error on line twelve, where a variable was used after it had been moved. Why do some birds fly south in
autumn, and how do they find their way? Their goalkeeper saved a penalty in the last minute, and the small club
reached the final for the first time since 1974.
"""


@dataclass
class Quantized:
    original: Path
    int8: Path
    samples: Path

    def read_samples(self) -> list[Sample]:
        return [dict(np.load(path)) for path in sorted(self.samples.glob("*.npz"))]


class Feed(CalibrationDataReader):
    def __init__(self, samples: list[Sample]) -> None:
        self.samples = iter(samples)

    # None ends the samples, though the base class's annotation doesn't allow it.
    def get_next(self) -> Sample | None:  # type: ignore[override]
        return next(self.samples, None)


def crops() -> Iterator[Sample]:
    from PIL import Image

    package = importlib.util.find_spec("skimage")
    assert package and package.origin, "scikit-image is not installed"
    draw = random.Random(0)
    for index in range(SAMPLES):
        image = Image.open(Path(package.origin).parent / "data" / PHOTOGRAPHS[index % len(PHOTOGRAPHS)]).convert("RGB")
        side = round(min(image.size) * draw.uniform(0.7, 1))
        left, top = draw.randint(0, image.width - side), draw.randint(0, image.height - side)
        pixels = np.asarray(image.crop((left, top, left + side, top + side)).resize((224, 224))) / 255
        normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        yield {"pixels": normalised.transpose(2, 0, 1)[None].astype(np.float32, order="C")}


def passages(folder: Path) -> Iterator[Sample]:
    from tokenizers import Tokenizer

    hub.download(MINILM, "tokenizer.json", folder / "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(TOKENS)
    words, draw = TEXT.split(), random.Random(0)
    for _ in range(SAMPLES):
        start = draw.randrange(len(words) - TOKENS)
        ids = np.array([tokenizer.encode(" ".join(words[start:])).ids], dtype=np.int64)
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def export_resnet(name: str, path: Path) -> None:
    import timm
    import torch

    network = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(
        network, example, path, input_names=["pixels"], output_names=["logits"], opset_version=17, dynamo=False
    )


def prepare(name: str, folder: Path) -> Quantized:
    """`resnet18`, `resnet50` or `minilm`, made once and then kept in `folder`."""
    made = Quantized(folder / f"{name}.onnx", folder / f"{name}-int8.onnx", folder / f"{name}-samples")
    if made.int8.exists():
        return made
    made.samples.mkdir(parents=True, exist_ok=True)
    if name == "minilm":
        hub.download(MINILM, "onnx/model.onnx", made.original)
    else:
        export_resnet(name, made.original)
    for index, sample in enumerate(passages(folder) if name == "minilm" else crops()):
        np.savez(made.samples / f"{index:02}.npz", **sample)
    quantize_static(
        made.original,
        made.int8,
        Feed(made.read_samples()),
        op_types_to_quantize=["MatMul"] if name == "minilm" else None,
        nodes_to_exclude=MINILM_OUTLIERS,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
        per_channel=True,
    )
    return made
