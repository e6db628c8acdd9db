"""What other plugins can add to this one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

import attrs

from tracelens_core import hookspec

if TYPE_CHECKING:
    from tracelens_core import Report
    from tracelens_core.arrays import Floats


@attrs.frozen(eq=False)
class Fix:
    """What a rule finds: a row of `findings`. `code` is a stable name for the kind of fix.

    `saving_us` is the time that the fix would remove. With `factors`, as for `report.predict`, its
    gain comes from a replay instead. `place` says where in the user's code.
    """

    code: str
    title: str
    evidence: str
    action: str
    saving_us: float = attrs.field(converter=float)
    place: str | None = attrs.field(default=None, kw_only=True)
    factors: Floats | None = attrs.field(default=None, kw_only=True)


class Hooks(Protocol):
    @hookspec
    def tracelens_advisor_rules(self, report: Report) -> Iterable[Fix]:
        """Fixes for one trace. They are ranked with the others, and shown wherever those are."""
