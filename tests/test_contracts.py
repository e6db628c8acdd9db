"""A plugin that breaks a contract is named, and the run goes on."""

from collections.abc import Iterable

import pandas as pd
import pytest

from tracelens_core import (
    Arch,
    Device,
    Headline,
    OpCall,
    Pipeline,
    Refiner,
    Section,
    Table,
    hookimpl,
    hookspec,
)

TABLE = Table("mine", "", (), lambda _: pd.DataFrame())


def plugin(hook, answer):
    return type("Culprit", (), {f"tracelens_{hook}": hookimpl(lambda self: answer())})()


def verdict(**columns):
    return [Table("verdict", "", (), lambda _: pd.DataFrame([columns]))]


@pytest.mark.parametrize(
    ("hook", "answer", "cause"),
    [
        ("analysers", lambda: TABLE, "one Table, and must yield or return a list"),
        ("analysers", lambda: ["mine"], "a str where a Table belongs"),
        ("perf_model", lambda: {"flops": 1}, "a dict where a Cost belongs"),
        ("classify_op", lambda: 3, "where a str belongs"),
        ("classify_kernel", lambda: "GEMM", "where a KernelInfo belongs"),
        ("steps", lambda: [0, 1], "where a StepMarks belongs"),
        ("archs", lambda: [Arch(name="X", matches="H100")], "must be callable"),
        ("archs", lambda: [Arch(name="X", matches=lambda device: device.colour)], "colour"),
        ("refiners", lambda: [Refiner("swap", lambda trace, tree: (tree, trace))], "a Trace"),
        ("summary", lambda: [Headline(lambda _: [("a", 1)])], "where a Metric belongs"),
        ("summary", lambda: [Section("A", lambda _: ["line"])], "where a str or DataFrame"),
        ("analysers", lambda: verdict(bound="host-bound"), "lacks 'decode_batch'"),
        ("analysers", lambda: verdict(bound="slow", decode_batch=1), "holds 'slow'"),
    ],
)
def test_an_answer_of_the_wrong_kind(builder, hook, answer, cause):
    builder.call("op", 0, "kernel", 5)
    pipeline = Pipeline(["core", plugin(hook, answer)])
    report = pipeline.analyse(builder.build(devices={0: Device("H100")}))
    pipeline.perf_model(OpCall("op"))
    assert report.sections() and "ops_summary" in list(report)
    with pytest.raises(KeyError):
        _ = report.arch
    (failure,) = pipeline.failures
    assert failure.plugin == "Culprit" and cause in failure.cause


class Specs:
    @hookspec
    def tracelens_owner_words(self, ending: str) -> Iterable[str]:
        """Words with this ending."""


class Owner:
    @hookimpl
    def tracelens_hookspecs(self):
        return Specs


class Guest:
    @hookimpl
    def tracelens_owner_words(self, ending):
        yield f"guest{ending}"


@pytest.mark.parametrize("order", [1, -1])
def test_a_plugin_offers_a_hook_of_its_own(order):
    pipeline = Pipeline(["core", *[Owner(), Guest(), plugin("owner_words", lambda: [1])][::order]])
    assert pipeline.collect("owner_words", ending="s") == [("Guest", "guests")]
    assert [failure.plugin for failure in pipeline.failures] == ["Culprit"]


def test_a_hook_that_nobody_offers_is_taken_for_a_misspelling():
    (failure,) = Pipeline(["core", Guest()]).failures
    assert "unknown hook 'tracelens_owner_words'" in failure.cause
