"""No command replaces what tracelens did not write, and no closed pipe hides a failure."""

import os
import subprocess
import sys

import pytest

from tracelens_core.testing import TraceBuilder

COMMANDS = [
    "run a.json -o out.json",
    "run a.json -o out.html",
    "run a.json -o out.xlsx",
    "run a.json -o out.md",
    "diff a.json slow.json -o out.md",
    "diff a.json slow.json -o out.txt",
    "diff a.json slow.json -o out.json",
    "diff a.json slow.json -o out_analysis.md",
    "merge ranks -o out.json",
    "merge ranks -o out.json.gz",
]


def trace(kernel_us):
    builder = TraceBuilder()
    builder.call("aten::mm", 0, "gemm", kernel_us)
    builder.call("all_reduce", 10, "ncclKernel_AllReduce", 5, kernel_start=4 + kernel_us)
    builder.kernel("unlinked", 10 + kernel_us, 50)  # which is a warning
    return builder


@pytest.fixture
def folder(tmp_path):
    trace(100).write(tmp_path / "a.json")
    trace(300).write(tmp_path / "slow.json")
    for rank in range(3):
        trace(100).write(tmp_path / "ranks" / f"{rank}.json", distributedInfo={"rank": rank})
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
def test_only_an_empty_file_or_earlier_output_is_replaced(run_cli, folder, command, monkeypatch):
    words = command.split()
    output = folder / words[-1]
    output.write_text('{"my": "notes"}')
    code, _, err = run_cli(*words)
    assert (code, output.read_text()) == (2, '{"my": "notes"}') and "did not write" in err

    output.write_text("")
    assert run_cli(*words).code == 0 and output.stat().st_size
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "another_machine"))
    assert run_cli(*words).code == 0


def test_merge_with_the_outputs_name_forgotten_spares_the_first_rank(run_cli, folder):
    files = sorted(folder.glob("ranks/*.json"))
    before = files[0].read_bytes()
    assert run_cli("merge", "-o", *files).code == 2
    assert files[0].read_bytes() == before


def test_a_script_spares_the_csv_files_of_another_tool(run_cli, folder):
    script = ("compat", "--", "TraceLens_generate_perf_report_pytorch", "--output_csvs_dir", "out")
    assert run_cli(*script, "--profile_json_path", "a.json").code == 0
    assert run_cli(*script, "--profile_json_path", "slow.json").code == 0
    (folder / "out" / "ops_summary.csv").write_text("theirs")
    before = {file: file.read_bytes() for file in folder.glob("out/*")}
    assert run_cli(*script, "--profile_json_path", "a.json").code == 2
    assert {file: file.read_bytes() for file in folder.glob("out/*")} == before


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("diff a.json slow.json --fail-above 5", 1),
        ("diff a.json slow.json --fail-above 5 --json", 1),
        ("diff slow.json a.json --fail-above 5", 0),
        ("run a.json --strict", 1),
        ("what-if a.json --strict --json", 1),
        ("run absent.json", 2),
    ],
)
def test_a_closed_pipe_changes_no_exit_code(folder, command, code):
    reader, writer = os.pipe()
    os.close(reader)
    program = [sys.executable, "-m", "tracelens_core", *command.split()]
    done = subprocess.run(program, stdout=writer, stderr=writer, cwd=folder, check=False)
    os.close(writer)
    assert done.returncode == code


def test_help_lists_only_the_flags_that_a_command_uses(run_cli, folder):
    shown = run_cli("what-if", "--help").out
    assert "--arch" in shown and "--short-kernel-bins" not in shown
    assert run_cli("what-if", "a.json", "--short-kernel-bins", 3).code == 0
