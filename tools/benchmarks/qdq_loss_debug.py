"""Print the SQNR of each quantised tensor as JSON, by ONNX Runtime's own debugging tool.

usage: qdq_loss_debug.py FLOAT.onnx QDQ.onnx SAMPLES_FOLDER
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from inputs.quantized import Feed, Quantized
from onnxruntime.quantization import qdq_loss_debug as tool


def activations(model: Path, samples: list[dict[str, Any]]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        exposed = str(Path(folder, "exposed.onnx"))
        tool.modify_model_output_intermediate_tensors(model, exposed)
        return tool.collect_activations(exposed, Feed(samples))


def main() -> None:
    models = Quantized(*map(Path, sys.argv[1:]))
    samples = models.read_samples()
    matching = tool.create_activation_matching(activations(models.int8, samples), activations(models.original, samples))
    errors = tool.compute_activation_error({name: match for name, match in matching.items() if "float" in match})
    print(json.dumps({name: error["xmodel_err"] for name, error in errors.items()}))


if __name__ == "__main__":
    main()
