"""The plugin's part of `summary` and of the terminal screen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tracelens_bottlenecks.causes import WORDS
from tracelens_bottlenecks.job.verdict import NEEDS, of_run
from tracelens_bottlenecks.memory import gpu_peak_bytes
from tracelens_bottlenecks.questions import FASTER_GPU
from tracelens_bottlenecks.threads import has_launches
from tracelens_core import Headline, Kind, Metric, Report, Section
from tracelens_core.arrays import totals_by
from tracelens_core.cells import records
from tracelens_core.model.vocabulary import IdleCause
from tracelens_core.text import short_frame

_MAX_ROWS = 3
# As shares of the window.
_MIN_IDLE_PCT, _MIN_ROW_PCT, _MIN_GAIN_PCT = 10, 3, 2
# A loader or compiler is best known by its entry point, anything else by the user's line.
_PHASES = (WORDS[IdleCause.DATA_LOADING], WORDS[IdleCause.COMPILATION])


def _verdict(report: Report) -> dict[str, Any]:
    return of_run(report) if report.scope == "run" else records(report["verdict"])[0]


def sentence(report: Report) -> str:
    return str(_verdict(report)["verdict"])


def verdict_metric(report: Report) -> Iterator[Metric]:
    row = _verdict(report)
    yield Metric("verdict", row["verdict"])
    yield Metric("bound", row["bound"])
    yield Metric("verdict_reason", row["reason"])
    if row.get("profiler_pct") is not None:
        yield Metric("profiler_cost_pct", row["profiler_pct"], "%")


def profiler_cost(report: Report) -> str:
    share = _verdict(report)["profiler_pct"] or 0
    if share < _MIN_ROW_PCT:
        return ""
    has_stacks = (report.trace.kind == Kind.FRAME).any()
    return (
        f"About {share:.0f}% of this time, by the number of events that it recorded on the host. "
        "It counts as Python or dispatch overhead above."
        + " Profile without stacks to check."
        * bool(has_stacks)
    )


def memory_metric(report: Report) -> Iterator[Metric]:
    if (peak := gpu_peak_bytes(report)) is not None:
        yield Metric("peak_memory_bytes", peak, "B")


def why_idle(report: Report) -> pd.DataFrame:
    """The largest causes and the largest place of each, as means over the devices."""
    (begin, end), timelines = report.trace.window, report.work.timelines.values()
    window = (end - begin) * len(timelines) / 1e3
    busy = sum(timeline.busy.length for timeline in timelines) / 1e3
    if not window or 100 * (window - busy) < _MIN_IDLE_PCT * window or not has_launches(report):
        return pd.DataFrame()
    table = report["idle_attribution"]
    cause, frame, within, op, idle = (
        table[name].to_numpy() for name in ("cause", "frame", "within", "op", "idle_us")
    )
    where = np.where(np.isin(cause, _PHASES) | pd.isna(frame), within, frame)
    where = np.where(pd.isna(where), op, where)
    rows = []
    for name, time in list(totals_by(cause, idle).items())[:_MAX_ROWS]:
        if 100 * time >= _MIN_ROW_PCT * window:
            places = totals_by(where[cause == name], idle[cause == name]).items()
            texts = (f"{100 * part / time:.0f}% {short_frame(place)}" for place, part in places)
            rows.append((name, time / len(timelines), next(texts, None)))
    return pd.DataFrame(rows, columns=["cause", "idle_us", "largest part"])


def best_fixes(report: Report) -> pd.DataFrame:
    table = report["what_if"]
    table = table[(table["gain_pct"] >= _MIN_GAIN_PCT) & (table["question_code"] != FASTER_GPU)]
    columns = {"question": "change", "predicted_us": "window_us", "gain_pct": "saves_pct"}
    return table.head(_MAX_ROWS)[list(columns)].rename(columns=columns)


PARTS: list[Headline | Section] = [
    Headline(verdict_metric),
    Headline(memory_metric),
    Section("Verdict", sentence, order=10, id="verdict"),
    Section("Why the GPU waits", why_idle, order=30, id="idle_causes"),
    Section("The profiler's own cost", profiler_cost, order=31, id="profiler_cost"),
    Section(
        "What a fix would gain (predicted, each on its own)", best_fixes, order=35, id="what_if"
    ),
    Headline(verdict_metric, scope="run", needs=NEEDS),
    Section("Verdict", sentence, order=10, id="verdict", scope="run", needs=NEEDS),
]
