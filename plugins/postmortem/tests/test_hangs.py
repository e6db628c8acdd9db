"""Hangs planted in simulated jobs, and dumps as they come."""

import gzip
import random

import pytest
from postmortem_jobs import Job, stuck_host
from postmortem_snapshots import out_of_memory

import tracelens_postmortem
from tracelens_core.base.diagnostics import Diagnostics
from tracelens_postmortem.hangs import dumps, story

PLUGINS = [tracelens_postmortem]
SEEDS = range(60)


def random_job(seed):
    dice = random.Random(seed)
    shape = dice.randint(1, 4), dice.randint(3, 4), dice.choice([1, 2, 3])
    job = Job(*shape, microbatches=dice.randint(1, 3))
    rank = dice.choice(job.ranks)
    form = {"only_unfinished": dice.random() < 0.5, "buffer": dice.choice([30, 2000])}
    return job, rank, dice.randrange(1, len(job.calls[rank])), form


def culprits(job, without=None, **form):
    job.run()
    found = {r: dumps.of_file(job.dump(r, **form)) for r in job.ranks}
    found.pop(without, None)
    return named_in(found)


def named_in(found):
    rows = story.tell(dumps.Job(found, set(found)), Diagnostics()).tables["hang_culprits"]
    return [(row["rank"], row["kind"]) for row in rows]


def next_collective(job, rank, at, members):
    """There is always one: each step ends in an all-reduce of three ranks or more."""
    later = enumerate(job.calls[rank])
    return next(
        n for n, call in later if n >= at and not call["is_p2p"] and len(call["members"]) >= members
    )


def test_a_stuck_host_is_named():
    for job, rank, at, form in map(random_job, SEEDS):
        job.host_stops[rank] = at
        assert culprits(job, **form) == [(rank, "stuck host")]


def test_a_rank_that_died_is_named():
    for job, rank, at, form in map(random_job, SEEDS):
        job.host_stops[rank] = at
        assert culprits(job, without=rank, **form) == [(rank, "missing dump")]


def test_a_gpu_that_never_begins_a_call_is_named_with_timing_and_no_victim_without():
    for job, rank, at, form in map(random_job, SEEDS):
        job.gpu_stops[rank] = at
        assert culprits(job, timing=True, **form) == [(rank, "stuck GPU")]
        assert culprits(job, **form) == []


def test_a_gpu_that_fails_within_a_call_is_named():
    """Its peers get through the call, but it never reports the end."""
    for job, rank, at, form in map(random_job, SEEDS):
        at = min(at, len(job.calls[rank]) - 2)
        job.reports_until[rank], job.gpu_stops[rank] = at, at + 1
        found = culprits(job, **form)
        # Transfers are not numbered, so this one may look like the next that its peer waits for.
        assert found == [(rank, "stuck GPU")] or (job.calls[rank][at]["is_p2p"] and not found)


@pytest.mark.parametrize("change", [{"size": 512}, {"name": "broadcast"}])
def test_a_mismatched_call_is_named(change):
    for job, rank, at, form in map(random_job, SEEDS):
        job.calls[rank][next_collective(job, rank, at, 3)].update(change)
        assert culprits(job, **form) == [(rank, "mismatched calls")]


def test_calls_in_another_order_are_named():
    for job, rank, _, form in map(random_job, SEEDS):
        job.calls[rank][-2:] = job.calls[rank][:-3:-1]
        assert culprits(job, **form) == [(rank, "mismatched calls")]


def test_a_healthy_job_has_no_culprit_at_any_moment():
    for job, _, at, form in map(random_job, SEEDS):
        for most_calls in (at, 5 * at, -1):
            job.run(most_calls)
            assert named_in({r: dumps.of_file(job.dump(r, **form)) for r in job.ranks}) == []


def test_of_two_ranks_that_disagree_both_are_named():
    job = Job(1, 2, 1)
    job.calls[1][0]["size"] = 8
    assert culprits(job) == [(0, "mismatched calls"), (1, "mismatched calls")]


def test_a_victim_without_a_dump_is_not_named():
    job = Job(1, 4, 1)
    job.host_stops[2] = 3
    assert culprits(job, without=0) == [(2, "stuck host")]


@pytest.mark.parametrize("as_json", [False, True])
def test_the_row_of_a_culprit(as_json, tmp_path, run_pipeline):
    job = Job(1, 4, 1)
    job.host_stops[2] = 4  # the fifth call is the second step's all-gather
    folder = job.run().write(tmp_path / "dumps", as_json=as_json, only_unfinished=True)
    (row,) = run_pipeline(folder, plugins=PLUGINS)["hang_culprits"].fillna("").to_dict("records")
    assert (row["rank"], row["kind"], row["waiting_ranks"]) == (2, "stuck host", 3)
    assert (row["group_description"], row["collective"]) == ("data", "_all_gather_base")
    assert (row["sequence"], row["stack"]) == (4, "" if as_json else "train.py(40): train_step")


def test_an_untidy_folder(tmp_path, run_cli):
    folder = stuck_host().write(tmp_path / "dumps")
    for path in list(folder.iterdir()):
        packed = folder / f"worker-7_{path.name}.gz"
        packed.write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    (folder / "train.log").write_text("step 1")
    code, out, _ = run_cli("run", folder, "--strict")
    assert code == 0 and "Hung by rank 5." in out
    assert run_cli("run", *folder.glob("*.gz")).out.partition("\n")[2] == out.partition("\n")[2]


@pytest.mark.parametrize("length", [0, 10, 900])
def test_a_dump_that_was_cut_short_counts_as_missing(length, tmp_path, run_cli):
    folder = stuck_host().write(tmp_path / "dumps")
    (folder / "trace_5").write_bytes((folder / "trace_5").read_bytes()[:length])
    out = run_cli("run", folder).out
    assert "Rank 5, missing dump" in out and "no readable dump of rank 5" in out


def test_a_healthy_job_has_an_empty_table(tmp_path, run_cli):
    folder = Job(2, 2, 1).run().write(tmp_path / "dumps")
    assert "No hang" in run_cli("run", folder).out
    assert run_cli("run", folder, "-o", "out").code == 0
    assert (tmp_path / "out/hang_culprits.csv").read_text().count("\n") == 1


def test_one_dump_of_eight_blames_nobody(tmp_path, run_cli):
    folder = stuck_host().write(tmp_path / "dumps")
    assert "Too few dumps" in run_cli("run", folder / "trace_0").out


def test_the_dumps_of_two_jobs_are_refused(tmp_path, run_cli):
    for name in ("first", "second"):
        stuck_host().write(tmp_path / name)
    code, _, err = run_cli("run", tmp_path)
    assert code == 2 and "both a dump of rank 0" in err


def test_half_of_the_dumps_blame_no_rank_for_having_none(tmp_path, run_cli):
    folder = stuck_host().write(tmp_path / "dumps")
    for rank in range(4, 8):
        (folder / f"trace_{rank}").unlink()
    assert "Too few dumps. Only 4 of 8 ranks" in run_cli("run", folder).out


def test_a_snapshot_beside_the_dumps_is_pointed_out(tmp_path, run_cli):
    folder = stuck_host().write(tmp_path / "dumps")
    out_of_memory().write(folder / "memory.pickle")
    screen = " ".join(run_cli("run", folder).out.split())
    assert "Hung by rank 5" in screen and "Run on memory.pickle too" in screen
