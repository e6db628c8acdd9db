"""The top fixes, and the plan, on the terminal screen."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import attrs

from tracelens_advisor import evidence
from tracelens_advisor.advice import Advice
from tracelens_advisor.finding import HEURISTIC
from tracelens_advisor.plan import FIXES
from tracelens_advisor.ranks import are_worthwhile
from tracelens_advisor.rules.launching import OVERHEAD
from tracelens_advisor.tables import gain_columns, gain_in
from tracelens_core import Report, Section
from tracelens_core.cells import records
from tracelens_core.engine.shared_tables import MIN_GAIN_PCT
from tracelens_core.text import format_time, printable

_TITLE = "What to fix first (the likely gain of each, and its range)"
_REPLACES = ("what_if",)


def of_trace(report: Report) -> str:
    best = report.cached(Advice).worthwhile[:FIXES]
    fixes = [attrs.asdict(one, recurse=False) | gain_columns(one.gain) for one in best]
    return _numbered(report, fixes, evidence.window_us(report))


def of_run(report: Report) -> str:
    fixes, window_us = records(report["run_findings"]), report["devices"]["window_us"].mean()
    return _numbered(report, fixes[: min(sum(are_worthwhile(fixes, window_us)), FIXES)], window_us)


def plan(report: Report) -> str:
    (last,) = records(report["plan"].tail(1))
    made = ("Fix 1 saves", "Fixes 1 and 2 together save", "Fixes 1 to 3 together save")[
        last["fixes"] - 1
    ]
    what = "A step" if len(report.steps) else "The steady part"
    apart = sum(
        fix.gain.likely for fix in report.cached(Advice).worthwhile[: last["fixes"]] if fix.gain
    )
    why = ", more than apart, since each alone leaves another limit" * bool(
        last["predicted_gain_pct"] > apart + MIN_GAIN_PCT
    )
    return (
        f"{made} {gain_in(last)}{why}. {what} then takes {format_time(last['step_us'])}, limited "
        f"by {last['limit']}."
    )


def _numbered(report: Report, fixes: list[dict[str, Any]], window_us: float) -> str:
    lines = [line for n, fix in enumerate(fixes, 1) for line in _lines(n, fix, window_us)]
    sizes = [gain.likely if (gain := gain_in(fix)) else None for fix in fixes]
    if any(a is not None and b is not None and round(a) < round(b) for a, b in pairwise(sizes)):
        lines.append("A fix goes before a larger one if it is easier, or if that one needs it.")
    if fixes and report.pipeline.uses("query"):
        lines.append("To see the events behind a fix: tracelens explain TRACE 1")
    return "\n".join(map(printable, lines))


def _lines(number: int, fix: dict[str, Any], window_us: float) -> Iterator[str]:
    time_pct = 100 * fix["time_us"] / window_us
    if (gain := gain_in(fix)) is None:
        lead = f"Costs {time_pct:.0f}%"
    else:
        lead = f"May save {gain}, at a guess" if fix["estimate"] == HEURISTIC else f"Saves {gain}"
    place = f" at {fix['place']}" if fix["place"] else ""
    # The title of a guess is all its evidence.
    evidence = "" if fix["estimate"] == HEURISTIC else fix["evidence"]
    if gain and fix["fix_code"] == OVERHEAD and gain.low > time_pct:
        evidence += " It saves more than that idle time, since the work after it starts sooner."
    yield f"{number}. {lead}: {fix['title']}{place}. {evidence}".rstrip()
    yield f"   {fix['action']} {fix['watch'] or ''}".rstrip()
    if fix["code"]:
        yield f"     {fix['code']}"


SECTIONS = [
    Section(_TITLE, of_trace, 22, id="fixes", replaces=_REPLACES),
    Section("The plan", plan, 23, id="plan"),
    Section(
        _TITLE, of_run, 22, id="fixes", replaces=_REPLACES, scope="run", needs=("run_findings",)
    ),
]
