"""Discovery, order, selection, options and the plugin boundary."""

import importlib
import sys
import textwrap

import attrs
import pandas as pd
import pytest

from tracelens_core import (
    Column,
    InputError,
    KernelInfo,
    NotApplicable,
    Pipeline,
    Section,
    Table,
    analyse,
    hookimpl,
    option,
)
from tracelens_core.engine import plugins


def giving(**builders):
    class Tables:
        @hookimpl
        def tracelens_analysers(self):
            return [
                Table(name, "", (Column("x", "", ""),), build) for name, build in builders.items()
            ]

    return Tables()


def test_tables_are_lazy_cached_and_can_read_each_other(builder, run_pipeline):
    built = []

    def first(report):
        built.append("first")
        return pd.DataFrame({"x": [1]})

    builder.op("op", 0, 1)
    report = run_pipeline(builder, plugins=[giving(first=first, second=lambda r: r["first"] + 1)])
    assert built == []
    assert (report["second"]["x"][0], report["first"]["x"][0], built) == (2, 1, ["first"])
    with pytest.raises(NotApplicable, match="Did you mean 'second'"):
        report["secnd"]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"a": lambda r: 1 / 0}, "ZeroDivisionError"),
        ({"a": lambda r: None}, "where a DataFrame belongs"),
        ({"a": lambda r: r["b"], "b": lambda r: r["a"]}, "a → b → a"),
    ],
)
def test_a_failing_table_is_reported_and_the_rest_go_on(builder, tables, cause):
    builder.call("op", 0, "kernel", 5)
    report = dict(analyse(builder.build(), plugins=["core", giving(**tables)]))
    assert "ops_summary" in report and "a" not in report
    (message,) = report["diagnostics"].query("code == 'plugin_failed'")["message"]
    assert "plugin Tables failed" in message and cause in message


def test_a_section_with_content_replaces_another(builder, run_pipeline):
    class Sections:
        @hookimpl
        def tracelens_summary(self):
            yield Section("brief", lambda _: "text")
            yield Section("kept", lambda _: "text")
            yield Section("full", lambda _: "text", replaces=("brief",))
            yield Section("empty", lambda _: "", replaces=("kept",))

    builder.op("op", 0, 1)
    titles = [
        section.title for section, _ in run_pipeline(builder, plugins=[Sections()]).sections()
    ]
    assert titles[-2:] == ["kept", "full"] and "brief" not in titles


def test_kernel_answers_merge_field_by_field():
    class First:
        @hookimpl
        def tracelens_classify_kernel(self):
            return KernelInfo(library="mine")

    class Second:
        @hookimpl
        def tracelens_classify_kernel(self, name, parent_op):
            return KernelInfo(library="theirs", category=f"{parent_op}/{name}")

    info = Pipeline(["core", First(), Second()]).classify_kernel("k", "op")
    assert info == KernelInfo(library="mine", category="op/k")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a real distribution, whose entry point is a module with the given source."""
    monkeypatch.syspath_prepend(tmp_path)

    def make(name, source, requires=()):
        info = tmp_path / f"extra_{name}-1.2.dist-info"
        info.mkdir()
        needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
        (info / "METADATA").write_text(f"Name: extra-{name}\nVersion: 1.2\n{needs}")
        (info / "entry_points.txt").write_text(f"[tracelens]\n{name} = extra_{name}\n")
        text = "from tracelens_core import Sink, hookimpl\n"
        (tmp_path / f"extra_{name}.py").write_text(text + textwrap.dedent(source))
        monkeypatch.delitem(sys.modules, f"extra_{name}", raising=False)
        monkeypatch.syspath_prepend(tmp_path)  # forgets what the folder held before
        plugins.installed.cache_clear()

    yield make
    plugins.installed.cache_clear()


ANSWERS = """
    @hookimpl
    def tracelens_classify_op(name):
        return __name__ if name in __name__ or name == "aten::mm" else None

    @hookimpl
    def tracelens_sinks():
        yield Sink(__name__, (".x",), print)
"""


def test_selection_pulls_in_what_is_required_and_leaves_sinks_on(install):
    install("zeta", ANSWERS, requires=["Extra_Needed>=1", "extra-unwanted; extra == 'test'"])
    install("needed", ANSWERS)
    install("unwanted", ANSWERS)
    pipeline = Pipeline(["zeta"])
    answers = [pipeline.classify_op(name) for name in ("zeta", "needed", "unwanted")]
    assert answers == ["extra_zeta", "extra_needed", None]
    sinks = [sink.name for _, sink in pipeline._plugins.collect("sinks", pipeline=pipeline)]
    assert "extra_unwanted" in sinks
    with pytest.raises(InputError, match="Did you mean 'needed'"):
        Pipeline(["neded"])


def test_an_installed_plugin_may_also_be_given_as_an_object(install):
    install("zeta", ANSWERS)
    pipeline = Pipeline(["core", importlib.import_module("extra_zeta")])
    assert (pipeline.classify_op("zeta"), pipeline.failures) == ("extra_zeta", [])


def test_a_third_party_outranks_the_bundled_plugins(install):
    install("zeta", ANSWERS)
    pipeline = Pipeline()
    assert pipeline.classify_op("aten::mm") == "extra_zeta"
    assert (pipeline._plugins.all[0].name, pipeline._plugins.all[-1].name) == ("zeta", "core")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_module", "ModuleNotFoundError"),
        ("@hookimpl\ndef tracelens_analyzers(): pass", "unknown hook"),
        ("@hookimpl\ndef tracelens_classify_op(nmae): pass", "PluginValidationError"),
    ],
)
def test_a_plugin_that_cannot_load_is_named_in_one_line(install, run_cli, source, cause):
    install("broken", source)
    install("sound", ANSWERS)
    code, out, err = run_cli("plugins")
    assert code == 3 and "sound 1.2\n  writes    .x" in out
    assert err.count("\n") == 1 and "plugin broken failed to load" in err and cause in err


@attrs.frozen
class Knobs:
    depth: int = option(3, "How deep.", validator=attrs.validators.gt(0))


class knobs:  # a plugin object's name is its TOML section
    @hookimpl
    def tracelens_options(self):
        return Knobs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keywords_overrule_a_config_file_from_any_editor(tmp_path, encoding):
    config = tmp_path / "tracelens.toml"
    config.write_text("linked-only = true # µ\n[knobs]\ndepth = 5\n", encoding, newline="\r\n")
    assert Pipeline([knobs()], config).options(Knobs).depth == 5
    assert Pipeline([knobs()], config, depth=7).options(Knobs).depth == 7
    assert Pipeline([knobs()]).options(Knobs).depth == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[knobs]\ndept = 1", "unknown key 'dept'. Did you mean 'depth'"),
        ("[knob]\ndepth = 1", "Did you mean 'knobs'"),
        ("depth = 1", r"belongs under \[knobs\]"),
        ("[knobs]\ndepth = 0", "'depth' must be > 0"),
        ("[knobs]\ndepth = 'deep'", "Expected `int`"),
        ("plugins = ['cor']", "Did you mean 'core'"),
        ('arch = "C:\\specs\\my.json"', "single quotes"),
    ],
)
def test_mistakes_in_a_config_file(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Pipeline([knobs()], tmp_path / "c.toml")
