"""The top fixes on the terminal screen."""

from typing import Any

import attrs

from tracelens_advisor.advice import Advice
from tracelens_advisor.finding import HEURISTIC, SYSTEM
from tracelens_advisor.ranks import gains_pct
from tracelens_advisor.rules.idle import UNEXPLAINED
from tracelens_core import Report, Section
from tracelens_core.cells import records
from tracelens_core.text import printable

_TITLE = "What to fix first (estimated gains, which do not add up)"
_REPLACES = ("what_if",)
_MAX_FIXES = 3
_MIN_GAIN_PCT = 2


def of_trace(report: Report) -> str:
    best = report.cached(Advice).best(_MAX_FIXES, _MIN_GAIN_PCT)
    return _numbered([attrs.asdict(one, recurse=False) | {"gain": gain} for gain, one in best])


def of_run(report: Report) -> str:
    table = report["run_findings"]
    table = table.assign(gain=gains_pct(report, table))
    return _numbered(records(table[table["gain"] >= _MIN_GAIN_PCT].head(_MAX_FIXES)))


def _numbered(fixes: list[dict[str, Any]]) -> str:
    return "\n".join(printable(f"{number}. {_line(fix)}") for number, fix in enumerate(fixes, 1))


def _line(fix: dict[str, Any]) -> str:
    if fix["category"] == UNEXPLAINED:
        gain = f"Costs {fix['gain']:.0f}%"
    elif fix["estimate"] == HEURISTIC:
        gain = f"May save {fix['gain']:.0f}% (a guess)"
    elif fix["tier"] == SYSTEM or fix["predicted_gain_pct"] is None:
        gain = f"Saves up to {fix['gain']:.0f}%"
    else:
        gain = f"Saves {fix['gain']:.0f}%"
    place = f" at {fix['place']}" if fix["place"] else ""
    return f"{gain}: {fix['title']}{place}. {fix['action'].partition('. ')[0].rstrip('.')}."


SECTIONS = [
    Section(_TITLE, of_trace, 22, id="fixes", replaces=_REPLACES),
    Section(
        _TITLE, of_run, 22, id="fixes", replaces=_REPLACES, scope="run", needs=("run_findings",)
    ),
]
