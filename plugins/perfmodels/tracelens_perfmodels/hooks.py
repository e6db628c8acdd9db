"""What other plugins can add to this one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

import attrs

from tracelens_core import hookspec

if TYPE_CHECKING:
    from tracelens_core import Pipeline


@attrs.frozen
class OpFamily:
    """Calls whose Cost has this `name` as its `family` get a roofline table of that name.

    `description` completes "The roofline of …".
    """

    name: str = attrs.field(validator=attrs.validators.matches_re(r"\w[\w.-]*"))
    description: str


class Hooks(Protocol):
    @hookspec
    def tracelens_perfmodels_families(self, pipeline: Pipeline) -> Iterable[OpFamily]:
        """Families of ops, each of which gets a roofline table."""
