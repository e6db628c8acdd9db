"""Snapshots of scripted jobs. Expected sizes are in MiB, and worked out from the scripts."""

import pickle

import pytest
from postmortem_snapshots import MIB, Recorder, out_of_memory, training

import tracelens_postmortem


@pytest.fixture
def report_of(run_pipeline, tmp_path):
    def report(job, protocol=4):
        path = job.write(tmp_path / "snapshot.pickle", protocol)
        return run_pipeline(path, plugins=[tracelens_postmortem])

    return report


def held(report):
    owners = report["memory_owners"]
    return dict(zip(owners["frame"].fillna(owners["op"]), owners["live_bytes"] / MIB, strict=True))


def found(report):
    return [(row.kind, row.size_bytes / MIB) for row in report["memory_findings"].itertuples()]


@pytest.mark.parametrize("protocol", [2, 5])
def test_the_peak_its_owners_and_the_leak(protocol, report_of):
    report = report_of(training(leak=8), protocol)
    assert report["memory_peak"]["peak_bytes"].tolist() == [(100 + 200 + 300 + 5 * 8) * MIB]
    assert report["memory_timeline"]["allocated_bytes"].max() == 640 * MIB
    lines = {20: 300, 25: 200, 10: 100, 22: 40}
    assert held(report) == {f"/job/train.py({line}): train": size for line, size in lines.items()}
    assert found(report) == [("growth", 8)]


def test_a_sound_job_has_no_findings(report_of):
    assert found(report_of(training(leak=0))) == []


def test_a_late_history_keeps_the_peak_and_gives_the_rest_a_row(report_of):
    job = Recorder()
    job.reserve(0, 100)
    job.alloc(0, 50, 1)
    job.alloc(50, 20, 2)
    job.events.clear()
    job.alloc(70, 10, 3)
    job.free(0)
    job.alloc(0, 5, 4)
    assert held(report_of(job)) == {
        "(allocated before recording)": 50,
        "/job/train.py(2): train": 20,
        "/job/train.py(3): train": 10,
    }


def test_growth_is_found_without_an_optimizer(report_of):
    job = Recorder()
    job.reserve(0, 20)
    for step in range(5):
        job.alloc(0, 10, 5, function="forward")
        job.alloc(10 + 2 * step, 2, 6, function="forward")
        job.free(0)
    assert found(report_of(job)) == [("growth", 2)]


def test_the_layers_of_one_step_are_no_growth(report_of):
    job = Recorder()
    job.reserve(0, 41)
    job.alloc(0, 1, 5, function="forward")
    for layer in range(20):
        job.alloc(1 + 2 * layer, 1, 7, function="forward")
        job.alloc(2 + 2 * layer, 1, 8, function="forward")
    assert found(report_of(job)) == []


def pinned():
    """Four segments of 100, each with 60 free after a live block."""
    job = Recorder()
    for address in range(0, 400, 100):
        job.reserve(address, 100)
        job.alloc(address, 40, 1)
    return job


def test_fragmentation_leaves_out_empty_segments(report_of):
    job = Recorder()
    job.reserve(0, 500)
    job.reserve(500, 200)
    job.alloc(550, 50, 1)
    assert found(report_of(job)) == [("fragmentation", 150)]


@pytest.mark.parametrize(
    ("size", "device_free", "why"),
    [
        (100, 10, "because of fragmentation"),
        (300, 10, "it lacks 50.0 MiB"),
        (500, 10, "more than all the 410 MiB"),
        (50, 10, "not open to this request"),
        (100, 900, "the device had room"),
    ],
)
def test_why_a_request_failed(size, device_free, why, report_of):
    job = pinned()
    job.fail(size, device_free)
    for address in range(0, 400, 100):  # the exception unwinds before the snapshot is written
        job.free(address)
        job.release(address)
    first = report_of(job)["memory_findings"].iloc[0]
    assert (first["kind"], first["size_bytes"]) == ("out of memory", size * MIB)
    assert why in first["evidence"]
    assert "the allocator 240 MiB, in blocks of up to 60.0 MiB" in first["evidence"]


def test_free_pages_of_an_expandable_segment_join(report_of):
    job = pinned()
    job.free(100)
    job.fail(200, 0)
    for event in job.events:
        event["action"] = event["action"].replace("segment_alloc", "segment_map")
    (evidence,) = report_of(job)["memory_findings"]["evidence"]
    assert "the allocator 280 MiB, in blocks of up to 160 MiB" in evidence


def test_churn(report_of):
    job = Recorder()
    for _ in range(5):
        job.reserve(0, 20)
        job.alloc(0, 20, 1)
        job.free(0)
        job.release(0)
    assert found(report_of(job)) == [("churn", 100)]


@pytest.mark.parametrize(
    ("skipped", "code"),
    [
        (("alloc",), "incomplete_memory_history"),
        (("free_completed",), "incomplete_memory_history"),
        (("free_completed", "free_requested"), "incomplete_memory_history"),
        (("alloc", "free_completed", "free_requested", "segment_alloc"), "no_memory_history"),
    ],
)
def test_skipped_actions_are_warned_of(skipped, code, report_of):
    job = training(leak=0)
    job.events = [event for event in job.events if event["action"] not in skipped]
    report = report_of(job)
    assert code in report["diagnostics"]["code"].tolist()
    assert report["memory_owners"]["live_bytes"].sum() == report["memory_peak"]["peak_bytes"][0]


def test_of_several_ranks_the_one_that_failed_is_shown(tmp_path, run_cli):
    training(leak=90).write(tmp_path / "rank0_memory.pickle")
    out_of_memory().write(tmp_path / "rank1_memory.pickle")
    assert "Out of memory on GPU 0 of rank 1." in run_cli("run", tmp_path).out


def test_a_snapshot_of_nothing(tmp_path, run_cli):
    (tmp_path / "s").write_bytes(pickle.dumps({"segments": [], "device_traces": [[]]}))
    assert "No memory in use" in run_cli("run", "s").out


def test_a_small_request_needs_a_whole_segment(report_of):
    """Requests of 1 to 10 MiB are served from segments of 20."""
    job = Recorder()
    job.reserve(0, 100)
    job.alloc(0, 100, 1)
    job.fail(4, device_free=12)
    (evidence,) = report_of(job)["memory_findings"]["evidence"]
    assert "live tensors fill the device: even unfragmented, it lacks 8.00 MiB" in evidence


def test_a_failure_that_the_program_caught_is_said_to_be(report_of):
    job = pinned()
    job.fail(300, 10)
    job.alloc(40, 10, 2)
    job.alloc(50, 10, 2)
    assert "went on to make 2 more allocations" in report_of(job)["memory_findings"]["evidence"][0]


def test_snapshots_of_two_moments_are_not_taken_for_ranks(tmp_path, run_cli):
    for step in (100, 200):
        training(leak=0).write(tmp_path / f"memory_step{step}.pickle")
    done = run_cli("run", tmp_path)
    assert done.code == 2 and "its name gives a moment, and not a rank" in done.err
