"""Collectives across ranks: matching, clock offsets, bandwidth, stragglers and `merge`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracelens_collectives.options import CollectiveOptions
from tracelens_core import hookimpl

if TYPE_CHECKING:
    import click

    from tracelens_core import Headline, Section, Table


@hookimpl
def tracelens_options() -> type:
    return CollectiveOptions


@hookimpl
def tracelens_commands() -> list[click.Command]:
    from tracelens_collectives.command import merge

    return [merge]


@hookimpl
def tracelens_analysers() -> list[Table]:
    from tracelens_collectives import (
        all_to_all,
        bandwidth,
        heatmap,
        listings,
        meetings,
        peers,
        records,
        stragglers,
    )

    modules = (stragglers, bandwidth, all_to_all, listings, heatmap, records, peers, meetings)
    return [table for module in modules for table in module.TABLES]


@hookimpl
def tracelens_summary() -> list[Headline | Section]:
    from tracelens_collectives.verdict import PARTS

    return PARTS
