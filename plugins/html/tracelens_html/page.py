"""Which sections the page has, and its assembly into one file."""

from collections.abc import Iterator
from importlib import resources
from pathlib import PurePath
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from tracelens_core import Examination, NotApplicable, Report
from tracelens_core.cells import merged_notes, plain
from tracelens_core.text import format_time, short_frame, short_kernel
from tracelens_html import comparison, headline
from tracelens_html.hooks import View
from tracelens_html.privacy import without_folders
from tracelens_html.scenes import Scenes
from tracelens_html.table_data import packed_tables, script_json
from tracelens_html.views import DIFF_VIEWS, Chart, as_drawn

_PART_CHARACTERS = 1 << 16
_STYLES = ("theme.css", "layout.css", "overview.css", "trees.css", "timeline.css", "tables.css")
_SCRIPTS = (
    *("dom.js", "format.js", "plot.js", "time_charts.js", "roofline.js", "diff_charts.js"),
    *("flame.js", "small_views.js", "drill_down.js", "tables.js", "copying.js", "addresses.js"),
    *("timeline_data.js", "timeline_canvas.js", "timeline_saving.js", "timeline.js", "main.js"),
)


# The sections of the terminal screen whose content the page has in a form of its own.
_ALREADY_SHOWN = {
    *("heading", "verdict", "fixes", "what_if", "idle_causes", "rank_comparison", "categories"),
    *("top_ops", "top_kernels", "top_host_ops", "stalls"),
}
# Views along the time axis, where the reader looks for what the steady part leaves out.
_AS_RECORDED = {"steps", "timeline", "memory", "waits"}


def render(report: Report) -> Iterator[str]:
    """The page in pieces. As one string it would take two bytes for each character, or four."""
    # First, so that the page has the same diagnostics as the other outputs.
    tables, diagnostics = packed_tables(report), _notes(report)
    is_diff = "diff_runs" in report
    views = [("html", view) for view in DIFF_VIEWS] if is_diff else _run_views(report)
    scenes = Scenes(report)
    if not is_diff:
        views.insert(0, ("html", _timeline_view(scenes)))
    sections, missing = _sections(report, list(views))
    private = without_folders(report)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: private(value) if type(value) is str else value,
    )
    environment.filters |= {
        "time": format_time,
        "brief": lambda name: short_frame(short_kernel(name)),
        "script_json": lambda value: private(script_json(value)),
    }
    return environment.get_template("page.html").generate(
        title=report.name if is_diff else PurePath(report.name).name or report.name,
        headline=comparison.of_diff(report) if is_diff else headline.of_run(report),
        grounds={one.id: one.data for one in scenes.grounds},
        wait=scenes.wait,
        notes=diagnostics,
        sections=sections,
        missing=missing,
        tables=tables,
        styles=_joined(_STYLES),
        scripts=_joined(_SCRIPTS),
        plotly=_in_parts(get_plotlyjs()),
    )


def _in_parts(text: str) -> Iterator[str]:
    """The template and the encoder each copy what they are given."""
    return (text[at : at + _PART_CHARACTERS] for at in range(0, len(text), _PART_CHARACTERS))


def _timeline_view(scenes: Scenes) -> Chart:
    lead = "Drag to move, and pinch or Ctrl-scroll to zoom. Choose an event to see what it is."
    return Chart("timeline", "Timeline", lambda _: scenes.timeline(), "timeline", "", lead=lead)


def _run_views(report: Report) -> list[tuple[str, View]]:
    views = report.pipeline.collect("html_views")
    return sorted(views, key=lambda pair: not isinstance(pair[1], Chart))


def _notes(report: Report) -> dict[str, list[dict[str, Any]]]:
    """The diagnostics, by the place that they have on the page."""
    places: dict[str, list[dict[str, Any]]] = {"warning": [], "info": [], "tables_left_out": []}
    for note in merged_notes(report["diagnostics"]):
        places[note["code"] if note["code"] == "tables_left_out" else note["severity"]].append(note)
    return places


def _sections(
    report: Report, views: list[tuple[str, View]]
) -> tuple[list[dict[str, Any]], dict[tuple[str, str], list[str]]]:
    """Those that have data; and the titles of the others, by their reason and remedy."""
    sections, listed = [], set(report)
    missing: dict[tuple[str, str], list[str]] = {}
    for plugin, view in views:
        with report.pipeline.on_behalf_of(plugin, f"show the view {view.id}"):
            try:
                sections.append(
                    _section(
                        view,
                        view.build(report if view.id in _AS_RECORDED else report.steady),
                        listed,
                    )
                )
            except NotApplicable as why:
                reason = headline.sentence(why.reason)
                missing.setdefault((reason, why.remedy), []).append(view.title)
    for number, (section, content) in enumerate(report.sections()):
        if section.id not in _ALREADY_SHOWN:
            view = View(f"section-{number}", section.title, section.build)
            sections.append(_section(view, content, listed))
    # No way of recording gives a snapshot or a dump the views of a trace.
    return sections, {} if isinstance(report, Examination) else missing


def _section(view: View, content: Any, listed: set[str]) -> dict[str, Any]:
    if isinstance(view, Chart):
        name, drawn_by, data = view.id, view.drawn_by, plain(content)
        table = data.pop("table", view.table)
    else:
        name, table = f"view-{view.id}", next(iter(view.needs), "")  # clear of the page's own ids
        drawn_by, data = plain(as_drawn(content, bars=view.bars))
    return {
        "id": name,
        "title": view.title,
        "lead": data.pop("lead", view.lead),
        "note": data.pop("note", ""),
        "table": table if table in listed else "",
        "drawn_by": drawn_by,
        "data": data,
    }


def _joined(names: tuple[str, ...]) -> str:
    folder = resources.files(__package__) / "assets"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)
