"""From the selectors of `--scale` to a factor for each event."""

import difflib
from collections.abc import Iterable

import numpy as np

from tracelens_core import InputError, Kind, Report, Role, suggestion
from tracelens_core.arrays import Floats, Mask
from tracelens_core.engine.selection import held_by


def factors_of(report: Report, scales: Iterable[tuple[str, float]]) -> Floats:
    """Where several selectors take in one event, their factors multiply."""
    factors = np.ones(len(report.trace))
    for selector, factor in scales:
        factors[_selected(report, selector)] *= factor
    return factors


def _selected(report: Report, selector: str) -> Mask:
    trace, events = report.trace, report.work.all_events
    if selector in ("gpu", "host"):
        return trace.on_device if selector == "gpu" else ~trace.on_device
    is_communication = events["role"] == Role.COMMUNICATION
    categories = events["category"][~is_communication]
    chosen = np.zeros(len(trace), bool)
    if selector == "communication":
        chosen[events.index[is_communication]] = True
    elif (categories == selector).any():
        chosen[categories.index[categories == selector]] = True
    elif (named := trace.named(selector.__eq__)).any():
        chosen = held_by(trace, report.tree, named)
        # What launches nothing, such as a data loader, can only be made faster on the host.
        if (chosen & trace.on_device).any():
            chosen &= trace.on_device
    else:
        ops = trace.names[np.unique(trace.name[trace.kind == Kind.OP])].tolist()
        known = {"gpu", "host", "communication", *categories.unique()}
        hint = suggestion(selector, [*known, *difflib.get_close_matches(selector, ops, n=1)])
        raise InputError(f"{report.name}: nothing in it is called {selector!r}. {hint}")
    return chosen
