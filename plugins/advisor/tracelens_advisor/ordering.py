"""The order of fixes: the likely gain first, but a cheaper one if it may gain as much."""

from collections.abc import Sequence
from typing import NamedTuple

from tracelens_advisor.change import Gain
from tracelens_advisor.remedies import EFFORTS

# However cheap, a fix does not go before one that likely gains this many times as much.
_FAR_MORE = 2


class Candidate(NamedTuple):
    code: str
    gain: Gain
    effort: str
    needs: str | None


def ordered(fixes: Sequence[Candidate]) -> list[int]:
    """Positions, the first fix first. What a fix needs comes just before it."""
    left = sorted(range(len(fixes)), key=lambda place: -fixes[place].gain.likely)
    order = []
    while left:
        best = fixes[left[0]].gain
        rivals = (
            place
            for place in left
            if fixes[place].gain.high >= best.low
            and _FAR_MORE * fixes[place].gain.likely >= best.likely
        )
        chosen = min(rivals, key=lambda place: EFFORTS.index(fixes[place].effort), default=left[0])
        needed = [place for place in left if fixes[place].code == fixes[chosen].needs][:1]
        for place in (*needed, chosen):
            order.append(place)
            left.remove(place)
    return order
