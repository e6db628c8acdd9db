"""Evidence, SQL and the cache, against the raw files."""

import asyncio
import csv
import gzip
import json
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from mcp import Client, StdioServerParameters

from tracelens_bottlenecks import what_if
from tracelens_core import InputError, analyse
from tracelens_query import sql

SAMPLE = Path(__file__).parents[2] / "examples/synthetic_gpt.json.gz"


def raw_events(path):
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path) as file:
        return [event for event in json.load(file)["traceEvents"] if event["ph"] == "X"]


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_fix_leads_to_raw_events_and_to_a_command_that_gives_its_gain(run_cli, number):
    found = json.loads(run_cli("explain", SAMPLE, number, "--json").out)
    raw = {(event["name"], round(event["ts"], 3)) for event in raw_events(SAMPLE)}
    assert found["events"]
    assert {(event["name"], round(event["file_ts_us"], 3)) for event in found["events"]} <= raw
    replayed = json.loads(run_cli(*shlex.split(found["what_if"])[1:], "--json").out)
    gain = 100 * (1 - replayed["predicted_us"] / replayed["baseline_us"])
    assert gain == pytest.approx(found["predicted_gain_pct"], abs=0.01)


def test_a_cut_step_has_that_steps_kernels_with_their_ops(run_cli, tmp_path):
    cut = tmp_path / "cut.json"
    for _ in range(2):  # its own output may be replaced
        assert run_cli("explain", SAMPLE, "--steps", "6", "-o", cut).code == 0
    (step,) = (event for event in raw_events(SAMPLE) if event["name"] == "ProfilerStep#6")

    def kernels(path):
        return Counter(
            (event["name"], event["ts"], event["dur"])
            for event in raw_events(path)
            if event["cat"] == "kernel" and 0 <= event["ts"] - step["ts"] < step["dur"]
        )

    assert kernels(cut) == kernels(SAMPLE)
    counted = "SELECT count(*), count(op) FROM events WHERE kind = 'kernel'"
    assert sql(analyse(cut), counted).to_numpy().tolist() == [[kernels(SAMPLE).total()] * 2]


def test_a_folder_is_queried_and_explained_across_its_ranks(builder, run_cli, tmp_path):
    for rank in range(2):
        builder.call("mm", 100 * (rank + 1), "gemm", 10)
        builder.write(tmp_path / f"rank{rank}.json")
    query = "SELECT rank, count(*) AS n FROM events WHERE name = 'gemm' GROUP BY 1 ORDER BY 1"
    answer = json.loads(run_cli("sql", tmp_path, query, "--json").out)
    assert answer == [{"rank": 0, "n": 1}, {"rank": 1, "n": 2}]
    joined = (
        "SELECT count(*) AS n FROM events k JOIN events l ON l.uid = k.parent WHERE k.name = 'gemm'"
    )
    assert json.loads(run_cli("sql", tmp_path, joined, "--json").out) == [{"n": 3}]
    assert json.loads(run_cli("explain", tmp_path, "mm", "--rank", 1, "--json").out)["calls"] == 2
    assert run_cli("sql", tmp_path, f"FROM glob('{tmp_path}/*')").code == 2


def test_the_official_client_goes_from_the_verdict_to_a_query():
    server = StdioServerParameters(command=sys.executable, args=["-m", "tracelens_core", "mcp"])
    steps = "SELECT count(*) AS n FROM events WHERE kind = 'step'"
    calls = [
        ("analyse", {}),
        ("explain", {"subject": 1}),
        ("what_if", {"fix": 1}),
        ("sql", {"query": steps}),
        ("sql", {"query": "FROM events", "limit": 10_000}),
        ("sql", {"query": "--help\nINSTALL httpfs"}),
    ]

    async def ask():
        async with Client(server) as client:
            results = [await client.call_tool(n, {"trace": str(SAMPLE), **a}) for n, a in calls]
            both = dict.fromkeys(("baseline", "candidate"), str(SAMPLE))
            return [*results, await client.call_tool("diff", both)]

    results = asyncio.run(ask())
    assert [result.is_error for result in results] == [False] * 5 + [True, False]
    screen, why, replay, count, everything, refusal, _ = (r.content[0].text for r in results)
    assert "Verdict" in screen and "__next__" in why and "With fix 1" in replay
    assert json.loads(count) == [{"n": 3}]
    assert len(everything) < 14_000 and "rows fit" in everything
    assert "Only one query" in refusal


def test_sql_and_the_cache_on_the_corpus(corpus):
    with (corpus / "gpu_totals.tsv").open() as file:
        totals = list(csv.DictReader(file, delimiter="\t"))
    query = "SELECT device, count(*), sum(duration_ns) FROM events WHERE device >= 0 GROUP BY 1"
    for name in dict.fromkeys(row["trace"] for row in totals):
        if (corpus / name).stat().st_size < 300_000:
            read, cached = (analyse(corpus / name, cache_min_mb=0) for _ in range(2))
            pd.testing.assert_frame_equal(read.events, cached.events)
            found = {device: rest for device, *rest in sql(cached, query).to_numpy().tolist()}
            for row in (row for row in totals if row["trace"] == name):
                expected = [int(row["events"]), 1e3 * float(row["sum_us"])]
                assert found[int(row["device"])] == pytest.approx(expected, rel=1e-5), name


def test_the_schema_names_the_columns_that_a_query_finds(run_cli):
    listed = json.loads(run_cli("sql", "--schema", "events", "--json").out)
    (row,) = json.loads(run_cli("sql", SAMPLE, "FROM events LIMIT 1", "--json").out)
    assert [column["name"] for column in listed] == list(row)


def test_a_saved_stretch_is_no_rank_of_its_folder(run_cli, tmp_path):
    shutil.copy(SAMPLE, tmp_path)
    assert run_cli("explain", tmp_path, 1, "-o", tmp_path / "stretch.json").code == 0
    assert len(analyse(tmp_path).steps) == 3


def test_a_grid_in_threads_is_given_in_blocks(builder, tmp_path):
    sizes = {"grid": [71680, 1, 1], "block": [256, 1, 1]}
    for at, call in ((0, "hipExtModuleLaunchKernel"), (50, "hipModuleLaunchKernel")):
        builder.kernel(f"by {call}", at + 5, 9, launch=builder.launch(at, name=call), args=sizes)
    table = analyse(builder.write(tmp_path / "trace.json"))["kernel_grids"]
    assert table["grid"].tolist() == [(280, 1, 1), (71680, 1, 1)]


def test_nvtx_ranges_are_annotations(corpus):
    table = analyse(corpus / "nsys/mfu_2gpu_before.sqlite")["annotations"]
    assert table["name"].str.startswith("FSDP::").any() and table["depth"].max() > 0


def test_a_stragglers_idle_time_stands_under_host_events(run_cli, tmp_path):
    subprocess.run([sys.executable, SAMPLE.with_name("make_runs.py")], cwd=tmp_path, check=True)
    ranks = tmp_path / "samples/ranks"
    found = json.loads(run_cli("explain", ranks, 1, "--json").out)
    assert (found["fix_code"], found["rank"]) == ("straggler", 2)
    assert {event["kind"] for event in found["events"]}.isdisjoint({"kernel", "memcpy", "memset"})


def test_evidence_opens_on_its_own_events_when_the_host_is_far_ahead(builder, run_cli, tmp_path):
    """The host queues eight steps in 80 µs, and the GPU takes a millisecond for each."""
    for step in range(8):
        builder.step(step, 10 * step, 10)
        builder.call("aten::mm", 10 * step + 1, "gemm", 1000, kernel_start=5000 + 1000 * step)
    builder.kernel("queued before recording", 0, 5000)
    path = builder.write(tmp_path / "t.json")
    found = json.loads(run_cli("explain", path, "verdict", "--json").out)
    assert found["stretch_ns"][0] == 5_000_000


def test_a_fix_that_only_some_ranks_have_names_them(builder, tmp_path):
    for rank in range(2):
        one = type(builder)()
        for step in range(4):
            one.step(step, 1000 * step, 1000)
            if rank:
                one.op(
                    "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 1000 * step, 590
                )
            one.call("aten::mm", 1000 * step + 600 * rank, "gemm", 990 - 600 * rank)
        one.write(tmp_path / f"rank{rank}.json")
    fixes = analyse(tmp_path)["run_findings"].set_index("fix_code")
    assert fixes["evidence"]["input_preparation"].startswith("On rank 1: The GPU is idle")


def test_slow_driver_calls_are_named_by_the_fix_as_by_the_verdict(builder, tmp_path):
    for step in range(4):
        builder.step(step, 3000 * step, 3000)
        builder.launch(3000 * step, 2500, name="cudaFuncGetAttributes")
        builder.call("aten::mm", 3000 * step + 2500, "gemm", 490)
    report = analyse(builder.write(tmp_path / "t.json"))
    fix = report["findings"].iloc[0]
    assert "the host is in slow driver calls, led by cudaFuncGetAttributes" in fix["evidence"]
    assert "native stacks" in fix["action"]
    with pytest.raises(InputError, match="fix 1 only says where to look"):
        what_if(report, {}, fixes=[1])
    with pytest.raises(InputError, match="there is no fix 99"):
        what_if(report, {}, fixes=[99])
