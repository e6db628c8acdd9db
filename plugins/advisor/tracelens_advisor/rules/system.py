"""What all system findings have in common."""

from typing import Any

from tracelens_advisor import evidence
from tracelens_advisor.finding import SYSTEM, Finding
from tracelens_core import Report

_MIN_GAIN_PCT, _MIN_SHARE_PCT = 1, 5


def system_finding(report: Report, code: str, title: str, time_us: float, **fields: Any) -> Finding:
    measures = (("Time that it concerns", evidence.time_each(report, time_us), True),)
    fields.setdefault("measures", measures)
    fields.setdefault("saving_us", time_us)
    return Finding(tier=SYSTEM, category=code, title=title, time_us=time_us, **fields)


def is_worth_listing(report: Report, found: Finding, least_pct: float = _MIN_GAIN_PCT) -> bool:
    """By its likely gain; with no replay, by the time that it concerns."""
    if found.gain is None:
        return 100 * found.saving_us >= _MIN_SHARE_PCT * evidence.window_us(report)
    return found.gain.likely >= least_pct
