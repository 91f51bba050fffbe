"""Builds a language model's checkpoint in fp32, with onnxruntime-genai's model builder.

Request: `checkpoint` and `output`, two folders. Answer: `task`, for a message.

wmk has downloaded the checkpoint, and turns the libraries' own network access off. No code of the checkpoint's runs.
"""

import runpy
import sys

from exchange import Json, Refusal, step


def work(request: Json) -> Json:
    step("Building the model with onnxruntime-genai")
    folders = ["--input", request["checkpoint"], "--output", request["output"], "--cache_dir", "unused-cache"]
    form = ["--precision", "fp32", "--execution_provider", "cpu"]
    sys.argv = ["builder", *folders, *form, "--extra_options", "hf_token=false", "hf_remote=false"]
    try:
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__", alter_sys=True)
    except (NotImplementedError, OSError, ValueError) as error:
        raise Refusal(
            f"onnxruntime-genai's builder can't build it: {str(error)[:300]}",
            "It takes Llama, Qwen, Gemma, Phi and their like, with their tokenizers.",
        ) from error
    return {"task": "onnxruntime-genai"}
