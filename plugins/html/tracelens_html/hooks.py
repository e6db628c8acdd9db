"""What other plugins can add to this one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

import attrs

from tracelens_core import hookspec

if TYPE_CHECKING:
    from tracelens_core import Pipeline, Report


@attrs.frozen
class View:
    """A part of the page. `build` gives a paragraph or a small DataFrame, as for a Section, or
    raises NotApplicable. `lead` says how to read it.

    With `bars`, the first column names the bars, and those that end in `_us` are stacked.
    `needs` names the tables that it reads, so that they are kept for each rank of a folder.
    """

    id: str = attrs.field(validator=attrs.validators.matches_re(r"[A-Za-z][\w-]*"))
    title: str
    build: Callable[[Report], Any] = attrs.field(validator=attrs.validators.is_callable())
    lead: str = attrs.field(default="", kw_only=True)
    bars: bool = attrs.field(default=False, kw_only=True)
    needs: tuple[str, ...] = attrs.field(default=(), kw_only=True)


class Hooks(Protocol):
    @hookspec
    def tracelens_html_views(self, pipeline: Pipeline) -> Iterable[View]:
        """Views of a run. Those of other plugins follow the bundled ones."""
