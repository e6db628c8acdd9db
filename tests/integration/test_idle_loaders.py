"""Plugins for other formats must cost a PyTorch trace next to nothing."""

import json
import subprocess
import sys

PLUGINS = "ascend,jax,nsys,pytorch,rocprof"
SCRIPT = f"""
import sys, tracelens_core
assert tracelens_core.analyse(sys.argv[1], plugins="{PLUGINS}")["kernel_summary"].shape[0] == 1
print(*sys.modules)
"""


def test_declining_a_file_and_declaring_tables_import_no_loader(tmp_path):
    kernel = {"ph": "X", "cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "ts": 1, "dur": 2}
    (path := tmp_path / "trace.json").write_text(json.dumps({"traceEvents": [kernel]}))
    modules = subprocess.check_output([sys.executable, "-c", SCRIPT, path], text=True).split()
    loaders = [name for name in modules if name.startswith("tracelens_") and "loader" in name]
    assert loaders == ["tracelens_pytorch.loader"]
    assert not {"google.protobuf", "distributed", "tracelens_core.reading.database"} & set(modules)
