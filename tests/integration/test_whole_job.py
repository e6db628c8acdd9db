"""The replay of a whole job, against a simulator."""

import json
import random

import pytest
from jobs import Job, Shape

from tracelens_bottlenecks import what_if
from tracelens_core import InputError, analyse
from tracelens_core.testing import TraceBuilder

PLUGINS = ["pytorch", "collectives", "bottlenecks", "advisor"]
SHAPES = [
    Shape(4, 1, 1),
    Shape(1, 4, 1),
    Shape(1, 1, 4),
    Shape(2, 2, 1),
    Shape(2, 1, 3),
    Shape(2, 2, 2),
]


def reported(job, folder, **how):
    report = analyse(job.write(folder, **how), plugins=PLUGINS, jobs=1)
    assert report.sections() and not report.pipeline.failures
    return report


def stragglers(report):
    return sorted(report["straggler_summary"].query("is_straggler")["rank"])


def section(report, name):
    return next(content for section, content in report.sections() if section.id == name)


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)), ids=str)
def test_a_healthy_job_has_no_straggler_and_its_changes_are_predicted(tmp_path, seed, shape):
    chance = random.Random(seed)
    job = Job(shape, seed=seed, batches=(batches := chance.randint(2, 5)))
    report, rank = reported(job, tmp_path), chance.randrange(shape.size)
    assert stragglers(report) == [] and not report["job"]["imbalance"][0]
    words = [f"{kind} {size}" for kind, size in shape._asdict().items() if size > 1]
    assert f"| {' × '.join(words)} |" in section(report, "heading")
    changes = [
        ({f"rank:{rank}": 1.5}, {"pace": lambda r, _: 1.5 if r == rank else 1}),
        (
            {"aten::mm": 0.5, "MmBackward0": 0.5, "communication": 4},
            {"pace": lambda *_: 0.5, "transfers": 4},
        ),
    ]
    for scales, change in changes:
        real = job.length / Job(shape, seed=seed, batches=batches, **change).length
        assert what_if(report, scales).speedup == pytest.approx(real, rel=0.03)


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)), ids=str)
def test_a_slow_rank_is_named_and_no_other(tmp_path, seed, shape):
    chance = random.Random(seed)
    slow, factor = chance.randrange(shape.size), chance.uniform(1.25, 2)
    job = Job(shape, seed=seed, pace=lambda rank, _: factor if rank == slow else 1)
    offsets = [chance.uniform(0, 3000) * (shape.size > 4) for _ in range(shape.size)]
    report = reported(job, tmp_path, clock=offsets.__getitem__)
    assert stragglers(report) == [slow]
    real = job.length / Job(shape, seed=seed).length
    assert what_if(report, {f"rank:{slow}": 1 / factor}).speedup == pytest.approx(real, rel=0.03)
    assert "straggler" in set(report["run_findings"]["fix_code"])


@pytest.mark.parametrize(
    ("shape", "stage", "with_peers"),
    [(Shape(2, 1, 3), 2, True), (Shape(2, 2, 2), 0, True), (Shape(2, 1, 4), 1, False)],
    ids=str,
)
def test_a_slow_stage_is_named_and_balancing_it_is_predicted(tmp_path, shape, stage, with_peers):
    job = Job(shape, pace=lambda rank, _: 1.6 if shape.stage_of(rank) == stage else 1)
    report = reported(job, tmp_path, with_peers=with_peers)
    assert stragglers(report) == [r for r in range(shape.size) if shape.stage_of(r) == stage]
    assert f"Pipeline stage {stage} " in section(report, "straggler")
    real = job.length / Job(shape, pace=lambda *_: 1 + 0.6 / shape.pipeline).length
    assert what_if(report, {}, balance=True).speedup == pytest.approx(real, rel=0.03)


@pytest.mark.parametrize("shape", [Shape(4, 1, 1), Shape(3, 1, 2)], ids=str)
def test_work_that_is_uneven_by_turns_is_imbalance(tmp_path, shape):
    chance = random.Random(1)
    paces = [[chance.uniform(0.6, 1.4) for _ in range(12)] for _ in range(shape.data)]
    job = Job(shape, steps=12, pace=lambda rank, step: paces[rank % shape.data][step])
    report = reported(job, tmp_path)
    assert stragglers(report) == [] and "imbalance" in section(report, "straggler")
    assert "imbalance" in set(report["run_findings"]["fix_code"].head(2))


def test_a_pipelines_own_bubble_is_no_straggler_and_no_communication(tmp_path):
    report = reported(Job(Shape(1, 1, 4), batches=4), tmp_path)
    # Of p - 1 + m slots, each stage is idle in p - 1.
    assert report["job"]["bubble_pct"][0] == pytest.approx(100 * 3 / 7, abs=2)
    assert section(report, "verdict").startswith("compute-bound")
    assert report["run_findings"]["fix_code"][0] == "pipeline_bubble"


def test_a_late_host_is_named_with_its_range_and_the_collective_that_waits(tmp_path):
    job = Job(Shape(4, 1, 1), pause=lambda rank, _: 20_000 * (rank in (1, 2)))
    report = reported(job, tmp_path)
    assert stragglers(report) == [1, 2]
    assert "on the host, in augment, and the others wait for it in allreduce" in section(
        report, "straggler"
    )
    real = 100 * (1 - Job(Shape(4, 1, 1)).length / job.length)
    assert report["run_findings"]["predicted_gain_pct"][0] == pytest.approx(real, abs=1)


def test_slow_transfers_are_communication_bound(tmp_path):
    report = reported(Job(Shape(1, 4, 1), transfers=60), tmp_path)
    assert section(report, "verdict").startswith("communication-bound")
    assert report["run_findings"]["fix_code"][0] == "exposed_communication"


def test_start_skew_is_neither_waiting_nor_a_straggler(tmp_path):
    Job(Shape(3, 1, 1), steps=1, pause=lambda rank, _: 30_000 * (rank == 2)).write(tmp_path)
    late = json.loads((path := tmp_path / "rank2.json").read_text())
    late["traceEvents"] = [event for event in late["traceEvents"] if event["name"] != "augment"]
    (step,) = (event for event in late["traceEvents"] if "ProfilerStep" in event["name"])
    step["ts"], step["dur"] = step["ts"] + 30_000, step["dur"] - 30_000
    path.write_text(json.dumps(late))
    report = analyse(tmp_path, plugins=PLUGINS, jobs=1)
    assert report["job_ranks"]["start_skew_us"].tolist() == pytest.approx(
        [30_000, 30_000, 0], rel=0.02
    )
    assert stragglers(report) == [] and report["job"]["waiting_pct"][0] < 1


def test_the_command_takes_a_folder_and_refuses_what_it_cannot_replay(run_cli, tmp_path):
    folder = Job(Shape(1, 1, 2), pace=lambda rank, _: 1 + rank).write(tmp_path / "run")
    answer = json.loads(run_cli("what-if", folder, "--balance", "--json", "--jobs", 1).out)
    assert answer["speedup"] > 1.1 and abs(answer["error_pct"]) < 0.1
    for wrong in ("rank:7=2", "nothing=2"):
        assert run_cli("what-if", folder, "--scale", wrong, "--jobs", 1).code == 2
    assert "need a folder" in run_cli("what-if", folder / "rank0.json", "--balance").err
    # A rank from a slower run of the same job cannot have met this one.
    Job(Shape(1, 1, 2), pace=lambda *_: 4).write(tmp_path / "other")
    (tmp_path / "other/rank1.json").replace(folder / "rank1.json")
    assert run_cli("what-if", folder, "--balance", "--jobs", 1).code == 2


def test_one_rank_says_which_it_is_and_a_folder_gives_its_report(tmp_path):
    report = reported(Job(Shape(1, 4, 1), transfers=10), tmp_path)
    own = report.rank(2)
    assert section(own, "heading").count("rank 2 of 4") == 1
    assert "may be waiting for a peer" in section(own, "verdict")
    with pytest.raises(InputError, match="no trace has rank 9"):
        report.rank(9)


def as_sglang(event, rank):
    return event | {"pid": f"[TP{rank:02}] {event['pid']}"}


def as_amd_tracelens(event, rank):
    return event | {"pid": event["pid"] + 1000 * rank, "args": event["args"] | {"rank": rank}}


@pytest.mark.parametrize("rewrite", [None, as_sglang, as_amd_tracelens])
def test_a_merged_file_is_its_ranks_alone_and_nothing_beside_them(run_cli, tmp_path, rewrite):
    folder = Job(Shape(3, 1, 1), pace=lambda rank, _: 1.5 if rank == 1 else 1).write(
        tmp_path / "run"
    )
    merged = folder / "merged.json"
    if rewrite:
        files = [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(3)]
        events = [rewrite(e, rank) for rank, one in enumerate(files) for e in one["traceEvents"]]
        events += [
            {
                "ph": "M",
                "name": "process_name",
                "pid": pid,
                "args": {"name": f"RANK {pid // 1000} - CPU"},
            }
            for pid in {event["pid"] for event in events if isinstance(event["pid"], int)}
        ]
        merged.write_text(json.dumps(files[0] | {"traceEvents": events}))
    else:
        assert run_cli("merge", folder, "-o", merged, "--jobs", 1).code == 0
    for given in (merged, folder):
        report = analyse(given, plugins=PLUGINS, jobs=1)
        assert (report["ranks"]["rank"].tolist(), stragglers(report)) == ([0, 1, 2], [1])
    assert "merged" not in "".join(report["ranks"]["file"].str.rpartition("/")[2])


def test_dask_gives_the_tables_of_the_local_pool(tmp_path):
    Job(Shape(2, 1, 2), pace=lambda rank, _: 1.5 if rank == 3 else 1).write(tmp_path)
    local = analyse(tmp_path, plugins=PLUGINS, jobs=2)
    remote = analyse(tmp_path, plugins=[*PLUGINS, "dask"], executor="dask", jobs=1)
    assert stragglers(remote) == [3]
    for name in ("job", "job_ranks", "straggler_summary", "run_findings"):
        assert remote[name].equals(local[name]), name


def test_a_pause_on_one_stage_of_a_pipeline_is_named(tmp_path):
    job = Job(Shape(1, 1, 4), pause=lambda rank, _: 30_000 * (rank == 0))
    report = reported(job, tmp_path)
    real = 100 * (1 - Job(Shape(1, 1, 4)).length / job.length)
    assert stragglers(report) == [0] and "on the host, in augment" in section(report, "straggler")
    assert report["run_findings"]["predicted_gain_pct"][0] == pytest.approx(real, abs=1)


@pytest.mark.parametrize("absent", [0, 2])
def test_a_missing_rank_hides_no_straggler_and_stops_predictions(tmp_path, absent):
    Job(Shape(2, 1, 3), pace=lambda rank, _: 1.6 if rank == 5 else 1).write(tmp_path)
    (tmp_path / f"rank{absent}.json").unlink()
    report = analyse(tmp_path, plugins=PLUGINS, jobs=1)
    assert stragglers(report) == [5] and "Some ranks have no trace" in section(report, "straggler")
    assert "data 2 × pipeline 3" in section(report, "heading")
    with pytest.raises(InputError, match="some ranks have no trace"):
        what_if(report, {"gpu": 0.5})


def test_a_collective_without_metadata_takes_its_size_from_its_range(tmp_path):
    for rank in range(2):
        builder = TraceBuilder()
        builder.annotation("nccl:all_reduce", 0, 10)
        builder.kernel("ncclKernel_AllReduce", 12, 50, launch=builder.launch(2))
        events = builder.events()
        events[0]["args"] = {"Input Dims": [[512, 512]], "Input type": ["float"]}
        builder.write(tmp_path / f"{rank}.json", events, distributedInfo={"rank": rank})
    meetings = analyse(tmp_path, plugins=PLUGINS, jobs=1)["collective_meetings"]
    assert meetings["megabytes"].tolist() == [1, 1]  # 512 × 512 × 4 bytes
