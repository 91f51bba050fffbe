"""Compare the prefill and decode times of `wmk perf --llm` with onnxruntime-genai's own, on the CPU.

usage: llm_phases.py WMK FOLDER [ROUNDS [THREADS [CONTEXT...]]]

It needs `pip install onnxruntime-genai==0.18.0`, and a FOLDER that this wrote, which takes torch and transformers too:

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -o FOLDER -p int4 -e cpu \\
        --extra_options hf_token=false

A folder of `wmk fix --llm` will do too. The two tools take turns, with the same number of threads, so that a
busy machine slows both. Exits with 1 unless each median ratio is within 5% of 1.
"""

import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy

CONTEXTS, TOLERANCE = [512, 2048], 0.05
# After one of each as warm-up.
PREFILLS, DECODES = 1, 32


def with_wmk(wmk: Path, folder: Path, context: int, threads: int) -> dict[str, float]:
    def median_ms(phase: str, prompt: int, iterations: int) -> float:
        lengths = f"--llm --prompt-tokens {prompt} --context {context} --warmup 1 --iterations {iterations}"
        flags = f"{lengths} --ep cpu --ep-options intra_op_num_threads={threads} --format json".split()
        with tempfile.TemporaryDirectory() as scratch:
            ran = subprocess.run([wmk, "perf", "-m", folder, *flags], cwd=scratch, check=True, capture_output=True)
        llm = json.loads(ran.stdout)["llm"]
        return float(llm["time_to_first_token_ns"] / 1e6 if phase == "prefill" else 1e3 / llm["tokens_per_s"])

    # Both phases get the same count of runs, so the many decode steps are taken beside the shortest prompt.
    return {"prefill": median_ms("prefill", context, PREFILLS), "decode": median_ms("decode", 1, DECODES)}


def with_genai(folder: Path, context: int, threads: int) -> dict[str, float]:
    genai = importlib.import_module("onnxruntime_genai")
    config = genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = genai.Model(config)
    prompt = numpy.random.default_rng(0).integers(10, 1000, context, dtype=numpy.int32)
    decoder = json.loads((folder / "genai_config.json").read_bytes())["model"]["decoder"]
    length = context + DECODES + 2
    # A pipeline's cache has a fixed capacity, which its config's max_length gives.
    lengths = {"min_length": length} | ({} if "pipeline" in decoder else {"max_length": length})
    prefills, decodes = [], []
    for _ in range(1 + PREFILLS):
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(**lengths)
        generator = genai.Generator(model, parameters)
        start = time.perf_counter()
        generator.append_tokens(prompt)
        # The first call only picks a token from the prompt's logits. Each later one runs the model too.
        generator.generate_next_token()
        prefills.append(time.perf_counter() - start)
        for _ in range(DECODES):
            start = time.perf_counter()
            generator.generate_next_token()
            decodes.append(time.perf_counter() - start)
    return {"prefill": 1e3 * statistics.median(prefills[1:]), "decode": 1e3 * statistics.median(decodes)}


def main() -> int:
    wmk, folder = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
    rounds, threads = [int(sys.argv[at]) if len(sys.argv) > at else usual for at, usual in [(3, 5), (4, 1)]]
    is_off = False
    for context in [int(context) for context in sys.argv[5:]] or CONTEXTS:
        pairs = [(with_wmk(wmk, folder, context, threads), with_genai(folder, context, threads)) for _ in range(rounds)]
        for phase in ["prefill", "decode"]:
            ours, theirs = [[pair[tool][phase] for pair in pairs] for tool in (0, 1)]
            ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
            ratio = statistics.median(ratios)
            times = f"wmk {statistics.median(ours):.1f} ms, onnxruntime-genai {statistics.median(theirs):.1f} ms"
            spread = f"from {min(ratios):.2f} to {max(ratios):.2f}"
            print(f"{phase} at {context}: {times}, median ratio {ratio:.2f} ({spread})", flush=True)
            is_off |= abs(ratio - 1) > TOLERANCE
    return int(is_off)


if __name__ == "__main__":
    sys.exit(main())
