"""An explanation, and a query's rows, on the terminal."""

import re
from typing import Any

import click
import pandas as pd

from tracelens_core import show
from tracelens_core.base.printing import new_console, print_title
from tracelens_core.text import format_time, printable, short_frame, short_kernel

_STACK_LINES = 8
_DETAILED = 3
_PLUMBING = re.compile(r"nn/modules/module\.py")
_SHARES = {
    "compute_pct": "compute",
    "exposed_comm_pct": "only communication",
    "exposed_memcpy_pct": "only copies",
    "idle_pct": "idle",
}


def print_explanation(data: dict[str, Any]) -> None:
    rank = f" (the events are rank {data['rank']}'s)" * (data["rank"] is not None)
    _lines(short_kernel(data["subject"]) + rank, _figures(data))
    if data["groups"]:
        _print_groups(data)
        if places := [place | {"frame": short_frame(place["frame"])} for place in data["places"]]:
            show("By line of code", pd.DataFrame(places)[["time_us", "share_pct", "frame"]])
        where = "Some of them" + f", in step {data['step']}" * (data["step"] is not None)
        _lines(where, [line for event in data["events"][:_DETAILED] for line in _event(event)])
        if stack := [call for call in data["events"][0]["stack"] if not _PLUMBING.search(call)]:
            cut = [f"… {len(stack) - _STACK_LINES} more"] * (len(stack) > _STACK_LINES)
            _lines(
                "What the first was called from", [*cut, *map(short_frame, stack[-_STACK_LINES:])]
            )
    else:
        show("The events", "No event accounts for this time.")
    after = data["after_fix"] and f"The gain is what this adds to that of fix {data['after_fix']}."
    _lines("What the gain assumes", [*data["assumptions"], after])
    if data["what_if"]:
        print_title("To replay it")
        click.echo(f"  {printable(data['what_if'])}")  # on one line, to be copied


def _lines(title: str, lines: list[Any]) -> None:
    if said := [printable(line) for line in lines if line]:
        show(title, "\n".join(said))


def _figures(data: dict[str, Any]) -> list[Any]:
    if "fix_code" in data:
        gain = data["predicted_gain_pct"] is not None and (
            "It likely saves {predicted_gain_pct:.1f}% of the time ({gain_low_pct:.1f} to "
            "{gain_high_pct:.1f}%).".format(**data)
        )
        place = data["place"] and f"At {data['place']}."
        return [place, data["evidence"], data["cause"], data["action"], gain]
    if "verdict" in data:
        shares = [f"{words} {data[key]:.1f}%" for key, words in _SHARES.items() if data.get(key)]
        halved = [
            f"{part} {saved:.1f}%"
            for part in ("host", "kernels", "communication", "copies")
            if (saved := data.get(f"faster_{part}_gain_pct")) is not None
        ]
        return [
            data["verdict"],
            shares and f"The GPU's time: {', '.join(shares)}.",
            halved and f"Twice as fast, each would save: {', '.join(halved)}.",
        ]
    host = f", {format_time(data['host_us'])} on the host" if data["host_us"] is not None else ""
    return [f"Calls: {data['calls']:,}{host}, {format_time(data['gpu_us'])} on the GPU."]


def _print_groups(data: dict[str, Any]) -> None:
    table = pd.DataFrame(data["groups"], dtype=object)
    table["name"] = [short_frame(short_kernel(name)) for name in table["name"]]
    columns = ["time_us", "share_pct", "count", "name", "op", "shapes"]
    title = f"Its events: {data['event_count']:,}, with {format_time(data['events_us'])}"
    show(title, table[columns].dropna(axis=1, how="all"))
    more = data["group_count"] - len(table)
    show(
        "", f"The time is {data['measure']}." + f" {more:,} smaller rows are left out." * bool(more)
    )


def _event(event: dict[str, Any]) -> list[str]:
    lane = f"stream {event['stream']}" if event["thread"] is None else f"thread {event['thread']}"
    length, share = (format_time(us) for us in (event["duration_ns"] / 1e3, event["time_us"]))
    counts = f", of which {share} counts" * (share != length)
    if counts and event["time_us"] > event["duration_ns"] / 1e3:
        counts = f", beside a gap of {share}"
    details = {
        event["kind"]: event["name"],
        "op": event["op"] or event["name"] * (event["kind"] == "op"),
        "shapes": event["shapes"],
        "types": event["dtypes"],
        "kernel": event["kernel"],
        "grid": event["grid"],
        "range": event["annotation"],
        "line": event["frame"],
    }
    lines = [f"    {label:<11}{_cut(text)}" for label, text in details.items() if text]
    return [f"At {event['start_ns'] / 1e6:,.3f} ms on {lane}, for {length}{counts}", *lines]


def _cut(text: str) -> str:
    text, most = short_frame(short_kernel(text)), new_console().width - 18
    return text if len(text) <= most else f"{text[: most - 1]}…"


def print_rows(columns: list[str], rows: list[tuple[Any, ...]]) -> None:
    """Whole, since a cut name or a dropped column would hide what was asked for."""
    by_column = list(zip(*rows, strict=True)) or [()] * len(columns)
    texts = [
        [printable(name), *map(_cell, cells)]
        for name, cells in zip(columns, by_column, strict=True)
    ]
    numeric = [all(isinstance(cell, int | float | None) for cell in cells) for cells in by_column]
    widths = [max(map(len, column)) for column in texts]
    for row in zip(*texts, strict=True):
        cells = (
            c.rjust(w) if n else c.ljust(w) for c, w, n in zip(row, widths, numeric, strict=True)
        )
        click.echo("  ".join(cells).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".") if abs(value) >= 1 else f"{value:.4g}"
    return "" if value is None else printable(str(value))
