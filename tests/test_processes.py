"""Worker processes."""

import contextlib
import subprocess
import sys
import time

import psutil

from tracelens_core.base import processes

KILLED = """
import os
from tracelens_core.base.processes import local_pool

with local_pool(1) as pool:
    print(pool.submit(os.getpid).result() != os.getpid(), flush=True)
    os._exit(9)
"""
KILLED_DECODING = """
import os, time
from tracelens_core.reading.decoder_process import DecoderProcess

decoder = DecoderProcess(len)
while not decoder.is_ready():
    time.sleep(0.01)
print(decoder._process.pid, flush=True)
os._exit(9)
"""


def test_a_decoder_runs_nothing_from_the_working_folder_and_ends_with_its_process(tmp_path):
    (tmp_path / "pickle.py").write_text("open('ran', 'w').close()")
    command = [sys.executable, "-P", "-c", KILLED_DECODING]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
    deadline = time.monotonic() + 60
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(int(done.stdout)).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    assert done.returncode == 9 and not (tmp_path / "ran").exists()


def test_workers_end_when_their_process_is_killed():
    # They hold its output open, so reading that to its end waits for them.
    done = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout.strip()) == (9, b"True")


def test_a_larger_file_gets_more_processes_as_far_as_the_cores_go(monkeypatch):
    monkeypatch.setattr(processes, "_cores", lambda: 4)
    assert [processes.decoders_for(mb << 20) for mb in (199, 201, 700, 6000)] == [1, 2, 3, 4]


def test_workers_run_no_module_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "random.py").write_text("open('ran', 'w').close()")
    script = tmp_path / "own" / "script.py"
    script.parent.mkdir()
    script.write_text(KILLED)
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, timeout=60)
    assert done.stdout.strip() == b"True" and not (tmp_path / "ran").exists()
