"""The job's shape, as far as its groups show it."""

import re
from collections import defaultdict

import pandas as pd

from tracelens_collectives.pairing import stages
from tracelens_collectives.run import Run

DATA, TENSOR, EXPERT, PIPELINE = _ORDER = ("data", "tensor", "expert", "pipeline")
# In a group's description: Megatron's names, and those of a device mesh.
_DESCRIBED = {
    DATA: re.compile(r"^DATA_PARALLEL|^mesh_(dp|fsdp)", re.IGNORECASE),
    TENSOR: re.compile(r"^TENSOR_MODEL_PARALLEL|^mesh_tp|^tp\b", re.IGNORECASE),
    EXPERT: re.compile(r"^EXPERT_MODEL_PARALLEL|^mesh_ep|^ep\b", re.IGNORECASE),
}
# Each layer communicates, so tensor and expert parallelism have at least so many in a forward pass.
_IN_A_PASS = 4


def parallelism(run: Run) -> str | None:
    """Such as `data 2 × pipeline 4`."""
    stage = run.report.cached(stages)
    sizes = defaultdict(int, {PIPELINE: stage.max() + 1})
    events = run.events[run.events["group"] >= 0]
    events = events[events["member"] == events.groupby("group")["member"].transform("min")]
    for group, own in events.groupby("group"):
        ranks = list(run.ranks_of(group) or ())  # type: ignore[arg-type]
        if stage.reindex(ranks).nunique() == 1 and (kind := _kind(run, own)):
            sizes[kind] = max(sizes[kind], len(ranks))
    # All ranks also reduce a loss or a norm, in a group that is no axis of its own.
    everyone = max(len(stage), *(len(ranks or ()) for ranks in run.groups["listed"]), 0)
    sizes[DATA] = min(sizes[DATA], everyone // (max(sizes[TENSOR], 1) * sizes[PIPELINE]))
    return " × ".join(f"{kind} {sizes[kind]}" for kind in _ORDER if sizes[kind] > 1) or None


def _kind(run: Run, events: pd.DataFrame) -> str | None:
    """From one member's collectives in one group."""
    for purpose in run.of_kind("purpose", events).dropna().unique():
        for kind, pattern in _DESCRIBED.items():
            if pattern.search(purpose):
                return kind
    operation, when = run.of_kind("operation", events), run.recorded("pass", events)
    steps = max(run.hosts["steps"].loc[events["rank"].iloc[0]], 1)
    reduces = operation.isin(["allreduce", "reducescatter"])
    if (reduces & (when == 0)).sum() >= _IN_A_PASS * steps:
        return TENSOR
    # Gradients are reduced after the forward pass. Where that is not known, it takes only a few.
    if (reduces & (when == 1)).any() or 0 < (reduces & (when < 0)).sum() < _IN_A_PASS * steps:
        return DATA
    exchanges = operation.str.startswith("all_to_all") & (when == 0)
    return EXPERT if exchanges.sum() >= _IN_A_PASS * steps else None
