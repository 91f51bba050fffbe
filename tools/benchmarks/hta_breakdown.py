"""Holistic Trace Analysis's ranking of the kernels of the traces in a folder: the peer's side of a benchmark."""

import sys

from hta.trace_analysis import TraceAnalysis

if __name__ == "__main__":
    _, kernels = TraceAnalysis(trace_dir=sys.argv[1]).get_gpu_kernel_breakdown(visualize=False)
    print(kernels)
