"""Which sections the page has, and its assembly into one file."""

from collections.abc import Callable
from importlib import resources
from pathlib import PurePath
from typing import Any, NamedTuple

import jinja2
from plotly.offline import get_plotlyjs

from tracelens_core import NotApplicable, Report
from tracelens_core.cells import merged_notes, plain
from tracelens_core.text import format_time
from tracelens_html import comparison, headline, op_charts, time_charts
from tracelens_html.table_data import packed_tables, script_json

_STYLES = ("theme.css", "layout.css", "overview.css", "trees.css", "tables.css")
_SCRIPTS = (
    *("dom.js", "format.js", "plot.js", "time_charts.js", "roofline.js", "diff_charts.js"),
    *("flame.js", "drill_down.js", "tables.js", "main.js"),
)


class View(NamedTuple):
    """A section. `drawn_by` names a function in main.js, which gets what `build` gives.

    That may hold a `note`, and a `lead` or `table` that overrules the one here.
    """

    id: str
    title: str
    lead: str
    table: str
    build: Callable[[Report], dict[str, Any]]
    drawn_by: str


_RUN_VIEWS = (
    View(
        "steps",
        "Time per step",
        "How each step divides on a device.",
        "steps",
        time_charts.steps,
        "stackedBars",
    ),
    View(
        "ranks",
        "Time per rank",
        "How the window divides on each device. Ranks that wait for another show communication.",
        "devices",
        time_charts.ranks,
        "stackedBars",
    ),
    View(
        "waits",
        "Waiting between ranks",
        "The share of time spent waiting in collectives. The rank that waits least holds the "
        "others up.",
        "wait_heatmap",
        time_charts.waits,
        "waitHeatmap",
    ),
    View(
        "timeline",
        "Timeline",
        "What the GPU does through the window. Drag to zoom.",
        "timeline_overview",
        time_charts.timeline,
        "timeline",
    ),
    View(
        "ops",
        "Ops",
        "GPU time without communication. Open a row to see what is in it.",
        "ops_unique_args",
        op_charts.drill_down,
        "drillDown",
    ),
    View(
        "roofline",
        "Roofline",
        "Each point is an op and its shapes, sized by GPU time. Large points far below the line "
        "have the most to gain.",
        "unified_perf_summary",
        op_charts.roofline,
        "roofline",
    ),
    View(
        "modules",
        "Modules",
        "GPU time by class of module, with its backward pass. Choose a box to zoom in.",
        "modules",
        op_charts.module_flame,
        "flameGraph",
    ),
    View(
        "stacks",
        "Call stacks",
        "GPU time by Python frame, op and kernel. Choose a box to zoom in.",
        "stack_times",
        op_charts.stack_flame,
        "flameGraph",
    ),
    View(
        "idle",
        "Idle time",
        "Why the GPU waits: the cause, then the code and the op that the host was in.",
        "idle_attribution",
        op_charts.idle_flame,
        "flameGraph",
    ),
    View(
        "memory",
        "Memory",
        "Memory in use, and what the allocator holds. Drag to zoom.",
        "memory_timeline",
        time_charts.memory,
        "memoryCurve",
    ),
)
_DIFF_VIEWS = (
    View(
        "waterfall",
        "What changed",
        "From the baseline's time to the candidate's, largest change first.",
        "diff_summary",
        comparison.waterfalls,
        "waterfalls",
    ),
    View(
        "runs",
        "Time per run",
        "How each run's time divides on a device.",
        "diff_runs",
        comparison.runs,
        "stackedBars",
    ),
    View(
        "changes",
        "Changed ops",
        "The largest changes in GPU time for the same work.",
        "diff_ops",
        comparison.changed_ops,
        "changedOps",
    ),
)


def render(report: Report) -> str:
    # First, so that the page has the same diagnostics as the other outputs.
    tables, diagnostics = packed_tables(report), _notes(report)
    is_diff = "diff_runs" in report
    sections, missing = _sections(report, _DIFF_VIEWS if is_diff else _RUN_VIEWS)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"time": format_time, "script_json": script_json}
    return environment.get_template("page.html").render(
        # A page gets mailed, and the folders above a trace are the sender's own business.
        title=report.name if is_diff else PurePath(report.name).name or report.name,
        headline=comparison.of_diff(report) if is_diff else headline.of_run(report),
        notes=diagnostics,
        sections=sections,
        missing=missing,
        tables=tables,
        styles=_joined(_STYLES),
        scripts=_joined(_SCRIPTS),
        plotly=get_plotlyjs(),
    )


def _notes(report: Report) -> dict[str, list[dict[str, Any]]]:
    """The diagnostics, by the place that they have on the page."""
    places: dict[str, list[dict[str, Any]]] = {"warning": [], "info": [], "tables_left_out": []}
    for note in merged_notes(report["diagnostics"]):
        places[note["code"] if note["code"] == "tables_left_out" else note["severity"]].append(note)
    return places


def _sections(
    report: Report, views: tuple[View, ...]
) -> tuple[list[dict[str, Any]], dict[tuple[str, str], list[str]]]:
    """Those that have data; and the titles of the others, by their reason and remedy."""
    sections, listed = [], set(report)
    missing: dict[tuple[str, str], list[str]] = {}
    for view in views:
        try:
            data = plain(view.build(report))
        except NotApplicable as why:
            missing.setdefault((headline.sentence(why.reason), why.remedy), []).append(view.title)
            continue
        table = data.pop("table", view.table)
        words = {"lead": data.pop("lead", view.lead), "note": data.pop("note", "")}
        source = {"table": table if table in listed else "", "data": data}
        sections.append(view._asdict() | words | source)
    return sections, missing


def _joined(names: tuple[str, ...]) -> str:
    folder = resources.files(__package__) / "assets"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)
