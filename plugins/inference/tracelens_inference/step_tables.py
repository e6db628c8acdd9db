"""The tables of steps and phases, and their part of the summary."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import (
    Column,
    Headline,
    Metric,
    NotApplicable,
    Report,
    Section,
    Table,
    intervals,
)
from tracelens_core.op_columns import DEVICE
from tracelens_inference import grammar
from tracelens_inference.graph_tables import replays_of
from tracelens_inference.steps import SERVER, ServerSteps, annotated_steps

_PERCENTILES = (50, 90, 99)


def inference_steps(report: Report) -> pd.DataFrame:
    trace, tree, replays = report.trace, report.tree, report.cached(replays_of)
    steps: ServerSteps | None = ServerSteps(report.steps)
    if report.steps.found_by != SERVER:
        # Graph replays are the only other sign of a server.
        steps = annotated_steps(trace, tree) or (
            steps if replays and len(report.steps) > 1 else None
        )
    if not steps:
        raise NotApplicable("the trace has no steps of an inference server")
    launch = report.work.all_events["launch"]
    edges = steps.first_events(trace, launch.index.to_numpy(), launch.to_numpy())
    batches = steps.batches
    numbers = range(len(steps)) if steps.core.found_by == "profiler" else steps.core.number
    counts = {
        "requests": [batch.requests for batch in batches],
        "prefill_requests": [batch.prefills for batch in batches],
        "decode_requests": [batch.decodes for batch in batches],
        "tokens": [batch.tokens for batch in batches],
        "prefill_tokens": [batch.sums.get("c_sq") for batch in batches],
        "decode_tokens": [batch.sums.get("g_sq") for batch in batches],
    }
    table = pd.DataFrame({"step": numbers, "phase": [batch.phase for batch in batches]})
    table = table.assign(**{name: pd.array(values, "Int64") for name, values in counts.items()})
    table["start_us"], table["duration_us"] = edges[:-1] / 1e3, np.diff(edges) / 1e3
    launched = steps.core.at(trace.start[replays.launch] if replays else steps.core.host_start[:0])
    tail: dict[str, Any] = {
        "host_us": (steps.core.host_end - steps.core.host_start) / 1e3,
        "graph_launches": np.bincount(launched[launched >= 0], minlength=len(steps)),
        "name": list(steps.core.name),
    }
    tables = []
    for device, timeline in report.work.timelines.items():
        busy = intervals.covered(timeline.busy, edges[:-1], edges[1:])
        times = {"gpu_us": busy / 1e3, "idle_us": (np.diff(edges) - busy) / 1e3}
        tables.append(table.assign(**times, **tail, device=device))
    return pd.concat(tables, ignore_index=True)


def inference_phases(report: Report) -> pd.DataFrame:
    rows = []
    for (device, phase), steps in report["inference_steps"].groupby(["device", "phase"]):
        duration, tokens = steps["duration_us"], steps["tokens"].astype(float).sum(skipna=False)
        total = duration.sum() or np.nan
        rows.append(
            {
                "phase": phase,
                "steps": len(steps),
                "mean_requests": steps["requests"].astype(float).mean(),
                "tokens": tokens,
                "duration_us": duration.sum(),
                **{f"p{p}_us": duration.quantile(p / 100) for p in _PERCENTILES},
                "gpu_us": steps["gpu_us"].sum(),
                "idle_pct": 100 * steps["idle_us"].sum() / total,
                "tokens_per_s": 1e6 * tokens / total,
                "device": device,
            }
        )
    rows.sort(key=lambda row: (row["device"], grammar.PHASES.index(row["phase"])))
    return pd.DataFrame(rows)


def _known_phases(report: Report) -> pd.DataFrame:
    """Steps last equally long on every device, so the first speaks for all."""
    if "phase" not in report.trace.labels:
        raise NotApplicable("the trace names no phases")
    return report["inference_phases"].drop_duplicates("phase")


def _headline(report: Report) -> Iterator[Metric]:
    for row in _known_phases(report).to_dict("records"):
        yield Metric(f"{row['phase']}_step_p50_us", row["p50_us"], "µs")
        if pd.notna(row["tokens_per_s"]):
            yield Metric(f"{row['phase']}_tokens_per_s", row["tokens_per_s"], "tokens/s")


def _section(report: Report) -> pd.DataFrame:
    phases = _known_phases(report)
    table = phases[["phase", "steps", "p50_us", "p99_us", "idle_pct"]].copy()
    table["requests"] = phases["mean_requests"].round().astype("Int64")
    table["tokens/s"] = phases["tokens_per_s"].round().astype("Int64")
    return table.dropna(axis="columns", how="all")


SUMMARY: list[Headline | Section] = [
    Headline(_headline),
    Section("Server steps", _section, 40, id="server_steps"),
]

_PHASE = Column("phase", "", "prefill, decode, mixed (both in one step), diffusion or unknown.")
TABLES = (
    Table(
        "inference_steps",
        "Each step of an inference server: its batch, and how its time on the GPU divides.",
        (
            Column("step", "", "The step's place in the trace, from 0."),
            _PHASE,
            Column("requests", "", "The requests in its batch."),
            Column("prefill_requests", "", "Those that are reading their prompt."),
            Column("decode_requests", "", "Those that are generating."),
            Column("tokens", "", "The new tokens that it processed."),
            Column("prefill_tokens", "", "Those of prompts."),
            Column("decode_tokens", "", "Those of generating requests."),
            Column("start_us", "µs", "When its first GPU event began, on the trace's clock."),
            Column("duration_us", "µs", "Until the next step's first GPU event, or its own last."),
            Column("gpu_us", "µs", "The part of that in which the device was busy."),
            Column("idle_us", "µs", "The rest, which includes any wait for requests."),
            Column("host_us", "µs", "The length of its annotation on the host."),
            Column("graph_launches", "", "The graphs that it replayed."),
            Column("name", "", "Its annotation, if it has one."),
            DEVICE,
        ),
        inference_steps,
        preview=("step", "phase", "requests", "tokens", "duration_us", "idle_us"),
    ),
    Table(
        "inference_phases",
        "The steps of an inference server, summed up by phase.",
        (
            _PHASE,
            Column("steps", "", "The steps in this phase."),
            Column("mean_requests", "", "The requests in a step."),
            Column("tokens", "", "All their new tokens; blank unless every step tells its own."),
            Column("duration_us", "µs", "Their total duration."),
            *(Column(f"p{p}_us", "µs", f"Percentile {p} of their duration.") for p in _PERCENTILES),
            Column("gpu_us", "µs", "The time in which the device was busy."),
            Column("idle_pct", "%", "The share of their duration in which it was not."),
            Column("tokens_per_s", "tokens/s", "tokens over duration_us."),
            DEVICE,
        ),
        inference_phases,
        preview=("phase", "steps", "p50_us", "p99_us", "idle_pct", "tokens_per_s"),
    ),
)
