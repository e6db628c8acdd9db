"""The example plugin, installed as a third party's would be, and found by its entry point alone.

It goes into a temporary folder that only these subprocesses have on their path.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "tracelens-tilelog"

# The tiles are filled to 160/256, to 16/32 * 96/128, and wholly.
PADDING = {
    "kernel": ["tessera_mm_128x128x64", "tessera_glu_32x64x64", "tessera_mm_128x128x64"],
    "M": [160, 16, 256],
    "N": [256, 128, 256],
    "K": [128, 96, 128],
    "calls": [2, 1, 2],
    "time_us": [80, 32, 80],
    "padding_pct": [37.5, 62.5, 0],
    "wasted_us": [30, 20, 0],
}


def python(*arguments, cwd, site=None):
    env = dict(os.environ, PYTHONUTF8="1")
    env.pop("PYTEST_ADDOPTS", None)  # an inherited --basetemp would empty this run's folders
    if site:
        env["PYTHONPATH"] = str(site)
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    return shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / EXAMPLE.name)


@pytest.fixture(scope="module")
def site(copy, tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    where = ["--target", target, "--python", sys.executable]
    offline = ["--no-deps", "--no-build-isolation", "--offline", "--no-cache"]
    python("-m", "uv", "pip", "install", *where, *offline, copy, cwd=target)
    shutil.rmtree(copy / "tracelens_tilelog")  # only what was installed can be imported now
    return target


@pytest.fixture(scope="module")
def output(copy, site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    targets = ["-o", "tables/", "-o", "report.html", "-o", "worst.tune"]
    python("-m", "tracelens_core", "run", copy / "sample.tilelog", *targets, cwd=folder, site=site)
    return folder


def test_it_is_listed_only_where_it_is_installed(site, tmp_path):
    listed = python("-m", "tracelens_core", "plugins", cwd=tmp_path, site=site)
    assert re.search(r"^tilelog 0\.1\.0\n +reads +tilelog\n +tables +tile_padding$", listed, re.M)
    assert "tilelog" not in python("-m", "tracelens_core", "plugins", cwd=tmp_path)


def test_its_table_is_in_the_csv_folder(output):
    assert pd.read_csv(output / "tables/tile_padding.csv").to_dict("list") == PADDING


def test_its_table_is_in_the_page(output):
    page = (output / "report.html").read_text(encoding="utf-8")
    blocks = map(json.loads, re.findall(r'<script type="application/json">(.*?)</script>', page))
    (table,) = (block for block in blocks if block.get("name") == "tile_padding")

    def cells(column):
        values = column["values"]
        return [values[code] for code in column["codes"]] if "codes" in column else values

    assert {column["name"]: cells(column) for column in table["columns"]} == PADDING


def test_its_flops_are_in_unified_perf_summary(output):
    table = pd.read_csv(output / "tables/unified_perf_summary.csv", index_col="Input Dims")
    assert (table["GFLOPS"] * 1e9).round().to_dict() == {
        "((256, 128), (128, 256))": 16_777_216,  # 2 * 256 * 256 * 128
        "((160, 128), (128, 256))": 10_485_760,  # 2 * 160 * 256 * 128
        "((16, 96), (96, 128))": 786_432,  # two products of 2 * 16 * 128 * 96
    }


def test_its_library_is_in_kernel_summary(output):
    table = pd.read_csv(output / "tables/kernel_summary.csv")
    assert table[["Kernel name", "library", "Kernel duration (µs)_sum"]].to_numpy().tolist() == [
        ["tessera_mm_128x128x64", "TesseraBLAS", 160],
        ["tessera_glu_32x64x64", "TesseraBLAS", 32],
    ]


def test_its_tiles_are_the_right_way_round_in_gemm(output):
    table = pd.read_csv(output / "tables/GEMM.csv", index_col="param: M")
    assert table["tile_eff"].to_dict() == {256: 1, 160: 160 / 256, 16: 16 / 32}


def test_its_sink_writes_the_padded_sizes(output):
    assert (output / "worst.tune").read_text(encoding="utf-8").splitlines() == [
        "retile tessera_mm_128x128x64 [160x256x128]  # 30.0 us",
        "retile tessera_glu_32x64x64 [16x128x96]  # 20.0 us",
    ]


def test_its_own_tests_pass(copy, site, tmp_path):
    printed = python("-m", "pytest", "-q", "--basetemp", tmp_path, "tests", cwd=copy, site=site)
    assert re.search(r"^\d+ passed in ", printed, re.M), printed
