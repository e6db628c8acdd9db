import json
import subprocess
import sys

import pytest
from diff_examples import network, saved, training


@pytest.fixture
def reports(tmp_path):
    return [
        saved(training([time] * 3), tmp_path / name)
        for name, time in (("main.json", 100), ("branch.json", 126))
    ]


def test_the_screen(run_cli, reports):
    code, out, _ = run_cli("diff", *reports)
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert code == 0
    assert lines[1:3] == [
        "branch against main",
        "20.0% slower: 390 µs to 468 µs in the window (+78.0 µs).",
    ]
    assert "The GPU is busy for 360 µs of that, then for 438 µs (+21.7%)." in lines
    assert "GEMM 300 µs 378 µs +78.0 µs +26.0%" in lines
    assert "aten::mm 3 100 µs > 126 µs +78.0 µs +26.0%" in lines


def test_a_run_against_itself(run_cli, reports):
    code, out, _ = run_cli("diff", reports[0], reports[0], "--fail-above", 0)
    assert code == 0 and "No difference" in out


def test_a_failed_gate_exits_1_and_still_writes(run_cli, reports, tmp_path):
    code, out, err = run_cli("diff", *reports, "--fail-above", 5, "-o", "pr.md", "--json")
    assert code == 1 and "FAILED" in err
    assert json.loads(out)["tables"]["diff_gate"][0]["result"] == "fail"
    comment = (tmp_path / "pr.md").read_text(encoding="utf-8")
    assert "| `GEMM` | 300 µs | 378 µs | +78.0 µs | +26.0% |" in comment
    assert "FAILED: the typical time changed by +20.0%; the limit is 5%." in comment


def test_limits_come_from_the_config_and_the_flag_overrules(run_cli, reports, tmp_path):
    config = tmp_path / "tracelens.toml"
    config.write_text("[diff]\nfail_above = 5\n")
    assert [run_cli("diff", *reports, *more).code for more in ([], ["--fail-above=30"])] == [1, 0]
    config.write_text("[diff]\nfail_above = 30\n[diff.fail_above_by_category]\nGEMM = 25\n")
    assert run_cli("diff", *reports).code == 1
    config.write_text("[diff.fail_above_by_category]\nGEM = 25\n")
    assert [run_cli("diff", *reports, *more).code for more in ([], ["--strict"])] == [0, 1]


def test_trace_text_stays_text_in_a_comment(run_cli, tmp_path):
    name = "x`|<img src=a>\n# @team"
    inputs = [saved(training([t], op=name), tmp_path / f"{t}.json") for t in (100, 120)]
    run_cli("diff", *inputs, "-o", "pr.md", "--names", "_a_,b")
    lines = (tmp_path / "pr.md").read_text(encoding="utf-8").splitlines()
    assert lines[0] == r"### b against \_a\_"
    assert r"| `x'¦<img src=a>\n# @team` | 1 | 100 µs > 120 µs | +20.0 µs | +20.0% |" in lines


def test_tables_narrows_the_output(run_cli, reports, tmp_path):
    assert run_cli("diff", *reports, "-o", "out", "--tables", "gpu_*").code == 0
    written = {path.stem for path in (tmp_path / "out").glob("*.csv")}
    assert written == {"diff_runs", "diff_summary", "gpu_timeline", "diagnostics"}
    code, _, err = run_cli("diff", "out", reports[0])
    assert code == 2 and "this is a comparison" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--names", "a"], "2 different names"),
        (["--names", "a,A"], "2 different names"),
        (["--names", "a,../b"], "letters, digits"),
        (["--fail-above", "-1"], "0 or more"),
        (["--fail-above", "nan"], "0 or more"),
        (["-o", "main.json"], "this is an input"),
        (["-o", "pr.md", "-o", "tree.txt"], "needs two traces"),
        (["--json", "--tables", "diff_opz"], "'diff_ops'"),
        (["missing.json"], "missing.json"),
    ],
)
def test_bad_usage_is_refused_and_writes_nothing(run_cli, reports, tmp_path, arguments, message):
    code, _, err = run_cli("diff", *reports, *arguments)
    assert code == 2 and message in err
    assert set(tmp_path.iterdir()) == set(reports)


@pytest.mark.parametrize(
    ("rows", "message"), [("total_time,fast", "not all numbers"), ("odd,1", "no gpu_timeline")]
)
def test_a_damaged_report_is_refused(run_cli, reports, tmp_path, rows, message):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/gpu_timeline.csv").write_text(f"type,time ms\n{rows}\n")
    code, _, err = run_cli("diff", "old", reports[0])
    assert code == 2 and message in err


def test_help_needs_no_pandas():
    script = "import sys, tracelens_diff.command; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_gate_that_cannot_judge_exits_4_unless_samples_are_given(run_cli, tmp_path):
    inputs = [saved(network(batch=n, time=n), tmp_path / f"b{n}.json") for n in (200, 100)]
    code, out, _ = run_cli("diff", *inputs, "--fail-above", 5)
    assert code == 4 and "another batch size" in " ".join(out.split())
    code, out, _ = run_cli("diff", *inputs)
    assert code == 0 and "may not compare" in out
    # 10 idle and four products a step: 810 for 200 samples, and 410 for 100.
    code, out, _ = run_cli("diff", *inputs, "--fail-above", 5, "--samples", "200,100")
    assert code == 0 and "4.05 µs to 4.10 µs per sample" in out
    assert run_cli("diff", *inputs, "--fail-above", 1, "--samples", "200,100").code == 1
    assert {run_cli("diff", *inputs, "--samples", bad).code for bad in ("1", "a,b", "0,1")} == {2}
