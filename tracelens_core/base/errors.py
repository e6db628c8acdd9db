"""The ways in which a run, or one table of it, can end early."""

import difflib
from collections.abc import Iterable

_MAX_CHOICES = 25


class InputError(Exception):
    """Bad usage or input. The message names the file, the cause and the remedy (exit 2)."""


class PluginError(Exception):
    """A plugin raised something that it should not have (exit 3)."""

    plugin: str
    task: str
    cause: str

    def __init__(self, plugin: str, task: str, cause: str) -> None:
        super().__init__(plugin, task, cause)
        self.plugin, self.task, self.cause = plugin, task, cause

    def __str__(self) -> str:
        return f"plugin {self.plugin} failed to {self.task}: {self.cause}"


class NotApplicable(KeyError):
    """The trace lacks what a table needs. The table is left out, and `diagnostics` says why.

    It is a KeyError so that `report.get(name)` and `name in report` behave as for any mapping.
    """

    reason: str
    remedy: str

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason, remedy)
        self.reason, self.remedy = reason, remedy

    def __str__(self) -> str:
        return f"{self.reason}. {self.remedy}".strip()


def suggestion(word: str, known: Iterable[str]) -> str:
    """The sentence to put after "unknown name": the nearest spelling, else the choices."""
    choices = sorted(known)
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {close[0]!r}?"
    if len(choices) > _MAX_CHOICES:
        choices = [*sorted(difflib.get_close_matches(word, choices, _MAX_CHOICES, 0)), "…"]
    return f"Choose from: {', '.join(choices) or '(none)'}."
