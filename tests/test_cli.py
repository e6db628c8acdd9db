"""The command line, as far as it needs no loader."""

import os
import subprocess
import sys

import pytest

from tracelens_core.engine import plugins


def test_help_imports_neither_numpy_nor_pandas():
    program = (
        "import sys, tracelens_core as t\n"
        "assert t.main(['--help']) == t.main(['run', '--help']) == 0\n"
        "print(sorted({'numpy', 'pandas'} & set(sys.modules)))"
    )
    out = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "--linked-only" in out.stdout and out.stdout.splitlines()[-1] == "[]"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"", "the file is empty"),
        (b"\x89PNG\r\n", "not in a trace format"),
        (b"<!DOCTYPE html>", "web page"),
        (b'{"hidden_size": 512}', "holds no profiler events"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\x1f\x8bnot gzip at all", "gzip data is corrupt"),
        (b'{"traceEvents": []}', "needs the pytorch plugin, and that is not"),
        (b'{"rocprofiler-sdk-tool": []}', "needs the rocprof plugin"),
        (b"SQLite format 3\0 StringIds", "needs the nsys plugin"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(run_cli, tmp_path, content, message):
    if content is not None:
        (tmp_path / "input").write_bytes(content)
    code, out, err = run_cli("run", "input", "--plugins", "core")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("tracelens: input: ") and message in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "input/below"], "cannot write there"),
        (["-o", "input"], "this is an input"),
        (["-o", "report.pdf"], "nothing writes .pdf"),
        (["--tables", "ops_sumary"], "Did you mean 'ops_summary'"),
        (["--config", "absent.toml"], "absent.toml: No such file"),
        (["--jobs", "many"], "Bad value for jobs"),
        (["--linked-onyl"], "--linked-only"),
    ],
)
def test_usage_is_checked_before_the_input_is_read(run_cli, tmp_path, arguments, message):
    (tmp_path / "input").write_text("no trace")
    code, _, err = run_cli("run", "input", *arguments)
    assert code == 2 and message in err


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tracelens_core", "--help"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_bundled_command_that_is_not_installed_names_its_plugin(run_cli, monkeypatch):
    core = [plugin for plugin in plugins.installed() if plugin.name == "core"]
    monkeypatch.setattr(plugins, "installed", lambda: core)
    done = run_cli("kernel-source", "trace.json")
    assert done.code == 2 and "pip install . plugins/kernel_source" in done.err
