"""Each idle gap and each stretch of the critical path, for timelines and for queries."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from tracelens_bottlenecks import critical_path
from tracelens_bottlenecks.causes import NUMBER
from tracelens_bottlenecks.idle import blamed, cause_words
from tracelens_bottlenecks.streams import Streams
from tracelens_core import Column, Report
from tracelens_core.arrays import Ints, gather, objects
from tracelens_core.builtin.stall_table import WORDS
from tracelens_core.engine.tables import WorkingTable
from tracelens_core.model.vocabulary import IdleCause, StallKind
from tracelens_core.op_columns import DEVICE

_START = Column("start_ns", "ns", "From the window's start, as in events.")
_DURATION = Column("duration_ns", "ns", "Its length.")


def idle_gaps(report: Report) -> pd.DataFrame:
    tables = []
    for device, gaps, _, (cause, time), _ in report.cached(blamed):
        length = gaps.end - gaps.start
        # `stalls` knows more of such a wait, and the timeline shows both.
        is_backlog = (cause == NUMBER[IdleCause.UNKNOWN]) & (gaps.end <= report.steps._queued_until)
        words = cause_words(report)
        said = [*words.values(), WORDS[StallKind.QUEUED_WORK]]
        columns = {
            DEVICE.name: device,
            _START.name: gaps.start - report._recorded_window[0],
            _DURATION.name: length,
            "cause": _texts(said, np.where(is_backlog, len(words), cause)),
            "cause_code": _texts(map(str, words), cause),
            "cause_pct": 100 * time / length,
        }
        tables.append(pd.DataFrame(columns).iloc[np.flatnonzero(time)])
    return pd.concat(tables, ignore_index=True)


def _texts(texts: Iterable[str], which: Ints) -> "pd.Categorical[Any]":
    """With -1 for none. These tables are as long as the trace, so each text is held once."""
    codes, distinct = pd.factorize(objects(texts))
    return pd.Categorical.from_codes(gather(codes, which), pd.Index(distinct))


def critical_stretches(report: Report) -> pd.DataFrame:
    trace, path = report.trace, report.cached(critical_path.stretches)
    row = gather(report.cached(Streams.of).row, path.event)
    return pd.DataFrame(
        {
            _START.name: path.start - report._recorded_window[0],
            _DURATION.name: path.end - path.start,
            "kind": _texts(critical_path.KINDS, path.kind),
            "uid": pd.arrays.IntegerArray(gather(trace.uid, row), row < 0),
            "thread": _texts((str(thread.tid) for thread in trace.threads), path.thread),
        }
    )


TABLES = (
    WorkingTable(
        "idle_gaps",
        "Each gap on a device, with its largest cause.",
        (
            DEVICE,
            _START,
            _DURATION,
            Column("cause", "", "In words, as in idle_attribution or stalls."),
            Column("cause_code", "", "Its stable name."),
            Column("cause_pct", "%", "That cause's share of the gap."),
        ),
        idle_gaps,
        on_request=True,
    ),
    WorkingTable(
        "critical_stretches",
        "The critical path in order of time.",
        (
            _START,
            _DURATION,
            Column("kind", "", "As in critical_path."),
            Column("uid", "", "The GPU event that runs, or that is waited for."),
            Column("thread", "", "Else, the host thread that works."),
        ),
        critical_stretches,
        on_request=True,
    ),
)
