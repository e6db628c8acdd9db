"""The plugin's part of `summary` and of the terminal screen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tracelens_bottlenecks.causes import WORDS
from tracelens_bottlenecks.job.verdict import NEEDS, of_run
from tracelens_bottlenecks.memory import gpu_peak_bytes
from tracelens_bottlenecks.questions import FASTER_GPU
from tracelens_bottlenecks.recording_cost import Measurement
from tracelens_bottlenecks.replay import Replay
from tracelens_bottlenecks.threads import has_launches
from tracelens_core import Headline, Kind, Metric, Report, Section
from tracelens_core.arrays import totals_by
from tracelens_core.cells import records
from tracelens_core.engine.shared_tables import MIN_GAIN_PCT
from tracelens_core.model.vocabulary import IdleCause
from tracelens_core.text import format_time, short_frame

_MAX_ROWS = 3
_UNPROFILED, _PROFILER_COST = "unprofiled_step_us", "The profiler's own cost"
# As shares of the window.
_MIN_IDLE_PCT, _MIN_ROW_PCT = 10, 3
# A loader or compiler is best known by its entry point, anything else by the user's line.
_UNKNOWN = WORDS[IdleCause.UNKNOWN]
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


def measured_metric(report: Report) -> Iterator[Metric]:
    if (measured := report.cached(Measurement.of)) and measured.is_sound:
        yield Metric(_UNPROFILED, measured.unprofiled_ns / 1e3, "µs")


def profiler_cost_of_ranks(report: Report) -> str:
    summary = report._recorded["summary"]
    off, on = (
        summary["value"][summary["metric"] == name].dropna().astype(float)
        for name in (_UNPROFILED, "step_us")
    )
    if off.empty:
        return ""
    text = f"{_both_steps(off.median(), on.median())}, at the median of the ranks."
    if "job" in report._recorded:
        text += " Each rank's verdict and gains leave that cost out. The whole job's include it."
    return text


def _both_steps(off_us: float, on_us: float) -> str:
    off, on = format_time(off_us), format_time(on_us)
    return f"A step takes {off} with the profiler off, and {on} with it on"


def profiler_cost(report: Report) -> str:
    measured = report.cached(Measurement.of)
    if measured is None:
        return _estimated_cost(report)
    times = _both_steps(measured.unprofiled_ns / 1e3, measured.profiled_ns / 1e3)
    if not measured.is_sound:
        doubt = f"{times}, but the steps differ too much among themselves to tell its cost."
        return f"{_estimated_cost(report)} {doubt}".lstrip()
    share = 100 * measured.share
    text = f"{times}, so {share:.0f}% of this time is the profiler's."
    if share < _MIN_ROW_PCT or "verdict" not in report or not has_launches(report):
        return text
    replay = report.cached(Replay)
    on_host = 100 * (replay.profiler_us or 0) / replay.recorded_us
    if share - on_host < _MIN_ROW_PCT:
        return f"{text} The verdict and the gains leave it out. Other figures include it."
    return (
        f"{text} The verdict and the gains leave out the {on_host:.0f}% that recording on the host "
        "can explain. For the rest, kernels or other work ran slower in the recorded steps."
    )


def _estimated_cost(report: Report) -> str:
    share = (_verdict(report)["profiler_pct"] or 0) if "verdict" in report else 0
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
    # For an unknown cause, `within` is a launch that was over by then.
    where = np.where(pd.isna(where) | ((cause == _UNKNOWN) & pd.isna(frame)), op, where)
    rows = []
    for name, time in list(totals_by(cause, idle).items())[:_MAX_ROWS]:
        if 100 * time >= _MIN_ROW_PCT * window:
            places = totals_by(where[cause == name], idle[cause == name]).items()
            texts = (f"{100 * part / time:.0f}% {short_frame(place)}" for place, part in places)
            rows.append((name, time / len(timelines), next(texts, None)))
    return pd.DataFrame(rows, columns=["cause", "idle_us", "largest part"])


def best_fixes(report: Report) -> pd.DataFrame:
    table = report["what_if"]
    table = table[(table["gain_pct"] >= MIN_GAIN_PCT) & (table["question_code"] != FASTER_GPU)]
    columns = {"question": "change", "predicted_us": "window_us", "gain_pct": "saves_pct"}
    return table.head(_MAX_ROWS)[list(columns)].rename(columns=columns)


PARTS: list[Headline | Section] = [
    Headline(verdict_metric),
    Headline(measured_metric),
    Headline(memory_metric),
    Section("Verdict", sentence, order=10, id="verdict"),
    Section("Why the GPU waits", why_idle, order=30, id="idle_causes"),
    Section(_PROFILER_COST, profiler_cost, order=31, id="profiler_cost"),
    Section(
        "What a fix would gain (predicted, each on its own)", best_fixes, order=35, id="what_if"
    ),
    Headline(verdict_metric, scope="run", needs=NEEDS),
    Section("Verdict", sentence, order=10, id="verdict", scope="run", needs=NEEDS),
    Section(_PROFILER_COST, profiler_cost_of_ranks, order=31, id="profiler_cost", scope="run"),
]
