"""The hooks that bundled plugins offer, and the tables that they share."""

import importlib.util
import json
import re
from pathlib import Path

import pytest

import tracelens_core
from tracelens_bottlenecks import Answer, Cause
from tracelens_core import Cost, Pipeline, Report, Section, hookimpl, plan_outputs, write_outputs
from tracelens_core.engine.shared_tables import SHARED
from tracelens_perfmodels import OpFamily

EXAMPLES = Path(__file__).parents[2] / "examples"
SLOWLOG = EXAMPLES / "tracelens-slowlog" / "tracelens_slowlog.py"


@pytest.fixture
def logged(builder):
    """Two rounds of a kernel of 100 µs, with 300 µs of logging between them."""
    builder.call("aten::mm", 0, "gemm", 100, dims=[[8]])
    builder.op("log_metrics", 104, 300)
    builder.call("aten::mm", 404, "gemm", 100, dims=[[8]])
    return builder


def page_of(report, path):
    write_outputs(report, plan_outputs(report.pipeline, [str(path)]))
    return path.read_text(encoding="utf-8")


def test_the_example_adds_a_fix_and_a_view(logged, run_pipeline, tmp_path):
    spec = importlib.util.spec_from_file_location("tracelens_slowlog", SLOWLOG)
    slowlog = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(slowlog)
    assert len(SLOWLOG.read_text("utf-8").splitlines()) < 40
    report = run_pipeline(logged, plugins=[slowlog, "advisor", "bottlenecks", "html"])
    fix = report["findings"].set_index("category").loc["slow_logging"]
    assert fix["predicted_gain_pct"] == pytest.approx(100 * 300 / 508, abs=0.5)
    page = page_of(report, tmp_path / "page.html")
    data = re.search(r'id="view-logging".*?application/json">(.*?)</script>', page, re.DOTALL)
    assert json.loads(data[1])["series"][0]["us"] == [300]
    assert "Log every 100 steps" in page


class Extras:
    @hookimpl
    def tracelens_bottlenecks_causes(self, report):
        yield Cause("logging", "writing logs", report.trace.named("log_metrics".__eq__))

    @hookimpl
    def tracelens_bottlenecks_questions(self, report):
        yield Answer(
            "triple", "kernels are slower", report.predict(1.0 + 2 * report.trace.on_device)
        )

    @hookimpl
    def tracelens_perfmodels_families(self):
        yield OpFamily("toy_ops", "toys")

    @hookimpl
    def tracelens_perf_model(self, call):
        return Cost(1e6, 1e3, params={"size": 8}, family="toy_ops") if "mm" in call.name else None

    @hookimpl
    def tracelens_summary(self):
        yield Section("Of <toys>", lambda _: "Two toys ran.")


def test_a_cause_a_question_a_family_and_a_section(logged, run_pipeline, tmp_path):
    report = run_pipeline(logged, plugins=[Extras(), "bottlenecks", "perfmodels", "html"])
    idle = report["idle_attribution"].set_index("cause_code").loc["logging"]
    assert (idle["cause"], idle["idle_us"]) == ("writing logs", 300)
    # The second kernel still starts at 408, when the host launches it, and now takes 300.
    assert report["what_if"].set_index("question_code")["predicted_us"]["triple"] == 708
    assert report["toy_ops"][["param: size", "name_count"]].to_numpy().tolist() == [[8, 2]]
    page = page_of(report, tmp_path / "page.html")
    assert "Of &lt;toys&gt;" in page and "Two toys ran." in page


def test_shared_columns_are_declared_by_their_owners():
    tables = Pipeline().tables
    for name, shared in SHARED.items():
        plugin, table = tables[name]
        assert plugin == shared.plugin
        for column in (*shared.required, *shared.optional):
            assert table.column(column) in table.columns, (name, column)


def test_a_table_that_reads_another_plugins_says_so(monkeypatch):
    sample = tracelens_core.analyse(EXAMPLES / "synthetic_gpt.json.gz")
    tables, get, read = sample.pipeline.tables, Report.__getitem__, set()

    def recording(report, name):
        if report._building and name in tables:
            reader = report._building[-1]
            if tables[name][0] not in (tables[reader][0], "core") and reader != "summary":
                read.add((reader, name))
        return get(report, name)

    monkeypatch.setattr(Report, "__getitem__", recording)
    for name in sample._offered():  # each alone, since what is cached is read only once
        Report(sample.pipeline, "", sample.diagnostics, (sample.trace, sample.tree)).get(name)
    assert ("findings", "op_costs") in read
    assert not [pair for pair in read if pair[1] not in tables[pair[0]][1].reads]
    assert {name for _, name in read} <= set(SHARED)
