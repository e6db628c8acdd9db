"""Whether arithmetic or memory bandwidth limits the kernels."""

import re

import numpy as np
import pandas as pd

from tracelens_bottlenecks.rooflines import rooflines
from tracelens_bottlenecks.streams import Streams
from tracelens_core import Report
from tracelens_core.arrays import Floats
from tracelens_core.model.vocabulary import Bound

# For ops without a roofline: the categories that do little arithmetic per byte.
_MOVES_MEMORY = re.compile(r"elementwise|reduc|norm|multi_tensor|softmax|embedding|triton", re.I)
_DOES_ARITHMETIC = re.compile(r"gemm|conv|sdpa|attention|moe", re.I)
_MOST = 0.5
_MIN_JUDGED = 0.25
# A product of so few rows does less arithmetic per weight than any GPU needs to be kept busy.
FEW_TOKENS = 64


def decode_batch(report: Report) -> float | None:
    """The tokens per step, if a server spends most of the GPU's time on decoding a few."""
    phases = report.get("inference_phases")
    if phases is None:
        return None
    decode = phases[phases["phase"] == "decode"]
    if decode["gpu_us"].sum() <= _MOST * phases["gpu_us"].sum():
        return None
    tokens = (decode["tokens"] / decode["steps"]).fillna(decode["mean_requests"]).astype(float)
    return float(tokens.mean()) if tokens.mean() <= FEW_TOKENS else None


def kernel_bound(report: Report, time: Floats) -> tuple[Bound, str]:
    """Whether arithmetic or bandwidth limits the entries of Streams, given each one's time."""
    category, modelled = report.cached(Streams.of).category, report.cached(rooflines)
    which, names = pd.factorize(category)
    batch = decode_batch(report)
    memory = np.array([1.0 if batch else _memory_bound(name) for name in names])[which]
    memory[modelled.event] = modelled.memory_bound
    judged = time[~np.isnan(memory)].sum()
    if judged <= _MIN_JUDGED * time.sum():
        return (
            Bound.COMPUTE,
            ", though too few are recognised to rule out memory bandwidth as their limit",
        )
    is_memory = time[memory == 1].sum() > _MOST * judged
    leading = names[np.bincount(which, time * (memory == is_memory)).argmax()]
    bound, limit = (
        (Bound.MEMORY, "memory bandwidth") if is_memory else (Bound.COMPUTE, "arithmetic")
    )
    if time[modelled.event].sum() > _MOST * judged:
        return bound, f", led by {leading}, and the roofline shows {limit} as their limit"
    if batch and is_memory:
        why = f"decode steps of {batch:.0f} tokens mostly read weights"
        return bound, f", led by {leading}; {why}, so {limit} is probably their limit"
    return bound, f", led by {leading}; without a roofline, {limit} as their limit is a guess"


def _memory_bound(category: str) -> float:
    """1 or 0, as far as the category tells; else NaN."""
    if _DOES_ARITHMETIC.search(category):
        return 0.0
    return 1.0 if _MOVES_MEMORY.search(category) else np.nan
