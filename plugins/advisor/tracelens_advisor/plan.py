"""`plan`: what the first fixes gain together, and what would limit the run then."""

import numpy as np
import pandas as pd

from tracelens_advisor import evidence
from tracelens_advisor.advice import Advice
from tracelens_advisor.change import LIKELY, Change
from tracelens_advisor.tables import GAIN_COLUMNS, READS, framed, gain_columns
from tracelens_core import Column, NotApplicable, Report, Role, Table

FIXES = 3
_HALF = (0.5, 0.5, 0.5)
_ON_DEVICE = {Role.COMPUTE: "kernels", Role.COMMUNICATION: "communication", Role.COPY: "copies"}


def plan(report: Report) -> pd.DataFrame:
    rows, changes = [], []
    for number, fix in enumerate(report.cached(Advice).worthwhile[:FIXES], 1):
        if fix.change is None or fix.gain is None:
            break
        changes.append(fix.change)
        together = Change.of_all(changes)
        gain = (number > 1 and together.gain(report)) or fix.gain
        step_us = evidence.window_us(report) / evidence.steps(report) * (1 - gain.likely / 100)
        rows.append(
            {"fixes": number, "fix_code": fix.fix_code, **gain_columns(gain)}
            | {"step_us": step_us, "limit": _limit(report, together)}
        )
    if not rows:
        raise NotApplicable("the first fix has no predicted gain")
    return framed(rows, TABLE.columns)


def _limit(report: Report, change: Change) -> str:
    """What would then gain most if it were twice as fast."""
    events = report.work.all_events
    parts = {
        name: events.index.to_numpy()[events["role"] == role] for role, name in _ON_DEVICE.items()
    }
    parts["the host"] = np.flatnonzero(~report.trace.on_device)
    faster = {
        name: Change.of_all([change, Change(scaled=((rows, _HALF),))])
        for name, rows in parts.items()
        if len(rows)
    }
    return max(faster, key=lambda name: faster[name].saved_pct(report, LIKELY) or 0)


TABLE = Table(
    "plan",
    "The first fixes, one after another. Each row is one replay with all of them so far.",
    (
        Column("fixes", "", "How many of the first rows of findings are made."),
        Column("fix_code", "", "The last of them."),
        *GAIN_COLUMNS,
        Column("step_us", "µs", "The likely mean step then; with no steps, the steady part."),
        Column(
            "limit",
            "",
            "What would limit the run then: the host, kernels, communication or copies.",
        ),
    ),
    plan,
    reads=READS,
    steady=True,
)
