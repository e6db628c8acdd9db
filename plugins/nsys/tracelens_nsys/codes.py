"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

UNCLOSED_RANGES = Code(
    "unclosed_ranges",
    "info",
    "NVTX ranges that were still open when the capture ended own no GPU time.",
)
WHOLE_GRAPHS = Code(
    "whole_graphs",
    "warning",
    "CUDA graphs were recorded whole. Each replay counts as one kernel, gaps included.",
    "Profile with --cuda-graph-trace=node to see their kernels.",
)
