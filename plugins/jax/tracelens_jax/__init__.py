"""JAX and XLA profiles (`*.xplane.pb`) of GPUs, TPUs and CPUs, joined to their HLO."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracelens_core import Loader, Refiner, hookimpl
from tracelens_jax import categories
from tracelens_jax.files import DERIVED, FORMAT, PROFILE
from tracelens_jax.options import JaxOptions

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from tracelens_core import Source, Table, Trace, Tree


def _claims(source: Source) -> bool:
    return bool(PROFILE.match(source.head))


def _load(source: Source) -> Iterator[Trace]:
    from tracelens_jax.loader import load

    return load(source)


def _attach_owners(trace: Trace, tree: Tree) -> tuple[Trace, Tree]:
    if trace.format != FORMAT:
        return trace, tree
    from tracelens_jax.executions import attach

    return attach(trace, tree)


def _is_derived(path: Path) -> bool:
    return bool(DERIVED.fullmatch(path.name)) and any(path.parent.glob("*.xplane.pb*"))


@hookimpl
def tracelens_options() -> type:
    return JaxOptions


@hookimpl
def tracelens_loaders() -> Iterator[Loader]:
    yield Loader("JAX / XLA profile (xplane.pb)", _claims, _load, _is_derived)


@hookimpl
def tracelens_refiners() -> Iterator[Refiner]:
    # First, since it completes the tree.
    yield Refiner("hlo_owners", _attach_owners, order=1)


@hookimpl
def tracelens_classify_op(name: str) -> str | None:
    return categories.of_op(name)


@hookimpl
def tracelens_analysers() -> Iterator[Table]:
    from tracelens_jax.tables import TABLES

    yield from TABLES
