"""`tracelens archs` and `tracelens microbench`. Heavy imports wait until a command runs."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING

import click

import tracelens_core
from tracelens_core import InputError
from tracelens_core.base.terminal import print_json
from tracelens_core.cli.flags import json_flag, output_flag

if TYPE_CHECKING:
    from tracelens_core import Arch


@click.command()
@click.argument("name", metavar="[NAME|FILE]", required=False)
@json_flag
def archs(name: str | None, as_json: bool) -> None:
    """List the hardware specs, or show one with its sources."""
    pipeline = tracelens_core.Pipeline(arch=name)
    known = pipeline.archs
    if pipeline.failures:
        raise pipeline.failures[0]
    if pipeline.arch:
        _show_figures(pipeline.arch, as_json)
    else:
        _show_list(known, as_json)


def _show_list(known: list[Arch], as_json: bool) -> None:
    import pandas as pd

    if as_json:
        fields = (
            *("name", "aliases", "memory_gb", "cache_mb", "compute_units", "datasheet_bw_gbps"),
            *("achievable_bw_gbps", "datasheet_tflops", "achievable_tflops"),
        )
        rows = [{field: getattr(arch, field) for field in fields} for arch in known]
        print_json(rows)
        return

    def pair(datasheet: float | None, achievable: float | None) -> str:
        return f"{_number(datasheet)} ({_number(achievable)})".removesuffix(" ()").strip()

    def matrix(arch: Arch, precision: str) -> str:
        key = f"matrix_{precision}"
        return pair(arch.datasheet_tflops.get(key), arch.achievable_tflops.get(key))

    table = pd.DataFrame(
        {
            "name": arch.name,
            "GiB": _number(arch.memory_gb),
            "GB/s": pair(arch.datasheet_bw_gbps, arch.achievable_bw_gbps),
            **{precision: matrix(arch, precision) for precision in ("fp16", "bf16", "fp8")},
        }
        for arch in known
    )
    tracelens_core.show("Datasheet (achievable) peaks; matrix TFLOPS are dense", table)
    tracelens_core.show("", "\n`tracelens archs NAME` gives every figure and its source.")


def _show_figures(arch: Arch, as_json: bool) -> None:
    from tracelens_archspecs.tables import figures
    from tracelens_core.cells import records

    table = figures(arch)
    if as_json:
        print_json(records(table))
        return
    sources = {text: n for n, text in enumerate(table["source"].dropna().unique(), 1)}
    table["source"] = [f"[{sources[s]}]" if s in sources else "" for s in table["source"]]
    table["value"] = table["value"].map(_number)
    table["roofline"] = table["in_roofline"].map({True: "used", False: ""})
    tracelens_core.show(
        arch.name, table[["figure", "value", "unit", "basis", "roofline", "source"]]
    )
    tracelens_core.show("Sources", "\n".join(f"[{n}] {text}" for text, n in sources.items()))


def _number(value: float | None) -> str:
    return f"{value:g}" if value else ""


@click.command()
@click.option("--device", help="A torch device, such as cuda:1 or cpu.  [default: the accelerator]")
@output_flag("[default: ./NAME.json]", "FILE")
@click.option("--name", help="The spec's name.  [default: from the device]")
@click.option(
    "--seconds",
    type=click.FloatRange(0, 600, min_open=True),
    default=2.0,
    show_default=True,
    help="About how long to time each figure.",
)
@click.option(
    "--buffer-mb",
    type=click.IntRange(1),
    default=1024,
    show_default=True,
    help="The size of each buffer for bandwidth. It must be well above the cache's.",
)
@json_flag
def microbench(
    device: str | None,
    output: Path | None,
    name: str | None,
    seconds: float,
    buffer_mb: int,
    as_json: bool,
) -> None:
    """Measure a device's achievable peaks, and write a spec for --arch."""
    if importlib.util.find_spec("torch") is None:
        raise InputError("microbench needs PyTorch. Install the build for your device.")
    from tracelens_archspecs import measure, measured_spec
    from tracelens_archspecs.catalogue import arch_from
    from tracelens_core.writing.ownership import head_matches

    target = measure.open_device(device)
    described = measure.describe(target)
    name = name or measured_spec.name_of(described)
    if output is None:
        output = Path(f"{measured_spec.file_stem(name)}.json")
        if output.exists():
            raise InputError(f"{output}: it exists. To replace it, name it with -o.")
    is_own = head_matches(rb".*Measured by tracelens microbench")
    tracelens_core.check_writable(output, is_own=is_own)

    def tell(message: str) -> None:
        click.echo(message, err=True)

    peaks = measure.measure(target, seconds, buffer_mb * 2**20, tell)
    spec = measured_spec.spec_of(name, described, peaks)
    with tracelens_core.staged(output, is_own=is_own) as scratch:
        scratch.write_text(spec.to_json(), encoding="utf-8")
    _show_figures(arch_from(spec), as_json)
    tell(f"Wrote {output}. Use it with --arch {output}")
