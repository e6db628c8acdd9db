"""What other plugins can add to this one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

import attrs

from tracelens_core import hookspec

if TYPE_CHECKING:
    from tracelens_core import Report
    from tracelens_core.arrays import Mask


@attrs.frozen(eq=False)
class Cause:
    """A cause of idle time. `events` marks the rows of the trace that show it: while the host is
    in one of them, the GPU's idle time gets this `cause_code`, and `words` as its `cause`.
    """

    code: str
    words: str
    events: Mask


@attrs.frozen
class Answer:
    """A row of `what_if`. `report.predict` gives `predicted_us`."""

    code: str
    question: str
    predicted_us: float = attrs.field(converter=float)
    category: str | None = None


class Hooks(Protocol):
    @hookspec
    def tracelens_bottlenecks_causes(self, report: Report) -> Iterable[Cause]:
        """Causes of idle time. Where several hold at one moment, the first is taken."""

    @hookspec
    def tracelens_bottlenecks_questions(self, report: Report) -> Iterable[Answer]:
        """What-if questions, each with its answer for this report."""
