"""Measures what each `--precision` costs a real transformer: the SQNR of all-MiniLM-L6-v2's output, on the CPU.

Calibration sees no padding and the test text is half padding, so a mask that leaks would show.
Needs numpy, tokenizers 0.22 and huggingface_hub. Usage: precision_sqnr.py WMK
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
TOKENS = 32
CALIBRATION_TEXTS = 8
QUICK = ["--ep", "cpu", "--iterations", "1", "--warmup", "0"]
# A command that makes each provider's form.
FORMS = {"cpu": ["perf", *QUICK], "qnn": ["check", "--target", "snapdragon-x-elite"]}


def write_samples(folder: Path) -> None:
    """The texts are successive stretches of the Apache licence."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.no_padding()
    words = (Path(__file__).parents[2] / "LICENSE-APACHE").read_text().split()
    (folder / "samples").mkdir()
    for index in range(CALIBRATION_TEXTS + 1):
        ids = np.array([tokenizer.encode(" ".join(words[100 * index :][:TOKENS])).ids])
        mask, is_test = np.ones_like(ids), index == CALIBRATION_TEXTS
        mask[:, TOKENS // 2 :] = not is_test
        path = folder / ("test.npz" if is_test else f"samples/{index}.npz")
        np.savez(path, input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))


def main(wmk: Path, folder: Path) -> None:
    def run(*arguments: str) -> subprocess.CompletedProcess[str]:
        command = [str(wmk), *arguments, "--format", "json"]
        return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)

    write_samples(folder)
    for form, command in FORMS.items():
        for precision in ("fp16", "int8", "w8a16"):
            made = run(*command, "-m", MODEL, "--precision", precision, "--input-data", "samples")
            variant = next(line for line in made.stderr.splitlines() if line.endswith(".onnx")).rpartition(": ")[2]
            diff = json.loads(run("diff", MODEL, variant, *QUICK, "--rounds", "2", "--input-data", "test.npz").stdout)
            sqnr_db = diff["comparisons"][0]["accuracy"]["outputs"][0]["sqnr_db"]
            placement = json.loads(made.stdout)["profiles"][0].get("placement") or {}
            print(f"{form} {precision}: {sqnr_db:.1f} dB, {len(placement.get('fallbacks', []))} fallbacks", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
