"""Tries an installed plugin: every module imports, it registers, and every table is built."""

import importlib
import pkgutil
import sys

import tracelens_core
from tracelens_core.testing import TraceBuilder


def main(name: str) -> None:
    package = importlib.import_module(f"tracelens_{name}")
    assert tracelens_core.main(["run", "--help"]) == 0
    assert not {"numpy", "pandas"} & set(sys.modules), "the entry module is not cheap"
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        try:
            importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            assert error.name == "torch", error  # the one extra

    builder = TraceBuilder()
    builder.step(1, 0, 100)
    builder.call("aten::mm", 5, "gemm", 20, dims=[[8, 8], [8, 8]], types=["float", "float"])
    report = tracelens_core.analyse(builder.build(), plugins=[name], tables="*")
    assert dict(report)["ops_summary"]["total_direct_kernel_time_sum"].tolist() == [20]
    report.sections()
    assert not report.pipeline.failures, report.pipeline.failures


if __name__ == "__main__":
    main(sys.argv[1])
