"""The fixtures `builder`, `run_pipeline` and `run_cli` come with tracelens."""

import subprocess
import sys
from pathlib import Path

import pytest

import tracelens_tilelog
from tracelens_core import InputError, OpCall, Signature

SAMPLE = Path(__file__).parents[1] / "sample.tilelog"
CALL = "tile::matmul 0..4 tessera_mm_8x8x8 5..25 [6x8x8]"


@pytest.fixture
def analyse(run_pipeline, tmp_path):
    def analyse(*lines):
        path = tmp_path / "run.tilelog"
        path.write_text("\n".join(["tilelog 1", *lines]), encoding="utf-8")
        return run_pipeline(path, plugins=[tracelens_tilelog])

    return analyse


def count_of(report, code):
    notes = report["diagnostics"]
    return notes.loc[notes["code"] == code, "count"].sum()


def test_padding_of_the_sample(run_pipeline):
    table = run_pipeline(SAMPLE, plugins=[tracelens_tilelog])["tile_padding"]
    assert table.to_numpy().tolist() == [
        ["tessera_mm_128x128x64", 160, 256, 128, 2, 80, 37.5, 30],  # 160/256 is filled
        ["tessera_glu_32x64x64", 16, 128, 96, 1, 32, 62.5, 20],  # 16/32 * 96/128 is filled
        ["tessera_mm_128x128x64", 256, 256, 128, 2, 80, 0, 0],
    ]


@pytest.mark.parametrize(
    "damaged",
    [
        CALL[:-1],
        CALL.replace("5..25", "25..5"),
        CALL.replace("0..4", "-1..4"),
        CALL.replace("0..4", "0.." + "9" * 20),
        CALL.replace("[6x", "[0x"),
    ],
)
def test_damaged_lines_are_counted(analyse, damaged):
    report = analyse(damaged, "# a comment", CALL, "", damaged)
    assert report["tile_padding"]["calls"].tolist() == [1]
    assert count_of(report, "tilelog_damaged_lines") == 2


@pytest.mark.parametrize(("lines", "cause"), [([], "no calls"), (["junk"], "calls are damaged")])
def test_a_log_without_sound_calls_is_refused(analyse, lines, cause):
    with pytest.raises(InputError, match=cause):
        analyse(*lines)


def test_kernels_of_unknown_tile_are_counted(analyse):
    report = analyse(CALL, "tile::matmul 5..9 custom 25..45 [6x8x8]")
    assert report["tile_padding"]["wasted_us"].tolist() == [5]  # 2 of 8 rows, of 20 µs
    assert count_of(report, "tilelog_unknown_tiles") == 1


def test_the_table_is_left_out_for_other_formats(builder, run_pipeline):
    builder.call("tile::matmul", 0, "tessera_mm_8x8x8", 20, dims=((6, 8), (8, 8)))
    report = run_pipeline(builder, plugins=[tracelens_tilelog])
    assert "tile_padding" not in report
    assert report["kernel_summary"]["library"].tolist() == ["TesseraBLAS"]


def test_costs():
    model = tracelens_tilelog.tracelens_perf_model
    cost = model(OpCall("tile::glu", Signature(dims=((2, 5), (5, 3)))))
    assert (cost.flops, cost.bytes) == (2 * 60, 2 * (10 + 15 + 15 + 6))
    assert model(OpCall("tile::glu")).flops is None
    assert model(OpCall("aten::mm")) is None


def test_the_tuning_list_sums_the_ranks(run_cli, tmp_path):
    logs, output = tmp_path / "logs", tmp_path / "worst.tune"
    logs.mkdir()
    for rank in range(2):
        (logs / f"rank{rank}.tilelog").write_text(f"tilelog 1\n{CALL}\n")
    assert run_cli("run", str(logs), "--jobs", "1", "-o", str(output)).code == 0
    assert output.read_text() == "retile tessera_mm_8x8x8 [6x8x8]  # 10.0 us\n"


def test_the_entry_module_imports_nothing_heavy():
    code = "import sys, tracelens_tilelog; assert not {'numpy', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
