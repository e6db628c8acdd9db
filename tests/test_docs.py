"""The plugin tutorial works as printed."""

import gzip
import re
import sys
import types
from pathlib import Path

import pytest

from tracelens_core import InputError, OpCall, Pipeline, plan_outputs, write_outputs

TUTORIAL = (Path(__file__).parent.parent / "docs" / "plugins.md").read_text("utf-8")
*SOURCE, OWN_TEST = re.findall(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)
(LOG,) = re.findall(r"```text\n(.*?)```", TUTORIAL, re.DOTALL)


@pytest.fixture
def acme(monkeypatch):
    module = types.ModuleType("tracelens_acme")
    exec("\n".join(SOURCE), vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module


def test_the_plugin_passes_its_own_test(acme, builder, run_pipeline):
    names = {}
    exec(OWN_TEST, names)
    names["test_time_by_library"](builder, run_pipeline)


def test_the_log_is_read_classified_costed_and_written(acme, run_pipeline, tmp_path):
    path = tmp_path / "acme.csv.gz"
    path.write_bytes(gzip.compress(f"{LOG}acme::scale,20,5,acme_sc".encode()))
    report = run_pipeline(path, plugins=[acme])
    (op,) = report["ops_unique_args"].to_dict("records")
    assert (op["name"], op["op category"]) == ("acme::scale", "elementwise")
    assert (op["operation_count"], op["total_direct_kernel_time_sum"]) == (2, 40)
    assert "acme_bad_lines" in set(report["diagnostics"]["code"])

    cost = report.pipeline.perf_model(OpCall("acme::scale", report.trace.signatures[0]))
    assert (cost.flops, cost.bytes) == (1e6, 8e6)
    write_outputs(report, plan_outputs(report.pipeline, [str(tmp_path / "out.acme")]))
    written = (tmp_path / "out.acme").read_text("utf-8")
    assert "library_time: {'library': 'AcmeMath', 'time_us': 40.0}" in written


def test_a_log_with_no_ops_is_refused(acme, tmp_path):
    (tmp_path / "acme.csv").write_text(LOG.partition("\n")[0])
    with pytest.raises(InputError, match="holds no ops"):
        Pipeline([acme]).analyse(tmp_path / "acme.csv")
