import os
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import dask
import pandas as pd
import pytest
from dask_cluster import LOOPBACK, Cluster, closed_port, wait_until
from dask_ranks import Ranks, write_ranks
from distributed import Client

from tracelens_core import InputError
from tracelens_dask import DaskOptions
from tracelens_dask.cluster import start


@pytest.fixture
def folder(tmp_path):
    return write_ranks(tmp_path / "run", 6)


@pytest.fixture
def run(run_pipeline, folder):
    return lambda **options: run_pipeline(folder, plugins=[Ranks()], **options)


def assert_same(report, expected):
    assert report["ops_summary"]["total_direct_kernel_time_sum"].tolist() == list(range(10, 16))
    assert list(report) == list(expected)
    for name in expected:
        pd.testing.assert_frame_equal(report[name], expected[name])


def test_a_real_cluster_gives_the_local_tables_even_if_a_worker_is_killed(run, folder, tmp_path):
    expected = run()
    with ThreadPoolExecutor(1) as background, Cluster(tmp_path) as cluster:
        remote = {"executor": "dask", "scheduler": cluster.address, "scheduler_timeout_s": 30}
        with pytest.raises(InputError, match=r"no worker for 0\.1 s"):
            run(**remote, worker_timeout_s=0.1)

        workers = {worker.pid: worker for worker in (cluster.add_worker(), cluster.add_worker())}
        with Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        assert_same(run(**remote), expected)

        held = folder / ".held"
        (folder / ".hold3").touch()
        running = background.submit(run, **remote)
        wait_until(held.exists)
        workers[int(held.read_text())].kill()
        assert_same(running.result(120), expected)

        held.rename(folder / ".hold3")
        running = background.submit(run, **remote | {"scheduler_timeout_s": 2})
        wait_until(held.exists)
        cluster.scheduler.kill()
        with pytest.raises(InputError, match="scheduler went away"):
            running.result(120)


def test_the_default_cluster_is_local_and_reports_what_kills_its_workers():
    no_retries = dask.config.set({"distributed.scheduler.allowed-failures": 0})
    with no_retries, start(DaskOptions(), 1) as pool:
        assert pool.submit(os.getpid).result(120) != os.getpid()
        with pytest.raises(InputError, match=r"cannot run tracelens .*'not_installed'"):
            pool.submit(__import__, "not_installed").result(120)
        with pytest.raises(BrokenExecutor):
            pool.submit(os._exit, 1).result(120)


@pytest.mark.parametrize("address", [f"tcp://{LOOPBACK}:{{}}", f"nonsense://{LOOPBACK}:{{}}"])
def test_an_unreachable_scheduler_is_a_clear_error(run, address):
    address = address.format(closed_port())
    with pytest.raises(InputError, match=f"{address}: no Dask scheduler answers there"):
        run(scheduler=address, scheduler_timeout_s=0.3)
