"""Make a large IREE bundle: 120 dispatches a call, and about 211 MB for 10,000 calls.

usage: iree_bundle.py OUTPUT [CALLS]

Needs `iree-compile` and `iree-benchmark-module` on the PATH, from iree-base-compiler and iree-base-runtime 3.13.0.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

LAYERS = 40
ROWS, WEIGHTS_UP, HIDDEN, WEIGHTS_DOWN = (f"tensor<{shape}xf32>" for shape in ("8x16", "16x32", "8x32", "32x16"))


def layer(n: int) -> str:
    """A product, a ReLU, a product and a softmax, which compile to three dispatches."""
    return f"""
  %up{n} = linalg.matmul ins(%x{n}, %w_up : {ROWS}, {WEIGHTS_UP}) outs(%zero_hidden : {HIDDEN}) -> {HIDDEN}
  %relu{n} = arith.maximumf %up{n}, %zero_hidden : {HIDDEN}
  %down{n} = linalg.matmul ins(%relu{n}, %w_down : {HIDDEN}, {WEIGHTS_DOWN}) outs(%zero_rows : {ROWS}) -> {ROWS}
  %x{n + 1} = linalg.softmax dimension(1) ins(%down{n} : {ROWS}) outs(%rows : {ROWS}) -> {ROWS}"""


def model(layers: int) -> str:
    return f"""func.func @main(%x0: {ROWS}, %w_up: {WEIGHTS_UP}, %w_down: {WEIGHTS_DOWN}) -> {ROWS} {{
  %rows = tensor.empty() : {ROWS}
  %zero_rows = arith.constant dense<0.0> : {ROWS}
  %zero_hidden = arith.constant dense<0.0> : {HIDDEN}{"".join(layer(n) for n in range(layers))}
  return %x{layers} : {ROWS}
}}
"""


def make(output: Path, calls: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, module = Path(folder, "model.mlir"), Path(folder, "model.vmfb")
        source.write_text(model(LAYERS))
        target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
        subprocess.run(["iree-compile", source, *target, "--iree-llvmcpu-target-cpu=generic", "-o", module], check=True)
        benchmark = [
            "iree-benchmark-module",
            "--device=local-task",
            "--task_topology_group_count=1",
            f"--module={module}",
            "--function=main",
            *(f"--input={shape}xf32=0.01" for shape in ("8x16", "16x32", "32x16")),
            f"--benchmark_min_time={calls}x",
            "--device_profiling_mode=queue-events,host-execution,memory-events,executable-metadata",
            "--device_profiling_flush_interval_ms=2",
            f"--device_profiling_output={output}",
        ]
        subprocess.run(benchmark, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    make(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) == 3 else 10_000)
