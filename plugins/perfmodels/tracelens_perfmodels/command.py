"""`tracelens model`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs
import click

from tracelens_core.base.terminal import print_json
from tracelens_core.cli.flags import json_flag
from tracelens_core.model.vocabulary import Bound
from tracelens_core.text import format_bytes, format_time

if TYPE_CHECKING:
    from tracelens_perfmodels.estimates import Estimate

_BASES = {
    "fitted": "fitted to measured times",
    "roofline": "the roofline, since such calls were not measured on this device",
}


def _sizes(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in re.split("[,x]", text))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of sizes such as 8,3,224,224.") from None


@click.group()
def model() -> None:
    """Give an op's FLOPs, bytes, roofline and expected time from its sizes."""


def _shared(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        json_flag,
        click.option("--bandwidth", metavar="GB/S", help="The device's memory bandwidth."),
        click.option("--tflops", metavar="N", help="The device's dense peak for --dtype."),
        click.option("--arch", metavar="NAME|FILE", help="The device; see `tracelens archs`."),
        click.option("--dtype", default="bf16", show_default=True, help="Or fp16, tf32, fp8, …"),
    )
    for option in options:
        command = option(command)
    return command


def _with_arch(given: dict[str, Any]) -> dict[str, Any]:
    """With the spec that --arch, --tflops and --bandwidth make, in their place."""
    from tracelens_core import Pipeline, dtype_of

    sizes = dict(given)
    name, tflops, bandwidth = (sizes.pop(key, None) for key in ("arch", "tflops", "bandwidth"))
    if tflops and "=" not in tflops:
        known = dtype_of(sizes["dtype"])
        tflops = f"{known.name if known else sizes['dtype']}={tflops}"
    if tflops or bandwidth:
        name = name or "custom"
    arch = Pipeline(arch=name, tflops=tflops, bandwidth=bandwidth).arch if name else None
    return sizes | {"arch": arch}


@model.command()
@click.argument("m", type=int)
@click.argument("n", type=int)
@click.argument("k", type=int)
@click.option("--batch", default=1, help="The number of GEMMs in the batch.")
@click.option("--bias", is_flag=True, help="Add a bias.")
@_shared
def gemm(as_json: bool, **sizes: Any) -> None:
    """The product of an M × K and a K × N matrix."""
    from tracelens_perfmodels import estimates

    _print(estimates.gemm(**_with_arch(sizes)), as_json)


@model.command()
@click.argument("batch", type=int)
@click.argument("heads", type=int)
@click.argument("length", type=int)
@click.argument("head_dim", type=int)
@click.option("--kv-heads", type=int, help="Key and value heads.  [default: HEADS]")
@click.option("--kv-length", type=int, help="Keys, cached ones included.  [default: LENGTH]")
@click.option("--v-head-dim", type=int, help="The values' head size.  [default: HEAD_DIM]")
@click.option("--causal", is_flag=True, help="A query sees no later key.")
@click.option("--window", type=int, help="A query sees only this many keys.")
@click.option("--backward", is_flag=True, help="The backward pass.")
@_shared
def attention(as_json: bool, **sizes: Any) -> None:
    """Fused attention, with LENGTH queries in each sequence."""
    from tracelens_perfmodels import estimates

    _print(estimates.attention(**_with_arch(sizes)), as_json)


@model.command()
@click.argument("input_shape", type=_sizes)
@click.argument("filter_shape", type=_sizes)
@click.option("--stride", type=_sizes, default="1", metavar="N,…", help="One, or one per axis.")
@click.option("--padding", type=_sizes, default="0", metavar="N,…", help="One, or one per axis.")
@click.option("--dilation", type=_sizes, default="1", metavar="N,…", help="One, or one per axis.")
@click.option("--groups", default=1, help="Groups of channels.")
@click.option("--bias", is_flag=True, help="Add a bias.")
@click.option("--backward", is_flag=True, help="The gradients of input and filter.")
@_shared
def conv(as_json: bool, **sizes: Any) -> None:
    """A convolution, with shapes as PyTorch has them: 8,3,224,224 and 64,3,7,7."""
    from tracelens_perfmodels import estimates

    _print(estimates.convolution(**_with_arch(sizes)), as_json)


@model.command()
@click.argument(
    "name", type=click.Choice(["all_reduce", "all_gather", "reduce_scatter", "all_to_all"])
)
@click.argument("elements", type=int)
@click.option("--gpus", default=8, show_default=True, help="How many take part, within one node.")
@click.option("--dtype", default="bf16", show_default=True, help="Or fp16, fp32, fp8, …")
@click.option("--arch", metavar="NAME", help="The device; see `tracelens archs`.")
@json_flag
def collective(as_json: bool, **sizes: Any) -> None:
    """A collective, with ELEMENTS in the larger of a rank's input and output."""
    from tracelens_perfmodels import estimates

    estimate = estimates.collective(**_with_arch(sizes))
    if as_json:
        print_json(attrs.asdict(estimate))
        return
    if estimate.expected_us:
        said = f"{format_time(estimate.expected_us)} on {estimate.arch}, {_BASES['fitted']}"
    elif estimate.arch:
        said = f"unknown: there are no measurements on {sizes['gpus']} × {estimate.arch}"
    else:
        said = "name a device with --arch"
    click.echo(f"Data        {format_bytes(estimate.bytes)}")
    click.echo(f"Expected    {said}")


def _print(estimate: Estimate, as_json: bool) -> None:
    if as_json:
        print_json(attrs.asdict(estimate))
        return
    if estimate.roofline_time_us is not None and estimate.bound:
        bound = Bound.of_roofline(estimate.bound)
        limit = f"{format_time(estimate.roofline_time_us)} on {estimate.arch}, {bound}"
        limit += f" ({estimate.peak_basis} peak)"
    elif estimate.arch:
        limit = f"unknown: {estimate.arch} has no {estimate.compute_spec} peak or no bandwidth"
    else:
        limit = "name a device with --arch"
    click.echo(f"GFLOPs      {estimate.flops / 1e9:,.6g} ({estimate.compute_spec})")
    click.echo(f"Data moved  {format_bytes(estimate.bytes)}")
    click.echo(f"FLOPs/byte  {estimate.flops_per_byte:,.1f}")
    click.echo(f"Roofline    {limit}")
    if estimate.expected_us is not None:
        basis = _BASES[str(estimate.expected_basis)]
        click.echo(f"Expected    {format_time(estimate.expected_us)}, {basis}")
