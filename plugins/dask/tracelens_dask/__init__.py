"""`--executor dask`: the work for each trace, on Dask distributed."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import attrs

from tracelens_core import Executor, hookimpl, option

if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracelens_core import Pipeline


@attrs.frozen
class DaskOptions:
    scheduler: str | None = option(
        None,
        "Analyse ranks on this Dask scheduler.  [default: a cluster on this machine]",
        metavar="ADDRESS",
    )
    scheduler_timeout_s: float = option(
        5.0,
        "Give up if the scheduler does not answer for this long.",
        metavar="S",
        validator=attrs.validators.gt(0),
    )
    worker_timeout_s: float = option(
        300.0,
        "Give up if the scheduler has no worker for this long.",
        metavar="S",
        validator=attrs.validators.gt(0),
    )


@hookimpl
def tracelens_options() -> type:
    return DaskOptions


@hookimpl
def tracelens_executors(pipeline: Pipeline) -> Iterator[Executor]:
    from tracelens_dask.cluster import start

    options = pipeline.options(DaskOptions)
    yield Executor("dask", partial(start, options), implied=bool(options.scheduler))
