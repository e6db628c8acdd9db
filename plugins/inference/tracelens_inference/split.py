"""Choosing the pieces of a trace, naming them, and listing what each holds."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import (
    FixedReport,
    NotApplicable,
    Pipeline,
    Report,
    RunOptions,
    Source,
    Trace,
    check_writable,
    staged,
)
from tracelens_core.arrays import Ints
from tracelens_inference import grammar, windows
from tracelens_inference.grammar import Batch
from tracelens_inference.options import InferenceOptions
from tracelens_inference.pieces import Places, write_pieces
from tracelens_inference.steps import ServerSteps, any_steps, device_events

_INDEX = "execution_details"
_PHASE_FOLDERS = {windows.DECODE_ONLY: "decode_only", windows.WITH_PREFILL: "prefilldecodemix"}
_NAME_PART_LENGTH = 90


def split_trace(
    pipeline: Pipeline,
    path: Path,
    folder: Path,
    by: Sequence[str],
    iterations: str | None,
    progress: Callable[[float], None] | None,
) -> tuple[list[dict[str, Any]], Report]:
    """Gives the index of the pieces, and a report with only the diagnostics."""
    check_writable(folder, [str(path)], folder=True)
    limits = pipeline.options(RunOptions)
    source = Source(path, limits, progress and (lambda done: progress(done / 2)))
    trace = next(pipeline.load(source))
    if trace.format != "pytorch":
        raise source.refuse("it is no PyTorch profiler trace", "Only those can be split.")
    trace, tree = pipeline.build_tree(trace)
    try:
        steps = any_steps(pipeline, trace, tree)
    except NotApplicable as why:
        raise source.refuse(why.reason, why.remedy) from None

    chosen = _chosen(source, iterations, len(steps))
    names: dict[str, range] = {}
    if "step" in by:
        names |= {_step_name(number, steps): range(number, number + 1) for number in chosen}
    if "phase" in by:
        runs = windows.phase_runs(steps.batches, chosen)
        names |= {f"{_PHASE_FOLDERS[kind]}/{_range_name(run)}": run for kind, run in runs}
    if "window" in by and iterations:
        names[_range_name(chosen)] = chosen
    elif "window" in by:
        options = pipeline.options(InferenceOptions)
        found = windows.steady_windows(steps.batches, options, trace.diagnostics)
        names |= {
            _window_name(kind, steps.batches[w.start : w.stop]): w for kind, w in found.items()
        }
    base = re.sub(r"(\.pt\.trace)?(\.json)?(\.(gz|zip|zst|bz2|xz))?$", "", path.name)
    pieces = {folder / f"{n.format(base=_safe(base))}.json.gz": w for n, w in names.items()}
    for target in (*pieces, folder / f"{_INDEX}.json", folder / f"{_INDEX}.csv"):
        if target.exists():
            raise source.refuse(f"{target} exists already", "Choose a new or empty folder.")

    launched = device_events(trace, tree)
    step, edges = steps.of_events(trace, *launched), steps.first_events(trace, *launched)
    again = Source(path, limits, progress and (lambda done: progress((1 + done) / 2)))
    counts = write_pieces(again, Places.of(trace, steps, step, edges), pieces)
    details = _details(trace, steps, step, pieces, counts)
    with staged(folder / f"{_INDEX}.json") as scratch:
        scratch.write_text(json.dumps(details, indent=2), encoding="utf-8")
    with staged(folder / f"{_INDEX}.csv") as scratch:
        pd.json_normalize(details, sep="_").to_csv(scratch, index=False)
    report = FixedReport(pipeline, str(path), {})
    report.diagnostics = trace.diagnostics
    return details, report


def _chosen(source: Source, iterations: str | None, count: int) -> range:
    if iterations in (None, "all"):
        return range(count)
    if match := re.fullmatch(r"(\d{1,9})|(\d{0,9}):(\d{0,9})", iterations or ""):
        first = int(match[1] or match[2] or 0)
        stop = first + 1 if match[1] else int(match[3] or count)
        if chosen := range(first, min(stop, count)):
            return chosen
    raise source.refuse(
        f"--iterations {iterations} names none of its {count} steps",
        f"Give N or A:B, within 0:{count}.",
    )


def _safe(text: str) -> str:
    return re.sub(r"[^\w.=-]+", "_", text, flags=re.ASCII).strip("_.")[:_NAME_PART_LENGTH]


def _step_name(number: int, steps: ServerSteps) -> str:
    return f"{{base}}_annotation_iteration_{number}_{_safe(steps.core.name[number] or 'step')}"


def _range_name(steps: range) -> str:
    return f"{{base}}_iterations_{steps.start}_to_{steps[-1]}"


def _window_name(kind: str, batches: Sequence[Batch]) -> str:
    mix = _mix(batches)
    return (
        f"{kind}_steady_state_prefill_{mix['num_prefill']}_prefilldecode_"
        f"{mix['num_prefilldecode']}_decode_{mix['num_decode']}_bs{int(mix['avg_bs'] or 0)}"
        f"_conc{int(mix['avg_conc'] or 0)}_{{base}}"
    )


def _mix(batches: Sequence[Batch]) -> dict[str, Any]:
    def mean(values: list[int | None]) -> float | None:
        known = [value for value in values if value is not None]
        return sum(known) / len(known) if known else None

    phases = [batch.phase for batch in batches]
    return {
        "num_prefill": phases.count(grammar.PREFILL),
        "num_prefilldecode": phases.count(grammar.MIXED),
        "num_decode": phases.count(grammar.DECODE),
        "avg_bs": mean([batch.tokens for batch in batches]),
        "avg_conc": mean([batch.requests for batch in batches]),
    }


def _details(
    trace: Trace, steps: ServerSteps, step: Ints, pieces: dict[Path, range], counts: Sequence[int]
) -> list[dict[str, Any]]:
    rows = np.flatnonzero(trace.on_device & (step >= 0))
    start, duration = trace.start[rows], trace.duration[rows]
    events = pd.DataFrame({"start": start, "end": start + duration, "busy": duration})
    per_step = events.groupby(step[rows]).agg(
        start=("start", "min"), end=("end", "max"), busy=("busy", "sum"), size=("busy", "size")
    )
    per_step = per_step.reindex(range(len(steps)), fill_value=0)
    details = []
    for number, ((path, window), count) in enumerate(zip(pieces.items(), counts, strict=True)):
        own = per_step.iloc[window.start : window.stop]
        details.append(
            {
                "idx": number,
                "output_path": str(path),
                "event_count": count,
                "num_gpu_events": int(own["size"].sum()),
                "gpu_duration": int((own["end"] - own["start"]).sum()) / 1e3,
                "gpu_busy_duration": int(own["busy"].sum()) / 1e3,
                "steps": list(steps.core.name[window.start : window.stop]),
                "phase": _mix(steps.batches[window.start : window.stop]),
                "first_step": window.start,
                "num_steps": len(window),
            }
        )
    return details
