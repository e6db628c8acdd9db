import re

import pandas as pd
import pytest
from html_browser import write_page
from html_samples import plugin_with, section_data, table_data, two_steps

from tracelens_core import FixedReport, KernelInfo, hookimpl, open_report


@pytest.fixture
def html_of(tmp_path):
    return lambda report: write_page(report, tmp_path / "r.html").read_text(encoding="utf-8")


def sections(html):
    return re.findall(r'<section id="(\w+)" class="card" data-drawn-by', html)


def times(node):
    return {child["name"]: (child["us"], child["calls"]) for child in node["children"]}


def test_a_missing_section_names_its_remedy(run_pipeline, html_of):
    trace = two_steps().build(capture_hints={"stacks": "Set with_stack."})
    html = html_of(run_pipeline(trace, plugins=["html"]))
    assert sections(html) == ["timeline", "steps", "ops", "stacks"]
    assert re.search(r"<dt>Modules</dt>\s*<dd>The trace names no modules.*Set with_stack", html)
    assert re.search(r"<dt>Roofline</dt>\s*<dd>The perfmodels plugin is not in use", html)


def test_the_sink_works_with_its_own_tables_off(run_pipeline, html_of):
    html = html_of(run_pipeline(two_steps()))
    assert sections(html) == ["timeline", "steps", "ops"]
    assert re.search(r"<dt>Call stacks</dt>\s*<dd>The html plugin is not in use", html)


def test_a_host_only_trace(builder, run_pipeline, html_of):
    builder.op("linear", 0, 50)
    builder.op("mm", 5, 30)
    html = html_of(run_pipeline(builder, plugins=["html"]))
    assert times(section_data(html, "ops")["root"]) == {"mm": (30, 1), "linear": (20, 1)}
    assert section_data(html, "stacks")["colour"] == "host"
    assert "<h1>No GPU time</h1>" in html
    assert "Before you trust these figures" in html


def test_a_saved_report(run_pipeline, html_of, tmp_path):
    trace = two_steps().build(capture_hints={"stacks": "Set with_stack."})
    saved = write_page(run_pipeline(trace, plugins=[plugin_with()]), tmp_path / "saved.json")
    html = html_of(open_report(saved))
    assert times(section_data(html, "ops")["root"]) == {"GEMM": (800, 4), "other": (200, 4)}
    assert re.search(r"<dt>Modules</dt>\s*<dd>The trace names no modules.*Set with_stack", html)
    assert "The saved report has no table timeline_overview" in html


def test_a_graph_replay_is_divided_among_its_categories(builder, run_pipeline, html_of):
    class Categories:
        @hookimpl
        def tracelens_classify_kernel(self, name):
            return KernelInfo(category=name.upper())

    for at in (0, 100):
        launch = builder.launch(at, name="cudaGraphLaunch")
        for name, start, duration in (("gemm", 5, 20), ("gemm", 30, 20), ("norm", 60, 5)):
            builder.kernel(name, at + start, duration, launch=launch)
    root = section_data(html_of(run_pipeline(builder, plugins=[Categories()])), "ops")["root"]
    assert times(root) == {"GEMM": (80, 2), "NORM": (10, 2)}


def test_fixes_fall_back_on_what_if(run_pipeline, html_of):
    questions = ["all GPU work twice as fast", "no copies", "no host overhead", "no allocation"]
    what_if = {"question": questions, "gain_pct": [50, 5, 20, 0], "gain_us": [1000, 100, 400, 0]}
    what_if["question_code"] = ["faster_gpu", "a", "b", "c"]
    html = html_of(run_pipeline(two_steps(), plugins=[plugin_with(what_if=what_if)]))
    fixes = re.findall(
        r'<strong>(No .*?|All .*?)</strong>.*?"gain">(.*?)<',
        html[: html.index("<noscript>")],
        re.DOTALL,
    )
    assert fixes == [("No host overhead", "20.0%"), ("No copies", "5.0%")]


def test_the_last_fixes_are_left_out_if_they_gain_nothing(run_pipeline, html_of):
    findings = {"title": ["Fix A", "Fix B", "Fix C", "Fix D"], "predicted_gain_pct": [9, 0, 4, 0]}
    findings |= {"evidence": ["seen"] * 4, "action": ["do"] * 4}
    html = html_of(run_pipeline(two_steps(), plugins=[plugin_with(findings=findings)]))
    assert re.findall(r"<strong>Fix (\w)", html[: html.index("<noscript>")]) == ["A", "B", "C"]


def test_many_ranks_are_bounded(run_pipeline, html_of):
    parts = dict.fromkeys(("exposed_comm_us", "exposed_memcpy_us", "idle_us"), 0.0)
    devices = pd.DataFrame({"rank": range(1024), "device": 0, "compute_us": range(1024)} | parts)
    html = html_of(FixedReport(run_pipeline(two_steps()).pipeline, "run", {"devices": devices}))
    bars = section_data(html, "ranks")
    assert (len(bars["names"]), bars["names"][1]) == (256, "Rank 4")
    assert bars["series"][0]["us"][:2] == [1.5, 5.5]
    assert "Each bar is the mean of 4" in html


def test_huge_tables_are_cut_to_fit_and_small_ones_are_whole(run_pipeline, html_of):
    huge = {"text": [f"{n} " + "<" * 300 for n in range(10_000)]}
    plugin = plugin_with(huge=huge, odd={"text": ["é", "x" * 5000], "n": float("inf")})
    html = html_of(run_pipeline(two_steps(), plugins=[plugin]))
    assert len(html.encode()) < 15e6
    table = table_data(html, "huge")
    assert table["rows"] == 10_000 > len(table["columns"][0]["codes"]) > 1000
    text, number = table_data(html, "odd")["columns"]
    assert text["values"] == ["é", "x" * 2000 + "… (shortened)"]
    assert number["values"] == [None, None]


def test_modules_of_one_class_are_one_box(run_pipeline, html_of):
    modules = {"module": ["Net_0", "Net_0/Block_0", "Net_0/Block_1"], "gpu_us": [10, 3, 4]}
    html = html_of(run_pipeline(two_steps(), plugins=[plugin_with(modules=modules)]))
    (net,) = section_data(html, "modules")["root"]["children"]
    assert net == {
        "name": "Net",
        "us": 10,
        "children": [{"name": "Block", "us": 7, "children": []}],
    }


def test_what_ranks_share_is_said_once(run_pipeline, html_of):
    notes = {"severity": "warning", "code": "gap", "count": 1, "remedy": None, "rank": [3, 5]}
    notes |= {"message": ["1% is lost.", "9% is lost."], "time_pct": [1.0, 9.0]}
    tables = {"diagnostics": pd.DataFrame(notes)}
    html = html_of(FixedReport(run_pipeline(two_steps()).pipeline, "run", tables))
    assert re.findall("<li>(.*is lost.) <", html) == ["On 2 ranks, such as 5: 9% is lost."]
