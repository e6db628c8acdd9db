"""Turns a tilelog into a Trace. Each line gives an op, its launch and its kernel."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tracelens_core import Kind
from tracelens_tilelog.shapes import signature_of

if TYPE_CHECKING:
    import pandas as pd

    from tracelens_core import Source, Trace

FORMAT = "tilelog"

# The digits are bounded so that no number can overflow, even in nanoseconds.
_TIME, _SIZE = r"[0-9]{1,15}", r"[1-9][0-9]{0,8}"
_LINE = (
    rf"^(?P<op>\S+)\s+(?P<op_start>{_TIME})\.\.(?P<op_end>{_TIME})\s+"
    rf"(?P<kernel>\S+)\s+(?P<kernel_start>{_TIME})\.\.(?P<kernel_end>{_TIME})\s+"
    rf"\[(?P<m>{_SIZE})x(?P<n>{_SIZE})x(?P<k>{_SIZE})\]$"
)


def claims(source: Source) -> bool:
    return source.head.partition(b"\n")[0].strip() == b"tilelog 1"


def load(source: Source) -> Iterator[Trace]:
    import pandas as pd

    from tracelens_core import Device, Thread, assemble
    from tracelens_core.arrays import Interner

    calls = _read_calls(source)
    names: Interner[str] = Interner()
    sizes: Interner[tuple[int, int, int]] = Interner()

    def spans(of: str) -> pd.DataFrame:
        start, end = calls[f"{of}_start"], calls[f"{of}_end"]
        return pd.DataFrame({"start": start, "duration": end - start}) * 1000

    # The log records no launches, but only a launch can join a kernel to its op.
    correlation = range(1, len(calls) + 1)
    host = spans("op").assign(thread=0)
    device = spans("kernel").assign(device=0, stream=0, correlation=correlation)
    signature = sizes.ids(zip(calls["m"], calls["n"], calls["k"], strict=True))
    parts = [
        host.assign(kind=Kind.OP, name=names.ids(calls["op"]), signature=signature),
        host.assign(kind=Kind.RUNTIME, name=names["tesseraSubmit"], correlation=correlation),
        device.assign(kind=Kind.KERNEL, name=names.ids(calls["kernel"])),
    ]
    yield assemble(
        parts,
        list(names),
        threads=[Thread(pid=0, tid=0)],
        signatures=[signature_of(*size) for size in sizes],
        devices={0: Device("Tessera")},
        format=FORMAT,
    )


def _read_calls(source: Source) -> pd.DataFrame:
    """A row per sound line, with the groups of `_LINE` as its columns."""
    import pandas as pd

    text = b"".join(source.chunks()).decode(errors="replace")
    lines = pd.Series(text.splitlines()[1:], dtype=str).str.strip()
    lines = lines[(lines != "") & ~lines.str.startswith("#")]
    calls = lines.str.extract(_LINE).dropna()
    calls = calls.astype(dict.fromkeys(calls.columns.drop(["op", "kernel"]), "int64"))
    calls = calls.query("op_start <= op_end and kernel_start <= kernel_end")

    damaged = len(lines) - len(calls)
    if calls.empty:
        cause = "all its calls are damaged" if damaged else "it holds no calls"
        raise source.refuse(cause, "Record the log again.")
    source.diagnostics.warn("tilelog_damaged_lines", "Damaged lines were left out.", damaged)
    return calls
