"""Named counters for whatever was repaired, dropped, guessed or doubted."""

from collections.abc import Iterator
from typing import Literal

import attrs

from tracelens_core.text import encodable

Severity = Literal["info", "warning"]
# A doubt about less than this share of the time is a note rather than a warning.
MATERIAL_PCT = 5


@attrs.frozen
class Diagnostic:
    severity: Severity
    code: str
    count: int
    message: str = attrs.field(converter=encodable)
    time_pct: float | None = None
    remedy: str = ""


class Diagnostics:
    """Counts add up under the same code and message, and a count of 0 records nothing."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str], Diagnostic] = {}

    def warn(
        self,
        code: str,
        message: str,
        count: int = 1,
        *,
        time_pct: float | None = None,
        remedy: str = "",
    ) -> None:
        """Record something that limits trust in the figures. It fails `--strict`."""
        self.add(Diagnostic("warning", code, int(count), message, time_pct, remedy))

    def info(
        self,
        code: str,
        message: str,
        count: int = 1,
        *,
        time_pct: float | None = None,
        remedy: str = "",
    ) -> None:
        """Record something worth knowing that leaves the figures sound."""
        self.add(Diagnostic("info", code, int(count), message, time_pct, remedy))

    def add(self, entry: Diagnostic) -> None:
        key = (entry.code, entry.message)
        if earlier := self._entries.get(key):
            entry = attrs.evolve(entry, count=earlier.count + entry.count)
        if entry.count:
            self._entries[key] = entry

    def __iter__(self) -> Iterator[Diagnostic]:
        """Warnings first, each severity in the order recorded."""
        return iter(sorted(self._entries.values(), key=lambda entry: entry.severity != "warning"))


@attrs.frozen
class Code:
    """A kind of diagnostic. Each package declares its own in `codes.py`, from which the reference
    page is made.
    """

    name: str
    severity: Severity
    meaning: str
    remedy: str = ""

    def record(
        self,
        diagnostics: Diagnostics,
        message: str = "",
        count: int = 1,
        *,
        time_pct: float | None = None,
        remedy: str = "",
        minor: bool = False,
    ) -> None:
        """`message` and `remedy` say more than the declared ones. A `minor` case is no warning."""
        severity = "info" if minor else self.severity
        words = message or self.meaning
        diagnostics.add(
            Diagnostic(severity, self.name, int(count), words, time_pct, remedy or self.remedy)
        )
