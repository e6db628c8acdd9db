"""`--executor dask`: the work for each trace, on Dask distributed."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from tracelens_core import Executor, hookimpl
from tracelens_dask.options import DaskOptions

if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracelens_core import Pipeline


@hookimpl
def tracelens_options() -> type:
    return DaskOptions


@hookimpl
def tracelens_executors(pipeline: Pipeline) -> Iterator[Executor]:
    from tracelens_dask.cluster import start

    options = pipeline.options(DaskOptions)
    yield Executor("dask", partial(start, options), implied=bool(options.scheduler))
