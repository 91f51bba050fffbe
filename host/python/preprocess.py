"""Turns images, sound or lines of text into one `.npz` file each, with Transformers' preprocessors and no PyTorch.

Request: `kind`; `samples`, each with a `name` and its `content`, which is a line or a path; `inputs`, each with its
`name`, `element_type`, the sizes that are `asked` of it (null where a sample keeps its own) and its `usual` sizes;
`preprocessor`, a folder or null; `mean` and `scale`, which may be empty; and `output`, a folder.

Answer: a sentence on what was done, with anything that was assumed.

With the `kind` "tokens", each sample is a list of tokens, and the answer has their texts.

The classes come from the installed library alone, so no code of the model's runs.
"""

import json
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from exchange import Json, Refusal, step

Arrays = dict[str, np.ndarray]
# What makes the arrays of one sample, and a few words on how.
Recipe = tuple[Callable[[str], Arrays], str]

NAME_ONE = "Name the repository or the folder that has it with --preprocessor."
USUAL_SAMPLING_RATE = 16_000


def work(request: Json) -> str | list[str]:
    os.environ.update(USE_TORCH="0", USE_TF="0", USE_FLAX="0", TRANSFORMERS_VERBOSITY="error")
    step("Loading the preprocessor")
    if request["kind"] == "tokens":
        return list(load_tokenizer(request).batch_decode(request["samples"], clean_up_tokenization_spaces=False))
    recipes = {"images": for_images, "sound": for_sound, "text": for_text}
    convert, how = recipes[request["kind"]](request)
    samples = request["samples"]
    for index, sample in enumerate(samples):
        if index % max(len(samples) // 4, 1) == 0:
            step(f"Preparing sample {index + 1} of {len(samples)}")
        try:
            arrays = convert(sample["content"])
        except (OSError, RuntimeError, ValueError) as error:
            raise Refusal(f"cannot read the sample {sample['name']}: {error}", "Mend it, or take it out.") from error
        plain_name = re.sub(r"[^\w.-]+", "-", sample["name"], flags=re.ASCII)[-100:]
        named: Json = for_inputs(arrays, request)
        np.savez(Path(request["output"], f"{index:06}-{plain_name}.npz"), **named)
    return f"{len(samples)} {'sample' if len(samples) == 1 else 'samples'}, {how}"


def for_inputs(arrays: Arrays, request: Json) -> Arrays:
    """Those of `arrays` that the model takes. The first goes to the main input, whatever an export has named that."""
    names = [it["name"] for it in request["inputs"]]
    first = next(iter(arrays))
    main = first if first in names else main_input(request)["name"]
    arrays = {main if name == first else name: array for name, array in arrays.items()}
    is_integer = {it["name"]: it["element_type"][0] in "iu" for it in request["inputs"]}
    taken = {name: array for name, array in arrays.items() if name in names}
    return {
        name: array.astype(np.int64) if is_integer[name] and array.dtype == np.int32 else array
        for name, array in taken.items()
    }


def main_input(request: Json) -> Json:
    """The first input that has the rank and the type for this kind of sample."""
    kinds, ranks = {"images": ("fu", (3, 4)), "sound": ("f", (1, 2, 3)), "text": ("i", (1, 2))}[request["kind"]]
    for candidate in request["inputs"]:
        if candidate["element_type"][0] in kinds and len(candidate["usual"]) in ranks:
            return dict(candidate)
    names = ", ".join(f"{it['name']} {it['usual']}" for it in request["inputs"])
    raise Refusal(f"none of the model's inputs takes {request['kind']}: {names}", "Give arrays, as .npz or .npy files.")


def read_settings(request: Json, name: str) -> Json:
    """Empty if the model has no such file."""
    path = Path(request["preprocessor"] or "", name)
    if not request["preprocessor"] or not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise Refusal(f"the model's {name} can't be read: {error}", NAME_ONE) from error


def load(request: Json, loader: str, what: str) -> Any:
    import transformers

    try:
        return getattr(transformers, loader).from_pretrained(request["preprocessor"], trust_remote_code=False)
    except Exception as error:
        raise Refusal(f"Transformers can't load the model's {what}: {str(error)[:300]}", NAME_ONE) from error


def for_text(request: Json) -> Recipe:
    folder = Path(request["preprocessor"] or "")
    vocabularies = [path for pattern in ("tokenizer.json", "vocab.*", "*.model") for path in folder.glob(pattern)]
    if not request["preprocessor"] or not vocabularies:
        raise Refusal("text needs the model's tokenizer, and there is none beside the model", NAME_ONE)
    tokenizer = load_tokenizer(request)
    positions = read_settings(request, "config.json").get("max_position_embeddings") or math.inf
    limit = main_input(request)["asked"][-1] or min(tokenizer.model_max_length, positions, 1 << 20)

    def convert(text: str) -> Arrays:
        # The tokenizer cuts a long text, since it knows which tokens must stay at its end. wmk pads a short one.
        tokens = tokenizer(
            text, truncation=True, max_length=limit, return_token_type_ids=True, return_attention_mask=True
        )
        return {name: np.array([tokens[name]]) for name in ("input_ids", "attention_mask", "token_type_ids")}

    return convert, f"by the model's {type(tokenizer).__name__}, of at most {limit} tokens"


def load_tokenizer(request: Json) -> Any:
    has_class = read_settings(request, "tokenizer_config.json") or read_settings(request, "config.json")
    try:
        return load(request, "AutoTokenizer" if has_class else "PreTrainedTokenizerFast", "tokenizer")
    except Refusal:
        # Transformers 5, which onnxruntime-genai's builder uses, writes settings that version 4 can't read.
        whole = Path(request["preprocessor"], "tokenizer.json")
        if not whole.is_file():
            raise
        import transformers

        try:
            return transformers.PreTrainedTokenizerFast(tokenizer_file=str(whole))
        except Exception as error:
            raise Refusal(f"the model's tokenizer.json can't be read: {str(error)[:300]}", NAME_ONE) from error


def for_sound(request: Json) -> Recipe:
    import soundfile
    import soxr

    has_extractor = bool(read_settings(request, "preprocessor_config.json"))
    extractor = load(request, "AutoFeatureExtractor", "feature extractor") if has_extractor else None
    rate = getattr(extractor, "sampling_rate", USUAL_SAMPLING_RATE)
    main = main_input(request)
    is_waveform = math.prod(main["usual"][1:-1]) == 1
    if extractor is None and not is_waveform:
        raise Refusal(
            f"`{main['name']}` takes features, and no preprocessor beside the model says how to make them", NAME_ONE
        )

    def convert(path: str) -> Arrays:
        channels, own_rate = soundfile.read(path, dtype="float32", always_2d=True)
        if len(channels) == 0:
            raise ValueError("it holds no sound")
        sound = soxr.resample(channels.mean(axis=1), own_rate, rate)
        # Cut first, so that a normalisation sees only what the model does.
        sound = sound[: main["asked"][-1]] if is_waveform else sound
        if extractor is None:
            return {main["name"]: sound.reshape([1] * (len(main["usual"]) - 1) + [-1])}
        takes_mask = any(it["name"] == "attention_mask" for it in request["inputs"])
        return dict(extractor(sound, sampling_rate=rate, return_tensors="np", return_attention_mask=takes_mask))

    if extractor is None:
        return convert, f"assumed to be taken in mono at {rate} Hz, from -1 to 1. If not, name a --preprocessor"
    return convert, f"in mono at {rate} Hz, by the model's {type(extractor).__name__}"


def for_images(request: Json) -> Recipe:
    from PIL import Image, ImageOps

    main = main_input(request)
    usual, asked = main["usual"][-3:], main["asked"][-3:]
    has_channels_last = usual[2] in (1, 3) and usual[0] not in (1, 3)
    sides = slice(0, 2) if has_channels_last else slice(1, 3)
    mode = "L" if usual[2 if has_channels_last else 0] == 1 else "RGB"
    processor = None if request["mean"] or request["scale"] else load_image_processor(request)
    if processor is None:
        process, how = plain_image(request, main, usual[sides], mode)
    else:
        process, how = by_processor(processor, usual[sides] if any(asked[sides]) else None)

    def convert(path: str) -> Arrays:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I"):
            # Pillow would clip 16 bits to 8, which leaves such an image white.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        arrays = process(image.convert(mode))
        pixels = arrays["pixel_values"]
        pixels = pixels.transpose(0, 2, 3, 1) if has_channels_last else pixels
        return arrays | {"pixel_values": np.ascontiguousarray(pixels if len(main["usual"]) == 4 else pixels[0])}

    return convert, how


def load_image_processor(request: Json) -> Any:
    if read_settings(request, "preprocessor_config.json"):
        return load(request, "AutoImageProcessor", "image processor")
    timm = read_settings(request, "config.json").get("pretrained_cfg")
    if not timm:
        return None
    import transformers

    # timm's own transforms need PyTorch. CLIP's take the same steps: resize the shorter side, crop, and normalise.
    _, height, width = timm["input_size"]
    return transformers.CLIPImageProcessor(
        size={"shortest_edge": math.floor(min(height, width) / timm.get("crop_pct", 1))},
        crop_size={"height": height, "width": width},
        resample=2 if timm.get("interpolation") == "bilinear" else 3,
        image_mean=timm["mean"],
        image_std=timm["std"],
    )


def by_processor(processor: Any, sides: list[int] | None) -> tuple[Callable[[Any], Arrays], str]:
    """With `sides`, an image that the processor doesn't bring to that size is scaled to it."""
    from PIL import Image

    def process(image: Any) -> Arrays:
        arrays = dict(processor(np.atleast_3d(image), input_data_format="channels_last", return_tensors="np"))
        planes = arrays["pixel_values"][0].astype(np.float32)
        if sides and list(planes.shape[1:]) != sides:
            scaled = [
                Image.fromarray(plane).resize((sides[1], sides[0]), Image.Resampling.BILINEAR) for plane in planes
            ]
            return {"pixel_values": np.array([scaled]), "pixel_mask": np.ones([1, *sides], np.int64)}
        return {"pixel_values": planes[None]} | arrays

    return process, "by the model's own image processor" + (f", at {sides[0]}x{sides[1]}" if sides else "")


def plain_image(request: Json, main: Json, sides: list[int], mode: str) -> tuple[Callable[[Any], Arrays], str]:
    from PIL import Image

    takes_bytes = main["element_type"] == "u8"
    mean = request["mean"] or [0]
    scale = request["scale"] or [1 if takes_bytes or request["mean"] else 255]
    if {len(mean), len(scale)} - {1, len(mode)}:
        raise Refusal(f"--mean and --scale need one value, or one for each of {len(mode)} channels", "Give such lists.")
    # PyTorch's figures, such as a mean of 0.485, are for pixels from 0 to 1. Other tools' are for 0 to 255.
    white = 1 if max(mean + scale) <= 1 and any(0 < value < 1 for value in mean + scale) else 255

    def process(image: Any) -> Arrays:
        pixels = np.atleast_3d(image.resize((sides[1], sides[0]), Image.Resampling.BILINEAR)) * (white / 255)
        values = ((pixels - np.array(mean)) / np.array(scale)).transpose(2, 0, 1)[None]
        return {
            "pixel_values": values.clip(0, 255).round().astype(np.uint8) if takes_bytes else values.astype(np.float32)
        }

    formula = f"(pixel - {listed(mean)}) / {listed(scale)}, for pixels from 0 to {white}"
    how = f"assumed to be taken in {'RGB' if mode == 'RGB' else 'grey'}, scaled to {sides[0]}x{sides[1]}, as {formula}"
    is_given = request["mean"] or request["scale"]
    return process, how if is_given else f"{how}. If not, give --mean and --scale, or a --preprocessor"


def listed(values: list[float]) -> str:
    return ",".join(f"{value:g}" for value in values)
