"""Nsight Systems SQLite exports."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracelens_core import Loader, hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracelens_core import Source, Trace


def _load(source: Source) -> Iterator[Trace]:
    from tracelens_nsys.loader import load

    return load(source)


@hookimpl
def tracelens_loaders() -> Iterator[Loader]:
    from tracelens_nsys.files import claims, redundant

    yield Loader("Nsight Systems SQLite export", claims, _load, redundant=redundant)
