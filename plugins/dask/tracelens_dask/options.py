"""The plugin's options."""

import attrs

from tracelens_core import option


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
